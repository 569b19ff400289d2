package producers

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// askForThePort writes half of its work, and the rest once it knows the port. It reads the same
// whether or not its conversation goes on.
func askForThePort(_ context.Context, r model.Request) model.Reply {
	results := strings.Join(r.Results, "\n")
	switch answered := strings.Contains(r.Prompt, "Use 8080."); {
	case !answered && !strings.Contains(results, "first half"):
		return model.Shell("echo host > conf/host && echo first half")
	case !answered:
		return model.Say("The host is set.\nQUESTION: Which port?\n- 80\n- 8080")
	case !strings.Contains(results, "second half"):
		return model.Shell("echo 8080 > conf/port && echo second half")
	}
	return model.Say("Both are set.")
}

func TestAQuestionFreesItsSlotAndItsClaimAndAnyUserAnswers(t *testing.T) {
	t.Parallel()
	server := model.Start(t, askForThePort)
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	ada, bob := site.Host("ada"), site.Host("bob")
	ada.Heddle("login", controller.Token("user", "--name", "ada"))
	bob.Heddle("login", controller.Token("user", "--name", "bob"))
	night := controller.Join(site.Host("night"), controller.Token("runner"), "--slots", "1")
	add(ada, server, "local", "any")
	ada.Write("conf/README", "Settings\n")

	// The other task needs the only slot, and the same folder.
	waiting := run(ada, 6, `tasks:
  - {id: ask, prompt: Set the host and the port., writes: conf, max_retries: 0, verify: cat conf/host conf/port}
  - {id: other, run: test ! -e conf/host && touch conf/other, writes: conf}
  - {id: ship, needs: ask, run: "true"}`)
	id := waiting.GetId()
	if got := rig.Task(t, waiting, "ask").GetQuestion(); got != "Which port?\n- 80\n- 8080" {
		t.Errorf("the question is %q", got)
	}
	if state := rig.Task(t, waiting, "other").GetState(); state != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the wait ended while the other task was %v", state)
	}

	night.Signal(syscall.SIGTERM)
	night.Wait()
	controller.Signal(syscall.SIGKILL)
	controller.Wait()
	controller.Restart()
	wait := bob.Start("wait", id)
	wait.Expect(6)
	rig.Mentions(t, "the wait", wait.Log(), "Which port?", "- 8080", "heddle tell "+id+" ask ANSWER")
	bob.Heddle("tell", id, "ask", "Use", "8080.")
	bob.Start("tell", id, "ask", "And drop the tests.").Expect(4)

	controller.Join(site.Host("morning"), controller.Token("runner"))
	task := rig.Task(t, ada.Start("wait", "--json", id).Outcome(0), "ask")
	said := task.GetMessages()
	if len(said) != 1 || said[0].GetFrom() != "bob" || said[0].GetAttempt() != 2 || task.GetAttempts()[1].GetRunner() != "morning" {
		t.Errorf("the record is %v", task)
	}
	ada.Heddle("apply", id)
	if got := ada.Read("conf/host") + ada.Read("conf/port"); got != "host\n8080\n" {
		t.Errorf("the two halves are %q", got)
	}
	rig.Mentions(t, "the report", ada.Heddle("report", id), "Which port?", "bob answered ask", "Use 8080.")
	bob.Start("revise", id, "-m", "Drop the tests.").Expect(4)

	// The answer holds for a retry too, so nobody is asked twice.
	ada.Write("again.yaml", "tasks: [{id: ask, prompt: Set the host and the port., writes: conf}]")
	ada.Heddle("retry", id, "--fresh", "--plan", "again.yaml")
}

func TestAQuestionThatGetsNoAnswerFails(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	add(h, model.Start(t, askForThePort), "local", "any")
	h.Write("conf/README", "Settings\n")
	h.Write("heddle.yaml", "tasks: [{id: ask, prompt: Work., writes: conf, answer_timeout: 1s, max_retries: 3}]")
	id := strings.TrimSpace(h.Heddle("run", "--detach"))
	h.Start("events", "-f", id).Wait()
	task := rig.Task(t, h.Status(id), "ask")
	if task.GetState() != heddlev1.TaskState_TASK_STATE_FAILED || len(task.GetAttempts()) != 1 {
		t.Errorf("the task ended as %v", task)
	}
	rig.Mentions(t, "the reason", task.GetReason(), "nobody answered within 1", "Which port?")
	late := h.Start("tell", id, "ask", "Use 8080.")
	late.Expect(2)
	rig.Mentions(t, "the refusal", late.Log(), "too late", "heddle revise "+id+" ask")

	ended := run(h, 1, "tasks: [{id: ask, prompt: Work., writes: conf, answer_timeout: 0}]")
	rig.Mentions(t, "the reason", rig.Task(t, ended, "ask").GetReason(), "nobody may answer", "Which port?")
	if ended.GetHead() != 0 {
		t.Error("the work of an agent that had a question has landed")
	}
}

func TestAMessageReachesARunningAgentOnceThroughARestart(t *testing.T) {
	t.Parallel()
	const message = "Write b, not a."
	server := model.Start(t, func(_ context.Context, r model.Request) model.Reply {
		switch {
		case !strings.Contains(r.Prompt, message):
			return model.Shell("touch begun && sleep 600")
		case !strings.Contains(strings.Join(r.Results, ""), "b is there"):
			return model.Shell("touch b && echo b is there")
		}
		return model.Say("Wrote b.")
	})
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	user := site.Host("user")
	user.Heddle("login", controller.Token("user"))
	runner := controller.Join(site.Host("runner"), controller.Token("runner"))
	add(user, server, "local", "any")
	user.Write("heddle.yaml", "tasks: [{id: t, prompt: Write a., writes: [a, b, begun]}, {id: g, needs: t, gate: true, run: test -e b}]")
	id := strings.TrimSpace(user.Heddle("run", "--detach"))
	user.AwaitOutput(id, "t", "sleep 600")
	user.Start("tell", id, "g", "Pass it.").Expect(2)

	// The message is stored while the runner cannot hear, and the stream that it was sent on dies.
	runner.Signal(syscall.SIGSTOP)
	controller.Signal(syscall.SIGKILL)
	controller.Wait()
	controller.Restart()
	tell := user.Start("tell", id, "t", message)
	site.Await("the message is stored", func() bool { return len(rig.Task(t, user.Status(id), "t").GetMessages()) > 0 })
	controller.Signal(syscall.SIGKILL)
	controller.Wait()
	controller.Restart()
	runner.Signal(syscall.SIGCONT)
	tell.Expect(0)

	ended := user.Start("wait", "--json", id).Outcome(0)
	rig.OnlyAttempt(t, ended, "t")
	if said := rig.Task(t, ended, "t").GetMessages(); len(said) != 1 || said[0].GetHeardAt() == nil {
		t.Errorf("the record has %v", said)
	}
	requests := server.Requests()
	if last := requests[len(requests)-1]; strings.Count(last.Prompt, message) != 1 {
		t.Errorf("the model was last given:\n%s", last.Prompt)
	}
}

func TestAMessageThatComesDuringVerifyIsTooLate(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	h := site.Host("laptop")
	add(h, model.Start(t, model.Steps(model.Write("a", "a\n"), model.Say("Done."))), "local", "any")
	h.Write("heddle.yaml", "tasks: [{id: t, prompt: Work., writes: a, "+site.Writable()+", verify: 'touch "+site.Path("checking")+
		"; until [ -e "+site.Path("go")+" ]; do sleep 0.05; done'}]")
	id := strings.TrimSpace(h.Heddle("run", "--detach"))
	site.AwaitFile("checking")
	tell := h.Start("tell", id, "t", "Add b too.")
	site.Await("the message is stored", func() bool { return len(rig.Task(t, h.Status(id), "t").GetMessages()) > 0 })
	rig.WriteFile(t, site.Path("go"), "")
	tell.Expect(2)
	rig.Mentions(t, "the refusal", tell.Log(), "too late")
	rig.Mentions(t, "the reservations", concerns(h.Start("wait", "--json", id).Outcome(0)), "too late", "Add b too.")
}

func TestAGateKnowsWhatWasDecided(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	add(h, model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		switch {
		case !strings.Contains(r.Prompt, "Judge the port."):
			return askForThePort(ctx, r)
		case strings.Contains(r.Prompt, "Which port?") && strings.Contains(r.Prompt, "Use 8080."):
			return model.Say("VERDICT: pass")
		}
		return model.Say("Nobody asked for 8080.\nVERDICT: fail")
	}), "local", "any")
	h.Write("conf/README", "Settings\n")
	id := run(h, 6, "tasks: [{id: ask, prompt: Work., writes: conf}, {id: g, needs: ask, gate: true, prompt: Judge the port.}]").GetId()
	h.Heddle("tell", id, "ask", "Use 8080.")
	h.Heddle("wait", id)
}
