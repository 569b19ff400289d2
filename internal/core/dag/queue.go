package dag

import "github.com/heddle-run/heddle/internal/core/scope"

// class holds the ready tasks that are interchangeable to place.
type class struct {
	member
	fresh     queue             // tasks not yet found blocked
	byEntry   map[string]*queue // the others, by the entry that was blocked
	open      rankHeap[*queue]  // the queues that are neither empty nor parked
	reserving map[*task]*queue  // the overtaken tasks, and where each came from

	unrunnable bool
	refused    bool // during one call of Next
}

func (c *class) rank() int { return c.open[0].rank() }

// queue is a group of ready tasks that wait for the same thing. It is parked
// on a holder and woken as a whole, so ten thousand tasks that claim one path
// cost one step for each completion.
type queue struct {
	member
	class *class
	tasks rankHeap[*task]
	// entry is claimed by all its tasks. It is empty for the fresh queue and
	// for the queue that a reserving task has to itself.
	entry  string
	parked bool
	// holder is the task on which it was last parked.
	holder *task
	// One task from a queue reserves at a time. Many reservations of one path
	// would all have to be woken whenever it is released.
	reserving bool
}

func (q *queue) rank() int { return q.tasks[0].rank() }

func (s *Scheduler) class(id int) *class {
	for len(s.classes) <= id {
		c := &class{byEntry: map[string]*queue{}, reserving: map[*task]*queue{}}
		c.fresh.class = c
		s.classes = append(s.classes, c)
	}
	return s.classes[id]
}

func (c *class) queueFor(entry string) *queue {
	if c.byEntry[entry] == nil {
		c.byEntry[entry] = &queue{class: c, entry: entry}
	}
	return c.byEntry[entry]
}

func (s *Scheduler) sortClass(c *class) {
	s.offerable.set(c, len(c.open) > 0 && !c.unrunnable && !c.refused)
}

func (s *Scheduler) sortQueue(q *queue) {
	q.class.open.set(q, len(q.tasks) > 0 && !q.parked)
	s.sortClass(q.class)
}

func (s *Scheduler) enqueue(t *task, q *queue) {
	t.queue = q
	q.tasks.set(t, true)
	s.sortQueue(q)
}

func (s *Scheduler) dequeue(t *task) {
	t.queue.tasks.set(t, false)
	s.sortQueue(t.queue)
	t.queue = nil
}

func (s *Scheduler) park(q *queue, holder *task) {
	if !q.parked {
		q.parked = true
		q.holder = holder
		holder.parked = append(holder.parked, q)
		s.sortQueue(q)
	}
}

func (s *Scheduler) wake(holder *task) {
	for _, q := range holder.parked {
		q.parked = false
		s.sortQueue(q)
	}
	holder.parked = nil
}

// conflict finds the claim or reservation that keeps t from these entries. A
// reservation yields only to earlier ones, so they cannot wait in a circle.
func (s *Scheduler) conflict(t *task, entries scope.Scope) (scope.Conflict[int], bool) {
	for i := range entries {
		entry := entries[i : i+1]
		if c, found := s.held.Conflict(entry); found {
			return c, true
		}
		// The index names the earliest holder: t itself, if none came before.
		if c, found := s.reserved.Conflict(entry); found && c.Key != t.index {
			return c, true
		}
	}
	return scope.Conflict[int]{}, false
}

// setAside reports whether t, the head of its queue, is blocked. If so, it
// parks t until the task in its way lets go.
func (s *Scheduler) setAside(t *task) bool {
	c, blocked := s.conflictOfHead(t)
	if !blocked {
		return false
	}
	holder := &s.tasks[c.Key]
	if t.class.reserving[t] != nil {
		s.park(t.queue, holder)
		return true
	}
	if t.waitingSince == 0 {
		t.waitingSince = s.tick()
		if s.onFirstWait != nil {
			s.onFirstWait(Turn{Task: t.index, After: c.Key, Path: c.Held})
		}
	}
	shared := t.class.queueFor(c.Wanted)
	s.park(shared, holder)
	s.dequeue(t)
	if overtaken := holder.claimedAt > t.waitingSince; overtaken && !shared.reserving {
		s.reserve(t, shared)
		s.park(t.queue, holder)
	} else {
		s.enqueue(t, shared)
	}
	return true
}

// conflictOfHead tries the queue's own entry first, since that answers for all
// of its tasks at once.
func (s *Scheduler) conflictOfHead(t *task) (scope.Conflict[int], bool) {
	if t.queue.entry != "" {
		if c, blocked := s.conflict(t, scope.Scope{t.queue.entry}); blocked || len(t.claims) == 1 {
			return c, blocked
		}
	}
	return s.conflict(t, t.claims)
}

// reserve keeps later tasks out of t's scope, so that a stream of narrow
// claims cannot starve a wide one.
func (s *Scheduler) reserve(t *task, from *queue) {
	from.reserving = true
	t.class.reserving[t] = from
	t.claimedAt = s.tick()
	s.reserved.Add(t.index, t.claims)
	s.reserving = nil
	s.enqueue(t, &queue{class: t.class})
}

func (s *Scheduler) unreserve(t *task) {
	if from := t.class.reserving[t]; from != nil {
		from.reserving = false
		delete(t.class.reserving, t)
		s.reserved.Remove(t.index)
		s.reserving = nil
	}
}
