package loop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// story runs a loop whose queue is filled beforehand, and tells what happened in order.
type story struct {
	loop  *Loop
	mu    sync.Mutex
	steps []string
	told  map[string]chan struct{}
}

func newStory() *story { return &story{loop: New(), told: map[string]chan struct{}{}} }

// after is closed once step has been told.
func (s *story) after(step string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.told[step] == nil {
		s.told[step] = make(chan struct{})
	}
	return s.told[step]
}

// tell notes the first time that step happens.
func (s *story) tell(step string) {
	told := s.after(step)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.steps, step) {
		s.steps = append(s.steps, step)
		close(told)
	}
}

func (s *story) runners(name string, n int) {
	for range n {
		s.loop.NewLane().Post(func(*ledger.Ledger, time.Time) { s.tell(name) }, func() { s.tell(name + " answered") })
	}
}

func (s *story) client(name string) {
	s.loop.Post(func(*ledger.Ledger, time.Time) { s.tell(name) }, func() { s.tell(name + " answered") })
}

// run ends once all that is queued has been answered. The first commit lasts as long as first.
func (s *story) run(t *testing.T, first func() error) error {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.loop.NewLane().Post(func(*ledger.Ledger, time.Time) {}, stop)
	began := false
	return s.loop.Run(ctx, ledger.New(ledger.Config{}, ledger.Stored{}, time.Now()), func(*record.Change) error {
		if began {
			s.tell("second commit")
			return nil
		}
		began = true
		defer s.tell("first commit")
		return first()
	}, func(ledger.Output) {})
}

func (s *story) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(s.steps, want) {
		t.Errorf("got  %q\nwant %q", s.steps, want)
	}
}

// await waits for step. A loop that never gets there fails the test instead of hanging it.
func (s *story) await(step string) error {
	select {
	case <-s.after(step):
		return nil
	case <-time.After(time.Minute):
		return errors.New("the commit waited in vain for " + step)
	}
}

func TestABusyLoopDecidesDuringACommit(t *testing.T) {
	for name, waiting := range map[string]int{"a group with room": busyQueue, "a full group": maxGroup} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.runners("a", maxGroup)
			s.runners("b", waiting)
			if err := s.run(t, func() error { return s.await("b") }); err != nil {
				t.Fatal(err)
			}
			s.expect(t, "a", "b", "first commit", "a answered", "second commit", "b answered")
		})
	}
}

func TestAFailedCommitAnswersNeitherGroup(t *testing.T) {
	s, full := newStory(), errors.New("the disk is full")
	s.runners("a", maxGroup)
	s.runners("b", maxGroup)
	if err := s.run(t, func() error { return errors.Join(s.await("b"), full) }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	s.expect(t, "a", "b", "first commit")
}

// A client's command may read the store, and an inspection the ledger.
func TestAClientFindsLedgerAndStoreLevel(t *testing.T) {
	t.Run("it waits for the commit before it", func(t *testing.T) {
		s := newStory()
		s.runners("a", maxGroup)
		s.runners("b", busyQueue)
		s.client("client")
		s.runners("c", 1)
		if err := s.run(t, func() error { return s.await("b") }); err != nil {
			t.Fatal(err)
		}
		s.expect(t, "a", "b", "first commit", "a answered", "client", "c", "second commit", "b answered", "client answered", "c answered")
	})
	t.Run("nothing later runs before its answer", func(t *testing.T) {
		s := newStory()
		s.client("client")
		s.runners("a", maxGroup-1)
		s.runners("b", busyQueue)
		if err := s.run(t, func() error { return nil }); err != nil {
			t.Fatal(err)
		}
		s.expect(t, "client", "a", "first commit", "client answered", "a answered", "b", "second commit", "b answered")
	})
}
