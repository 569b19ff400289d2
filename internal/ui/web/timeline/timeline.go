// Package timeline owns the account of where a run's time went: when each task
// worked, what it waited for, and which chain of tasks decided the run's length.
// It is pure.
//
// The journal has each wait that is over, and the task that ended it. For one that goes on, or
// that the first release left out, it still has the ends of the task's dependencies and the waits
// that were announced. The rest of such a wait has no kind, and nothing is guessed.
package timeline

import (
	"cmp"
	"slices"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// noticeable is the shortest wait that is worth showing.
const noticeable = 20 * time.Millisecond

const forDependency = heddlev1.WaitKind_WAIT_KIND_DEPENDENCY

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
	// Wait is unspecified if there is no record of what it was for.
	Wait heddlev1.WaitKind
	// On is the task whose end ended the wait, if one's did.
	On string
	// Critical says that it is on the chain that leads to the run's end.
	Critical bool
}

// ForAPerson reports whether it is a wait that only a person can end.
func (s Span) ForAPerson() bool {
	return s.Wait == heddlev1.WaitKind_WAIT_KIND_APPROVAL || s.Wait == heddlev1.WaitKind_WAIT_KIND_ANSWER
}

// Row is one task's time.
type Row struct {
	Task  *heddlev1.Task
	Spans []Span
	// Critical says that the chain passes through it.
	Critical bool
}

// entries are what the journal has of one task.
type entries struct {
	// since is zero if the journal does not say when it was added.
	since     time.Time
	waits     []Span
	announced []*heddlev1.Event
	ends      []time.Time
}

type account struct {
	Sources
	index map[string]int
	tasks []entries
}

// Build returns a row for each task, in the plan's order.
func Build(s Sources) []Row {
	a := newAccount(s)
	rows := make([]Row, len(a.tasks))
	for i, task := range s.Run.GetTasks() {
		rows[i] = Row{Task: task, Spans: a.spans(i)}
	}
	a.markCriticalPath(rows)
	for i := range rows {
		rows[i].Spans = slices.DeleteFunc(rows[i].Spans, func(s Span) bool {
			return s.Attempt == nil && s.To.Sub(s.From) < noticeable
		})
	}
	return rows
}

func newAccount(s Sources) *account {
	tasks := s.Run.GetTasks()
	a := &account{Sources: s, index: make(map[string]int, len(tasks)), tasks: make([]entries, len(tasks))}
	for i, task := range tasks {
		a.index[task.GetId()] = i
	}
	for _, event := range s.Journal {
		i, known := a.index[event.GetTask()]
		if !known {
			continue
		}
		e := &a.tasks[i]
		if e.since.IsZero() && event.GetTaskSince() != nil {
			e.since = event.GetTaskSince().AsTime()
		}
		for _, w := range event.GetWaits() {
			e.waits = append(e.waits,
				Span{From: w.GetBeganAt().AsTime(), To: w.GetEndedAt().AsTime(), Wait: w.GetKind(), On: w.GetOn()})
		}
		switch event.GetKind() {
		case heddlev1.EventKind_EVENT_KIND_TASK_WAITING:
			e.announced = append(e.announced, event)
		case heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
			e.ends = append(e.ends, event.GetTime().AsTime())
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
	// recorded are the journal's waits that are yet to be drawn.
	recorded []Span
}

func (p *pen) draw(s Span) {
	p.spans = append(p.spans, s)
	p.at = latest(p.at, s.To)
}

func (p *pen) wait(until time.Time, kind heddlev1.WaitKind, on string) {
	if until.After(p.at) {
		p.draw(Span{From: p.at, To: until, Wait: kind, On: on})
	}
}

// drawRecorded draws the waits that were over by a time.
func (p *pen) drawRecorded(by time.Time) {
	for len(p.recorded) > 0 && !p.recorded[0].To.After(by) {
		p.draw(p.recorded[0])
		p.recorded = p.recorded[1:]
	}
}

func (a *account) spans(i int) []Span {
	task := a.Run.GetTasks()[i]
	if task.GetKeptFrom() != "" {
		return nil
	}
	p := &pen{at: latest(a.Run.GetSubmittedAt().AsTime(), a.tasks[i].since), recorded: a.tasks[i].waits}
	for _, attempt := range task.GetAttempts() {
		from, to := attempt.GetStartedAt().AsTime(), attempt.GetFinishedAt().AsTime()
		if attempt.GetFinishedAt() == nil {
			to = latest(a.Now, from)
		}
		a.await(p, i, from, heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED)
		if task.GetKind() == heddlev1.TaskKind_TASK_KIND_APPROVAL {
			p.drawRecorded(to)
			p.wait(to, heddlev1.WaitKind_WAIT_KIND_APPROVAL, "")
		} else {
			p.draw(Span{From: from, To: to, Attempt: attempt})
		}
	}
	switch ends := a.tasks[i].ends; {
	case task.GetWaiting() == forDependency:
		p.drawRecorded(a.Now)
		p.wait(a.Now, forDependency, "")
	case task.GetState() == heddlev1.TaskState_TASK_STATE_WAITING:
		a.await(p, i, a.Now, task.GetWaiting())
	case len(ends) > 0:
		// It may have been blocked, cancelled or given up while it waited.
		a.await(p, i, ends[len(ends)-1], heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED)
	}
	return p.spans
}

// await draws a task's waits up to a time. current is what it waits for then, if that is known.
func (a *account) await(p *pen, i int, until time.Time, current heddlev1.WaitKind) {
	p.drawRecorded(until)
	if !until.After(p.at) {
		return
	}
	a.awaitDependencies(p, i, until)
	since, kind := p.at, heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED
	for _, event := range a.tasks[i].announced {
		if at := event.GetTime().AsTime(); !at.Before(since) && at.Before(until) {
			p.wait(at, kind, "")
			kind = event.GetWaiting()
		}
	}
	p.wait(until, cmp.Or(current, kind), "")
}

// awaitDependencies draws the wait for the dependency that ended last by a time.
func (a *account) awaitDependencies(p *pen, i int, by time.Time) {
	spec := a.Plan.GetTasks()[i]
	var last string
	ready := p.at
	for _, id := range slices.Concat(spec.GetNeeds(), spec.GetAfter()) {
		for _, end := range a.tasks[a.index[id]].ends {
			if end.After(ready) && !end.After(by) {
				last = id
				ready = end
			}
		}
	}
	p.wait(ready, forDependency, last)
}

// markCriticalPath goes back from the run's last span: along a row, and over to the task that
// ended a wait.
func (a *account) markCriticalPath(rows []Row) {
	task, n := lastSpan(rows)
	for n >= 0 && !rows[task].Spans[n].Critical {
		span := &rows[task].Spans[n]
		span.Critical = true
		rows[task].Critical = true
		n--
		if cause, known := a.index[span.On]; known && len(rows[cause].Spans) > 0 {
			task = cause
			n = lastBy(rows[cause].Spans, span.To)
		}
	}
}

// lastBy returns the last of a row's spans that was over by a time, or -1. One that is marked
// already, and what follows it, is of a round that began in the same instant.
func lastBy(spans []Span, by time.Time) int {
	later := slices.IndexFunc(spans, func(s Span) bool { return s.Critical || s.To.After(by) })
	if later < 0 {
		return len(spans) - 1
	}
	return later - 1
}

// lastSpan finds what held the run to its end, or holds it now. n is -1 if nothing does.
func lastSpan(rows []Row) (task, n int) {
	weight := func(s Span) int {
		switch {
		case s.Attempt != nil:
			return 2
		case s.ForAPerson():
			return 1
		}
		return 0
	}
	n = -1
	var last Span
	for i, row := range rows {
		for k, s := range row.Spans {
			if s.Wait != forDependency && cmp.Or(s.To.Compare(last.To), weight(s)-weight(last)) > 0 {
				task, n, last = i, k, s
			}
		}
	}
	return task, n
}
