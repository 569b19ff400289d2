package producers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// strictCommand starts the agent of acp_agent_test.go.
func strictCommand(t *testing.T) string {
	program, err := os.Executable()
	rig.Check(t, err)
	return fmt.Sprintf("'%s' %s", program, acpArgument)
}

// acpLaptop has the tool strict, and others as NAME=VARIABLES.
func acpLaptop(t *testing.T, others ...string) *rig.Host {
	h := rig.New(t).Host("laptop")
	variable := "HEDDLE_ACP=strict=" + strictCommand(t)
	for _, other := range others {
		variable += "," + other + " " + strictCommand(t)
	}
	h.Env = append(h.Env, variable)
	h.Write("a.txt", "one\n")
	return h
}

func TestAnACPAgentWorksAndJudges(t *testing.T) {
	t.Parallel()
	workAndJudge(t, acpLaptop(t))
}

func workAndJudge(t *testing.T, h *rig.Host) {
	const secret = `s3cr3t-<of>-"the"-deploy`
	h.Env = append(h.Env, "DEPLOY_TOKEN="+secret)
	h.Write(".agents/skills/knots/SKILL.md", "---\nname: knots\ndescription: Tie a rope\n---\nStart with a bight.\n")
	done := run(h, 0, `defaults: {max_retries: 0}
tasks:
  - id: edit
    tool: strict
    writes: a.txt
    secrets: [DEPLOY_TOKEN]
    prompt: <<say I begin.>> <<files /a.txt>> <<execute echo two | tee a.txt>> <<say Wrote it with $DEPLOY_TOKEN>>
  - id: review
    tool: strict
    needs: edit
    gate: true
    prompt: '<<read cat a.txt>> <<edit echo asked | tee a.txt>> <<sneak echo unasked | tee a.txt>> <<skill knots>>
      <<diff>> <<say VERDICT: pass>>'
  - {id: large, tool: strict, model: large, writes: [], prompt: <<model>>}
  - {id: same, tool: strict, writes: b.txt, prompt: "<<say UNCHANGED: it is fine>>"}
  - {id: flood, tool: strict, writes: [], prompt: <<flood>>}`, "--apply")
	id := done.GetId()

	if got := h.Read("a.txt"); got != "two\n" {
		t.Errorf("a.txt holds %q", got)
	}
	log, answer := h.Heddle("logs", id, "edit"), h.Heddle("answer", id, "edit")
	rig.Mentions(t, "the steps", log,
		"[strict 1.0 over ACP, with the model lab/small]\nI begin.\n> execute echo two | tee a.txt\n  two\nWrote it with ")
	if !strings.HasPrefix(answer, "Wrote it with ") || strings.Contains(log+answer, "s3cr3t") {
		t.Errorf("the answer is %q, and the log %q", answer, log)
	}
	if used := rig.OnlyAttempt(t, done, "edit").GetUsage(); used.GetInputTokens() != 70 || used.GetOutputTokens() != 7 {
		t.Errorf("the usage is %v", used)
	}
	rig.Mentions(t, "the gate's steps", h.Heddle("logs", id, "review"), "> edit echo asked | tee a.txt\n  refused\n",
		"  unasked\n  failed\n", "Start with a bight.", "  +two\n")
	if got, want := concerns(done), "review: Heddle refused edit `echo asked | tee a.txt`, and"; !strings.Contains(got, want) ||
		strings.Contains(got, "cat a.txt") {
		t.Errorf("the reservations are %q", got)
	}
	rig.Mentions(t, "the model", h.Heddle("answer", id, "large"), "I am lab/large")
	if got := strings.Count(h.Heddle("answer", id, "flood"), "x"); got != 3000 {
		t.Errorf("%d of 3000 pieces of an answer arrived", got)
	}
}

func TestAnACPAgentFailsPlainly(t *testing.T) {
	t.Parallel()
	h := acpLaptop(t, "fixed=ONE_MODEL=1", "stranger=LOGGED_OUT=1", "other=sh -c exit", "templated=MODEL={{model}}")
	cases := []struct{ keys, want string }{
		{"prompt: <<say Half>> <<stop max_tokens>>", "cut off at the model's output limit"},
		{"prompt: <<stop refusal>>", "the model refused"},
		{"prompt: <<say Half>> <<stop max_turn_requests>>", "its limit of model calls"},
		{"prompt: <<say Half>> <<stop bored>>", "does not know: bored"},
		{"prompt: <<say I will look.>> <<read true>>", "an empty answer"},
		{"prompt: <<say Done.>>, writes: b.txt", "did not end with `UNCHANGED: reason`"},
		{"prompt: '<<say VERDICT: fail>>', gate: true", "the verdict is fail"},
		{"prompt: <<say Half>> <<die>>", "did not finish its turn: it ended with exit status 3"},
		{"prompt: <<fail The server melted.>>", "strict: Internal error: The server melted."},
		{"prompt: <<huge>>", "a message of more than 10 MiB"},
		{"prompt: <<wait>>, idle_timeout: 3s", "idle_timeout"},
		{"prompt: <<model>>, model: vast", "cannot be given the model vast: it offers only lab/large, lab/small"},
		{"prompt: <<model>>, model: large, tool: fixed", "it lets no model be chosen"},
		{"prompt: <<model>>, tool: stranger", "stranger is not logged in"},
		{"prompt: <<model>>, tool: other", "other does not start as an ACP agent"},
		{"prompt: <<model>>, tool: templated", "no model was chosen"},
	}
	plan := "defaults: {max_retries: 0, tool: strict, writes: []}\ntasks:\n"
	for i, tc := range cases {
		plan += fmt.Sprintf("  - {id: t%d, %s}\n", i, tc.keys)
	}
	ended := run(h, 1, plan)
	for i, tc := range cases {
		rig.Mentions(t, tc.keys, rig.Task(t, ended, fmt.Sprint("t", i)).GetReason(), tc.want)
	}
}

func TestABudgetHoldsAnACPAgentOnlyAtTheRelay(t *testing.T) {
	t.Parallel()
	const key = "the-real-key-of-the-lab"
	server := model.Start(t, sayModel)
	h := acpLaptop(t, "relayed=URL={{base_url}} API_KEY={{key}} MODEL={{model}}")
	h.Env = append(h.Env, "LAB_KEY="+key)
	add(h, server, "lab", "qwen3", "--key-env", "LAB_KEY")
	ended := run(h, 1, `budget: {tokens: 100000}
defaults: {max_retries: 0, writes: []}
tasks:
  - {id: direct, tool: strict, prompt: <<say Hello>>}
  - {id: counted, tool: relayed, prompt: <<call>> <<call>> <<say $API_KEY>>}
  - {id: past, tool: relayed, model: qwen3, prompt: <<read true>> <<wait>>}`)

	rig.Mentions(t, "the reason", rig.Task(t, ended, "direct").GetReason(), "budget, which cannot be counted", "{{base_url}}")
	rig.Mentions(t, "the reason", rig.Task(t, ended, "past").GetReason(), "worked without calling {{base_url}}")
	counted := rig.OnlyAttempt(t, ended, "counted")
	if counted.GetUsage().GetInputTokens() != 2*model.InputTokens || counted.GetFailure() != nil {
		t.Errorf("the attempt is %v", counted)
	}
	// The real key would have been masked.
	standIn := strings.TrimSpace(h.Heddle("answer", ended.GetId(), "counted"))
	if r := server.Requests(); len(r) != 2 || r[0].Key != key || r[0].Model != "qwen3" || strings.ContainsAny(standIn, "*[") {
		t.Errorf("the agent had the key %q, and the model got %+v", standIn, r)
	}
}

func TestARunnersACPAgentAsksHearsAndIsCancelled(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	user, host, token := site.Host("user"), site.Host("runner"), controller.Token("runner")
	user.Heddle("login", controller.Token("user"))
	for flag, want := range map[string]string{
		"opencode=opencode acp": "adapter of its own",
		"a/b=sh":                "a tool's name has",
		"gone=no-such-program":  "no such executable file",
	} {
		refused := host.Start("runner", "--join", token, "--acp", flag)
		refused.Expect(2)
		rig.Mentions(t, flag, refused.Log(), "--acp", want)
	}
	controller.Join(host, token, "--slots", "2", "--acp", "strict="+strictCommand(t))
	rig.Mentions(t, "the runners", user.Heddle("runners"), "strict (ACP)")

	user.Write("a.txt", "one\n")
	id := run(user, 6, `tasks: [{id: t, tool: strict, writes: a.txt, prompt: "<<say QUESTION: Which?>>"}]`).GetId()
	user.Heddle("tell", id, "t", "<<anew>> <<wait>>")
	user.AwaitOutput(id, "t", "waiting")
	user.Heddle("tell", id, "t", "<<anew>> <<execute echo told | tee a.txt>> <<say Done.>>")
	last := rig.Task(t, user.Start("wait", "--json", id).Outcome(0), "t").GetAttempts()[1]
	rig.Mentions(t, "the record", last.GetNotContinued(), "no conversation of an ACP agent")
	rig.Mentions(t, "the steps", user.Heddle("logs", id, "t"),
		"[stopped: cancelled]\nheddle: a message has come", "[strict 1.0 over ACP, with the model lab/small]\n> execute", "  told\n")

	user.Write("heddle.yaml", `defaults: {tool: strict, writes: []}
tasks: [{id: polite, prompt: <<wait>>}, {id: deaf, prompt: <<deaf>>}]`)
	id = strings.TrimSpace(user.Heddle("run", "--detach"))
	user.AwaitOutput(id, "polite", "waiting")
	user.AwaitOutput(id, "deaf", "not listening")
	user.Heddle("cancel", id)
	site.Await("the agents to be gone", func() bool { return user.Runner("runner").GetBusy() == 0 })
	// Only an agent that was told, and lived to answer, can have given the stop reason before any TERM.
	rig.Mentions(t, "the steps", user.Heddle("logs", id, "polite"), "the agent has stopped\n")
	for _, task := range user.Status(id).GetTasks() {
		if task.GetState() != heddlev1.TaskState_TASK_STATE_CANCELLED || len(task.GetAttempts()) != 1 {
			t.Errorf("the task ended as %v", task)
		}
	}
}

func TestALaptopChecksItsACPAgents(t *testing.T) {
	t.Parallel()
	h := acpLaptop(t, "gone=no-such-program")
	doctor := h.Start("doctor")
	doctor.Wait()
	rig.Mentions(t, "the findings", doctor.Output(), "over ACP", "gives gone the program no-such-program")
	h.Write("heddle.yaml", "tasks: [{id: t, tool: strict, prompt: Work.}]")
	h.Heddle("check")
	h.Write("heddle.yaml", "tasks: [{id: t, tool: gone, prompt: Work.}]")
	refused := h.Start("run")
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "HEDDLE_ACP gives gone the program no-such-program")
}
