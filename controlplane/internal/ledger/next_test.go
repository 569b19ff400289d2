package ledger

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func agent(id string, writes ...string) *heddlev1.TaskSpec {
	task := shell(id, writes...)
	task.Work, task.Tool, task.MaxRetries = &heddlev1.TaskSpec_Prompt{Prompt: "work"}, "kilo", new(uint32(0))
	return task
}

func failedWith(kind heddlev1.FailureKind, message string) *heddlev1.AttemptResult {
	result := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	result.Failure = &heddlev1.Failure{Kind: kind, Message: message}
	return result
}

func outOfQuota(retryAfter time.Duration) *heddlev1.AttemptResult {
	result := failedWith(heddlev1.FailureKind_FAILURE_KIND_QUOTA, "429")
	result.RetryAfter = durationpb.New(retryAfter)
	return result
}

func TestQuotaMovesToTheFallbackThenWaitsAndSpendsNoRetry(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	task := agent("t")
	task.Fallback = []string{"second/model"}
	s.submit("r", task)
	s.finish(outOfQuota(0))
	if got := s.leases[0].GetFallbackModel(); got != "second/model" {
		t.Fatalf("the second lease has the fallback %q", got)
	}
	s.finish(outOfQuota(time.Hour))
	s.restart()
	s.attach("one", 1, "kilo")
	s.advance(time.Hour - time.Second)
	s.wantTask("r", 0, isWaiting, "waits for a quota until")
	s.advance(time.Second)
	if got := s.leases[0].GetFallbackModel(); got != "" {
		t.Errorf("after the wait it runs %q, and not its own model", got)
	}
	s.finish()
	s.wantTask("r", 0, isSucceeded, "")
}

func TestWaitForAQuotaIsBounded(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	s.submit("r", agent("t"))
	began, attempts := s.now, 0
	for ; !s.ledger.Runs.Idle(); s.advance(time.Minute) {
		if len(s.leases) > 0 {
			attempts++
			s.finish(outOfQuota(time.Second))
		}
	}
	s.wantTask("r", 0, isFailed, "for a quota")
	if waited := s.now.Sub(began); waited < maxQuotaWait || waited > maxQuotaWait+time.Hour || attempts > 50 {
		t.Errorf("it waited %v, and tried %d times", waited, attempts)
	}
}

func TestBrokenToolIsWithdrawnAndTheTaskMovesOn(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2, "kilo")
	s.attach("two", 1, "kilo")
	s.submit("r", agent("t"))
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_TOOL, "bad key"))
	s.submit("other", agent("u"), shell("v"))
	s.wantLeases("r/t@two", "other/v@one")
	if got := s.ledger.Fleet.List(func(StreamID) time.Time { return time.Time{} })[0].GetTools()[0].GetProblem(); got != "bad key" {
		t.Errorf("the runner's tool shows the problem %q", got)
	}

	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_TOOL, "bad key too"))
	s.wantTask("r", 0, isFailed, "any of 2 runners")
	s.wantTask("other", 0, isWaiting, "bad key")
	s.advance(withdrawal)
	s.wantTask("other", 0, isRunning, "")
}

func TestBrokenToolIsNotTriedForeverBesideARunnerThatTakesNoWork(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	full := &heddlev1.Hello{
		Features:    feature.Supported(),
		Incarnation: "first",
		MachineId:   "other",
		Slots:       1,
		Tools:       []*heddlev1.Tool{{Name: "kilo"}},
		Health:      &heddlev1.Health{Problem: "the disk is full"},
	}
	if err := s.tryAttach("full", full); err != nil {
		t.Fatal(err)
	}
	s.submit("r", agent("t"))
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_TOOL, "bad key"))
	s.wantTask("r", 0, isFailed, "bad key")
}

func TestRetryPrefersAnotherRunner(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.attach("two", 1)
	task := shell("t")
	task.MaxRetries = new(uint32(2))
	s.submit("r", task)
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "no"))
	s.advance(maxBackoff)
	s.wantLeases("r/t@two")
	s.detach("one")
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "no"))
	s.advance(2 * firstBackoff)
	s.wantLeases("r/t@two")
}

func TestBudgetStopsARunAsUsageStreamsIn(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2, "kilo")
	s.submitPlan("r", &heddlev1.Plan{
		Budget: &heddlev1.Budget{Usd: 1}, Tasks: []*heddlev1.TaskSpec{agent("a"), agent("b"), agent("c"), agent("d")},
	})
	first := succeeded(s.leases[0])
	first.Usage = &heddlev1.Usage{InputTokens: 10, CostUsd: new(0.5)}
	s.finish(first)
	report := func(lease int, cost float64) {
		s.ledger.Leases.ReportUsage(s.now, "one", &heddlev1.UsageReport{
			Attempt: s.leases[lease].GetAttempt(), Usage: &heddlev1.Usage{InputTokens: 10, CostUsd: &cost},
		})
		s.settle()
	}
	report(0, 0.125)
	report(0, 0.25) // Each report is the whole so far.
	s.wantTask("r", 3, isWaiting, "")
	report(1, 0.25)
	s.wantTask("r", 3, isCancelled, "budget")

	s.detach("one")
	s.advance(stopGrace)
	status := s.disk.byID("r").record.GetStatus()
	if status.GetState() != heddlev1.RunState_RUN_STATE_FAILED || !strings.Contains(status.GetReason(), "$1 of $1") ||
		status.GetUsage().GetCostUsd() != 1 {
		t.Errorf("the run is %v", status)
	}
}

func TestUnknownPriceMakesTheRunsCostUnknown(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	s.submit("r", agent("a"), agent("b"), agent("c"))
	for _, cost := range []*float64{new(0.5), nil, new(0.5)} {
		result := succeeded(s.leases[0])
		result.Usage = &heddlev1.Usage{InputTokens: 10, CostUsd: cost}
		s.finish(result)
	}
	if got := s.disk.byID("r").record.GetStatus().GetUsage(); got.GetInputTokens() != 30 || got.CostUsd != nil {
		t.Errorf("the run's usage is %v", got)
	}
}

func TestAbortOnFailureStopsTheRun(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	first := agent("a")
	first.AbortOnFailure = true
	s.submit("r", first, agent("b"))
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_AGENT, "no"))
	s.wantTask("r", 1, isCancelled, "abort")
}

func TestReworkSupersedesWhatIsStillRunningDownstream(t *testing.T) {
	s := newStory(t)
	s.attach("one", 3, "kilo")
	gate, beside := shell("gate"), shell("docs", "docs")
	gate.Gate, gate.Rework, gate.Needs, beside.Needs = true, 1, []string{"code"}, []string{"code"}
	s.submit("r", agent("code", "src"), gate, beside)
	s.finish()
	verdict := failedWith(heddlev1.FailureKind_FAILURE_KIND_GATE, "no")
	verdict.Verdict = heddlev1.Verdict_VERDICT_FAIL
	before := s.disk.revision
	s.finish(verdict)
	s.wantLeases("r/docs@one", "r/code@one")
	if s.disk.revision != before+1 || s.leases[1].GetRound() != 2 {
		t.Errorf("round %d began %d commits after the verdict", s.leases[1].GetRound(), s.disk.revision-before)
	}

	s.finish() // docs succeeds on the old code, which must not count.
	s.wantTask("r", 2, isWaiting, "waits for code")
	s.finish()
	s.wantLeases("r/gate@one", "r/docs@one")
}

func TestRunnerCannotRewriteWhatWasRequested(t *testing.T) {
	floor, fallback := &heddlev1.Adjustment{Kind: "floor"}, &heddlev1.Adjustment{Kind: "fallback"}
	spec := &heddlev1.TaskSpec{Route: &heddlev1.Route{Record: &heddlev1.Routing{
		Requested: &heddlev1.ModelChoice{Model: "asked"}, Adjustments: []*heddlev1.Adjustment{floor},
	}}}
	got := routingOf(spec, &heddlev1.Routing{
		Requested: &heddlev1.ModelChoice{Model: "other"}, Adjustments: []*heddlev1.Adjustment{{Kind: "forged"}, fallback},
		Resolved: &heddlev1.ResolvedModel{Model: "resolved"}, Ran: &heddlev1.RanModel{Model: "ran"},
	})
	if got.GetRequested().GetModel() != "asked" || got.GetResolved().GetModel() != "resolved" ||
		got.GetRan().GetModel() != "ran" ||
		len(got.GetAdjustments()) != 2 || got.GetAdjustments()[0].GetKind() != "floor" ||
		got.GetAdjustments()[1].GetKind() != "fallback" {
		t.Errorf("the record is %v", got)
	}
}

func TestOnALaptopOneBadKeyDoesNotFailTasksThatWereNeverTried(t *testing.T) {
	s := newStory(t)
	s.laptop = true
	s.restart()
	missing := agent("missing")
	missing.Tool = "other"
	s.submit("r", agent("a"), agent("b"), missing)
	hello := &heddlev1.Hello{
		Features: feature.Supported(),
		Name:     ownRunnerKey("r"), OnlyRun: "r", Incarnation: "first", Slots: 1, Tools: []*heddlev1.Tool{{Name: "kilo"}},
	}
	if _, err := s.ledger.Attach(s.now, 1, simOwner, hello); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.wantTask("r", 2, isFailed, "this machine cannot run it")
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_TOOL, "bad key"))
	s.wantTask("r", 0, isFailed, "bad key")
	s.wantTask("r", 1, isWaiting, "bad key")
	s.advance(withdrawal)
	s.wantTask("r", 1, isRunning, "")
}
