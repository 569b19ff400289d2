package change

import (
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// soundPart returns the landings that a partial apply keeps, and notes the rest.
func soundPart(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, all Landed, note *Applied,
) (kept Landed, err error) {
	p, err := runs.WholePlan(ctx, conn, run)
	if err != nil {
		return kept, err
	}
	graph, err := plan.Graph(p, nil)
	if err != nil {
		return kept, err
	}
	tasks, err := runs.Tasks(ctx, conn, run.GetId())
	if err != nil {
		return kept, err
	}
	past := pastOf(graph, tasks, all)
	keep, neverRan := dag.Partial(graph, finalStates(graph, tasks, past), past)
	for n, id := range all.Tasks {
		if keep[past.Landed[n].Task] {
			kept.Tasks = append(kept.Tasks, id)
			kept.Changes = append(kept.Changes, all.Changes[n])
		} else if !slices.Contains(note.LeftOut, id) {
			note.LeftOut = append(note.LeftOut, id)
		}
	}
	for _, gate := range neverRan {
		note.GatesNeverRan = append(note.GatesNeverRan, graph.Node(gate).ID)
	}
	return kept, nil
}

// finalStates has those of the plan's tasks. One whose check said no in the final check has failed.
// If that was a gate, so have the tasks that landed since it passed: one of them has broken it.
func finalStates(graph *dag.Graph, tasks []*heddlev1.Task, past dag.Past) []heddlev1.TaskState {
	states := make([]heddlev1.TaskState, graph.Len())
	for _, task := range tasks {
		i, own := graph.Index(task.GetId())
		source, repeats := graph.Index(task.GetFinalCheck().GetOf())
		switch {
		case own:
			states[i] = task.GetState()
		case repeats && task.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL && !task.GetAllowFailure():
			states[source] = heddlev1.TaskState_TASK_STATE_FAILED
			if !task.GetFinalCheck().GetVerify() {
				for _, unseen := range past.Landed[min(past.Heads[source], len(past.Landed)):] {
					states[unseen.Task] = heddlev1.TaskState_TASK_STATE_FAILED
				}
			}
		}
	}
	return states
}

func pastOf(graph *dag.Graph, tasks []*heddlev1.Task, all Landed) dag.Past {
	past := dag.Past{Heads: make([]int, graph.Len())}
	for n, id := range all.Tasks {
		i, _ := graph.Index(id)
		past.Landed = append(past.Landed, dag.Landed{
			Task: i, Paths: all.Changes[n].Paths(), Scope: graph.Node(i).Scope, TakesBack: all.takesBack[n],
		})
		// This is all that is known of a kept task, whose attempts count the heads of another run.
		past.Heads[i] = n
	}
	for _, task := range tasks {
		i, own := graph.Index(task.GetId())
		succeededHere := task.GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED && task.GetKeptFrom() == ""
		if last := report.LastAttempt(task); own && succeededHere && last != nil {
			past.Heads[i] = int(last.GetHead())
		}
	}
	return past
}
