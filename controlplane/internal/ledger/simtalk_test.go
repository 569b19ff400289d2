package ledger

import (
	"maps"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the simulation's questions and messages.

// question is the result of an agent that asks one. It may be started again only with the answer.
func (w *world) question(lease *heddlev1.Lease) *heddlev1.AttemptResult {
	result := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	result.Failure.Kind = heddlev1.FailureKind_FAILURE_KIND_QUESTION
	result.Question = "Asked by " + lease.GetAttempt()
	result.Outputs = succeeded(lease).GetOutputs()
	w.truth.excused[lease.GetAttempt()] = true
	return result
}

func (r *simRunner) hear(a *simAttempt) {
	if messages := a.lease.GetMessages(); len(messages) > 0 {
		heard := &heddlev1.Heard{Attempt: a.lease.GetAttempt(), Number: messages[len(messages)-1].GetNumber()}
		r.w.heard[heard.GetAttempt()] = heard.GetNumber()
		r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Heard{Heard: heard}})
	}
}

// tell is a person who answers some questions, says things unasked, and sends each request twice.
func (w *world) tell() {
	for _, run := range w.disk.liveRuns() {
		for _, i := range slices.Sorted(maps.Keys(run.tasks)) {
			task := run.tasks[i].GetStatus()
			if task.GetQuestion() != "" && (run.tasks[i].GetLease() != nil || run.tasks[i].GetTurn() != nil) {
				w.fatalf("%s waits for an answer, and holds a claim", task.GetId())
			}
			// Once the faults have stopped, no run is left to wait for a day.
			if !w.chance(2) && (w.faulty || task.GetQuestion() == "") {
				continue
			}
			req := &heddlev1.TellRequest{
				Run: run.record.GetStatus().GetId(), Task: task.GetId(), Text: "So.", RequestId: w.newID("request"),
			}
			first, err := w.ledger.Runs.Tell(w.now, simOwner, req)
			if err != nil {
				continue
			}
			w.logf("tell %s %s: %v", req.GetRun(), req.GetTask(), first)
			if again, _ := w.ledger.Runs.Tell(w.now, simOwner, req); again.GetNumber() != first.GetNumber() {
				w.fatalf("one request left %v and %v", first, again)
			}
			w.acks = append(w.acks, func() { w.said = append(w.said, req) })
		}
	}
}

// checkMessages holds every acknowledged message to one fate, which is the true one, and every
// attempt after a question to an answer.
func (w *world) checkMessages() {
	for _, req := range w.said {
		run := w.disk.byID(req.GetRun())
		i, _ := w.disk.work[req.GetRun()].Graph.Index(req.GetTask())
		message := Repeated(req, run.tasks[i].GetStatus())
		if message == nil || message.GetTooLate() == (message.GetHeardAt() != nil) {
			w.fatalf("%v is on record as %v", req, message)
		}
		gotIt := func(attempt string) bool {
			return w.heard[attempt] >= message.GetNumber() && run.attempts[attempt] != nil
		}
		heard := slices.ContainsFunc(w.truth.starts[[2]string{req.GetRun(), req.GetTask()}], gotIt)
		if message.GetHeardAt() != nil && !heard {
			w.fatalf("no agent got %v, which is on record as %v", req, message)
		}
		if message.GetQuestion() != "" {
			w.seen["question answered"]++
		}
	}
	for _, run := range w.disk.runs {
		waiting := map[string]bool{}
		for _, event := range run.events {
			switch kind := event.GetKind(); {
			case event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_ANSWER:
				waiting[event.GetTask()] = true
			case kind == heddlev1.EventKind_EVENT_KIND_MESSAGE_LEFT || kind == heddlev1.EventKind_EVENT_KIND_ROUND_STARTED:
				waiting[event.GetTask()] = false
			case kind == heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED && waiting[event.GetTask()]:
				w.fatalf("%s of %s went on with no answer", event.GetTask(), run.record.GetStatus().GetId())
			case strings.HasPrefix(event.GetReason(), "nobody answered"):
				w.seen["question unanswered"]++
			}
		}
	}
}
