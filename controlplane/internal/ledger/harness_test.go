package ledger

import (
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func inPlace(id string, writes ...string) *heddlev1.TaskSpec {
	task := produced(id)
	task.Role, task.Writes, task.Timeout = "worker", writes, durationpb.New(time.Hour)
	return task
}

func (s *story) take(run, task, request string, realPaths ...string) (*heddlev1.Lease, error) {
	req := &heddlev1.TakeTaskRequest{Features: feature.Supported(), RequestId: request, Run: run, Task: task, MachineId: "machine"}
	for _, path := range realPaths {
		req.RealPaths = append(req.RealPaths, &heddlev1.RealPath{Asked: path, Resolved: path})
	}
	reply, err := s.ledger.InPlace.Take(s.now, simOwner, req)
	s.settle()
	return reply.GetLease(), err
}

func (s *story) mustTake(run, task string, realPaths ...string) *heddlev1.Lease {
	s.tb.Helper()
	lease, err := s.take(run, task, "request", realPaths...)
	if err != nil {
		s.tb.Fatal(err)
	}
	return lease
}

func (s *story) handIn(lease *heddlev1.Lease) error {
	err := s.ledger.InPlace.Finish(s.now, simOwner, "finish", Report{
		Result: succeeded(lease), Changed: &heddlev1.PathSample{Total: 1},
	})
	s.settle()
	return err
}

func (s *story) calls(run string) (tasks []string) {
	for _, event := range s.disk.byID(run).events {
		if event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS {
			tasks = append(tasks, event.GetTask())
		}
	}
	return tasks
}

func TestInPlaceTaskClaimsItsScopeOnlyOnceItIsTaken(t *testing.T) {
	s := newStory(t)
	second := shell("second", "src")
	second.Needs = []string{"first"}
	s.submit("r", inPlace("mine", "."), shell("first", "src"), second)
	s.wantTask("r", 0, isWaiting, "heddle task take r mine")
	s.attach("one", 2)
	s.wantLeases("r/first@one")
	if _, err := s.take("r", "mine", "request"); !errors.Is(err, refusal.ErrState) {
		t.Fatalf("taking it beside a task that writes there: %v", err)
	}
	s.wantTask("r", 0, isWaiting, "waits for first")
	s.ledger.Fleet.SetHealth(s.streams["one"], &heddlev1.Health{Problem: "pausing"})
	s.finish()
	if got := s.calls("r"); !slices.Equal(got, []string{"mine", "mine"}) {
		t.Errorf("the harness was called to %v", got)
	}

	lease := s.mustTake("r", "mine")
	s.restart()
	s.attach("one", 2)
	s.advance(time.Hour - time.Second)
	s.wantTask("r", 2, isWaiting, "waits for mine")
	if again := s.mustTake("r", "mine"); again.GetAttempt() != lease.GetAttempt() {
		t.Errorf("a repeat got another lease")
	}
	if _, err := s.take("r", "mine", "another"); !errors.Is(err, refusal.ErrState) {
		t.Errorf("a second taker: %v", err)
	}
	if err := s.handIn(lease); err != nil {
		t.Fatal(err)
	}
	s.wantLeases("r/second@one")
	if got := s.disk.byID("r").attempts[lease.GetAttempt()].GetStatus(); got.GetLanding() != 1 ||
		got.GetCleanup() != heddlev1.Cleanup_CLEANUP_UNSUPERVISED {
		t.Errorf("the attempt is %v", got)
	}
}

func TestHarnessLeaseThatHasEndedLandsNothing(t *testing.T) {
	for how, end := range map[string]func(*story, *heddlev1.Lease){
		"past its deadline, across a restart": func(s *story, _ *heddlev1.Lease) {
			s.advance(time.Minute)
			s.restart()
			s.advance(59 * time.Minute)
		},
		"cancelled": func(s *story, _ *heddlev1.Lease) {
			_ = s.ledger.Runs.Cancel(s.now, simOwner, "r", "mine")
		},
		"released": func(s *story, lease *heddlev1.Lease) {
			_ = s.ledger.InPlace.Release(s.now, simOwner, lease.GetAttempt())
		},
	} {
		s := newStory(t)
		s.submit("r", inPlace("mine", "."), inPlace("other"))
		lease := s.mustTake("r", "mine")
		end(s, lease)
		if err := s.handIn(lease); !errors.Is(err, refusal.ErrState) || len(s.disk.byID("r").landings) > 0 {
			t.Errorf("%s: finishing gave %v", how, err)
		}
	}
}

func TestOnlyItsHolderFreesAHarnessRealPath(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.submit("r", inPlace("mine", "/srv"))
	lease := s.mustTake("r", "mine", "/srv")
	s.submit("other", shell("t", "/srv/x"))
	s.advance(time.Hour)
	s.wantTask("r", 0, isFailed, "not finished within")
	s.wantTask("other", 0, isWaiting, "in quarantine")
	for _, caller := range []Caller{{ID: "colleague"}, simOwner} {
		s.wantLeases()
		if err := s.ledger.InPlace.Release(s.now, caller, lease.GetAttempt()); err != nil {
			t.Fatalf("a late release gave %v", err)
		}
		s.settle()
	}
	s.wantLeases("other/t@one")
}

func TestInPlaceTasksAreTheSubmittersAlone(t *testing.T) {
	s := newStory(t)
	s.submit("r", inPlace("a", "a"), inPlace("b", "b"))
	lease, admin := s.mustTake("r", "a"), Caller{ID: AdminID, Kind: heddlev1.CallerKind_CALLER_KIND_ADMIN}
	_, took := s.ledger.InPlace.Take(s.now, admin, &heddlev1.TakeTaskRequest{Features: feature.Supported(), Run: "r", Task: "b"})
	released := s.ledger.InPlace.Release(s.now, admin, lease.GetAttempt())
	for _, err := range []error{
		took, released, s.ledger.InPlace.Finish(s.now, admin, "", Report{Result: succeeded(lease)}),
	} {
		if !errors.Is(err, refusal.ErrDenied) {
			t.Errorf("somebody else got %v", err)
		}
	}
	if own, others := s.ledger.InPlace.List(simOwner, "",
		""), s.ledger.InPlace.List(admin, "", ""); len(own) != 2 || others != nil {
		t.Errorf("the owner is shown %v, and somebody else %v", own, others)
	}
}

func TestOwnRunnerBesideAFleetTakesOnlyInPlaceTasks(t *testing.T) {
	s := newStory(t)
	s.submitPlan("r", &heddlev1.Plan{
		InPlace: heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER,
		Tasks:   []*heddlev1.TaskSpec{shell("a"), inPlace("b"), inPlace("c")},
	})
	s.wantTask("r", 1, isWaiting, "own machine")
	if _, err := s.ledger.Attach(s.now, 99, simOwner, &heddlev1.Hello{Features: feature.Supported(), Name: "laptop", OnlyRun: "r", Slots: 1}); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.attach("fleet", 4)
	s.wantLeases("r/b@laptop", "r/a@fleet")
}
