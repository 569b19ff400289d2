package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has a Work's closing tasks, which the ledger adds itself: the repeats of the final
// check, the delivery, and those for candidates. Each is made again from its record.

// Close returns a Work with the closing tasks that a run has gained, up to total in all.
func (w *Work) Close(total int, recordOf func(task int) (*record.Task, error)) (*Work, error) {
	if total <= w.Graph.Len() {
		return w, nil
	}
	closing, contestants := maps.Clone(w.closing), cloned(w.contestants)
	var specs []*heddlev1.TaskSpec
	for i := w.Graph.Len(); i < total; i++ {
		rec, err := recordOf(i)
		if err != nil {
			return nil, err
		}
		spec, err := w.closingTask(rec.GetStatus())
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
		if spec.GetContestant() != nil {
			contestants[i] = spec.GetContestant()
		} else {
			closing[i] = rec.GetStatus().GetFinalCheck()
		}
	}
	needs := feature.Of(w.Plan)
	grown, err := w.with(specs, func(n int) entry {
		e := w.entryOf(specs[n], needs.Task)
		e.checks = nil // A repeat is not repeated.
		return e
	})
	if err == nil {
		grown.closing = closing
		grown.contestants = contestants
	}
	return grown, err
}

// Records serves Close from a run's records.
func Records(tasks map[int]*record.Task) func(int) (*record.Task, error) {
	return func(task int) (*record.Task, error) { return tasks[task], nil }
}

func (w *Work) closingTask(task *heddlev1.Task) (*heddlev1.TaskSpec, error) {
	if task.GetKind() == heddlev1.TaskKind_TASK_KIND_DELIVERY {
		return plan.DeliveryTask(w.Plan.GetDeliver()), nil
	}
	source, found := w.Graph.Index(cmp.Or(task.GetFinalCheck().GetOf(), task.GetContestant().GetOf()))
	if !found {
		return nil, fmt.Errorf("the added task %q is for no task of the plan", task.GetId())
	}
	if task.GetContestant() != nil {
		return plan.ContestantTask(task.GetId(), task.GetContestant(), w.Spec(source)), nil
	}
	return plan.FinalCheckTask(task.GetId(), task.GetFinalCheck(), w.Spec(source)), nil
}

func (w *Work) closes(task int) bool {
	_, closes := w.closing[task]
	return closes
}

// repeatTasks lists the tasks of the final check, in order.
func (w *Work) repeatTasks() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.closing)), func(task int) bool { return w.closing[task] == nil })
}

// Repeats returns the check that a task repeats, and the task that this belongs to.
// For any other task that is nil, and the task itself.
func (w *Work) Repeats(task int) (check *heddlev1.FinalCheck, source int) {
	if check = w.closing[task]; check == nil {
		return nil, task
	}
	source, _ = w.Graph.Index(check.GetOf()) // Close has found it.
	return check, source
}

// Judged marks the tasks whose change a gate judges. A repeated verify judges that of its own task.
func (w *Work) Judged(gate int) []bool {
	check, source := w.Repeats(gate)
	if !check.GetVerify() || w.Graph.Node(source).Gate {
		return w.Graph.Covered(source)
	}
	judged := make([]bool, w.Graph.Len())
	judged[source] = true
	return judged
}
