package ledger

import (
	"slices"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestQueuesCostNoMoreForMoreTasks(t *testing.T) {
	allocations := func(tasks int) float64 {
		s := newStory(t)
		s.submit("r", many(tasks, func(id string) *heddlev1.TaskSpec { return shell(id, id) })...)
		classes := s.disk.work["r"].Classes(0, tasks)
		s.wantTask("r", tasks-1, isWaiting, "none is connected")
		return testing.AllocsPerRun(100, func() { s.ledger.Queues("r", classes) })
	}
	if few, lots := allocations(1), allocations(500); lots > few+1 {
		t.Errorf("one task takes %v allocations on the loop, and 500 take %v", few, lots)
	}
}

func TestTaskBehindAReservationNamesIt(t *testing.T) {
	s := newStory(t)
	s.attach("one", 3)
	after := func(id, need string) *heddlev1.TaskSpec {
		task := shell(id, "src/"+id)
		task.Needs = []string{need}
		return task
	}
	s.submit("r", shell("a", "src/a"), shell("b", "src/b"), shell("wide", "src"), after("c", "a"), after("d", "b"),
		after("e", "c"), after("f", "d"), after("g", "e"))
	var reasons []string
	for len(s.leases) > 0 {
		s.finish()
		for _, wait := range s.disk.waits(s.ledger, "r", s.now) {
			reasons = append(reasons, wait.Reason)
		}
		if slices.Contains(reasons, "waits for wide, which also writes src") && s.disk.byID("r").state(2) == isWaiting {
			return
		}
		reasons = nil
	}
	t.Error("no task said that it waits for the wide one, while that waited itself")
}
