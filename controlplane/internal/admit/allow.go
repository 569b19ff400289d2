package admit

import (
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file widens the scopes of the tasks that a retry names. The new run's plan and segments
// have the wider scopes, so a later retry keeps them.

// widenPlan changes the named tasks of p, stores it, and names it in the request.
func (a *Admitter) widenPlan(p *heddlev1.Plan, req *heddlev1.SubmitRunRequest, earlier *record.Run) error {
	if earlier == nil || len(req.GetRedo()) == 0 || req.GetRebase() {
		return refusal.Invalid("a path is allowed only by a retry, and to the tasks that it names: name one")
	}
	tasks, err := store.Read(a.Store, func(r store.Reader) (map[int]*record.Task, error) {
		return r.Tasks(earlier.GetNumber())
	})
	if err != nil {
		return err
	}
	if p.Tasks, err = widen(p.GetWorkspace(), p.GetTasks(), toWiden(req.GetRedo(), tasks), req.GetAllow()); err != nil {
		return err
	}
	req.PlanSha256, err = a.put(p)
	return err
}

// widenSegment returns the same segment if the retry names none of its tasks.
func (r Retry) widenSegment(w *heddlev1.Workspace, segment *heddlev1.Segment) (*heddlev1.Segment, error) {
	if len(r.Allow) == 0 {
		return segment, nil
	}
	tasks, err := widen(w, segment.GetTasks(), toWiden(r.Redo, r.Earlier.Tasks), r.Allow)
	if err != nil || slices.Equal(tasks, segment.GetTasks()) {
		return segment, err
	}
	return &heddlev1.Segment{
		Parent: segment.GetParent(), Tasks: tasks, Items: segment.GetItems(), Again: segment.GetAgain(),
	}, nil
}

// toWiden has the ids that a retry names. A candidate stands for the task that it tried.
func toWiden(redo []string, earlier map[int]*record.Task) map[string]bool {
	named := make(map[string]bool, len(redo))
	for _, id := range redo {
		named[id] = true
	}
	for _, task := range earlier {
		if status := task.GetStatus(); named[status.GetId()] && status.GetContestant() != nil {
			delete(named, status.GetId())
			named[status.GetContestant().GetOf()] = true
		}
	}
	return named
}

// allowedCandidates gives, for each task whose candidate is allowed a path, that one's index in the earlier run.
func (r Retry) allowedCandidates() map[string]int {
	candidates := map[string]int{}
	for _, id := range r.Redo {
		if old, known := r.Earlier.Work.Graph.Index(id); known && len(r.Allow) > 0 {
			if part, _ := r.Earlier.Work.Contestant(old); part.GetCandidate() > 0 {
				candidates[part.GetOf()] = old
			}
		}
	}
	return candidates
}

func widen(
	w *heddlev1.Workspace, tasks []*heddlev1.TaskSpec, named map[string]bool, allow []string,
) (_ []*heddlev1.TaskSpec, err error) {
	tasks = slices.Clone(tasks)
	for i, task := range tasks {
		if !named[task.GetId()] {
			continue
		}
		if tasks[i], err = plan.Allow(w, task, allow); err != nil {
			return nil, refusal.Invalid("%v", err)
		}
	}
	return tasks, nil
}

// checkAllowed refuses a retry in which a path would be allowed to nobody.
func (r Retry) checkAllowed() error {
	for _, id := range r.Redo {
		if _, known := r.Work.Graph.Index(r.triedBy(id)); !known && len(r.Allow) > 0 {
			return refusal.Invalid("the retry would not take over task %s, since that is made anew, so no path can be "+
				"allowed to it; allow it to the task that planned it, or correct the plan", id)
		}
	}
	return nil
}
