package report

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// NeedsPlan reports whether a run's reservations depend on its plan: an agent has
// landed a change, and either no check is still to come or a harness has judged.
func NeedsPlan(run *heddlev1.Run) bool {
	return (ended(run) || slices.ContainsFunc(run.GetTasks(), judgedInPlace)) &&
		slices.ContainsFunc(run.GetTasks(), agentLanded)
}

// A command's change is left out: the user wrote the command, and its exit
// status vouches for it.
func agentLanded(task *heddlev1.Task) bool {
	return IsAgent(task) &&
		slices.ContainsFunc(task.GetAttempts(), func(a *heddlev1.Attempt) bool { return a.GetLanding() > 0 })
}

// judges reports whether a task's outcome says something about what it needs.
func judges(task *heddlev1.Task) bool {
	return task.GetGate() || task.GetKind() == heddlev1.TaskKind_TASK_KIND_COMMAND
}

// unchecked has a reservation for each agent's change that no check passed.
// They share two wordings, so that any number of them are shown as two.
func unchecked(run *heddlev1.Run, p *heddlev1.Plan) (all []*heddlev1.Reservation) {
	if !NeedsPlan(run) || !ended(run) {
		return nil
	}
	if p == nil {
		return []*heddlev1.Reservation{{
			Concern:    "the run's plan could not be read, so it is not known whether its changes were checked",
			Suggestion: fmt.Sprintf("read them with `heddle diff %s`", run.GetId()),
		}}
	}
	specs := plan.ByID(p.GetTasks())
	// A task's verify runs on the work of all that it needs, too.
	checks := func(task *heddlev1.Task) bool { return judges(task) || specs[task.GetId()].GetVerify() != "" }
	planned := covered(run, specs, checks)
	passed := covered(run, specs, func(task *heddlev1.Task) bool {
		return checks(task) && task.GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED && !task.GetSuperseded()
	})
	for _, task := range run.GetTasks() {
		switch id := task.GetId(); {
		case !agentLanded(task) || passed[id] || specs[id].GetVerify() != "":
		case planned[id]:
			all = append(all, &heddlev1.Reservation{
				Task:    id,
				Concern: "an unchecked change: the checks that cover it failed or never ran",
				Suggestion: fmt.Sprintf("read it with `heddle diff %[1]s`, or go on to the checks with `heddle retry "+
					"%[1]s`", run.GetId()),
			})
		default:
			all = append(all, &heddlev1.Reservation{
				Task:    id,
				Concern: "an unchecked change: no verify, gate or command covers it",
				Suggestion: fmt.Sprintf("read it with `heddle diff %s`; next time give the task a `verify`, "+
					"or add a gate that needs it", run.GetId()),
			})
		}
	}
	return all
}

// covered returns the tasks that any matching task needs, directly or not.
func covered(run *heddlev1.Run, specs map[string]*heddlev1.TaskSpec, matches func(*heddlev1.Task) bool) map[string]bool {
	var pending []string
	for _, task := range run.GetTasks() {
		if matches(task) {
			pending = append(pending, task.GetId())
		}
	}
	found := map[string]bool{}
	for next := 0; next < len(pending); next++ {
		for _, id := range specs[pending[next]].GetNeeds() {
			if !found[id] {
				found[id] = true
				pending = append(pending, id)
			}
		}
	}
	return found
}

// selfJudged has a reservation for each gate whose harness also wrote what it
// covers. Two harnesses count as two only if both gave their names.
func selfJudged(run *heddlev1.Run, p *heddlev1.Plan) (all []*heddlev1.Reservation) {
	const unnamed = "harness"
	if !slices.ContainsFunc(run.GetTasks(), judgedInPlace) {
		return nil
	}
	specs := plan.ByID(p.GetTasks())
	for _, gate := range run.GetTasks() {
		if !judgedInPlace(gate) {
			continue
		}
		judge := LastAttempt(gate).GetHarness()
		under := covered(run, specs, func(task *heddlev1.Task) bool { return task == gate })
		var own []string
		for _, task := range run.GetTasks() {
			if under[task.GetId()] && slices.ContainsFunc(task.GetAttempts(), func(a *heddlev1.Attempt) bool {
				return (a.GetLanding() > 0 || a.GetHeld()) && a.GetHarness() != "" &&
					(a.GetHarness() == judge || a.GetHarness() == unnamed || judge == unnamed)
			}) {
				own = append(own, task.GetId())
			}
		}
		if own != nil {
			all = append(all, &heddlev1.Reservation{
				Task:       gate.GetId(),
				Concern:    "one harness both wrote and judged: it also did " + plain.Some(own),
				Suggestion: "give the writing role or the judging one a tool, so that another agent does that part",
			})
		}
	}
	return all
}

func judgedInPlace(task *heddlev1.Task) bool {
	return task.GetVerdict() != noVerdict && LastAttempt(task).GetHarness() != ""
}
