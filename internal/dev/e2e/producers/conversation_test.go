package producers

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// continued says for each attempt of a task whether it went on in its conversation, or why not.
func continued(t *testing.T, run *heddlev1.Run, task string) (all []string) {
	t.Helper()
	for _, a := range rig.Task(t, run, task).GetAttempts() {
		all = append(all, strings.TrimSpace(fmt.Sprint(a.GetContinued(), " ", a.GetNotContinued())))
	}
	return all
}

func checkContinued(t *testing.T, run *heddlev1.Run, task string, want ...string) {
	t.Helper()
	if got := continued(t, run, task); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("the attempts of %s went on: %q, want %q", task, got, want)
	}
}

// askedWith returns the first request whose latest prompt holds cue.
func askedWith(t *testing.T, requests []model.Request, cue string) model.Request {
	t.Helper()
	i := slices.IndexFunc(requests, func(r model.Request) bool { return strings.Contains(r.Latest, cue) })
	if i < 0 {
		t.Fatalf("no prompt has %q", cue)
	}
	return requests[i]
}

func lacks(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s has %q:\n%s", what, part, text)
		}
	}
}

func addService(t *testing.T, h *rig.Host, server *model.Server, service model.Service) {
	rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), model.Key)
	h.Heddle("producer", "add", "p", "--model", service.Model, "--base-url", server.URL+service.Base,
		"--api", service.API, "--key-env", "MY_MODEL")
}

// Each provider checks that its reasoning comes back as it was signed, and that each call has a result.
func TestAConversationGoesOnAtAnotherRunnerAfterAKillAndAFailedVerify(t *testing.T) {
	t.Parallel()
	for _, service := range model.Hosted {
		t.Run(service.Name, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			server := model.StartAs(t, service, model.Turns(
				model.On("verify failed", model.Shell("echo right > a.txt"), model.Say("Mended.")),
				model.On("killed", model.Shell("cat a.txt; echo in $PWD"), model.Say("Written.")),
				model.On("Write a.txt.", model.Shell("echo wrong | tee a.txt"), model.Shell("kill -9 $PPID; sleep 60")),
			))
			controller := site.Host("controller").StartController("127.0.0.1:0")
			for _, name := range []string{"one", "two"} {
				h := site.Host(name)
				rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), model.Key)
				controller.Join(h, controller.Token("runner"), "--sandbox", "off")
			}
			user := site.Host("user")
			user.Heddle("login", controller.Token("user"))
			addService(t, user, server, service)
			site.Await("both runners to serve the producer", func() bool {
				listed := user.Heddle("producer", "list", "--json")
				return strings.Contains(listed, `"one"`) && strings.Contains(listed, `"two"`)
			})
			done := run(user, 0, "tasks: [{id: t, prompt: Write a.txt., writes: a.txt, verify: grep right a.txt, max_retries: 2}]")

			checkContinued(t, done, "t", "false", "true", "true")
			attempts := rig.Task(t, done, "t").GetAttempts()
			if second := attempts[1].GetRunner(); attempts[0].GetRunner() == second || attempts[2].GetRunner() == second {
				t.Errorf("two attempts in a row ran on %s", second)
			}
			second := askedWith(t, server.Requests(), "killed")
			rig.Mentions(t, "the results after the kill", strings.Join(second.Results, "\n"), "wrong", "interrupted")
			rig.Mentions(t, "the second prompt", second.Latest, "another path", "None of your edits")
			lacks(t, "the second prompt", second.Latest, "Write a.txt.", "# Your scope")
			// Without a sandbox, the model is shown no path of another checkout.
			third := askedWith(t, server.Requests(), "verify failed")
			if len(third.Results) != 3 || !strings.Contains(third.Results[2], "in "+site.Path(attempts[2].GetRunner())+"/") {
				t.Errorf("the third attempt began with the results %q", third.Results)
			}
			for _, refusal := range server.Refusals() {
				if !strings.HasPrefix(refusal, "max_tokens") { // Each launch has to learn that limit.
					t.Errorf("the provider refused: %s", refusal)
				}
			}
			if used, bill := done.GetUsage(), server.Bill(service.Prices); used.GetInputTokens() != bill.Input {
				t.Errorf("Heddle counted %v, and the server %+v", used, bill)
			}
			rig.Mentions(t, "the status", user.Heddle("status", "last"), "went on in its conversation")
			rig.Mentions(t, "the report", user.Heddle("report", "last"), "CONVERSATION", "resumed")
			user.Heddle("audit", "last")
		})
	}
}

func TestAnAgentThatComesBackIsToldOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-of-the-plan"
	server := model.Start(t, model.Turns(
		model.On("Judge.", model.Shell("cat a.txt"), model.Say("VERDICT: pass")),
		model.On("Shout it.", model.Write("a.txt", "A!\n"), model.Say("Shouted.")),
		model.On("is too short", model.Write("a.txt", "A long one\n"), model.Say("Longer.")),
		model.On("outside its scope", model.Say("I need it.")),
		model.On("Another round", model.Write("a.txt", "A long two\n"), model.Say("Again.")),
		model.On("Write a.txt.", model.Shell("echo A > a.txt; echo stray > stray.txt; echo my thoughts $TOKEN"),
			model.Say("It is "+secret)),
	))
	h := rig.New(t).Host("laptop")
	h.Env = append(h.Env, "TOKEN="+secret)
	add(h, server, "local", "qwen3")
	const plan = `tasks:
  - {id: t, prompt: Write a.txt., writes: a.txt, secrets: TOKEN, max_retries: 1}
  - {id: other, needs: t, run: echo b > b.txt, writes: b.txt}
  - {id: check, needs: t, after: other, gate: true, rework: 1, run: 'grep -q "long\|!" a.txt || { echo a.txt is too short; exit 1; }'}
  - {id: review, needs: check, gate: true, prompt: Judge.}
`
	first := run(h, 0, plan)
	checkContinued(t, first, "t", "false", "true", "true")
	requests := server.Requests()
	if chance := askedWith(t, requests, "What to put right"); !chance.IsResumed() {
		t.Errorf("the second chance began anew:\n%s", chance.Prompt)
	}
	retry := askedWith(t, requests, "tried before")
	rig.Mentions(t, "the retry's prompt", retry.Latest, "are gone. Make again those that are needed and in your scope:\n- stray.txt\n")
	lacks(t, "the retry's request", retry.Prompt+strings.Join(retry.Results, ""), secret)
	rework := askedWith(t, requests, "is too short")
	rig.Mentions(t, "the prompt of rework", rework.Latest, "None of your edits")
	lacks(t, "the prompt of rework", rework.Latest, "Write a.txt.", "stray.txt", "- t: ")
	if gate := askedWith(t, requests, "Judge."); gate.IsResumed() || len(gate.Results) > 0 {
		t.Errorf("the gate began with %v", gate)
	}
	stored := h.Conversation(rig.Task(t, first, "t").GetAttempts()[2])
	rig.Mentions(t, "the stored conversation", stored, "my thoughts ***", "It is ***")
	lacks(t, "the stored conversation", stored, secret)
	if got := h.Conversation(rig.OnlyAttempt(t, first, "review")); got != "" {
		t.Errorf("the gate left the conversation %s", got)
	}

	revised := h.Start("revise", first.GetId(), "-m", "Shout it.", "--json").Outcome(0)
	checkContinued(t, revised, "t", "true")
	revision := askedWith(t, server.Requests(), "Shout it.")
	rig.Mentions(t, "the revision's prompt", revision.Latest, "- other: b.txt")
	rig.Mentions(t, "the revision's conversation", revision.Prompt, "Write a.txt.", "is too short")

	redone := h.Start("retry", revised.GetId(), "t", "--json").Outcome(0)
	checkContinued(t, redone, "t", "true")
	rig.Mentions(t, "the prompt of a task that is done again", askedWith(t, server.Requests(), "Another round").Latest,
		"are gone. Make again those that are needed and in your scope:\n- a.txt\n", "no longer in it")

	fresh := h.Start("retry", redone.GetId(), "t", "--fresh", "--json").Outcome(0)
	checkContinued(t, fresh, "t", "false", "true", "true")
}

func TestAQuotaKeepsTheConversationAndAnotherModelDoesNot(t *testing.T) {
	t.Parallel()
	limited := model.RateLimit(time.Hour)
	script := model.Turns(
		model.On("had reached a limit", model.Shell("echo second"), limited),
		model.On("Work.", model.Shell("echo first"), limited),
	)
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if r.Model == "spare" {
			return model.Say("Done.")
		}
		return script(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "usual")
	add(h, server, "b", "usual")
	add(h, server, "c", "spare", "--cost", "premium-cloud")
	done := run(h, 0, "tasks: [{id: t, prompt: Work., scratch: x}]")
	checkContinued(t, done, "t", "false", "true", "false it was held with another model, usual")
	if second := askedWith(t, server.Requests(), "had reached a limit"); len(second.Results) != 1 {
		t.Errorf("after the limit, the model got %q", second.Results)
	}
}

func TestARefusedConversationCostsNoRetry(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if r.IsResumed() {
			return model.Refuse(http.StatusBadRequest, "Invalid signature in thinking block")
		}
		return model.Turns(
			model.On("verify failed", model.Write("a.txt", "right"), model.Say("Mended.")),
			model.On("Write", model.Write("a.txt", "wrong"), model.Say("Written.")),
		)(ctx, r)
	})
	h := rig.New(t).Host("laptop")
	add(h, server, "local", "qwen3")
	done := run(h, 0, "tasks: [{id: t, prompt: Write a.txt., writes: a.txt, verify: grep right a.txt, max_retries: 1}]")
	checkContinued(t, done, "t", "false", "false it was refused: ")
	rig.Mentions(t, "the status", h.Heddle("status", "last"), "started without its conversation", "Invalid signature")
	rig.Mentions(t, "the report", h.Heddle("report", "last"), "started again  it was refused")
}

func TestCandidatesShareNoConversationAndTheTaskGoesOnWithTheWinners(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Turns(
		model.On("How to choose", model.Say("PICK: A")),
		model.On("# Rework", model.Write("a.txt", "right"), model.Say("Mended.")),
		model.On("Write a.txt.", model.Shell("echo $HEDDLE_MARKER | tee a.txt"), model.Say("Written.")),
	))
	h := rig.New(t).Host("laptop")
	add(h, server, "local", "qwen3")
	done := run(h, 0, `tasks:
  - {id: t, prompt: Write a.txt., writes: a.txt, candidates: 2, pick: The better one.}
  - {id: check, needs: t, gate: true, rework: 1, run: 'grep right a.txt || { cat a.txt; exit 1; }'}`)
	for _, task := range done.GetTasks() {
		if task.GetContestant() != nil {
			checkContinued(t, done, task.GetId(), "false")
		}
	}
	if judge := askedWith(t, server.Requests(), "How to choose"); judge.IsResumed() || len(judge.Results) > 0 {
		t.Errorf("the judge began with %v", judge)
	}
	// The gate's findings have what landed.
	if rework := askedWith(t, server.Requests(), "# Rework"); len(rework.Results) != 1 || !strings.Contains(rework.Latest, rework.Results[0]) {
		t.Errorf("after the results %q, rework was told:\n%s", rework.Results, rework.Latest)
	}
}

// The agent reads 49 files and writes one. In a round of rework it mends that, and if it has to start
// again, it first reads the files again.
func TestReworkSendsAFractionOfWhatStartingAgainDoes(t *testing.T) {
	t.Parallel()
	const steps = 50
	var reading []model.Reply
	for i := range steps - 1 {
		reading = append(reading, model.Read(fmt.Sprintf("src/%d.txt", i)))
	}
	mending := []model.Reply{model.Write("a.txt", "right"), model.Say("Mended.")}
	uncached := func(t *testing.T, service model.Service, keeps bool) int64 {
		server := model.StartAs(t, service, func(ctx context.Context, r model.Request) model.Reply {
			switch {
			case r.IsResumed() && keeps:
				return model.Steps(mending...)(ctx, r.Anew())
			case r.IsResumed():
				return model.Refuse(http.StatusBadRequest, "Start again.")
			case strings.Contains(r.Prompt, "# Rework"):
				return model.Steps(slices.Concat(reading, mending)...)(ctx, r)
			}
			return model.Steps(append(slices.Clone(reading), model.Write("a.txt", "wrong"), model.Say("Written."))...)(ctx, r)
		})
		h := rig.New(t).Host("laptop")
		for i := range reading {
			h.Write(fmt.Sprintf("src/%d.txt", i), strings.Repeat(fmt.Sprintf("line of the file %d\n", i), 100))
		}
		addService(t, h, server, service)
		done := run(h, 0, `tasks:
  - {id: t, prompt: Write a.txt., writes: a.txt}
  - {id: check, needs: t, gate: true, rework: 1, run: grep right a.txt}`)
		used := rig.Task(t, done, "t").GetAttempts()[1].GetUsage()
		return used.GetInputTokens() - used.GetCachedTokens()
	}
	for _, service := range []model.Service{model.Anthropic, model.OpenAI} {
		t.Run(service.Name, func(t *testing.T) {
			t.Parallel()
			resumed, again := uncached(t, service, true), uncached(t, service, false)
			t.Logf("uncached input tokens: %d in the conversation, %d to start again", resumed, again)
			if resumed == 0 || 5*resumed > again {
				t.Errorf("rework sent %d uncached tokens, and starting again %d", resumed, again)
			}
		})
	}
}
