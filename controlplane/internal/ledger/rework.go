package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// afterFailingVerdict sends the work back if the gate has rework left and
// someone to send it to. Otherwise the verdict is final.
func (r *run) afterFailingVerdict(gate int, reason string, named []string) nextStep {
	if r.recordOf(gate).GetReworks() < r.spec(gate).GetRework() {
		if agents := r.agentsToRework(gate, named); agents != nil {
			return nextStep{state: heddlev1.TaskState_TASK_STATE_WAITING, rework: agents}
		}
	}
	return failure(reason)
}

// agentsToRework returns the covered agents that a verdict names, by their own
// id or that of their for_each. If it names none, they are all that wrote, or
// else all that should have.
func (r *run) agentsToRework(gate int, named []string) []int {
	var byName, wrote, mayWrite []int
	for i, covered := range r.work.Graph.Covered(gate) {
		if !covered {
			continue
		}
		spec := r.spec(i)
		if !plan.Reworkable(spec) {
			continue
		}
		if slices.ContainsFunc(named, func(name string) bool { return r.names(name, i) }) {
			byName = append(byName, i)
		}
		if r.tasks[i].record.GetLanded() {
			wrote = append(wrote, i)
		}
		if len(spec.GetWrites()) > 0 {
			mayWrite = append(mayWrite, i)
		}
	}
	for _, agents := range [][]int{byName, wrote} {
		if agents != nil {
			return agents
		}
	}
	return mayWrite
}

func (r *run) names(name string, task int) bool {
	if exact, isTask := r.work.Graph.Index(name); isTask {
		return exact == task
	}
	return plan.InGroup(r.taskID(task), name)
}

// rework starts a new round for agents and for all downstream of them that has
// started, the gate included. What has landed stays, and the agents go on from
// it. All of this shares the verdict's Change, however large that gets, so
// that no restart can find half a round.
func (r *run) rework(gate int, agents []int, now time.Time) {
	verdict := r.recordOf(gate)
	verdict.Reworks++
	findings := &record.Findings{Gate: uint32(gate), Attempt: verdict.GetAttempts()}
	reason := fmt.Sprintf("gate %s asked for rework (%d of %d)",
		r.taskID(gate), verdict.GetReworks(), r.spec(gate).GetRework())

	var running []*lease
	for i, affected := range r.work.Graph.Downstream(agents) {
		t := &r.tasks[i]
		switch {
		case !affected || t.record == nil:
		case t.lease != nil:
			running = append(running, t.lease)
		// A person's cancellation stands, and reschedule sees what is still blocked.
		case t.state == heddlev1.TaskState_TASK_STATE_CANCELLED || t.state == heddlev1.TaskState_TASK_STATE_BLOCKED:
		default:
			if _, sentBack := slices.BinarySearch(agents, i); sentBack {
				t.record.Findings = findings
			}
			r.startRound(i, now, reason)
		}
	}
	r.reschedule(now, reason)
	for _, held := range running {
		if !held.cancelled() {
			r.leases.cancel(held, now, "superseded: "+reason, true)
		}
	}
}

// startRound leaves of a task's record only what outlasts a round.
func (r *run) startRound(i int, now time.Time, reason string) {
	t, before := &r.tasks[i], r.recordOf(i)
	r.unready(i)
	t.decided = false
	t.record = &record.Task{
		Status: r.work.Describe(i), Attempts: before.GetAttempts(), EarlierRounds: before.GetEarlierRounds(),
		Landed: before.GetLanded(), Reworks: before.GetReworks(), Findings: before.GetFindings(),
	}
	// A question that was put and not answered counts, since the next is about another change.
	if before.GetAttempts() > 0 || before.GetKept() != nil || before.GetAskedAt() != nil {
		t.record.EarlierRounds++
	}
	r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
	r.journal(now, &heddlev1.Event{
		Kind: heddlev1.EventKind_EVENT_KIND_ROUND_STARTED, Task: r.taskID(i), Round: t.record.GetEarlierRounds() + 1,
		TaskState: heddlev1.TaskState_TASK_STATE_WAITING, Reason: reason,
	})
}

// reschedule goes on from the tasks' latest rounds, and lets those that are no
// longer blocked start a new one.
func (r *run) reschedule(now time.Time, reason string) {
	// Only blocked tasks can be in the backlog of a run that is leasing, and they are derived again.
	r.backlog = nil
	r.resetScheduler()
	stillBlocked := make([]bool, len(r.tasks))
	for _, i := range r.replayEnds() {
		stillBlocked[i] = true
	}
	for i := range r.tasks {
		if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_BLOCKED && !stillBlocked[i] {
			r.startRound(i, now, reason)
		}
		if !r.scheduler.IsReady(i) {
			r.unready(i)
		}
	}
}
