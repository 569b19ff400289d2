package ledger

import (
	"testing"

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
