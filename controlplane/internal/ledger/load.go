package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file brings a run into memory. Nothing of a scheduler is stored: after a
// restart, as after rework, it is derived from the tasks.

// load takes in a run. A new one has no task records. All that was decided but
// not yet stored is derived again from what was.
func (rs *Runs) load(stored StoredRun, now time.Time) *run {
	r := &run{
		record:   stored.Record,
		work:     stored.Work,
		harness:  newHarness(stored.Record),
		spending: map[string]*heddlev1.Usage{},
		tasks:    make([]task, stored.Work.Graph.Len()),
		classes:  make([]class, len(stored.Work.demands)),
		notifies: rs.notifies,
		supply:   rs.supply,
		leases:   rs.leases,
		limits:   rs.limits,
		out:      rs.out,
		timers:   rs.timers,
	}
	r.handle = &runHandle{run: r}
	// The record keeps this, since the owner may be revoked before the run ends.
	if status := r.record.GetStatus(); status.GetOwnerFixed() || rs.members.fixedName(r.record.GetOwner()) != "" {
		r.dirty = !status.GetOwnerFixed()
		status.OwnerFixed = true
		r.fixedOwner = status.GetOwner()
	}
	rs.live = append(rs.live, r)
	rs.byID[r.id()] = r
	rs.out.started = append(rs.out.started, LiveRun{ID: r.id(), Work: r.work})
	for i := range r.tasks {
		r.tasks[i].state = heddlev1.TaskState_TASK_STATE_WAITING
	}
	for _, i := range slices.Sorted(maps.Keys(stored.Tasks)) {
		rs.loadTask(r, i, stored.Tasks[i], now)
	}
	for _, landing := range stored.Landings {
		r.noteLanding(landing)
	}
	r.resetScheduler()
	r.inherit(stored.Inheritance)
	r.replayEnds()
	r.restoreWaits(stored.Tasks, now)

	if r.stopping() {
		r.cancelWaiting()
	} else if deadline := r.record.GetDeadline(); deadline != nil {
		r.later(monotonic(deadline.AsTime(), now), (*run).timeOut)
	}
	return r
}

func (rs *Runs) loadTask(r *run, i int, rec *record.Task, now time.Time) {
	t := &r.tasks[i]
	t.state = rec.GetStatus().GetState()
	switch t.state {
	case heddlev1.TaskState_TASK_STATE_WAITING:
		t.record = rec
		if rec.GetNotBefore() != nil {
			r.awaitResume(i, now)
		}
	case heddlev1.TaskState_TASK_STATE_RUNNING:
		t.record = rec
		if running := rec.GetLease().GetAttempt(); running.GetUsage() != nil {
			r.spending[running.GetId()] = running.GetUsage()
		}
		// Only a harness's lease names no runner that is on record.
		host := cmp.Or(rs.fleet.byKey[rec.GetLease().GetRunnerKey()], r.harness)
		if held := rs.leases.hold(r, i, host); held.cancelled() {
			rs.leases.awaitStop(held, now)
		} else if held.host.isHarness() {
			rs.leases.awaitDeadline(held, now)
		}
	default:
		t.decided = true
		if r.work.remembers(i) {
			t.record = rec
		}
	}
}

// resetScheduler starts a scheduler that knows which tasks run and which are paused.
// A task that is written as waiting is undecided again. replayEnds must follow.
func (r *run) resetScheduler() {
	r.scheduler = dag.NewScheduler(r.work.Graph, int(r.work.Plan.GetMaxParallel()))
	for k, d := range r.work.demands {
		if !d.Placed() || r.classes[k].clock.Stranded() {
			r.scheduler.SetRunnable(k, false)
		}
	}
	for i := range r.tasks {
		switch t := &r.tasks[i]; {
		case t.record.GetTurn() != nil && (t.lease != nil || t.state == heddlev1.TaskState_TASK_STATE_WAITING):
			t.decided = false
			r.keepScope(i)
		case t.lease != nil:
			r.scheduler.Start(i)
		case t.state == heddlev1.TaskState_TASK_STATE_WAITING:
			t.decided = false
			if t.record.GetNotBefore() != nil {
				r.scheduler.Pause(i)
			}
		}
	}
	r.findContests()
}

// replayEnds tells a new scheduler how tasks have ended, and returns those that this blocks.
func (r *run) replayEnds() (blocked []int) {
	for i := range r.tasks {
		if t := &r.tasks[i]; t.decided && t.state != heddlev1.TaskState_TASK_STATE_BLOCKED &&
			t.state != heddlev1.TaskState_TASK_STATE_WAITING {
			effects := r.scheduler.Finish(i, t.state)
			r.follow(effects)
			for _, block := range effects.Blocked {
				blocked = append(blocked, block.Task)
			}
		}
	}
	r.newlyReady = append(r.scheduler.Ready(), r.withTurns()...)
	return blocked
}
