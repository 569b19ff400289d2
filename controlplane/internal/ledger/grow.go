package ledger

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// This file has how a run takes in more tasks, and ends those that nobody has to carry out.

// Added is what a maker's result adds, once that has been checked. It may be nothing.
type Added struct{ Segments []Addition }

// grow goes on with a Work that has more tasks. The caller reschedules.
func (r *run) grow(work *Work, now time.Time) {
	added := uint32(work.Graph.Len() - len(r.tasks))
	for range added {
		r.tasks = append(r.tasks, task{
			state:   heddlev1.TaskState_TASK_STATE_WAITING,
			waiting: waiting{kind: forDependency, since: now},
		})
	}
	r.classes = append(r.classes, make([]class, len(work.demands)-len(r.classes))...)
	r.work = work
	r.reviewed = 0 // The new classes have yet to meet the fleet.
	work.describeRun(r.record.GetStatus())
	r.counts().Total += added
	r.counts().Waiting += added
	r.dirty = true
	r.out.started = append(r.out.started, LiveRun{ID: r.id(), Work: work})
}

// addClosing appends the closing tasks that records name by their indexes, and goes on with them.
func (r *run) addClosing(records map[int]*record.Task, reasons map[int]string, now time.Time) {
	first := len(r.tasks)
	work, err := r.work.Close(first+len(records), Records(records))
	if err != nil {
		panic(err) // The ids are free, and the sources are in the plan.
	}
	r.grow(work, now)
	for i := first; i < len(r.tasks); i++ {
		rec := &record.Task{Status: work.Describe(i), BeganAt: timestamppb.New(now)}
		if rec.GetStatus().GetFinalCheck() != nil {
			rec.Check = &record.Check{Head: r.head()}
		}
		r.tasks[i].record = rec
		r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
		r.journal(now, &heddlev1.Event{
			Kind:      heddlev1.EventKind_EVENT_KIND_TASK_ADDED,
			Task:      r.taskID(i),
			TaskState: heddlev1.TaskState_TASK_STATE_WAITING,
			Reason:    reasons[i],
		})
	}
	r.reschedule(now, "")
}

// extended returns the Work that a maker's result leads to, or nil. If what it adds is refused,
// so is the result: a task succeeds with all its tasks, or adds none.
func (r *run) extended(i int, report Report) *Work {
	result := report.Result
	if result.GetFailure() != nil || len(r.work.Parents(i)) == 0 {
		return nil
	}
	refuse := func(kind heddlev1.FailureKind, message string) *Work {
		result.Failure = &heddlev1.Failure{Kind: kind, Message: message}
		return nil
	}
	if report.Added == nil {
		return refuse(heddlev1.FailureKind_FAILURE_KIND_EVIDENCE, "nobody has read what the result adds")
	}
	work, err := r.work.admit(report.Added.Segments)
	if err != nil {
		return refuse(heddlev1.FailureKind_FAILURE_KIND_PLAN, "its tasks cannot be added: "+err.Error())
	}
	return work
}

// addSegments goes on with the Work of extended, before its maker ends.
func (r *run) addSegments(maker int, work *Work, now time.Time) {
	if work == r.work {
		return
	}
	added := work.Graph.Len() - len(r.tasks)
	r.grow(work, now)
	r.journal(now, &heddlev1.Event{
		Kind:   heddlev1.EventKind_EVENT_KIND_PLAN_GREW,
		Task:   r.taskID(maker),
		Tasks:  r.counts().GetTotal(),
		Reason: "added " + words.Count(added, "task"),
	})
	r.reschedule(now, "")
}

// superseded reports that a task which is ready is no longer among those that its parent asks for.
func (r *run) superseded(i int) bool {
	parent, added := r.work.Graph.Parent(i)
	return added && (r.work.growth.dropped[i] || r.makerFailed(parent) || r.superseded(parent))
}

// makerFailed is true only after a failure that was allowed, since nothing is ready after another.
func (r *run) makerFailed(parent int) bool {
	return r.tasks[r.work.growth.makers[parent]].state == heddlev1.TaskState_TASK_STATE_FAILED
}

// endsUnleased reports whether a task ends as soon as it is ready. It has waited only so that
// what comes after it does.
func (r *run) endsUnleased(i int) bool {
	return r.work.IsGroup(i) || stays(r.tasks[i].record) || r.superseded(i)
}

func (r *run) endUnleased(i int, now time.Time) {
	rec := r.recordOf(i)
	state := heddlev1.TaskState_TASK_STATE_SUCCEEDED
	var reason string
	switch {
	case r.superseded(i):
		rec.Status.Superseded = true
		reason = fmt.Sprintf("superseded, since %s no longer asks for it", rec.GetStatus().GetParent())
	case r.work.IsGroup(i):
		reason = r.describeItems(i)
	default:
		state, reason = rec.GetStays(), keptReason(rec)
	}
	r.endTask(i, now, state, reason)
}

func (r *run) describeItems(group int) string {
	maker := r.taskID(r.work.growth.makers[group])
	switch items := len(r.work.Members(group)); {
	case r.makerFailed(group):
		return "no items, since " + maker + " failed"
	case items == 0:
		return "no items: the list of " + maker + " is empty"
	default:
		return words.Count(items, "item") + " from " + maker
	}
}
