package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the simulation's tasks stray from their scopes, and its retries widen those.

// strayed is the result of an attempt that hands in a change which may not land.
func (w *world) strayed(lease *heddlev1.Lease) *heddlev1.AttemptResult {
	w.seen["strayed"]++
	result := succeeded(lease)
	result.Failure = &heddlev1.Failure{
		Kind: heddlev1.FailureKind_FAILURE_KIND_SCOPE, Message: "wrote outside its scope", Allow: []string{"docs"},
	}
	if isAgent(lease.GetTask()) {
		result.SecondChance = result.GetFailure().GetMessage()
	}
	return result
}

// rarelyRedone lists tasks that chance seldom names in a retry: the first of several to change shared
// files, or else those that were added, candidates too.
func rarelyRedone(earlier *diskRun, work *Work) (ids []string) {
	for _, landing := range earlier.landings {
		if i, _ := work.Graph.Index(landing.GetTask()); earlier.tasks[i].GetLandedShared() {
			ids = append(ids, landing.GetTask())
		}
	}
	if len(ids) > 1 {
		return ids[:1]
	}
	ids = nil
	for _, spec := range work.Specs() {
		if spec.GetParent() != "" || spec.GetContestant() != nil {
			ids = append(ids, spec.GetId())
		}
	}
	return ids
}

// widened is the id of the task that gets a retry's paths, or "".
func (r SimRetryInput) widened() string {
	if len(r.Allow) == 0 {
		return ""
	}
	named, _ := r.Work.Graph.Index(r.Redo[0])
	_, source := r.Work.Contestant(named)
	return r.Work.taskID(source)
}

// allow has a retry widen the task that it names, and does to its plan what preflight does.
func (w *world) allow(input SimRetryInput) (_ SimRetryInput, ok bool) {
	if len(input.Redo) == 0 || w.rng.IntN(2) == 0 {
		return input, false
	}
	input.Allow = []string{pick(w, "docs", "src", "notes")}
	p := &heddlev1.Plan{}
	proto.Merge(p, input.Plan.Plan)
	p.Tasks = nil
	for _, spec := range input.Plan.Specs() {
		if spec.GetId() == input.widened() {
			var err error
			if spec, err = plan.Allow(p.GetWorkspace(), spec, input.Allow); err != nil {
				return input, false
			}
		}
		p.Tasks = append(p.Tasks, spec)
	}
	var err error
	if input.Plan, err = Prepare(p); err != nil {
		w.fatalf("a widened plan: %v", err)
	}
	return input, true
}

// checkAllowed holds that a retry widens the task that it names, or that one's items, and no other.
func (w *world) checkAllowed(input SimRetryInput, work *Work) {
	for _, spec := range work.Specs() {
		old, _ := input.Work.Graph.Index(spec.GetId())
		before := input.Work.Spec(old)
		switch named := spec.GetId() == input.widened(); {
		case !slices.Equal(spec.GetProtect(), before.GetProtect()):
			w.fatalf("a retry has changed what %v protects", spec)
		case named && !slices.Contains(spec.GetWrites(), input.Allow[0]):
			w.fatalf("%v was not allowed %v", spec, input.Allow)
		case named && spec.GetId() != input.Redo[0]:
			w.seen["candidate's task widened"]++
		case named && spec.GetParent() != "":
			w.seen["added task widened"]++
		case named:
			w.seen["task widened"]++
		case len(input.Allow) > 0 && spec.GetParent() == input.widened():
		case !slices.Equal(spec.GetWrites(), before.GetWrites()):
			w.fatalf("a retry of %v has changed the scope of %v", input.Redo, spec)
		}
	}
}
