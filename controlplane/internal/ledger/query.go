package ledger

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/internal/core/dag"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Queries change nothing, and what they return may be read outside the loop.

// Wait is why a task waits.
type Wait struct {
	Kind   heddlev1.WaitKind
	Reason string
}

// Waits explains the waiting tasks of a run from one index up to another.
func (l *Ledger) Waits(runID string, from, to int) map[int]Wait {
	r := l.Runs.byID[runID]
	if r == nil {
		return nil
	}
	waits := map[int]Wait{}
	for i := from; i < to; i++ {
		if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
			waits[i] = l.placer.explainWait(r, i)
		}
	}
	return waits
}

// wait refines what the graph says with what only the ledger knows.
func (r *run) wait(i int) dag.Wait {
	if r.tasks[i].decided {
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_DEPENDENCY}
	}
	wait, k := r.scheduler.Wait(i), r.classOf(i)
	switch d, unrunnable := &r.work.demands[k], wait.Kind == heddlev1.WaitKind_WAIT_KIND_RUNNER; {
	case unrunnable && d.Approval:
		wait.Kind = heddlev1.WaitKind_WAIT_KIND_APPROVAL
	case unrunnable && d.Harness:
		wait = r.scheduler.Obstacle(i)
		wait.Kind = cmp.Or(wait.Kind, heddlev1.WaitKind_WAIT_KIND_HARNESS)
	case wait.Kind == heddlev1.WaitKind_WAIT_KIND_BACKOFF:
		wait.Kind = r.tasks[i].record.GetPauseKind()
	case wait.Kind == heddlev1.WaitKind_WAIT_KIND_SLOT && r.classes[k].wait().Reason != "":
		wait.Kind = r.classes[k].wait().Kind
	}
	return wait
}

func (pl *placer) explainWait(r *run, i int) Wait {
	wait, k, rec := r.wait(i), r.classOf(i), r.tasks[i].record
	var reason string
	switch kind := wait.Kind; {
	case r.tasks[i].decided:
		reason = "waits for its end to be recorded"
	case kind == heddlev1.WaitKind_WAIT_KIND_DEPENDENCY:
		reason = "waits for " + r.taskID(wait.On)
	case rec.GetNotBefore() != nil:
		reason = cmp.Or(rec.GetPauseReason(), "waits to be tried again")
	case kind == heddlev1.WaitKind_WAIT_KIND_SCOPE:
		reason = fmt.Sprintf("waits for %s, which also writes %s", r.taskID(wait.On), wait.Path)
	case kind == heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL:
		reason = fmt.Sprintf("waits its turn: max_parallel is %d", r.work.Plan.GetMaxParallel())
	case kind == heddlev1.WaitKind_WAIT_KIND_APPROVAL:
		reason = r.approvalWait(i)
	case kind == heddlev1.WaitKind_WAIT_KIND_HARNESS:
		reason = r.harnessWait(i)
	case kind == heddlev1.WaitKind_WAIT_KIND_RUNNER:
		reason = "waits for " + pl.missingRunner(r, k)
	default:
		reason = cmp.Or(r.classes[k].wait().Reason, "waits for a free slot on "+r.work.demands[k].Need.String())
	}
	return Wait{wait.Kind, reason}
}

// Census is how things stand.
type Census struct {
	Runs, Running int
	Waiting       map[heddlev1.WaitKind]int
	// Slots counts those of the runners that are online and take work.
	Slots, Online, Offline int
	Quarantined            int
}

// Census counts. It looks at every task of every unfinished run.
func (l *Ledger) Census() Census {
	c := Census{Runs: len(l.Runs.live), Running: len(l.Leases.byID), Waiting: map[heddlev1.WaitKind]int{}}
	for _, r := range l.Runs.live {
		for i := range r.tasks {
			if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
				c.Waiting[r.wait(i).Kind]++
			}
		}
	}
	for _, host := range l.Fleet.byKey {
		if !host.connected() {
			c.Offline++
		} else if c.Online++; host.problem() == "" {
			c.Slots += host.load().Slots
		}
	}
	for _, claim := range l.claims.byID {
		if claim.GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
			c.Quarantined++
		}
	}
	return c
}
