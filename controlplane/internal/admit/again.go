package admit

import (
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file decides which tasks a rebase or a revision does not start again, although what
// they build on has changed. A retry starts them all, since its user has asked for just that.

// spared marks the tasks that do not run again. One that may have acted on the world, such as a
// deployment, runs only when asked to. In upkeep, which nobody watches, that goes for all that
// neither write, judge nor make another task's inputs.
func (r Retry) spared() []bool {
	spared := make([]bool, r.Work.Graph.Len())
	if r.Base == nil && r.Revision == nil {
		return spared
	}
	inputs := map[string]bool{}
	for _, spec := range r.Work.Specs() {
		for _, id := range spec.GetInputs() {
			inputs[id] = true
		}
	}
	for i, spec := range r.Work.Specs() {
		before := r.before(i)
		needed := spec.GetGate() || plan.IsGroup(spec) || writesFiles(spec) || inputs[spec.GetId()] || inputs[spec.GetParent()]
		spared[i] = succeeded(before) && !needed && (r.Upkeep || actsOutside(spec)) ||
			r.Upkeep && failedAsAllowed(before, spec)
	}
	return spared
}

func writesFiles(spec *heddlev1.TaskSpec) bool {
	relative, _ := scope.Scope(spec.GetWrites()).Split()
	return len(relative) > 0
}

func actsOutside(spec *heddlev1.TaskSpec) bool {
	return plan.StartsOnce(spec) || len(plan.Asks(nil, spec)) > 0
}

func failedAsAllowed(before *record.Task, spec *heddlev1.TaskSpec) bool {
	return before.GetStatus().GetState() == heddlev1.TaskState_TASK_STATE_FAILED &&
		spec.GetAllowFailure() && !spec.GetAbortOnFailure()
}

// staying returns the record of a task that ends as it did before, once its turn has come.
func (r Retry) staying(i int, heads []uint32) *record.Task {
	rec := r.kept(i, heads)
	rec.Stays = r.before(i).GetStatus().GetState()
	if rec.GetStays() == heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		rec.Status.Reservations = append(rec.Status.Reservations, &heddlev1.Reservation{
			Concern:    "it did not run again, so it has not seen the files as they are now",
			Suggestion: "if it is a check, give it gate: true; to have it run once more, name it in `heddle retry`",
		})
	}
	return rec
}

// checkStartsOnce refuses a round of upkeep that would start a task with max_retries: 0 a second time.
func (r Retry) checkStartsOnce(inheritance *record.Inheritance) error {
	if !r.Upkeep {
		return nil
	}
	for i, spec := range r.Work.Specs() {
		if plan.StartsOnce(spec) && !plan.IsGroup(spec) && inheritance.GetTasks()[uint32(i)].GetKept() == nil {
			return refusal.New(refusal.ErrState,
				"task %s would have to run again, and has max_retries: 0; `heddle revise` or `heddle rebase` does it by hand",
				spec.GetId())
		}
	}
	return nil
}
