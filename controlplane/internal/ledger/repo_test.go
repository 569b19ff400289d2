package ledger

import (
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const shopURL = "https://git.example.com/team/shop.git"

// onShop is a compiled plan that fetches a repository and delivers to it.
func onShop(tasks ...*heddlev1.TaskSpec) *heddlev1.Plan {
	p := plan.Uncompiled(&heddlev1.Fetch{Repo: shopURL})
	p.Name = "compiled"
	p.Deliver = &heddlev1.Delivery{Repo: shopURL, Branch: "heddle/x"}
	p.Tasks = append(p.Tasks, tasks...)
	return p
}

func (s *story) attachGranted(name, grant string) {
	hello := &heddlev1.Hello{
		Features: feature.Supported(), Incarnation: "first", MachineId: "machine", Slots: 4, Repos: []string{grant},
	}
	for _, lease := range s.leases {
		if s.holder[lease.GetAttempt()] == name {
			hello.Attempts = append(hello.Attempts, lease.GetAttempt())
		}
	}
	if err := s.tryAttach(name, hello); err != nil {
		s.tb.Fatal(err)
	}
}

// fetch answers the oldest lease with a snapshot, and with the plan that the run has from then on.
func (s *story) fetch(p *heddlev1.Plan, kept *record.Inheritance) {
	lease := s.leases[0]
	s.leases = s.leases[1:]
	work, err := Prepare(p)
	if err != nil {
		s.tb.Fatal(err)
	}
	s.disk.work[lease.GetRun()] = work
	result := succeeded(lease)
	result.Attempt = lease.GetAttempt()
	s.ledger.Leases.Finish(s.now, s.holder[lease.GetAttempt()], Report{Result: result, Fetched: &Fetched{
		Snapshot: &heddlev1.Snapshot{BaseCommit: "base"}, Work: work, PlanSHA256: "compiled",
		Inherited: Inherited{Inheritance: kept},
	}})
	s.settle()
}

func (s *story) landNow() {
	s.land()
	s.settle()
}

func (s *story) deliver() {
	result := succeeded(s.leases[0])
	result.Delivered = &heddlev1.Delivered{Commit: "tip"}
	s.finish(result)
}

func TestARunOnARepositoryFromFetchToDelivery(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		s := newStory(t)
		step := func(leases ...string) {
			t.Helper()
			if restarts {
				s.restart()
				s.attachGranted("git", "https://git.example.com/team")
			}
			s.wantLeases(leases...)
		}
		s.attachGranted("git", "https://git.example.com/team")
		s.submitPlan("r", plan.Uncompiled(&heddlev1.Fetch{Repo: shopURL, Source: &heddlev1.PlanSource{Text: "tasks"}}))
		step("r/repo.fetch@git")
		s.fetch(onShop(verified("a", "check a"), shell("b", "b")), nil)
		step("r/a@git", "r/b@git")
		if got := s.leases[0].GetSnapshot().GetBaseCommit(); got != "base" {
			t.Errorf("a task starts from the snapshot %q", got)
		}
		s.landNow()
		s.landNow()
		step("r/final.a@git")
		s.judge(heddlev1.Verdict_VERDICT_PASS)
		step("r/repo.deliver@git")
		s.deliver()
		step()
		s.wantRun("r", heddlev1.RunState_RUN_STATE_SUCCEEDED, 2)
		if got := s.disk.byID("r").record.GetStatus(); got.GetName() != "compiled" || got.GetDelivered().GetCommit() != "tip" {
			t.Errorf("the run is %v", got)
		}
	}
}

func TestOnlyAGrantedRunnerFetchesAndDelivers(t *testing.T) {
	s := newStory(t)
	s.attachGranted("other", "https://git.example.com/team-b")
	if s.ledger.Runs.CanReach(shopURL) {
		t.Error("a grant for team-b covers team")
	}
	p := onShop(shell("a", "a"))
	s.submitPlan("r", p)
	s.wantLeases()
	s.wantTask("r", 0, isWaiting, "a runner that was granted "+shopURL)
	s.attachGranted("git", shopURL)
	s.detach("other")
	s.fetch(p, nil)
	s.landNow()
	s.wantLeases("r/repo.deliver@git")
}

func TestARunThatHasNotPassedDeliversNothing(t *testing.T) {
	refused := &heddlev1.AttemptResult{Failure: &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_REFUSED, Message: "no"}}
	for name, end := range map[string]func(*story){
		"a task fails": func(s *story) { s.finish(refused) },
		"the final check fails": func(s *story) {
			s.landNow()
			s.wantLeases("r/final.test@git")
			s.judge(heddlev1.Verdict_VERDICT_FAIL)
		},
		"it is cancelled beside its last result": func(s *story) {
			s.landNow()
			result := succeeded(s.leases[0])
			result.Attempt = s.leases[0].GetAttempt()
			s.leases = nil
			s.ledger.Leases.Finish(s.now, "git", Report{Result: result})
			if err := s.ledger.Runs.Cancel(s.now, simOwner, "r", ""); err != nil {
				t.Fatal(err)
			}
			s.settle()
		},
	} {
		s := newStory(t)
		s.attachGranted("git", shopURL)
		test := shell("test")
		test.Gate = true
		p := onShop(test, shell("a", "a"))
		s.submitPlan("r", p)
		s.fetch(p, nil)
		s.judge(heddlev1.Verdict_VERDICT_PASS)
		end(s)
		status := s.disk.byID("r").record.GetStatus()
		if len(s.leases) > 0 || status.GetPassed() || status.GetFinishedAt() == nil ||
			status.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED {
			t.Errorf("%s: the run is %v, with the leases %v", name, status, s.leases)
		}
	}
}

func TestADeliveryIsTriedAgainUnlessItWasRefused(t *testing.T) {
	s := newStory(t)
	s.attachGranted("git", shopURL)
	p := onShop(shell("a", "a"))
	s.submitPlan("r", p)
	s.fetch(p, nil)
	s.landNow()
	s.finish(&heddlev1.AttemptResult{Failure: &heddlev1.Failure{Message: "the server is away"}})
	s.advance(time.Second)
	s.wantLeases("r/repo.deliver@git")
	s.finish(&heddlev1.AttemptResult{
		Failure: &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_REFUSED, Message: "the branch is protected"},
	})
	s.wantRun("r", heddlev1.RunState_RUN_STATE_FAILED, 1)
	if got := s.disk.byID("r").record.GetStatus(); !got.GetPassed() || !strings.HasSuffix(got.GetReason(), "is protected") {
		t.Errorf("the run is %v", got)
	}
}

func TestATaskThatStaysKeepsTheOrderOfThoseAroundIt(t *testing.T) {
	s := newStory(t)
	s.attachGranted("git", shopURL)
	deploy, last := shell("deploy"), shell("last", "b")
	deploy.Needs, last.Needs = []string{"a"}, []string{"deploy"}
	p := onShop(shell("a", "a"), deploy, last)
	s.submitPlan("r", p)
	s.fetch(p, &record.Inheritance{Tasks: map[uint32]*record.Task{2: {
		Status: &heddlev1.Task{Id: "deploy", KeptFrom: "earlier"}, Kept: &record.TaskRef{}, Stays: isSucceeded,
	}}})
	s.restart()
	s.attachGranted("git", shopURL)
	s.wantLeases("r/a@git")
	s.landNow()
	s.wantLeases("r/last@git")
	s.wantTask("r", 2, isSucceeded, "kept from run earlier")
}

func TestUpkeepSharesTheBudgetOfTheRunsBeforeIt(t *testing.T) {
	for upkeepOf, want := range map[uint64]heddlev1.RunState{
		0: heddlev1.RunState_RUN_STATE_RUNNING, 7: heddlev1.RunState_RUN_STATE_FAILED,
	} {
		s := newStory(t)
		s.attach("one", 1, "kilo")
		work, err := Prepare(&heddlev1.Plan{
			Budget: &heddlev1.Budget{Usd: 10}, Tasks: []*heddlev1.TaskSpec{writer("a"), writer("b")},
		})
		if err != nil {
			t.Fatal(err)
		}
		s.disk.work["r"] = work
		s.ledger.Runs.Submit(s.now, Submission{
			Caller: simOwner, Request: &heddlev1.SubmitRunRequest{Id: "r"}, Work: work,
			EarlierUsage: &heddlev1.Usage{InputTokens: 1, CostUsd: new(8.0)}, UpkeepOf: upkeepOf,
		})
		s.settle()
		s.landAtCost(3)
		s.wantRun("r", want, 0)
	}
}
