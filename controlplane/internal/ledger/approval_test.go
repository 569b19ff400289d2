package ledger

import (
	"errors"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// reworkedUnderAnApproval has another gate send the work back while the approval "ok" waits.
func reworkedUnderAnApproval(t *testing.T) *story {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	check, ok := shell("check"), shell("ok")
	check.Gate, check.Rework, check.Needs = true, 1, []string{"code"}
	ok.Gate, ok.Work, ok.Needs = true, &heddlev1.TaskSpec_Approval{Approval: "Ship it?"}, []string{"code"}
	s.submit("r", agent("code", "src"), check, ok)
	s.finish()
	s.wantTask("r", 2, isWaiting, "Ship it?")
	verdict := failedWith(heddlev1.FailureKind_FAILURE_KIND_GATE, "no")
	verdict.Verdict = heddlev1.Verdict_VERDICT_FAIL
	s.finish(verdict)
	s.finish()
	return s
}

func TestApprovalWithoutARoundCannotPassAReworkedChange(t *testing.T) {
	s := reworkedUnderAnApproval(t)
	req := &heddlev1.DecideApprovalRequest{Run: "r", Task: "ok", Attempt: 1, Verdict: heddlev1.Verdict_VERDICT_PASS}
	err := s.ledger.Runs.Decide(s.now, simOwner, req)
	if !errors.Is(err, refusal.ErrState) || !strings.Contains(errcode.Explain(err), "`heddle approve r ok --round 2`") {
		t.Fatalf("the decision gave %v", err)
	}
	s.restart()
	s.settle()
	s.wantTask("r", 2, isWaiting, "`heddle approve r ok --round 2`")
}

func TestOnlyTheWaitingRoundCanBeDecided(t *testing.T) {
	for round, want := range map[uint32]error{1: refusal.ErrState, 2: nil, 3: refusal.ErrState} {
		s := reworkedUnderAnApproval(t)
		req := &heddlev1.DecideApprovalRequest{Run: "r", Task: "ok", Round: round, Verdict: heddlev1.Verdict_VERDICT_PASS}
		if err := s.ledger.Runs.Decide(s.now, simOwner, req); !errors.Is(err, want) {
			t.Errorf("round %d: got %v, want %v", round, err, want)
		}
	}
}
