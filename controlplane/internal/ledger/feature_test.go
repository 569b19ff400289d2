package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// submitNeeding submits a run in which the task "new" needs the feature "telepathy".
func (s *story) submitNeeding(id string, tasks ...*heddlev1.TaskSpec) {
	work, err := prepare(&heddlev1.Plan{Tasks: tasks}, func(task *heddlev1.TaskSpec) []string {
		return map[string][]string{"new": {"telepathy"}}[task.GetId()]
	})
	if err != nil {
		s.tb.Fatal(err)
	}
	s.submitWork(id, work)
}

func (s *story) attachListing(name string, hello *heddlev1.Hello) {
	hello.Incarnation, hello.Slots = "first", 2
	if err := s.tryAttach(name, hello); err != nil {
		s.tb.Fatal(err)
	}
}

func TestTaskWaitsForARunnerThatHasItsFeature(t *testing.T) {
	s := newStory(t)
	s.attach("old", 2)
	s.submitNeeding("r", shell("new"), shell("plain"))
	s.wantLeases("r/plain@old")
	s.wantTask("r", 0, isWaiting, "old: it lacks the feature telepathy; upgrade Heddle there")
	s.attachListing("upgraded", &heddlev1.Hello{Features: []string{"telepathy", "from the future"}})
	s.wantLeases("r/plain@old", "r/new@upgraded")
	if listed := s.ledger.Fleet.byKey["upgraded"].describe().GetFeatures(); len(listed) != 2 {
		t.Errorf("the runner shows the features %q", listed)
	}
}

func TestTaskThatGivesUpNamesTheFeature(t *testing.T) {
	s := newStory(t)
	s.attach("old", 1)
	s.submitNeeding("r", shell("new"))
	s.advance(time.Hour)
	s.wantTask("r", 0, isFailed, "(queue_timeout) for a runner that can take it (old: it lacks the feature telepathy")
}

func TestDowngradedRunnerDeliversWhatItHolds(t *testing.T) {
	s := newStory(t)
	s.attachListing("one", &heddlev1.Hello{Features: []string{"telepathy"}})
	s.submitNeeding("r", shell("new"))
	s.detach("one")
	s.attach("one", 2)
	s.submitNeeding("later", shell("new"))
	s.finish()
	s.wantTask("r", 0, isSucceeded, "")
	s.wantLeases()
}

func TestOlderHarnessCannotTakeATaskThatNeedsAFeature(t *testing.T) {
	s := newStory(t)
	s.submitNeeding("r", inPlace("new"))
	req := &heddlev1.TakeTaskRequest{RequestId: "request", Run: "r", Task: "new"}
	if _, err := s.ledger.InPlace.Take(s.now, simOwner, req); !errors.Is(err, refusal.ErrState) {
		t.Errorf("without the feature: %v", err)
	}
	req.Features = []string{"telepathy"}
	if _, err := s.ledger.InPlace.Take(s.now, simOwner, req); err != nil {
		t.Errorf("with it: %v", err)
	}
}
