package dag

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const classes = 3

func drawGraph(t *rapid.T) *Graph {
	nodes := make([]Node, rapid.IntRange(1, 14).Draw(t, "tasks"))
	entries := rapid.SampledFrom([]string{"a", "a/x", "a/y", "A/*", "b", "c", "."})
	for i := range nodes {
		n := &nodes[i]
		n.Scope = rapid.SliceOfN(entries, 0, 2).Draw(t, "scope")
		n.Class = rapid.IntRange(0, classes-1).Draw(t, "class")
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		n.Gate, n.AllowFailure = kind == 1, kind == 2
		if i > 0 && rapid.Bool().Draw(t, "linked") {
			earlier := rapid.SliceOfN(rapid.IntRange(0, i-1), 0, 2)
			n.Needs, n.After = earlier.Draw(t, "needs"), earlier.Draw(t, "after")
		}
	}
	return graph(t, nodes...)
}

// twin works everything out from the tasks' states, every time it is asked.
// Dependencies have lower indexes.
type twin struct {
	nodes              []Node
	states             []heddlev1.TaskState
	paused, unrunnable map[int]bool
}

func (w *twin) ended(i int) bool { return w.states[i] != waiting && w.states[i] != started }

func (w *twin) tainted(i int) bool {
	return w.ended(i) && (w.nodes[i].Gate && w.states[i] != succeeded || slices.ContainsFunc(w.nodes[i].dependencies(), w.tainted))
}

// mayBeTainted reports whether a gate at or above i has not had its say.
func (w *twin) mayBeTainted(i int) bool {
	if !w.ended(i) {
		return w.gated(i)
	}
	return !w.tainted(i) && slices.ContainsFunc(w.nodes[i].dependencies(), w.mayBeTainted)
}

func (w *twin) gated(i int) bool {
	return w.nodes[i].Gate || slices.ContainsFunc(w.nodes[i].dependencies(), w.gated)
}

func (w *twin) stops(i int) bool {
	return w.tainted(i) || w.ended(i) && w.states[i] != succeeded && (w.states[i] != failed || !w.nodes[i].AllowFailure)
}

func (w *twin) finish(task int, state heddlev1.TaskState) (nowBlocked []int) {
	if !w.ended(task) {
		w.states[task] = state
	}
	for i, n := range w.nodes {
		if w.states[i] == waiting && slices.ContainsFunc(n.Needs, w.stops) {
			w.states[i] = blocked
			nowBlocked = append(nowBlocked, i)
		}
	}
	return nowBlocked
}

func (w *twin) where(test func(int) bool) (tasks []int) {
	for i := range w.nodes {
		if test(i) {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

func (w *twin) running() []int { return w.where(func(i int) bool { return w.states[i] == started }) }

func (w *twin) ready() []int {
	return w.where(func(i int) bool {
		return w.states[i] == waiting && !w.paused[i] && !slices.ContainsFunc(w.nodes[i].Needs, w.mayBeTainted) &&
			!slices.ContainsFunc(w.nodes[i].dependencies(), func(dep int) bool { return !w.ended(dep) })
	})
}

func (w *twin) chain(task int) (longest int) {
	for i, n := range w.nodes {
		if slices.Contains(n.dependencies(), task) {
			longest = max(longest, w.chain(i)+1)
		}
	}
	return longest
}

// best is the task to offer next, or none. When a task reserves depends on
// when it was looked at, so the twin takes the reservations as given.
func (w *twin) best(s *Scheduler, refused map[int]bool) int {
	reserves := func(i int) bool { return s.tasks[i].class.reserving[&s.tasks[i]] != nil }
	free := slices.DeleteFunc(w.ready(), func(i int) bool {
		inTheWay := w.where(func(o int) bool {
			earlier := reserves(o) && (!reserves(i) || s.tasks[o].claimedAt < s.tasks[i].claimedAt)
			return (w.states[o] == started || earlier) && w.nodes[o].Scope.Overlaps(w.nodes[i].Scope)
		})
		return len(inTheWay) > 0 || refused[w.nodes[i].Class] || w.unrunnable[w.nodes[i].Class]
	})
	if len(free) == 0 || s.maxParallel > 0 && len(w.running()) >= s.maxParallel {
		return none
	}
	return slices.MinFunc(free, func(a, b int) int { return cmp.Or(w.chain(b)-w.chain(a), a-b) })
}

func (w *twin) checkNext(t *rapid.T, s *Scheduler, limit, busyClass int) {
	refused := map[int]bool{}
	var placed []int
	batch := s.Next(limit, func(task int) bool {
		if want := w.best(s, refused); task != want {
			t.Fatalf("offered %d, want %d", task, want)
		}
		if w.nodes[task].Class == busyClass {
			refused[busyClass] = true
			return false
		}
		w.states[task] = started
		placed = append(placed, task)
		return true
	})
	if left := w.best(s, refused); !slices.Equal(batch, placed) || len(batch) > limit || len(batch) < limit && left != none {
		t.Fatalf("batch %v of at most %d; placed %v; next would be %d", batch, limit, placed, left)
	}
}

func (w *twin) checkFinish(t *rapid.T, s *Scheduler, task int, state heddlev1.TaskState) {
	before := w.ready()
	effects, wantBlocked := s.Finish(task, state), w.finish(task, state)
	wantReady := slices.DeleteFunc(w.ready(), func(i int) bool { return slices.Contains(before, i) })
	var gotBlocked []int
	for _, b := range effects.Blocked {
		gotBlocked = append(gotBlocked, b.Task)
		if !w.stops(b.By) || !slices.Contains(w.nodes[b.Task].Needs, b.By) || b.Gate != none && (!w.nodes[b.Gate].Gate || w.states[b.Gate] == succeeded) {
			t.Fatalf("%+v gives a wrong cause", b)
		}
	}
	slices.Sort(gotBlocked)
	if slices.Sort(effects.Ready); !slices.Equal(gotBlocked, wantBlocked) || !slices.Equal(effects.Ready, wantReady) {
		t.Fatalf("got %+v, want ready %v and blocked %v", effects, wantReady, wantBlocked)
	}
}

func (w *twin) checkState(t *rapid.T, s *Scheduler) {
	if got, want := s.Ready(), w.ready(); !slices.Equal(got, want) {
		t.Fatalf("ready %v, want %v", got, want)
	}
	for i := range w.nodes {
		wait := s.Wait(i)
		if (wait.Kind != 0) != (w.states[i] == waiting) || wait.On != none && w.ended(wait.On) {
			t.Fatalf("task %d is %v, and waits as %+v", i, w.states[i], wait)
		}
	}
}

func (w *twin) restore(t *rapid.T, g *Graph, maxParallel int) *Scheduler {
	s := NewScheduler(g, maxParallel)
	for _, i := range rapid.Permutation(w.where(always)).Draw(t, "order") {
		switch state := w.states[i]; {
		case state == started:
			s.Start(i)
		case state == waiting && w.paused[i]:
			s.Pause(i)
		case state != waiting && state != blocked:
			s.Finish(i, state)
		}
	}
	for class := range maps.Keys(w.unrunnable) {
		s.SetRunnable(class, false)
	}
	return s
}

func TestSchedulerAgreesWithItsTwin(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		g, maxParallel := drawGraph(t), rapid.IntRange(0, 4).Draw(t, "max parallel")
		s := NewScheduler(g, maxParallel)
		w := &twin{g.nodes, slices.Repeat([]heddlev1.TaskState{waiting}, g.Len()), map[int]bool{}, map[int]bool{}}
		pick := func(t *rapid.T, tasks []int) int {
			if len(tasks) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(tasks).Draw(t, "task")
		}
		next := func(t *rapid.T) {
			w.checkNext(t, s, rapid.IntRange(1, 4).Draw(t, "limit"), rapid.IntRange(-2, classes-1).Draw(t, "busy class"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"":     func(t *rapid.T) { w.checkState(t, s) },
			"next": next,
			"finish": func(t *rapid.T) {
				w.checkFinish(t, s, pick(t, w.running()), rapid.SampledFrom([]heddlev1.TaskState{succeeded, failed}).Draw(t, "state"))
				next(t)
			},
			"cancel": func(t *rapid.T) { w.checkFinish(t, s, pick(t, w.where(always)), cancelled) },
			"pause": func(t *rapid.T) {
				task := pick(t, append(w.running(), w.ready()...))
				s.Pause(task)
				w.states[task], w.paused[task] = waiting, true
			},
			"resume": func(t *rapid.T) {
				task := pick(t, slices.Sorted(maps.Keys(w.paused)))
				s.Resume(task)
				delete(w.paused, task)
			},
			"runners change": func(t *rapid.T) {
				class := rapid.IntRange(0, classes-1).Draw(t, "class")
				s.SetRunnable(class, w.unrunnable[class])
				if w.unrunnable[class] = !w.unrunnable[class]; !w.unrunnable[class] {
					delete(w.unrunnable, class)
				}
			},
			"restore": func(t *rapid.T) { s = w.restore(t, g, maxParallel) },
		})

		for task := range w.paused {
			s.Resume(task)
		}
		for class := range w.unrunnable {
			s.SetRunnable(class, true)
		}
		w.paused, w.unrunnable = nil, nil
		for w.checkNext(t, s, g.Len(), none); len(w.running()) > 0; w.checkNext(t, s, g.Len(), none) {
			w.checkFinish(t, s, pick(t, w.running()), succeeded)
		}
		if !s.Done() || len(w.where(w.ended)) != g.Len() {
			t.Fatalf("stuck at %v", w.states)
		}
	})
}
