// Package timeline owns the account of where a run's time went: when each task
// worked, what it waited for, and which chain of tasks decided the run's length.
// It is pure.
//
// The journal names the waits that a person may have to end. Those for a scope,
// a turn or a slot are worked out from what had to end before a task could start.
package timeline

import (
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// noticeable is the shortest wait that is worth showing.
	noticeable = 20 * time.Millisecond
	// maxSuspects is how many of the attempts that ended during a wait are
	// searched for an overlapping scope.
	maxSuspects = 64
)

// Sources are what a timeline is made from.
type Sources struct {
	// Run has its tasks, in the order of Plan's.
	Run     *heddlev1.Run
	Plan    *heddlev1.Plan
	Journal []*heddlev1.Event
	// Now is where what has not ended is cut off.
	Now time.Time
}

// Span is a stretch of one task's time: work, or else a wait.
type Span struct {
	From, To time.Time
	// Attempt is set for work.
	Attempt *heddlev1.Attempt
	Wait    heddlev1.WaitKind
	// On is the task whose end ended the wait, if one's did.
	On string
}

// Row is one task's time.
type Row struct {
	Task  *heddlev1.Task
	Spans []Span
	// Critical says that it is on the chain that leads to the run's last work.
	Critical bool
}

// stint is an attempt, with the one whose end let it start.
type stint struct {
	task     int
	attempt  *heddlev1.Attempt
	from, to time.Time
	cause    *stint
}

type account struct {
	Sources
	index  map[string]int
	stints [][]*stint
	byEnd  []*stint
	starts []time.Time
	waits  [][]*heddlev1.Event
	ends   [][]time.Time
}

// Build returns a row for each task, in the plan's order.
func Build(s Sources) []Row {
	a := newAccount(s)
	rows := make([]Row, len(a.stints))
	for i, task := range s.Run.GetTasks() {
		rows[i] = Row{Task: task, Spans: a.spans(i)}
	}
	if len(a.byEnd) > 0 {
		seen := map[*stint]bool{}
		for st := a.byEnd[len(a.byEnd)-1]; st != nil && !seen[st]; st = st.cause {
			rows[st.task].Critical = true
			seen[st] = true
		}
	}
	return rows
}

func newAccount(s Sources) *account {
	tasks := s.Run.GetTasks()
	a := &account{
		Sources: s,
		index:   make(map[string]int, len(tasks)),
		stints:  make([][]*stint, len(tasks)),
		waits:   make([][]*heddlev1.Event, len(tasks)),
		ends:    make([][]time.Time, len(tasks)),
	}
	for i, task := range tasks {
		a.index[task.GetId()] = i
		if task.GetKeptFrom() != "" {
			continue
		}
		for _, attempt := range task.GetAttempts() {
			st := &stint{
				task: i, attempt: attempt, from: attempt.GetStartedAt().AsTime(), to: attempt.GetFinishedAt().AsTime(),
			}
			if attempt.GetFinishedAt() == nil {
				st.to = latest(s.Now, st.from)
			}
			a.stints[i] = append(a.stints[i], st)
			a.byEnd = append(a.byEnd, st)
			a.starts = append(a.starts, st.from)
		}
	}
	slices.SortStableFunc(a.byEnd, func(x, y *stint) int { return x.to.Compare(y.to) })
	slices.SortFunc(a.starts, time.Time.Compare)
	for _, event := range s.Journal {
		switch i, known := a.index[event.GetTask()]; {
		case !known:
		case event.GetKind() == heddlev1.EventKind_EVENT_KIND_TASK_WAITING:
			a.waits[i] = append(a.waits[i], event)
		case event.GetKind() == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
			a.ends[i] = append(a.ends[i], event.GetTime().AsTime())
		}
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// pen draws one task's spans from left to right.
type pen struct {
	at    time.Time
	spans []Span
}

func (p *pen) wait(until time.Time, kind heddlev1.WaitKind, on string) {
	if until.Sub(p.at) >= noticeable {
		p.spans = append(p.spans, Span{From: p.at, To: until, Wait: kind, On: on})
	}
	p.at = latest(p.at, until)
}

func (a *account) id(task int) string { return a.Run.GetTasks()[task].GetId() }

func (a *account) spans(i int) []Span {
	task := a.Run.GetTasks()[i]
	p := &pen{at: a.Run.GetSubmittedAt().AsTime()}
	var previous *stint
	for _, st := range a.stints[i] {
		st.cause = a.awaitDependencies(p, i, st.from)
		if st.cause == nil {
			st.cause = previous
		}
		if !a.awaitJournaled(p, i, st.from) {
			a.awaitRoom(p, st)
		}
		p.at = st.from
		if task.GetKind() == heddlev1.TaskKind_TASK_KIND_APPROVAL {
			p.wait(st.to, heddlev1.WaitKind_WAIT_KIND_APPROVAL, "")
		} else {
			p.spans = append(p.spans, Span{From: st.from, To: st.to, Attempt: st.attempt})
		}
		p.at = st.to
		previous = st
	}
	switch ends := a.ends[i]; {
	case task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_DEPENDENCY:
		p.wait(a.Now, task.GetWaiting(), "")
	case task.GetState() == heddlev1.TaskState_TASK_STATE_WAITING:
		a.awaitDependencies(p, i, a.Now)
		p.wait(a.Now, task.GetWaiting(), "")
	case len(ends) > 0 && task.GetKeptFrom() == "":
		// It may have been blocked, cancelled or given up while it waited.
		a.awaitDependencies(p, i, ends[len(ends)-1])
		a.awaitJournaled(p, i, ends[len(ends)-1])
	}
	return p.spans
}

// awaitDependencies draws the wait for the dependency that ended last by a
// time, and returns its attempt.
func (a *account) awaitDependencies(p *pen, i int, by time.Time) (cause *stint) {
	spec := a.Plan.GetTasks()[i]
	last := -1
	ready := p.at
	for _, id := range slices.Concat(spec.GetNeeds(), spec.GetAfter()) {
		for _, end := range a.ends[a.index[id]] {
			if end.After(ready) && !end.After(by) {
				last = a.index[id]
				ready = end
			}
		}
	}
	if last < 0 {
		return nil
	}
	p.wait(ready, heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, a.id(last))
	for _, st := range a.stints[last] {
		if !st.to.After(ready) {
			cause = st
		}
	}
	return cause
}

// awaitJournaled draws the waits that the journal names, if it names any.
func (a *account) awaitJournaled(p *pen, i int, until time.Time) (found bool) {
	kind := heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED
	since := p.at
	for _, event := range a.waits[i] {
		if at := event.GetTime().AsTime(); !at.Before(since) && at.Before(until) {
			if found {
				p.wait(at, kind, "")
			}
			kind = event.GetWaiting()
			found = true
		}
	}
	if found {
		p.wait(until, kind, "")
	}
	return found
}

// endedBy counts the attempts that had ended by a time.
func (a *account) endedBy(t time.Time) int {
	n, _ := slices.BinarySearchFunc(a.byEnd, t.Add(1), func(st *stint, t time.Time) int { return st.to.Compare(t) })
	return n
}

// awaitRoom draws the wait of a task that was ready.
func (a *account) awaitRoom(p *pen, st *stint) {
	if st.from.Sub(p.at) < noticeable {
		return
	}
	if st.attempt.GetHarness() != "" {
		p.wait(st.from, heddlev1.WaitKind_WAIT_KIND_HARNESS, "")
		return
	}
	ended := a.byEnd[a.endedBy(p.at):a.endedBy(st.from)]
	writes := plan.SharedOf(a.Plan.GetWorkspace()).Claimed(a.Plan.GetTasks()[st.task].GetWrites())
	for _, other := range slices.Backward(ended[max(0, len(ended)-maxSuspects):]) {
		if other != st && writes.Overlaps(a.Plan.GetTasks()[other.task].GetWrites()) {
			p.wait(other.to, heddlev1.WaitKind_WAIT_KIND_SCOPE, a.id(other.task))
			st.cause = other
			break
		}
	}
	if st.from.Sub(p.at) < noticeable {
		return
	}
	// With nothing of this run making way for it, another run's task did, or a runner came.
	if len(ended) == 0 || st.from.Sub(ended[len(ended)-1].to) >= noticeable {
		p.wait(st.from, heddlev1.WaitKind_WAIT_KIND_SLOT, "")
		return
	}
	st.cause = ended[len(ended)-1]
	kind := heddlev1.WaitKind_WAIT_KIND_SLOT
	begun, _ := slices.BinarySearchFunc(a.starts, st.cause.to, time.Time.Compare)
	if limit := int(a.Plan.GetMaxParallel()); limit > 0 && begun-a.endedBy(st.cause.to.Add(-1)) >= limit {
		kind = heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL
	}
	p.wait(st.from, kind, a.id(st.cause.task))
}
