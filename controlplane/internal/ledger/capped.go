package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds a run to the limits over its owner. While one is reached its agents are paused as
// between two tries, so they have no slot and no claim, and commands go past them.

func (r *run) ceiling(now time.Time) ceiling { return r.limits.ceiling(r.fixedOwner, now) }

// ceilings returns run.ceiling for one pass over the runs, which works out each owner's once.
func (ls *Limits) ceilings(now time.Time) func(*run) ceiling {
	if ls.none() {
		return func(*run) ceiling { return ceiling{} }
	}
	byOwner := map[string]ceiling{}
	return func(r *run) ceiling {
		c, known := byOwner[r.fixedOwner]
		if !known {
			c = r.ceiling(now)
			byOwner[r.fixedOwner] = c
		}
		return c
	}
}

// obeys reports that obeyLimits has nothing to do under this ceiling.
func (r *run) obeys(c ceiling, now time.Time) bool {
	return r.obeying && c == r.obeyed && (c.reached == "" || now.Before(r.lookAgain))
}

// AtLimit says why an unfinished run's agents cannot work now, or is empty.
func (rs *Runs) AtLimit(runID string, now time.Time) string {
	if r := rs.byID[runID]; r != nil {
		if c := r.ceiling(now); c.reached != "" {
			return c.reason()
		}
	}
	return ""
}

// callsModel reports whether a task's next or running attempt spends what Heddle can count.
func (r *run) callsModel(i int) bool {
	return r.demandOf(i).Placed() && !merges(r.tasks[i].record) && isAgent(r.spec(i))
}

// CallsModels reports whether some task is an agent that a limit would hold up. It decodes them all.
func (w *Work) CallsModels() bool {
	for i, spec := range w.Specs() {
		if isAgent(spec) && !w.demands[w.Graph.Node(i).Class].Harness {
			return true
		}
	}
	return false
}

func (c counting) message() *heddlev1.Counting {
	if !c.limited {
		return nil
	}
	return &heddlev1.Counting{Limited: true, Priced: c.priced}
}

// wait is for a ceiling that is reached.
func (c ceiling) wait(now time.Time) nextStep {
	return nextStep{
		state:  heddlev1.TaskState_TASK_STATE_WAITING,
		wait:   heddlev1.WaitKind_WAIT_KIND_LIMIT,
		pause:  c.until.Sub(now),
		reason: c.reason(),
	}
}

func (c ceiling) reason() string {
	return fmt.Sprintf("waits until %s, or until an admin raises %s, which is reached",
		c.until.Format("2006-01-02 15:04 UTC"), c.reached)
}

func (t *task) waitsAtLimit() bool {
	return !t.decided && t.lease == nil && t.record.GetNotBefore() != nil &&
		t.record.GetPauseKind() == heddlev1.WaitKind_WAIT_KIND_LIMIT
}

func (r *run) waitsAtLimit() bool {
	return r.obeyed.reached != "" && slices.ContainsFunc(r.tasks, func(t task) bool { return t.waitsAtLimit() })
}

// obeyLimits brings a run up to date with its ceiling. It hands the waiting agents to review, which
// pauses them while that is reached.
func (ls *Leases) obeyLimits(r *run, now time.Time) {
	c := r.ceiling(now)
	// Timers stand still while a laptop sleeps, and the calendar does not. Any Flush will notice.
	if c.reached != "" && !now.Before(r.lookAgain) {
		r.lookAgain = now.Add(time.Minute)
		r.later(r.lookAgain, func(*run, time.Time) {})
	}
	if r.obeying && c == r.obeyed {
		return
	}
	recount := c.counting != r.obeyed.counting
	r.obeyed, r.obeying = c, true
	for i := range r.tasks {
		switch t := &r.tasks[i]; {
		case t.lease != nil:
			if recount {
				ls.sendCounting(t.lease)
			}
			ls.stopUnlessItAsks(t.lease, now)
		case t.ready && c.reached != "" && r.callsModel(i):
			r.unready(i)
			r.newlyReady = append(r.newlyReady, i)
		case !t.waitsAtLimit() || c.reached != "" && t.record.GetPauseReason() == c.reason():
		case r.out.full():
			r.obeying = false // The next Change goes on from here.
		default:
			r.resume(i)
			r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
		}
	}
}

// heldBack reports whether a task that is ready must wait at a limit.
func (r *run) heldBack(i int) bool { return r.obeyed.reached != "" && r.callsModel(i) }

// pauseAtLimit gives up the task's claim on shared files too, since commands may need those.
func (r *run) pauseAtLimit(i int, now time.Time) {
	if rec := r.recordOf(i); rec.GetTurn() != nil {
		rec.Turn = nil
		rec.Conflicted = false
	}
	r.requeue(i, now, r.obeyed.wait(now))
}

// sendCounting does nothing while a lease's runner is away, since Attach calls it again.
func (ls *Leases) sendCounting(held *lease) {
	if r := held.run; held.host.connected() && !held.cancelled() && r.callsModel(held.task) {
		changed := &heddlev1.CountingChanged{Attempt: held.id(), Counting: r.obeyed.message()}
		ls.out.send(held.host.stream,
			&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_CountingChanged{CountingChanged: changed}})
	}
}

// stopUnlessItAsks leaves alone an agent that asks before each call. Its call under way is paid for
// either way, and may bring its answer. One whose runner is away would lose its checkpoint.
func (ls *Leases) stopUnlessItAsks(held *lease, now time.Time) {
	if held.callsAllowed == 0 && held.host.connected() {
		ls.stopAtLimit(held, now)
	}
}

// stopAtLimit stops an agent if some limit over it is reached.
func (ls *Leases) stopAtLimit(held *lease, now time.Time) {
	r := held.run
	if c := r.ceiling(now); c.reached != "" && !held.cancelled() && r.callsModel(held.task) {
		ls.cancel(held, now, "stopped, since "+c.reached+" is reached", false)
		held.record.Limited = true
		r.writeTask(held.task, heddlev1.TaskState_TASK_STATE_RUNNING)
	}
}

// afterLimit spends no retry, since the agent has done nothing wrong.
func (r *run) afterLimit(held *lease, now time.Time) nextStep {
	rec := r.recordOf(held.task)
	rec.Conflicted = false // As after a question.
	if plan.StartsOnce(r.spec(held.task)) {
		return failure(held.record.GetCancelled() + "; with `max_retries: 0` only `heddle retry` starts it again")
	}
	if c := r.ceiling(now); c.reached != "" {
		return c.wait(now)
	}
	return tryAgain(0)
}

// cancellation is the failure of an attempt whose lease was cancelled.
func cancellation(rec *record.Lease) *heddlev1.Failure {
	if rec.GetLimited() {
		return &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_LIMIT, Message: rec.GetCancelled()}
	}
	return &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_PROCESS, Message: rec.GetCancelled()}
}
