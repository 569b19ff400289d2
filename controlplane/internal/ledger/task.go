package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// task is one task of an unfinished run.
type task struct {
	// record is nil until something happens to the task, and again after its end
	// unless rework or the final check could ask for it.
	record *record.Task
	// spec is kept beside a record that this ledger made.
	spec  *heddlev1.TaskSpec
	lease *lease
	// state is what has been written.
	state heddlev1.TaskState
	// decided says that its end is settled, though that may still be in the backlog.
	decided bool
	// ready says that it waits for nothing but a place. readiness counts how
	// often that has begun, which tells its entry in a class's queue from older ones.
	ready     bool
	readiness uint32
	// declinedBy are the runners that have handed it back since its last attempt,
	// and returns counts how often one of them did so again.
	declinedBy []*runner
	returns    uint8
	// toldOfWait keeps a wait for a real path or a producer to one journal entry.
	toldOfWait bool
	waiting    waiting
}

// step is one piece of a cascade that may be too long for a single Change.
type step func(now time.Time)

func (r *run) drainBacklog(now time.Time) {
	for len(r.backlog) > 0 && !r.out.full() {
		next := r.backlog[0]
		r.backlog = r.backlog[1:]
		next(now)
	}
}

func (r *run) recordOf(i int) *record.Task {
	if t := &r.tasks[i]; t.record == nil {
		t.spec = r.work.Spec(i)
		t.record = &record.Task{Status: r.work.describe(t.spec)}
	}
	return r.tasks[i].record
}

// writeTask moves a task to a state, and stores its record.
func (r *run) writeTask(i int, state heddlev1.TaskState) {
	t := &r.tasks[i]
	*count(r.counts(), t.state)--
	*count(r.counts(), state)++
	t.state = state
	r.dirty = true
	rec := r.recordOf(i)
	rec.Status.State = state
	r.out.put(record.Table_TABLE_TASKS, record.TaskKey(r.number(), i), rec)
}

func count(counts *heddlev1.TaskCounts, state heddlev1.TaskState) *uint32 {
	switch state {
	case heddlev1.TaskState_TASK_STATE_WAITING:
		return &counts.Waiting
	case heddlev1.TaskState_TASK_STATE_RUNNING:
		return &counts.Running
	case heddlev1.TaskState_TASK_STATE_SUCCEEDED:
		return &counts.Succeeded
	case heddlev1.TaskState_TASK_STATE_FAILED:
		return &counts.Failed
	case heddlev1.TaskState_TASK_STATE_BLOCKED:
		return &counts.Blocked
	default:
		return &counts.Cancelled
	}
}

// endTask ends a task that holds no lease, and follows the consequences.
func (r *run) endTask(i int, now time.Time, state heddlev1.TaskState, reason string) {
	// A model that gives a failing verdict has not failed.
	answered := r.recordOf(i).GetStatus().GetVerdict() == heddlev1.Verdict_VERDICT_FAIL
	r.decide(i)
	r.writeEnd(i, now, state, reason)
	r.moved = movement{i, now}
	effects := r.scheduler.Finish(i, state)
	for _, ready := range effects.Ready {
		r.tasks[ready].waiting.on = r.taskID(i)
	}
	r.follow(effects)
	if state == heddlev1.TaskState_TASK_STATE_FAILED && r.spec(i).GetAbortOnFailure() && !answered {
		r.stop(now, heddlev1.RunState_RUN_STATE_FAILED,
			fmt.Sprintf("task %s failed, and the profile says to abort", r.taskID(i)), "")
	}
}

// decide settles a task's end. It reports false if that was settled before.
func (r *run) decide(i int) bool {
	if r.tasks[i].decided {
		return false
	}
	r.unready(i)
	r.tasks[i].decided = true
	return true
}

func (r *run) writeEnd(i int, now time.Time, state heddlev1.TaskState, reason string) {
	r.noteTooLate(i, now, state)
	rec := r.recordOf(i)
	rec.Status.Reason = reason
	rec.Status.Question = ""
	rec.Turn = nil
	rec.Contest = nil
	rec.StoppedAt = timestamppb.New(now)
	event := r.withWaits(i, now, &heddlev1.Event{
		Kind:      heddlev1.EventKind_EVENT_KIND_TASK_FINISHED,
		Task:      r.taskID(i),
		TaskState: state,
		Attempt:   rec.GetAttempts(),
		Reason:    reason,
	})
	r.writeTask(i, state)
	r.journal(now, event)
	r.tasks[i].spec = nil
	if !r.work.remembers(i) {
		r.tasks[i].record = nil
	}
}

func (r *run) follow(effects dag.Effects) {
	r.newlyReady = append(r.newlyReady, effects.Ready...)
	for _, block := range effects.Blocked {
		if r.decide(block.Task) {
			r.tasks[block.Task].waiting.on = r.taskID(block.By)
			r.backlog = append(r.backlog, func(now time.Time) {
				r.writeEnd(block.Task, now, heddlev1.TaskState_TASK_STATE_BLOCKED, r.whyBlocked(block))
			})
		}
	}
}

func (r *run) whyBlocked(block dag.Block) string {
	by := r.taskID(block.By)
	switch state := r.tasks[block.By].state; {
	case block.Gate == block.By:
		return fmt.Sprintf("needs gate %s, which did not pass", by)
	case block.Gate >= 0:
		return fmt.Sprintf("needs %s, which comes after gate %s; that gate did not pass", by, r.taskID(block.Gate))
	case state == heddlev1.TaskState_TASK_STATE_FAILED:
		return fmt.Sprintf("needs %s, which failed", by)
	case state == heddlev1.TaskState_TASK_STATE_CANCELLED:
		return fmt.Sprintf("needs %s, which was cancelled", by)
	}
	return fmt.Sprintf("needs %s, which is blocked", by)
}

// cancelWaiting cancels every task of a stopping run that holds no lease.
func (r *run) cancelWaiting() {
	for i := range r.tasks {
		if r.tasks[i].lease == nil && r.decide(i) {
			r.backlog = append(r.backlog, func(now time.Time) {
				r.writeEnd(i, now, heddlev1.TaskState_TASK_STATE_CANCELLED, r.record.GetStatus().GetReason())
			})
		}
	}
}

func hasStarted(rec *record.Task) bool {
	// A question that was put and not answered counts, since the next is about another change.
	return rec.GetAttempts() > 0 || rec.GetKept() != nil || rec.GetAskedAt() != nil
}

func isAgent(task *heddlev1.TaskSpec) bool { return task.GetPrompt() != "" }

// requeue makes a task wait for another lease, which comes no sooner than after its pause.
func (r *run) requeue(i int, now time.Time, next nextStep) {
	rec := r.recordOf(i)
	rec.NotBefore = timestamppb.New(now.Add(next.pause))
	rec.PauseKind = next.wait
	rec.PauseReason = next.reason
	rec.StoppedAt = timestamppb.New(now)
	r.creditMover(i, now)
	r.waitFor(i, now, next.wait)
	r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
	if next.reason != "" {
		r.journalWait(i, now, next.wait, next.reason)
	}
	if next.wait == heddlev1.WaitKind_WAIT_KIND_ANSWER {
		r.announceQuestion(i, now)
	}
	if rec.GetTurn() == nil {
		r.scheduler.Pause(i)
	}
	r.awaitResume(i, now)
}

// awaitResume ends a task's pause at the time in its record.
func (r *run) awaitResume(i int, now time.Time) {
	until := r.tasks[i].record.GetNotBefore()
	r.later(monotonic(until.AsTime(), now), func(r *run, now time.Time) {
		switch t := &r.tasks[i]; {
		case t.decided || t.record.GetNotBefore() != until:
		case t.record.GetStatus().GetQuestion() != "":
			r.failUnanswered(i, now)
		default:
			r.resume(i)
		}
	})
}

// resume offers a paused task again.
func (r *run) resume(i int) {
	r.tasks[i].record.NotBefore = nil
	r.scheduler.Resume(i)
	r.newlyReady = append(r.newlyReady, i)
}
