package ledger

import (
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Explainer says why the tasks of one run wait, from what has been committed. It
// runs outside the loop, on one goroutine. The simulation holds it to what the
// run's scheduler says.
type Explainer struct {
	Run  *record.Run
	Work *Work
	Now  time.Time
	// State reads how a task stands, in the same view of the store as Run.
	State func(task int) heddlev1.TaskState
	// Running are the tasks that hold leases.
	Running []int
	// Queues are the ledger's, for the classes of the tasks that are asked about.
	Queues Queues

	// held and reserved have the scopes that are taken, once a task has asked.
	held, reserved *scope.Index[int]
	// settled has the ended tasks above which no gate is still open.
	settled map[int]bool
}

// Explain takes a waiting task, and its record if it has one.
func (e *Explainer) Explain(i int, rec *record.Task) Wait {
	class := e.Queues.waits[e.Work.classOf(i, rec)]
	if rec.GetContest() != nil {
		return Wait{heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, "waits for its candidates"}
	}
	if rec.GetTurn() != nil {
		return e.Work.turnWait(e.Run.GetStatus().GetId(), i, rec, class)
	}
	wait := e.graphWait(i, rec, class)
	offered := wait.Kind == heddlev1.WaitKind_WAIT_KIND_SLOT || wait.Kind == heddlev1.WaitKind_WAIT_KIND_HARNESS
	if commands := e.Run.GetTakeBack(); offered && len(commands) > 0 {
		return Wait{heddlev1.WaitKind_WAIT_KIND_SCOPE, e.Work.takeBackWait(commands)}
	}
	return e.Work.describeWait(e.Run.GetStatus().GetId(), i, rec, wait, class)
}

func (e *Explainer) graphWait(i int, rec *record.Task, class Wait) dag.Wait {
	node := e.Work.Graph.Node(i)
	d := &e.Work.demands[node.Class]
	if e.Run.GetStopping() != heddlev1.RunState_RUN_STATE_UNSPECIFIED {
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, On: noTask}
	}
	if on, pending := e.awaited(node); pending {
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, On: on}
	}
	switch {
	case rec.GetNotBefore().AsTime().After(e.Now) || rec.GetStatus().GetQuestion() != "":
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_BACKOFF}
	case d.Group || d.Approval && rec.GetAskedAt() == nil: // It is blocked or kept, and that is in the backlog.
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, On: noTask}
	case d.Approval:
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_APPROVAL}
	case class.Kind == heddlev1.WaitKind_WAIT_KIND_RUNNER:
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_RUNNER}
	}
	if conflict, taken := e.conflict(i); taken {
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_SCOPE, On: conflict.Key, Path: conflict.Held}
	}
	limit := e.Work.Plan.GetMaxParallel()
	switch {
	case limit > 0 && e.underWay() >= limit:
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_MAX_PARALLEL}
	case d.Harness:
		return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_HARNESS}
	}
	return dag.Wait{Kind: heddlev1.WaitKind_WAIT_KIND_SLOT}
}

// underWay counts the tasks that run, or have a Turn.
func (e *Explainer) underWay() uint32 {
	count := e.Run.GetStatus().GetCounts().GetRunning()
	for _, i := range e.Queues.turns {
		if e.State(i) == heddlev1.TaskState_TASK_STATE_WAITING {
			count++
		}
	}
	return count
}

// conflict finds the running task that holds some of a task's scope, or else the one
// that has reserved it. As in the scheduler, a reservation yields only to earlier ones.
func (e *Explainer) conflict(i int) (scope.Conflict[int], bool) {
	if e.held == nil {
		e.held = e.scopesOf(slices.Concat(e.Running, e.Queues.turns, e.Queues.contests))
		e.reserved = e.scopesOf(e.Queues.reserving)
	}
	wanted := e.Work.Graph.Node(i).Scope
	for _, taken := range []*scope.Index[int]{e.held, e.reserved} {
		for n := range wanted {
			if conflict, found := taken.Conflict(wanted[n : n+1]); found && conflict.Key != i {
				return conflict, true
			}
		}
	}
	return scope.Conflict[int]{}, false
}

func (e *Explainer) scopesOf(tasks []int) *scope.Index[int] {
	index := scope.NewIndex[int]()
	for _, task := range tasks {
		if task < e.Work.Graph.Len() { // It may have been added since Work was read.
			index.Add(task, e.Work.Graph.Node(task).Scope)
		}
	}
	return index
}

func (e *Explainer) unfinished(task int) bool {
	state := e.State(task)
	return state == heddlev1.TaskState_TASK_STATE_WAITING || state == heddlev1.TaskState_TASK_STATE_RUNNING
}

// awaited finds an unfinished task that keeps node from being ready.
func (e *Explainer) awaited(node dag.Node) (on int, pending bool) {
	for _, need := range node.Needs {
		if e.unfinished(need) {
			return need, true
		}
		if on, open := e.openAbove(need); open {
			return on, true
		}
	}
	if n := slices.IndexFunc(node.After, e.unfinished); n >= 0 {
		return node.After[n], true
	}
	return noTask, false
}

// openAbove finds an unfinished gate, or a task behind one, above a task that has
// ended. There can be one only where some task was cancelled or blocked before its time.
func (e *Explainer) openAbove(ended int) (on int, open bool) {
	counts := e.Run.GetStatus().GetCounts()
	if counts.GetCancelled()+counts.GetBlocked() == 0 || !e.Work.gated[ended] || e.settled[ended] {
		return noTask, false
	}
	node := e.Work.Graph.Node(ended)
	for _, earlier := range slices.Concat(node.Needs, node.After) {
		if e.Work.gated[earlier] && e.unfinished(earlier) {
			return earlier, true
		}
		if on, open := e.openAbove(earlier); open {
			return on, true
		}
	}
	if e.settled == nil {
		e.settled = map[int]bool{}
	}
	e.settled[ended] = true
	return noTask, false
}
