package ledger

import (
	"slices"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// rounds decides from a run's tasks which of them get a new round. It changes
// nothing: rework.go and takeback.go carry its answers out.
type rounds struct {
	work  *Work
	tasks []task
}

func (r *run) rounds() rounds { return rounds{r.work, r.tasks} }

// afterFailingVerdict sends the work back if the gate has rework left, someone to send it
// to, and a last round that changed something. Otherwise the verdict is final.
func (rs rounds) afterFailingVerdict(gate int, reason string, named []string) nextStep {
	rec := rs.tasks[gate].record
	if rec.GetReworks() >= rs.work.Spec(gate).GetRework() {
		return failure(reason)
	}
	if rec.ProgressAtRework != nil && rec.GetProgressAtRework() == rs.progressUnder(gate) {
		return failure(reason + "; rework has ended, since its last round changed nothing")
	}
	if agents := rs.agentsToRework(gate, named); agents != nil {
		return nextStep{state: heddlev1.TaskState_TASK_STATE_WAITING, rework: agents}
	}
	return failure(reason)
}

// progressUnder grows whenever a task that a gate covers changes something.
func (rs rounds) progressUnder(gate int) (sum uint32) {
	for i, covered := range rs.work.Graph.Covered(gate) {
		if covered {
			sum += rs.tasks[i].record.GetProgress()
		}
	}
	return sum
}

// agentsToRework returns the covered agents that a verdict names, by their own
// id or that of their for_each. If it names none, they are all that wrote, or
// else all that should have.
func (rs rounds) agentsToRework(gate int, named []string) []int {
	var byName, wrote, mayWrite []int
	for _, i := range rs.reworkable(gate) {
		if slices.ContainsFunc(named, func(name string) bool { return rs.names(name, i) }) {
			byName = append(byName, i)
		}
		if rs.tasks[i].record.GetLanded() {
			wrote = append(wrote, i)
		}
		if len(rs.work.Graph.Node(i).Scope) > 0 {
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

// reworkable lists the agents that a gate may send back. A planned gate has only those that were planned with it.
func (rs rounds) reworkable(gate int) (agents []int) {
	planner, _ := rs.work.Planner(gate)
	for i, covered := range rs.work.Graph.Covered(gate) {
		if covered && plan.Reworkable(rs.work.Spec(i)) && !rs.tasks[i].record.GetStatus().GetSuperseded() &&
			(planner == noTask || rs.work.Graph.Within(i, planner)) {
			agents = append(agents, i)
		}
	}
	return agents
}

func (rs rounds) names(name string, task int) bool {
	if exact, isTask := rs.work.Graph.Index(name); isTask && !rs.work.IsGroup(exact) {
		return exact == task
	}
	return plan.InGroup(rs.work.taskID(task), name)
}

// afterFinalCheck returns the agents that a gate's failed repeat goes back to. There are
// none once a command or an approval has acted on the gate's first pass.
func (rs rounds) afterFinalCheck(failed, gate int) []int {
	verdict := rs.tasks[failed].record.GetStatus().GetVerdict()
	if verdict != heddlev1.Verdict_VERDICT_FAIL || rs.work.Spec(gate).GetRework() == 0 {
		return nil
	}
	for i, needsGate := range rs.work.Graph.Covers(func(task int) bool { return task == gate }) {
		if needsGate && hasStarted(rs.tasks[i].record) && !isAgent(rs.work.Spec(i)) {
			return nil
		}
	}
	return rs.afterFailingVerdict(gate, "", nil).rework
}

func (rs rounds) hasChangeToTakeBack(i int) bool {
	rec := rs.tasks[i].record
	return rec.GetLanded() && !rec.GetTakenBack() && !isAgent(rs.work.Spec(i))
}

// commandsToRedo returns the commands that are in the way of a take-back, and can be taken
// back and run again too. That must not repeat what was meant to happen once, or ask a person twice.
func (rs rounds) commandsToRedo(undoings []Undoing) (tasks []int) {
	var actsOnce []bool
	for _, undoing := range undoings {
		for _, id := range undoing.Rewriters {
			if actsOnce == nil {
				actsOnce = rs.work.Graph.Followed(rs.hasActedOnce)
			}
			i, _ := rs.work.Graph.Index(id)
			if rs.tasks[i].state == heddlev1.TaskState_TASK_STATE_SUCCEEDED && rs.hasChangeToTakeBack(i) &&
				!rs.hasActedOnce(i) && !actsOnce[i] {
				tasks = append(tasks, i)
			}
		}
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}

func (rs rounds) hasActedOnce(i int) bool {
	if !hasStarted(rs.tasks[i].record) {
		return false
	}
	spec := rs.work.Spec(i)
	_, realPaths := scope.Scope(spec.GetWrites()).Split()
	return plan.StartsOnce(spec) || len(realPaths) > 0 || spec.GetApproval() != ""
}
