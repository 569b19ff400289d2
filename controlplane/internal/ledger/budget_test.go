package ledger

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ask reports what a lease has cost, and returns whether its next call may begin.
func (s *story) ask(runner string, lease *heddlev1.Lease, usd float64) bool {
	s.ledger.Leases.ReportUsage(s.now, runner, &heddlev1.UsageReport{
		Attempt: lease.GetAttempt(), Usage: &heddlev1.Usage{InputTokens: 10, CostUsd: &usd}, Calls: uint64(1000 * usd),
	})
	allowed := false
	for _, message := range s.ledger.out.messages {
		allowed = allowed || message.Body.GetCallAllowed().GetAttempt() == lease.GetAttempt()
	}
	s.settle()
	return allowed
}

func TestNoCallBeginsOnceOtherRunnersHaveUsedTheBudgetUp(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	s.submitPlan("r", &heddlev1.Plan{Budget: &heddlev1.Budget{Usd: 1}, Tasks: []*heddlev1.TaskSpec{agent("a"), agent("b")}})
	s.attach("two", 1, "kilo")
	s.wantLeases("r/a@one", "r/b@two")
	a, b := s.leases[0], s.leases[1]
	if a.GetBudget().GetUsd() != 1 || !s.ask("one", a, 0.75) {
		t.Fatalf("with the budget %v, a call within it was not allowed", a.GetBudget())
	}
	s.restart() // Runner one is never heard of again.
	s.attach("two", 1, "kilo")
	if !s.ask("two", b, 0.125) || s.ask("two", b, 0.25) {
		t.Error("the calls did not end just where the budget does")
	}
	s.detach("two")
	s.advance(stopGrace)
	if status := s.disk.byID("r").record.GetStatus(); status.GetUsage().GetCostUsd() != 1 || status.GetFinishedAt() == nil {
		t.Errorf("with both attempts lost, the run is %v", status)
	}
}

func TestARefusedKeySetsAsideOneRunnerAndNotTheProducer(t *testing.T) {
	refused := func() *heddlev1.AttemptResult {
		result := failedWith(heddlev1.FailureKind_FAILURE_KIND_ENDPOINT, "answered 401")
		result.KeyRefused = true
		return result
	}
	s := newStory(t)
	s.attach("one", 4)
	s.addProducer("only", "qwen", 0)
	s.submit("r", produced("a"))
	s.attach("two", 2)
	s.finish(refused())
	s.submit("later", produced("b"))
	s.wantLeases("r/a@two", "later/b@two")
	if status := s.ledger.Producers()[0].GetStatus(); status.GetCooling() != "" || status.GetHosts()[1].GetProblem() != "answered 401" {
		t.Errorf("the producer stands at %v", status)
	}
	s.finish(refused())
	s.wantTask("r", 0, isFailed, "401")
}
