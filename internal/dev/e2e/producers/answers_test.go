package producers

import (
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// This file has what may come between a question and its answer.

func TestAnAgentThatAskedLosesOnlyItsEditsToFilesThatOthersChanged(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Turns(
		model.On("Use 8080.", model.Shell("echo 8080 >> conf/both"), model.Say("Done.")),
		model.On("Work.", model.Shell("echo mine > conf/own; echo early >> conf/both"), model.Say("QUESTION: Which port?")),
	))
	h := rig.New(t).Host("laptop")
	add(h, server, "local", "any")
	h.Write("conf/both", "")
	id := run(h, 6, `tasks:
  - {id: ask, prompt: Work., writes: conf}
  - {id: ok, approval: "Go?"}
  - {id: other, needs: ok, run: echo other >> conf/both, writes: conf}`).GetId()
	h.Heddle("approve", id, "ok")
	h.Start("wait", id).Expect(6)
	h.Heddle("tell", id, "ask", "Use 8080.")
	h.Heddle("wait", id)
	h.Heddle("apply", id)
	if got := h.Read("conf/own") + h.Read("conf/both"); got != "mine\nother\n8080\n" {
		t.Errorf("the files have %q", got)
	}
	requests := server.Requests()
	rig.Mentions(t, "the prompt", requests[len(requests)-1].Latest, "Make them again", "+early")
}

func TestARetryBringsTheAnswerThatAStoppedTaskNeverGot(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Turns(
		model.On("Use 8080.", model.Write("port", "8080"), model.Say("Done.")),
		model.On("It got no answer.", model.Say("QUESTION: Once more, which port?")),
		model.On("Work.", model.Say("QUESTION: Which port?")),
	))
	site := rig.New(t)
	h := site.Host("laptop")
	add(h, server, "local", "any")
	id := run(h, 6, "tasks: [{id: ask, prompt: Work., writes: port}]").GetId()
	h.Heddle("cancel", id)
	again := h.Start("retry", id)
	again.Expect(6)
	rig.Mentions(t, "the retry", again.Log(), "Once more")
	h.Heddle("cancel", "last")

	// With its claim taken, the task cannot start before it is cancelled.
	id = run(h, 6, `tasks:
  - {id: ask, prompt: Work., writes: port}
  - {id: ok, approval: "Go?"}
  - {id: hog, needs: ok, run: sleep 600, writes: port}`).GetId()
	h.Heddle("approve", id, "ok")
	site.Await("the claim has passed on", func() bool { return len(rig.Task(t, h.Status(id), "hog").GetAttempts()) > 0 })
	h.Heddle("tell", id, "ask", "Use 8080.")
	h.Heddle("cancel", id)
	h.Write("again.yaml", "tasks: [{id: ask, prompt: Work., writes: port}]")
	h.Heddle("retry", id, "--plan", "again.yaml", "--apply")
	if got := h.Read("port"); got != "8080" {
		t.Errorf("the port is %q", got)
	}
}

func TestAHarnessThatWaitsForAnyTaskLearnsOfTheQuestionInItsWay(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	add(h, model.Start(t, model.Steps(model.Say("QUESTION: Which port?"))), "local", "any")
	id := run(h, 6, `tasks:
  - {id: ask, prompt: Work., writes: port}
  - {id: mine, needs: ask, role: worker, prompt: Go on., writes: host}`).GetId()
	take := h.Start("task", "take", id, "--wait")
	take.Expect(6)
	rig.Mentions(t, "the take", take.Log(), "Which port?")
	h.Heddle("cancel", id)
}
