package dag

import (
	"cmp"
	"slices"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Scheduler is the DagScheduler: it makes a run's next batch whenever it is
// asked, at a cost that follows what changed and not the size of the graph.
// It is not safe for concurrent use.
//
// To restore one, make a new one and repeat Finish, Start and Pause for the
// tasks on record, in any order.
type Scheduler struct {
	graph       *Graph
	maxParallel int
	tasks       []task
	classes     []*class
	offerable   rankHeap[*class]

	held     *scope.Index[int] // by running tasks
	reserved *scope.Index[int] // by overtaken tasks
	// reserving is what Reserving last returned, or nil if that is out of date.
	reserving []int
	// clock orders waits, starts and reservations. Zero is never.
	clock int

	running, ended int
	onFirstWait    func(Turn)
}

// phase is where a task stands with the scheduler.
type phase uint8

const (
	pending phase = iota // on its dependencies
	ready
	running
	paused
	ended
)

type task struct {
	member
	outcome
	index, order int
	phase        phase
	class        *class
	claims       scope.Scope // its scope, the most contested entry first

	queue        *queue   // where it stands while ready
	parked       []*queue // those that wait for its claims or its reservation
	waitingSince int      // when it was first found blocked
	claimedAt    int      // when it started or reserved
	idle         bool     // it runs only in that it has its claims
}

func (t *task) rank() int { return t.order }

// NewScheduler starts with no task run and every class runnable. A maxParallel
// of zero is no limit.
func NewScheduler(g *Graph, maxParallel int) *Scheduler {
	s := &Scheduler{
		graph: g, maxParallel: maxParallel, tasks: make([]task, g.Len()),
		held: scope.NewIndex[int](), reserved: scope.NewIndex[int](),
	}
	wanted := map[string]int{}
	for _, n := range g.nodes {
		for _, entry := range n.Scope {
			wanted[entry]++
		}
	}
	for i, n := range g.nodes {
		t := &s.tasks[i]
		*t = task{index: i, order: g.rank[i], class: s.class(n.Class), claims: n.Scope, outcome: newOutcome(g, n)}
		if len(n.Scope) > 1 {
			// A task queues for its first blocked entry. This order makes
			// [pkg/1, go.mod] and [pkg/2, go.mod] share a queue.
			t.claims = slices.Clone(n.Scope)
			slices.SortStableFunc(t.claims, func(a, b string) int { return wanted[b] - wanted[a] })
		}
		if t.unmet == 0 {
			s.move(t, ready)
		}
	}
	return s
}

// Ready lists, in plan order, the tasks that wait for no dependency and are
// neither running nor paused. It reads every task.
func (s *Scheduler) Ready() []int {
	var tasks []int
	for i := range s.tasks {
		if s.tasks[i].phase == ready {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

// IsReady reports whether Ready would list a task.
func (s *Scheduler) IsReady(task int) bool { return s.tasks[task].phase == ready }

// Next offers the ready tasks whose scopes are free to place, longest
// remaining chain first, and returns the ones it took, at most limit. Those
// are now running. A refusal stands for the task's whole class until Next
// returns. place must not change the scheduler.
func (s *Scheduler) Next(limit int, place func(task int) bool) (batch []int) {
	var refused []*class
	for len(batch) < limit && !s.Full() && len(s.offerable) > 0 {
		c := s.offerable[0]
		t := c.open[0].tasks[0]
		switch {
		case s.setAside(t):
		case place(t.index):
			s.move(t, running)
			batch = append(batch, t.index)
		default:
			c.refused = true
			s.sortClass(c)
			refused = append(refused, c)
		}
	}
	for _, c := range refused {
		c.refused = false
		s.sortClass(c)
	}
	return batch
}

// SetRunnable says whether anybody could take tasks of this class. While
// nobody could, they are not offered and reserve nothing.
func (s *Scheduler) SetRunnable(class int, ok bool) {
	c := s.class(class)
	c.unrunnable = !ok
	if !ok {
		for t := range c.reserving {
			s.move(t, ready)
		}
	}
	s.sortClass(c)
}

// Start marks a task running and takes its claims, whatever its state.
func (s *Scheduler) Start(task int) {
	switch t := &s.tasks[task]; {
	case t.phase != running:
		s.move(t, running)
	case t.idle:
		t.idle = false
		s.running++
	}
}

// Hold is Start for a task whose work others do. It does not count towards maxParallel.
func (s *Scheduler) Hold(task int) {
	s.Start(task)
	s.tasks[task].idle = true
	s.running--
}

// Pause makes an unfinished task give up its claims. It is not offered until
// Resume.
func (s *Scheduler) Pause(task int) {
	if t := &s.tasks[task]; t.phase != ended {
		s.move(t, paused)
	}
}

// Resume lets a paused task be offered again.
func (s *Scheduler) Resume(task int) {
	switch t := &s.tasks[task]; {
	case t.phase != paused:
	case t.unmet > 0:
		s.move(t, pending)
	default:
		s.move(t, ready)
	}
}

// Done reports whether every task has ended.
func (s *Scheduler) Done() bool { return s.ended == len(s.tasks) }

// Wait is why a task has not started.
type Wait struct {
	// Kind is unspecified for a task that runs or has ended.
	Kind heddlev1.WaitKind
	// On is the dependency, the task that holds or has reserved the scope, or -1.
	On int
	// Path is On's entry that is in the way.
	Path string
}

// Wait says what a task waits for. It changes nothing.
func (s *Scheduler) Wait(task int) Wait {
	t := &s.tasks[task]
	w := Wait{On: none}
	switch {
	case t.phase == running || t.phase == ended:
	case t.phase == pending:
		w.Kind = heddlev1.WaitKind_WAIT_KIND_DEPENDENCY
		w.On = s.awaited(task)
	case t.phase == paused:
		w.Kind = heddlev1.WaitKind_WAIT_KIND_BACKOFF
	case t.class.unrunnable:
		w.Kind = heddlev1.WaitKind_WAIT_KIND_RUNNER
	default:
		w = s.Obstacle(task)
		w.Kind = cmp.Or(w.Kind, heddlev1.WaitKind_WAIT_KIND_SLOT)
	}
	return w
}

// Obstacle says what in the graph keeps a ready task from Start, runnable or not.
// Its Kind is unspecified if nothing does.
func (s *Scheduler) Obstacle(task int) Wait {
	t := &s.tasks[task]
	if c, blocked := s.conflict(t, t.claims); blocked {
		return Wait{Kind: heddlev1.WaitKind_WAIT_KIND_SCOPE, On: c.Key, Path: c.Held}
	}
	if s.Full() {
		return Wait{Kind: heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL, On: none}
	}
	return Wait{On: none}
}

// Reserving lists the overtaken tasks that have reserved their scopes, the earliest first.
// The list is made again only when it has changed, and is never changed in place.
func (s *Scheduler) Reserving() []int {
	if s.reserving == nil {
		s.reserving = []int{}
		for _, c := range s.classes {
			for t := range c.reserving {
				s.reserving = append(s.reserving, t.index)
			}
		}
		slices.SortFunc(s.reserving, func(a, b int) int { return s.tasks[a].claimedAt - s.tasks[b].claimedAt })
	}
	return s.reserving
}

// HeldUpBy returns the last task that Next has found in the way of a ready one. It may be asked from place.
func (s *Scheduler) HeldUpBy(task int) (holder int, found bool) {
	q := s.tasks[task].queue
	if q == nil || q.holder == nil {
		return none, false
	}
	return q.holder.index, true
}

// Offers reports whether Next has any task to consider.
func (s *Scheduler) Offers() bool { return len(s.offerable) > 0 }

// Full reports that maxParallel tasks are running.
func (s *Scheduler) Full() bool { return s.maxParallel > 0 && s.running >= s.maxParallel }

func (s *Scheduler) tick() int {
	s.clock++
	return s.clock
}

// move is the only place where a task changes phase, so its claims, its queue
// and the counts cannot disagree with it.
func (s *Scheduler) move(t *task, to phase) {
	switch t.phase {
	case ready:
		s.unreserve(t)
		s.dequeue(t)
	case running:
		if !t.idle {
			s.running--
		}
		t.idle = false
		s.held.Remove(t.index)
	case ended:
		s.ended--
	}
	t.phase = to
	t.waitingSince = 0
	switch to {
	case ready:
		s.enqueue(t, &t.class.fresh)
	case running:
		s.running++
		s.held.Add(t.index, t.claims)
		t.claimedAt = s.tick()
		return // Whoever waited for its reservation now waits for its claims.
	case ended:
		s.ended++
	}
	s.wake(t)
}
