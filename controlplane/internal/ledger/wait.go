package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what the ledger says of why tasks wait. explain.go has the
// rest, which runs outside the loop.

// Wait is why a task waits.
type Wait struct {
	Kind   heddlev1.WaitKind
	Reason string
}

// noTask stands in a dag.Wait for no task that can be named.
const noTask = -1

// Queues is what only the ledger knows of a run's ready tasks.
type Queues struct {
	// waits has, by class, what keeps a task from a runner if nothing in its run does.
	waits map[int]Wait
	// reserving are the tasks that have reserved their scopes, the earliest first.
	reserving []int
	// turns are those that keep their scopes between two leases.
	turns []int
	// contests are those that keep theirs for their candidates.
	contests []int
}

// Queues says how some classes of a run stand. Its cost does not grow with their tasks.
func (l *Ledger) Queues(runID string, classes []int) Queues {
	r := l.Runs.byID[runID]
	if r == nil {
		return Queues{}
	}
	queues := Queues{
		waits:     map[int]Wait{},
		reserving: r.scheduler.Reserving(),
		turns:     slices.Clip(r.withTurns()),
		contests:  r.withContests(),
	}
	for _, k := range classes {
		c := &r.classes[k]
		switch _, waiting := r.oldest(c); {
		case !waiting || !r.work.demands[k].Placed():
		case c.clock.Stranded():
			queues.waits[k] = Wait{heddlev1.WaitKind_WAIT_KIND_RUNNER, "waits for " + l.placer.missingRunner(r, k)}
		case c.wait().Reason != "":
			queues.waits[k] = c.wait()
		default:
			queues.waits[k] = r.crowdWait()
		}
	}
	return queues
}

// graphWait is what the run's scheduler says of a waiting task, with the tasks that no runner takes told apart.
func (r *run) graphWait(i int) dag.Wait {
	if r.tasks[i].decided {
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, On: noTask}
	}
	wait := r.scheduler.Wait(i)
	switch d := r.demandOf(i); {
	case wait.Kind != heddlev1.WaitKind_WAIT_KIND_RUNNER:
	case d.Approval:
		wait.Kind = heddlev1.WaitKind_WAIT_KIND_APPROVAL
	case d.Harness:
		wait = r.scheduler.Obstacle(i)
		wait.Kind = cmp.Or(wait.Kind, heddlev1.WaitKind_WAIT_KIND_HARNESS)
	}
	return wait
}

func (r *run) waitKind(i int) heddlev1.WaitKind {
	if r.tasks[i].hasContest() {
		return heddlev1.WaitKind_WAIT_KIND_DEPENDENCY
	}
	kind, class := r.graphWait(i).Kind, r.classes[r.classOf(i)].wait()
	switch {
	case kind == heddlev1.WaitKind_WAIT_KIND_BACKOFF:
		return r.tasks[i].record.GetPauseKind()
	case kind == heddlev1.WaitKind_WAIT_KIND_SLOT && class.Reason != "":
		return class.Kind
	}
	return kind
}

// describeWait puts a task's wait into words. class is what Queues has for its class.
func (w *Work) describeWait(runID string, i int, rec *record.Task, wait dag.Wait, class Wait) Wait {
	switch kind := wait.Kind; {
	case kind == heddlev1.WaitKind_WAIT_KIND_DEPENDENCY && wait.On == noTask:
		return Wait{kind, "waits for its end to be recorded"}
	case kind == heddlev1.WaitKind_WAIT_KIND_DEPENDENCY:
		return Wait{kind, "waits for " + w.Graph.Node(wait.On).ID}
	case kind == heddlev1.WaitKind_WAIT_KIND_BACKOFF:
		return Wait{rec.GetPauseKind(), cmp.Or(rec.GetPauseReason(), "waits to be tried again")}
	case kind == heddlev1.WaitKind_WAIT_KIND_SCOPE:
		return Wait{kind, fmt.Sprintf("waits for %s, which also writes %s", w.Graph.Node(wait.On).ID, wait.Path)}
	case kind == heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL:
		return Wait{kind, fmt.Sprintf("waits its turn: max_parallel is %d", w.Plan.GetMaxParallel())}
	case kind == heddlev1.WaitKind_WAIT_KIND_APPROVAL:
		return Wait{kind, w.approvalWait(runID, i, rec.GetEarlierRounds()+1)}
	case kind == heddlev1.WaitKind_WAIT_KIND_HARNESS:
		return Wait{kind, w.harnessWait(runID, i)}
	case class.Reason != "":
		return class
	}
	return Wait{heddlev1.WaitKind_WAIT_KIND_SLOT,
		"waits for a free slot on " + w.demands[w.Graph.Node(i).Class].Need.String()}
}

func (w *Work) approvalWait(runID string, i int, round uint32) string {
	var from string
	if approvers := w.Spec(i).GetApprovers(); approvers != nil {
		from = ", from " + words.Or(approvers)
	}
	return fmt.Sprintf("waits for `heddle approve %s %s --round %d`, or `reject`%s: %.500s",
		runID, w.Graph.Node(i).ID, round, from, w.shown(w.Spec(i).GetApproval()))
}

func (w *Work) takeBackWait(commands []uint32) string {
	return fmt.Sprintf("waits until the earlier change of %s is taken back, once no running task writes its paths",
		w.Graph.Node(int(commands[0])).ID)
}

func (w *Work) harnessWait(runID string, i int) string {
	return fmt.Sprintf("waits to be done in place: `heddle task take %s %s`", runID, w.Graph.Node(i).ID)
}
