package producers

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) {
	becomeACPAgent()
	os.Exit(rig.Main(m))
}

func add(h *rig.Host, server *model.Server, name, id string, flags ...string) {
	h.Heddle(append([]string{"producer", "add", name, "--model", id, "--base-url", server.URL + "/v1"}, flags...)...)
}

func run(h *rig.Host, status int, plan string, flags ...string) *heddlev1.Run {
	h.Write("heddle.yaml", plan)
	return h.Start(append([]string{"run", "--json"}, flags...)...).Outcome(status)
}

func sayModel(_ context.Context, r model.Request) model.Reply { return model.Say("I am " + r.Model) }

func concerns(run *heddlev1.Run) string {
	var all []string
	for _, r := range run.GetReservations() {
		all = append(all, r.GetTask()+": "+r.GetConcern())
	}
	return strings.Join(all, "\n")
}

func TestFromAnObjectiveToAnAppliedChangeAndItsReport(t *testing.T) {
	t.Parallel()
	const (
		objective = "Greet in French."
		plan      = "```yaml\ntasks:\n  - {id: greet, prompt: %s, writes: hello.txt, verify: grep -q Bonjour hello.txt}\n" +
			"  - {id: review, needs: greet, gate: true, prompt: Judge hello.txt.}\n```"
	)
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		switch {
		case strings.Contains(r.Prompt, `leans on "the above"`):
			return model.Say(fmt.Sprintf(plan, "Translate hello.txt."))
		case strings.Contains(r.Prompt, "Break the objective"):
			return model.Steps(model.Read("hello.txt"), model.Read(".env"), model.Say(fmt.Sprintf(plan, "Do the above.")))(ctx, r)
		case strings.Contains(r.Prompt, "Translate hello.txt."):
			return model.Steps(model.Write("hello.txt", "Bonjour\n"), model.Say("Translated."))(ctx, r)
		}
		return model.Steps(model.Write("hello.txt", "spoilt"), model.Shell("echo spoilt > hello.txt"), model.Say("VERDICT: pass"))(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	h.Write("hello.txt", "Hello\n")
	h.Write(".gitignore", ".env\n")
	h.Write(".env", "ignored-by-git\n")
	h.Git("init", "-q")

	gap := h.Start("draft", objective)
	gap.Expect(2)
	rig.Mentions(t, "a draft without a producer", gap.Log(), "ROSTER_GAP", "setup")
	add(h, server, "local", "qwen3")
	h.Start("draft", objective, "--model", "absent").Expect(2)
	h.Heddle("draft", objective, "--model", "qwen3", "-o", "greet.yaml")
	h.Start("draft", objective, "-o", "greet.yaml").Expect(2)
	h.Heddle("draft", objective)
	h.Start("draft", objective).Expect(2)
	if h.Read("greet.yaml") != h.Read("heddle.yaml") {
		t.Errorf("-o wrote %q", h.Read("greet.yaml"))
	}
	done := h.Start("run", "--json", "--apply").Outcome(0)

	if got := h.Read("hello.txt"); got != "Bonjour\n" {
		t.Errorf("hello.txt holds %q", got)
	}
	if review := rig.OnlyAttempt(t, done, "review"); review.GetProducer() != "local" || review.GetDiscarded().GetTotal() != 0 {
		t.Errorf("the gate's attempt is %v", review)
	}
	var seen string
	for _, r := range server.Requests() {
		rig.Mentions(t, "a prompt", r.Prompt, objective)
		seen += strings.Join(r.Results, "\n")
	}
	if !strings.Contains(seen, "Hello") || strings.Contains(seen, "ignored-by-git") {
		t.Errorf("the model was shown %q", seen)
	}
	rig.Mentions(t, "the report", h.Heddle("report", "last"), objective, "hello.txt", "grep -q Bonjour", "review", "qwen3")
	rig.Mentions(t, "the log", h.Heddle("logs", "last", "greet"), "write hello.txt", "Translated.")
}

func TestEightTasksGoToEightProducersAtOnce(t *testing.T) {
	t.Parallel()
	var arrived sync.WaitGroup
	arrived.Add(8)
	server := model.Start(t, func(context.Context, model.Request) model.Reply {
		arrived.Done()
		arrived.Wait()
		return model.Say("UNCHANGED: all eight are here.")
	})
	h := rig.New(t).Host("laptop")
	for i := range 8 {
		add(h, server, fmt.Sprint("p", i), fmt.Sprint("m", i))
	}
	done := run(h, 0, "tasks: [{id: t, for_each: [a, b, c, d, e, f, g, h], prompt: Write., writes: '{{item}}'}]", "--slots", "8")
	used := map[string]bool{}
	for _, task := range done.GetTasks() {
		attempt := rig.OnlyAttempt(t, done, task.GetId())
		used[attempt.GetProducer()] = true
		if got := attempt.GetRouting(); got.GetResolved().GetSource() != "roster" || got.GetRan().GetModel() != "m"+attempt.GetProducer()[1:] {
			t.Errorf("%s has the routing %v", attempt.GetProducer(), got)
		}
	}
	if len(used) != 8 {
		t.Errorf("only %v were used", used)
	}
}

func TestShortfallsAreReservations(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if strings.Contains(r.Prompt, "Quote the prices.") {
			return model.Say("I left them out.\nGAP: there is no price list")
		}
		return sayModel(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	const plan = `defaults: {writes: []}
tasks:
  - {id: met, prompt: Look., strengths: vision}
  - {id: unmet, prompt: Look., strengths: [Vision, web search]}
  - {id: named, prompt: Look., model: small, skills: no-such-skill}
  - {id: gap, prompt: Quote the prices.}
  - {id: panel, prompt: Judge., gate: true, panel: [gemma, gpt-4o], needs: never}
  - {id: never, run: "false"}
`
	h.Write("heddle.yaml", plan)
	for command, status := range map[string]int{"check": 0, "run": 2} {
		p := h.Start(command)
		p.Expect(status)
		rig.Mentions(t, command, p.Log(), "ROSTER_GAP")
	}
	add(h, server, "small", "gemma")
	add(h, server, "sees", "gpt-4o")
	done := run(h, 1, plan)
	for task, producer := range map[string]string{"met": "sees", "unmet": "sees", "named": "small"} {
		if attempt := rig.OnlyAttempt(t, done, task); attempt.GetProducer() != producer || attempt.GetFailure() != nil {
			t.Errorf("%s has the attempt %v", task, attempt)
		}
	}
	rig.Mentions(t, "the reservations", concerns(done), "unmet: its floor was not met", "not known for web-search", "no-such-skill", "gap: the agent noted a gap: there is no price list")
	if got := len(done.GetReservations()); got != 3 {
		t.Errorf("there are %d reservations:\n%s", got, concerns(done))
	}

	h.Write("heddle.yaml", "tasks: [{id: a, prompt: Look., model: kimi}]")
	unknown := h.Start("run")
	unknown.Expect(2)
	rig.Mentions(t, "a model that no producer has", unknown.Log(), `no producer has the model "kimi"`)
}

func TestPanelOfProducers(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Steps(model.Say("VERDICT: pass")))
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "gemma")
	add(h, server, "b", "kimi")
	done := run(h, 0, "tasks: [{id: g, prompt: Judge., gate: true, panel: [gemma, b]}]")
	var models []string
	for _, vote := range rig.OnlyAttempt(t, done, "g").GetVotes() {
		models = append(models, vote.GetRouting().GetRan().GetModel())
	}
	if !slices.Equal(models, []string{"gemma", "kimi"}) {
		t.Errorf("the votes came from %v", models)
	}
}

func TestWorkMovesOnFromAFailingProducer(t *testing.T) {
	t.Parallel()
	broken := model.Start(t, model.Steps(model.Refuse(http.StatusUnauthorized, "Incorrect API key")))
	h := rig.New(t).Host("laptop")
	add(h, broken, "a", "qwen3")
	add(h, model.Start(t, sayModel), "b", "qwen3")
	done := run(h, 0, "tasks: [{id: first, prompt: Work.}, {id: second, needs: first, prompt: Work.}]")
	attempts := rig.Task(t, done, "first").GetAttempts()
	if len(attempts) != 2 || attempts[0].GetFailure().GetKind() != heddlev1.FailureKind_FAILURE_KIND_ENDPOINT || attempts[1].GetProducer() != "b" {
		t.Errorf("the first task has the attempts %v", attempts)
	}
	if got := rig.OnlyAttempt(t, done, "second").GetProducer(); got != "b" {
		t.Errorf("the second task went to %s, which is cooling down", got)
	}
}

const key = "opaque-0123456789"

// checkNoKey searches all of a host's state but its saved keys.
func checkNoKey(t *testing.T, h *rig.Host) {
	t.Helper()
	rig.Check(t, filepath.WalkDir(h.State, func(path string, entry fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(key)) && filepath.Base(filepath.Dir(path)) != "keys" {
			t.Errorf("%s holds the key", path)
		}
		return nil
	}))
}

func TestKeyReachesItsEndpointAndNothingElse(t *testing.T) {
	t.Parallel()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the page") }))
	defer page.Close()
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		return model.Steps(
			model.Shell(`echo "[$MY_MODEL$COPY]" found $(cat /proc/[0-9]*/environ $HEDDLE_HOME/keys/* | grep -ac 'opaque-[0]')`),
			model.Call("fetch", `{"url": "`+page.URL+`"}`),
			model.Say("My key is "+r.Key),
		)(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "qwen3", "--key-env", "MY_MODEL")
	plan := fmt.Sprintf(`tasks: [{id: agent, prompt: Work., sandbox: {ports: %d}}, {id: command, run: test -z "$MY_MODEL$COPY"}]`,
		page.Listener.Addr().(*net.TCPAddr).Port)
	name, err := os.Hostname()
	rig.Check(t, err)
	rig.Mentions(t, "the reason", rig.Task(t, run(h, 1, plan), "agent").GetReason(), "MY_MODEL is not set on "+name)

	h.Env = append(h.Env, "MY_MODEL="+key, "COPY=of "+key, "HEDDLE_FETCH_PRIVATE=1")
	rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), key)
	run(h, 0, plan)
	if last := server.Requests()[2]; last.Key != key || !strings.Contains(last.Results[0], "[] found 0") || last.Results[1] != "the page" {
		t.Errorf("the endpoint got the key %q, and the tools gave %q", last.Key, last.Results)
	}
	rig.Mentions(t, "the answer", h.Heddle("answer", "last", "agent"), "My key is ***")
	checkNoKey(t, h)
}

func TestTaskWaitsUntilARunnerIsGivenTheKey(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	server := model.Start(t, func(_ context.Context, r model.Request) model.Reply { return model.Say(r.Key) })
	controller := site.Host("controller").StartController("127.0.0.1:0")
	without, with, user := site.Host("without"), site.Host("with"), site.Host("user")
	controller.Join(without, controller.Token("runner"))
	controller.Join(with, controller.Token("runner"))
	user.Heddle("login", controller.Token("user"))
	add(user, server, "a", "qwen3", "--key-env", "MY_MODEL")
	user.Write("heddle.yaml", "tasks: [{id: t, prompt: Work.}]")
	id := strings.TrimSpace(user.Heddle("run", "--detach"))
	site.Await("the task names the key", func() bool {
		return strings.Contains(rig.Task(t, user.Status(id), "t").GetReason(), "MY_MODEL is not set")
	})

	rig.WriteFile(t, filepath.Join(with.State, "keys", "MY_MODEL"), key)
	if got := rig.OnlyAttempt(t, user.Start("wait", "--json", id).Outcome(0), "t").GetRunner(); got != "with" {
		t.Errorf("the task ran on %s", got)
	}
	checkNoKey(t, controller.Host)
	checkNoKey(t, with)
}

func TestSilentEndpointCoolsDownAndTheTaskMovesOn(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if r.Model == "silent" {
			<-ctx.Done()
		}
		return sayModel(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "silent")
	add(h, server, "b", "prompt", "--cost", "paid-cloud")
	run(h, 0, "tasks: [{id: t, prompt: Work., idle_timeout: 3s}]")
	rig.Mentions(t, "the journal", h.Heddle("events", "last"), "moves on from producer a", "idle_timeout")
	rig.Mentions(t, "the answer", h.Heddle("answer", "last", "t"), "I am prompt")
}
