package ledger

import (
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func verified(id, verify string) *heddlev1.TaskSpec {
	spec := shell(id, id)
	spec.Verify = verify
	return spec
}

func (s *story) submitSnapshot(id string, tasks ...*heddlev1.TaskSpec) {
	s.submitPlan(id, &heddlev1.Plan{
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT}, Tasks: tasks,
	})
}

// land answers the oldest lease with a change, and does not flush.
func (s *story) land() {
	lease := s.leases[0]
	s.leases = s.leases[1:]
	report := Report{Result: succeeded(lease), Changed: &heddlev1.PathSample{Total: 1}}
	s.ledger.Leases.Finish(s.now, s.holder[lease.GetAttempt()], report)
}

func (s *story) landAll() {
	for len(s.leases) > 0 && s.leases[0].GetCheckOf() == "" {
		s.land()
		s.settle()
	}
}

func (s *story) wantRun(id string, state heddlev1.RunState, added uint32) {
	s.tb.Helper()
	if status := s.disk.byID(id).record.GetStatus(); status.GetState() != state || status.GetAdded() != added {
		s.tb.Fatalf("the run is %v, want %v with %d added tasks", status, state, added)
	}
}

func TestFinalCheckCostsNoCommitWhereTheLastVerifySawEverything(t *testing.T) {
	commits := func(verify string) uint64 {
		s := newStory(t)
		s.attach("one", 1)
		s.submitSnapshot("r", verified("a", verify), verified("b", verify))
		s.landAll()
		s.wantRun("r", heddlev1.RunState_RUN_STATE_SUCCEEDED, 0)
		return s.disk.revision
	}
	if with, without := commits("build"), commits(""); with != without {
		t.Errorf("the run took %d commits with a verify, and %d without", with, without)
	}
}

func TestWhatMakesTwoVerifiesDistinct(t *testing.T) {
	for _, tc := range []struct {
		name    string
		change  func(*heddlev1.TaskSpec)
		repeats int
	}{
		{"more retries", func(b *heddlev1.TaskSpec) { b.MaxRetries = new(uint32(3)) }, 1},
		{"a variable", func(b *heddlev1.TaskSpec) { b.Env = map[string]string{"GOOS": "darwin"} }, 2},
		{"a label", func(b *heddlev1.TaskSpec) { b.RunsOn = map[string]string{"name": "one"} }, 2},
		{"scratch", func(b *heddlev1.TaskSpec) { b.Scratch = []string{"tmp"} }, 2},
		{"artifacts", func(b *heddlev1.TaskSpec) { b.Artifacts = []string{"dist"} }, 2},
	} {
		s := newStory(t)
		s.attach("one", 2)
		b := verified("b", "build")
		tc.change(b)
		s.submitSnapshot("r", verified("a", "build"), b)
		s.landAll()
		if len(s.leases) != tc.repeats {
			t.Errorf("%s: the repeats are %v", tc.name, s.leases)
		}
	}
}

func TestRepeatTakesNoIDOfThePlan(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2)
	s.submitSnapshot("r", verified("a", "build"), shell("final.a", "b"))
	s.landAll()
	s.wantLeases("r/final.a+@one")
}

func TestCancellationBesideTheLastResultStopsTheFinalCheck(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2)
	s.submitSnapshot("r", verified("a", "build"), verified("b", "build"))
	s.land()
	s.land()
	if err := s.ledger.Runs.Cancel(s.now, simOwner, "r", ""); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.wantRun("r", heddlev1.RunState_RUN_STATE_CANCELLED, 0)
}

func TestBaselineThatCouldNotRunExcusesNothing(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2)
	s.submitSnapshot("r", verified("a", "build"), verified("b", "build"))
	s.landAll()
	refusal := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	refusal.Verdict = heddlev1.Verdict_VERDICT_FAIL
	s.finish(refusal)
	for range 2 {
		s.wantLeases("r/final.a@baseline@one")
		s.finish(failed(heddlev1.Termination_TERMINATION_LOST, heddlev1.Cleanup_CLEANUP_CONFIRMED))
		s.advance(firstBackoff)
	}
	s.wantRun("r", heddlev1.RunState_RUN_STATE_FAILED, 2)
}

func TestManyRepeatsAreAddedInParts(t *testing.T) {
	const tasks = maxRepeatsAtOnce + 10
	s := newStory(t)
	s.attach("one", 2)
	s.submitSnapshot("r", many(tasks, func(id string) *heddlev1.TaskSpec { return verified(id, "test "+id) })...)
	s.landAll()
	s.wantRun("r", heddlev1.RunState_RUN_STATE_RUNNING, maxRepeatsAtOnce)
	s.restart()
	s.attach("one", 2)
	for len(s.leases) > 0 {
		s.finish()
	}
	s.wantRun("r", heddlev1.RunState_RUN_STATE_SUCCEEDED, tasks)
}

// landAtCost answers the oldest lease with a change that cost some dollars.
func (s *story) landAtCost(dollars float64) {
	lease := s.leases[0]
	s.leases = s.leases[1:]
	report := Report{Result: succeeded(lease), Changed: &heddlev1.PathSample{Total: 1}}
	report.Result.Usage = &heddlev1.Usage{InputTokens: 10, CostUsd: &dollars}
	s.ledger.Leases.Finish(s.now, s.holder[lease.GetAttempt()], report)
	s.settle()
}

func writer(id string) *heddlev1.TaskSpec {
	spec := agent(id, id)
	spec.MaxRetries = nil
	return spec
}

func reworking(id string, needs ...string) *heddlev1.TaskSpec {
	spec := shell(id)
	spec.Gate = true
	spec.Rework = 1
	spec.Needs = needs
	return spec
}

func (s *story) judge(verdict heddlev1.Verdict) {
	result := succeeded(s.leases[0])
	if verdict == heddlev1.Verdict_VERDICT_FAIL {
		result = failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	}
	result.Verdict = verdict
	s.finish(result)
}

func TestFinalCheckNeedsNoBudgetButItsReworkDoes(t *testing.T) {
	for verdict, want := range map[heddlev1.Verdict]heddlev1.RunState{
		heddlev1.Verdict_VERDICT_PASS: heddlev1.RunState_RUN_STATE_SUCCEEDED,
		heddlev1.Verdict_VERDICT_FAIL: heddlev1.RunState_RUN_STATE_FAILED,
	} {
		s := newStory(t)
		s.attach("one", 1, "kilo")
		first, late := writer("first"), writer("late")
		first.Verify = "build"
		s.submitPlan("r", &heddlev1.Plan{
			Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT},
			Budget:    &heddlev1.Budget{Usd: 1},
			Tasks:     []*heddlev1.TaskSpec{first, reworking("test", "first"), late},
		})
		s.landAtCost(0.5)
		s.wantLeases("r/test@one")
		s.judge(heddlev1.Verdict_VERDICT_PASS)
		s.landAtCost(0.5)
		s.wantLeases("r/final.first@one")
		s.judge(heddlev1.Verdict_VERDICT_PASS)
		s.judge(verdict)
		s.wantRun("r", want, 2)
		reason := s.disk.byID("r").record.GetStatus().GetReason()
		if verdict == heddlev1.Verdict_VERDICT_FAIL && !strings.Contains(reason, "the budget is used up, so its rework") {
			t.Errorf("the run failed with %q", reason)
		}
	}
}

func TestChangeThatOutlastsAnAllowedFailureHasAReservation(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	extra := writer("extra")
	extra.Verify = "build"
	extra.AllowFailure = true
	s.submitSnapshot("r", extra, reworking("test", "extra"))
	s.landAtCost(0)
	s.judge(heddlev1.Verdict_VERDICT_FAIL)
	s.finish(failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED))
	s.judge(heddlev1.Verdict_VERDICT_PASS)
	s.wantRun("r", heddlev1.RunState_RUN_STATE_SUCCEEDED, 0)
	got := s.disk.byID("r").tasks[0].GetStatus().GetReservations()
	if len(got) != 1 || !strings.Contains(got[0].GetConcern(), "its verify is not repeated") {
		t.Errorf("the reservations are %v", got)
	}
}
