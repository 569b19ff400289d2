package admit

import (
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/proto"
)

// This file changes the tasks that a retry names. A wider scope is in the new run's plan and
// segments, so a later retry keeps it. A task is in a person's hands for one run only.

// amendment is what a retry asks for the tasks that it names.
type amendment struct {
	named  map[string]bool
	allow  []string
	byHand bool
}

// apply returns the same pointer for each task that it leaves as it was.
func (m amendment) apply(w *heddlev1.Workspace, tasks []*heddlev1.TaskSpec) (_ []*heddlev1.TaskSpec, err error) {
	tasks = slices.Clone(tasks)
	for i, task := range tasks {
		named := m.named[task.GetId()]
		if named && len(m.allow) > 0 {
			task, err = plan.Allow(w, task, m.allow)
		}
		if err == nil && named && m.byHand {
			err = plan.CheckByHand(task)
		}
		if err != nil {
			return nil, refusal.Invalid("%v", err)
		}
		if byHand := named && m.byHand; task.GetByHand() != byHand {
			task = proto.CloneOf(task)
			task.ByHand = byHand
		}
		tasks[i] = task
	}
	return tasks, nil
}

// amendPlan changes the tasks of p and, if any has changed, stores it and names it in the request.
func (a *Admitter) amendPlan(p *heddlev1.Plan, req *heddlev1.SubmitRunRequest, earlier *record.Run) error {
	m := amendment{allow: req.GetAllow(), byHand: req.GetByHand()}
	names := earlier != nil && len(req.GetRedo()) > 0 && !req.GetRebase()
	switch {
	case len(m.allow) > 0 && !names:
		return refusal.Invalid("a path is allowed only by a retry, and to the tasks that it names: name one")
	case m.byHand && !names:
		return refusal.Invalid("a task is taken over only by a retry that names it: name one")
	case m.byHand && p.GetInPlace() == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER && plan.InPlace(p) != nil:
		return refusal.Invalid("a producer does this run's in-place tasks, so none can be yours; add --in-place harness")
	case m.byHand || len(m.allow) > 0:
		tasks, err := store.Read(a.Store, func(r store.Reader) (map[int]*record.Task, error) {
			return r.Tasks(earlier.GetNumber())
		})
		if err != nil {
			return err
		}
		m.named = toAmend(req.GetRedo(), tasks)
	}
	tasks, err := m.apply(p.GetWorkspace(), p.GetTasks())
	if err != nil || slices.Equal(tasks, p.GetTasks()) {
		return err
	}
	p.Tasks = tasks
	req.PlanSha256, err = a.put(p)
	return err
}

func (r Retry) amends() bool { return r.ByHand || len(r.Allow) > 0 }

// amendSegment returns the same segment if none of its tasks changes.
func (r Retry) amendSegment(w *heddlev1.Workspace, segment *heddlev1.Segment) (*heddlev1.Segment, error) {
	m := amendment{allow: r.Allow, byHand: r.ByHand}
	if r.amends() {
		m.named = toAmend(r.Redo, r.Earlier.Tasks)
	}
	tasks, err := m.apply(w, segment.GetTasks())
	if err != nil || slices.Equal(tasks, segment.GetTasks()) {
		return segment, err
	}
	return &heddlev1.Segment{
		Parent: segment.GetParent(), Tasks: tasks, Items: segment.GetItems(), Again: segment.GetAgain(),
	}, nil
}

// toAmend has the ids that a retry names. A candidate stands for the task that it tried.
func toAmend(redo []string, earlier map[int]*record.Task) map[string]bool {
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

// allowedCandidates gives, for each task whose candidate is amended, that one's index in the earlier run.
func (r Retry) allowedCandidates() map[string]int {
	candidates := map[string]int{}
	for _, id := range r.Redo {
		if old, known := r.Earlier.Work.Graph.Index(id); known && r.amends() {
			if part, _ := r.Earlier.Work.Contestant(old); part.GetCandidate() > 0 {
				candidates[part.GetOf()] = old
			}
		}
	}
	return candidates
}

// lastFailure is what an agent is told of its earlier attempt. By the failure alone, it would undo what is now allowed.
func (r Retry) lastFailure(id string, before *record.Task) string {
	failure := before.GetLastFailure()
	if failure == "" || len(r.Allow) == 0 || !r.names(id) {
		return failure
	}
	return "(its scope has since been widened by " + plain.Some(r.Allow) + ", so changes there may stay)\n" + failure
}

// names reports whether the retry names a task, or one of its candidates.
func (r Retry) names(id string) bool {
	return slices.ContainsFunc(r.Redo, func(named string) bool { return r.triedBy(named) == id })
}

// checkAmended refuses a retry that would change a task which it does not have.
func (r Retry) checkAmended() error {
	for _, id := range r.Redo {
		if _, known := r.Work.Graph.Index(r.triedBy(id)); !known && r.amends() {
			return refusal.Invalid("the retry would not take over task %s, since that is made anew, so no path can be "+
				"allowed to it, nor can you do it; name the task that planned it, or correct the plan", id)
		}
	}
	return nil
}
