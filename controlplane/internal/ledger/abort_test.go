package ledger

import (
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestFailingVerdictIsNoReasonToAbort(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	gate := agent("gate")
	gate.Gate, gate.AbortOnFailure = true, true
	s.submit("r", gate, agent("apart"))
	verdict := failedWith(heddlev1.FailureKind_FAILURE_KIND_GATE, "no")
	verdict.Verdict = heddlev1.Verdict_VERDICT_FAIL
	s.finish(verdict)
	s.wantTask("r", 0, isFailed, "no")
	s.wantLeases("r/apart@one")
}

// twoAborting leases two tasks to one runner, each of which stops the run if it fails.
func twoAborting(t *testing.T) *story {
	s := newStory(t)
	s.attach("one", 2)
	s.addProducer("p", "qwen", 0)
	s.submit("r", many(2, func(id string) *heddlev1.TaskSpec {
		task := produced(id)
		task.AbortOnFailure, task.MaxRetries = true, new(uint32(0))
		return task
	})...)
	s.wantProducers("p", "p")
	return s
}

func TestAbortEndsEachAttemptOfALostRunnerOnce(t *testing.T) {
	s := twoAborting(t)
	s.detach("one")
	s.advance(time.Minute)
	s.wantTask("r", 0, isFailed, "not heard from")
	s.wantTask("r", 1, isCancelled, "abort")
	if busy := s.ledger.Producers()[0].GetStatus().GetBusy(); busy != 0 {
		t.Errorf("the producer's load is %d", busy)
	}
}

func TestWelcomeComesFirstForARunnerWithANewFolder(t *testing.T) {
	s := twoAborting(t)
	s.detach("one")
	rejoined := Caller{ID: "another key", Name: "one", Kind: heddlev1.CallerKind_CALLER_KIND_RUNNER}
	if _, err := s.ledger.Attach(s.now, 99, rejoined, &heddlev1.Hello{Features: feature.Supported(), Incarnation: "new", Slots: 2}); err != nil {
		t.Fatal(err)
	}
	if first := s.ledger.Flush(s.now).Messages[0].Body; first.GetWelcome() == nil {
		t.Errorf("the first message is %v", first)
	}
}
