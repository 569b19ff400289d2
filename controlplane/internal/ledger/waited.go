package ledger

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the record of what each task has waited for. A wait is stored only once it is
// over, in an event that is written anyway. What holds up many tasks alike is noted once, in the
// holdups of their class or their run, so no change has to visit the tasks that it concerns.

const (
	forDependency = heddlev1.WaitKind_WAIT_KIND_DEPENDENCY
	forScope      = heddlev1.WaitKind_WAIT_KIND_SCOPE
	forSlot       = heddlev1.WaitKind_WAIT_KIND_SLOT
	forRunner     = heddlev1.WaitKind_WAIT_KIND_RUNNER
	forApproval   = heddlev1.WaitKind_WAIT_KIND_APPROVAL
	forUnknown    = heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED
)

// waiting is what one task has waited for since its last event.
type waiting struct {
	// past are the waits that are over.
	past []*heddlev1.Wait
	// kind is that of the wait which began at since. forSlot stands for all that can keep a ready task.
	kind  heddlev1.WaitKind
	since time.Time
	// on is the task that has ended that wait, if one has.
	on string
	// held is when its scope was last taken, by itself and by those that it has waited for.
	held *stretch
}

type stretch struct{ from, to time.Time }

func (s stretch) has(at time.Time) bool { return !at.Before(s.from) && at.Before(s.to) }

// movement is the latest end of an attempt or a task. What starts in the same instant follows from it.
type movement struct {
	task int
	at   time.Time
}

// add appends a wait, which may only make the last one longer.
func (w *waiting) add(kind heddlev1.WaitKind, from, to time.Time, on string) {
	if !to.After(from) && on == "" {
		return
	}
	if n := len(w.past); n > 0 && w.past[n-1].GetKind() == kind && w.past[n-1].GetOn() == "" {
		w.past[n-1].EndedAt = timestamppb.New(to)
		w.past[n-1].On = on
		return
	}
	w.past = append(w.past, &heddlev1.Wait{
		Kind: kind, BeganAt: timestamppb.New(from), EndedAt: timestamppb.New(to), On: on,
	})
}

// waitFor ends a task's wait, and begins one of another kind.
func (r *run) waitFor(i int, now time.Time, kind heddlev1.WaitKind) {
	w := &r.tasks[i].waiting
	if w.kind == forSlot {
		r.addQueueing(i, now, false)
	} else {
		w.add(w.kind, w.since, now, w.on)
	}
	w.kind = kind
	w.since = now
	w.on = ""
}

// noteReady is for a task that from now on waits for no other, and for no pause.
func (r *run) noteReady(i int, now time.Time) {
	r.creditMover(i, now)
	if r.demandOf(i).Approval {
		r.waitFor(i, now, forApproval)
	} else {
		r.waitFor(i, now, forSlot)
	}
}

// creditMover names the cause where no edge of the graph does: the gate that has sent a task back,
// the last of its candidates, or the last task before the final check.
func (r *run) creditMover(i int, now time.Time) {
	if w := &r.tasks[i].waiting; w.kind == forDependency && w.on == "" {
		w.on = r.mover(i, now)
	}
}

// mover returns the other task that has ended, or ended an attempt, in this instant.
func (r *run) mover(i int, now time.Time) string {
	if !r.moved.at.Equal(now) || r.moved.task == i {
		return ""
	}
	return r.taskID(r.moved.task)
}

// noteLetGo is for a task whose lease has ended.
func (r *run) noteLetGo(i int, now time.Time) {
	w := &r.tasks[i].waiting
	w.kind = forUnknown
	w.since = now
	if w.held != nil {
		w.held.to = now
	}
	r.moved = movement{i, now}
}

// noteStart is for a task that is given its place now.
func (r *run) noteStart(i int, now time.Time) {
	w := &r.tasks[i].waiting
	heldSince := now
	if w.kind == forSlot {
		if taken := r.addQueueing(i, now, true); taken.to.After(taken.from) {
			heldSince = taken.from
		}
		w.kind = forUnknown
		w.since = now
	}
	if w.held != nil && r.tasks[i].hasTurn() { // It has kept its scope meanwhile.
		heldSince = w.held.from
	}
	if len(r.work.Graph.Node(i).Scope) > 0 {
		w.held = &stretch{from: heldSince}
	}
}

// withWaits ends a task's wait, and moves all that it has waited for into an event. The caller
// then writes the task's record.
func (r *run) withWaits(i int, now time.Time, event *heddlev1.Event) *heddlev1.Event {
	r.waitFor(i, now, forUnknown)
	w, rec := &r.tasks[i].waiting, r.recordOf(i)
	if rec.GetBeganAt() == nil && len(w.past) > 0 {
		rec.BeganAt = w.past[0].GetBeganAt()
	} else if rec.GetBeganAt() == nil {
		rec.BeganAt = timestamppb.New(now)
	}
	event.Waits = w.past
	event.TaskSince = rec.GetBeganAt()
	w.past = nil
	return event
}

// addQueueing divides the time for which a task has been ready by what kept it, in the order in
// which `status` names those. It returns when the task's scope was taken.
func (r *run) addQueueing(i int, now time.Time, starts bool) (taken stretch) {
	w, class := &r.tasks[i].waiting, r.classes[r.classOf(i)].holdups
	if !now.After(w.since) {
		return stretch{}
	}
	holder, taken := r.scopeHolder(i, now)
	cuts := []time.Time{w.since, now, taken.from, taken.to}
	cuts = slices.DeleteFunc(r.holdups.appendTimes(class.appendTimes(cuts)), func(at time.Time) bool {
		return at.Before(w.since) || at.After(now)
	})
	slices.SortFunc(cuts, time.Time.Compare)
	cuts = slices.CompactFunc(cuts, time.Time.Equal)
	for n, to := range cuts[1:] {
		from := cuts[n]
		kind := cmp.Or(r.holdups.at(from), class.at(from), r.placeKind(i))
		var on string
		switch {
		case class.at(from) == forRunner:
			kind = forRunner
		case taken.has(from) && to.Equal(taken.to):
			kind, on = forScope, holder
		case taken.has(from):
			kind = forScope
		case starts && to.Equal(now) && endsWithATask(kind):
			on = r.mover(i, now)
		}
		w.add(kind, from, to, on)
	}
	return taken
}

// placeKind is what a ready task waits for if nothing else keeps it.
func (r *run) placeKind(i int) heddlev1.WaitKind {
	switch {
	case merges(r.tasks[i].record):
		return forScope
	case r.demandOf(i).Harness:
		return heddlev1.WaitKind_WAIT_KIND_HARNESS
	}
	return forSlot
}

// endsWithATask reports whether it is another task's end that ends such a wait.
func endsWithATask(kind heddlev1.WaitKind) bool {
	switch kind {
	case forScope, forSlot, heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL, heddlev1.WaitKind_WAIT_KIND_CLAIM,
		heddlev1.WaitKind_WAIT_KIND_PRODUCER:
		return true
	}
	return false
}

// scopeHolder returns the last task that was in a ready task's way, and when. The scheduler looks
// for one only when a slot is free, so the task that has just freed a slot is asked too.
func (r *run) scopeHolder(i int, now time.Time) (id string, taken stretch) {
	wanted := r.work.Graph.Node(i).Scope
	if len(wanted) == 0 || r.tasks[i].record.GetTurn() != nil {
		return "", stretch{}
	}
	holder, found := r.scheduler.HeldUpBy(i)
	mover := r.moved.task
	if mover != holder && r.mover(i, now) != "" && wanted.Overlaps(r.work.Graph.Node(mover).Scope) {
		holder, found = mover, true
	}
	if !found || r.tasks[holder].waiting.held == nil {
		return "", stretch{}
	}
	taken = *r.tasks[holder].waiting.held
	if taken.to.IsZero() {
		return "", stretch{taken.from, now}
	}
	return r.taskID(holder), taken
}

// noteHoldup notes what keeps all of a run's ready tasks from now on.
func (r *run) noteHoldup(now time.Time) {
	switch {
	case len(r.record.GetTakeBack()) > 0:
		r.holdups.set(now, forScope)
	case r.scheduler.Full():
		r.holdups.set(now, heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL)
	default:
		r.holdups.set(now, forUnknown)
	}
}

// noteHoldup notes what keeps all of a class's ready tasks from now on.
func (c *class) noteHoldup(now time.Time) {
	switch wait := c.wait(); {
	case c.clock.Stranded():
		c.holdups.set(now, forRunner)
	case wait.Reason != "":
		c.holdups.set(now, wait.Kind)
	default:
		c.holdups.set(now, forUnknown)
	}
}

// restoreWaits takes up the waits of a run that has come into memory, from the times in its
// records. What kept a task after it had become ready is lost.
func (r *run) restoreWaits(records map[int]*record.Task, now time.Time) {
	submitted := r.record.GetStatus().GetSubmittedAt()
	for i := range r.tasks {
		t, rec := &r.tasks[i], records[i]
		t.waiting = waiting{kind: forDependency, since: cmp.Or(rec.GetBeganAt(), submitted).AsTime()}
		switch end := rec.GetNotBefore(); {
		case t.lease != nil && len(r.work.Graph.Node(i).Scope) > 0:
			t.waiting.held = &stretch{from: rec.GetLease().GetAttempt().GetStartedAt().AsTime()}
		case t.decided || t.lease != nil || len(records) == 0 && now.Equal(submitted.AsTime()):
		case rec.GetPauseKind() != forUnknown && rec.GetContest() == nil:
			t.waiting.kind = forUnknown
			t.waiting.since = cmp.Or(rec.GetStoppedAt(), timestamppb.New(now)).AsTime()
			if end != nil {
				t.waiting.kind = rec.GetPauseKind()
			}
			if end != nil && end.AsTime().Before(now) && end.AsTime().After(t.waiting.since) {
				r.waitFor(i, end.AsTime(), forUnknown)
			}
		case r.scheduler.IsReady(i):
			r.restoreReady(i, records)
		}
	}
}

func (r *run) restoreReady(i int, records map[int]*record.Task) {
	w, node := &r.tasks[i].waiting, r.work.Graph.Node(i)
	ready := w.since
	for _, earlier := range slices.Concat(node.Needs, node.After) {
		if ended := records[earlier].GetStoppedAt().AsTime(); ended.After(ready) {
			ready = ended
			w.on = r.taskID(earlier)
		}
	}
	if asked := records[i].GetAskedAt(); asked != nil {
		r.waitFor(i, asked.AsTime(), forApproval)
	} else {
		r.waitFor(i, ready, forUnknown)
	}
}
