package ledger

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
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
	r := l.runsByID[runID]
	if r == nil {
		return nil
	}
	waits := map[int]Wait{}
	for i := from; i < to; i++ {
		if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
			waits[i] = l.explainWait(r, i)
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
	case unrunnable && d.approval:
		wait.Kind = heddlev1.WaitKind_WAIT_KIND_APPROVAL
	case unrunnable && d.harness:
		wait = r.scheduler.Obstacle(i)
		wait.Kind = cmp.Or(wait.Kind, heddlev1.WaitKind_WAIT_KIND_HARNESS)
	case wait.Kind == heddlev1.WaitKind_WAIT_KIND_BACKOFF:
		wait.Kind = r.tasks[i].record.GetPauseKind()
	case wait.Kind == heddlev1.WaitKind_WAIT_KIND_SLOT && r.classes[k].wait().Reason != "":
		wait.Kind = r.classes[k].wait().Kind
	}
	return wait
}

func (l *Ledger) explainWait(r *run, i int) Wait {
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
		reason = "waits for " + l.missingRunner(r, k)
	default:
		reason = cmp.Or(r.classes[k].wait().Reason, "waits for a free slot on "+r.work.demands[k].need.String())
	}
	return Wait{wait.Kind, reason}
}

// Work returns the plan of an unfinished run, or nil.
func (l *Ledger) Work(runID string) *Work {
	if r := l.runsByID[runID]; r != nil {
		return r.work
	}
	return nil
}

// Neighbour is an unfinished run that has the same workspace as another.
type Neighbour struct {
	ID   string
	Work *Work
}

// Neighbours lists the other unfinished runs from the workspace of rec.
func (l *Ledger) Neighbours(rec *record.Run) (neighbours []Neighbour) {
	for _, r := range l.runs {
		if r.number() != rec.GetNumber() && !r.stopping() && r.record.GetMachineId() == rec.GetMachineId() &&
			r.work.Plan.GetWorkspace().GetPath() == rec.GetStatus().GetWorkspace().GetPath() {
			neighbours = append(neighbours, Neighbour{r.id(), r.work})
		}
	}
	return neighbours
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
	c := Census{Runs: len(l.runs), Running: len(l.leases), Waiting: map[heddlev1.WaitKind]int{}}
	for _, r := range l.runs {
		for i := range r.tasks {
			if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
				c.Waiting[r.wait(i).Kind]++
			}
		}
	}
	for _, host := range l.runners {
		if !host.connected() {
			c.Offline++
		} else if c.Online++; host.problem() == "" {
			c.Slots += host.load().Slots
		}
	}
	for _, claim := range l.claims {
		if claim.GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
			c.Quarantined++
		}
	}
	return c
}
