package admit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/member"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// checkApprovers refuses an approval that nobody could ever decide, since a laptop has no members.
func (a *Admitter) checkApprovers(p *heddlev1.Plan) error {
	for _, task := range p.GetTasks() {
		if a.Laptop && task.GetApprovers() != nil {
			return refusal.Invalid("only %s may decide %s, and this machine's own controller has no members; "+
				"log in to your team's, or remove `approvers`", words.Or(task.GetApprovers()), task.GetId())
		}
	}
	return nil
}

// approversOf returns every name that a plan has among its approvers, in order.
func approversOf(work *ledger.Work) []string {
	names := map[string]bool{}
	for _, task := range work.Specs() {
		for _, name := range task.GetApprovers() {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// approverWarnings does not refuse a name, since its member may join before the approval waits.
func approverWarnings(approvers []string, fixed map[string]bool) []string {
	unknown := slices.DeleteFunc(approvers, func(name string) bool { return fixed[name] })
	if len(unknown) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("`approvers` names %s, but no user or admin has joined under that name "+
		"with a token from `heddle token create --name NAME`", plain.Some(unknown))}
}

// outworn lists the approvals whose pass would now let through something else than it was given for, or the
// same a second time. One that the submitter could pass anyway is not among them.
func (r Retry) outworn() (approvals []int) {
	sameWorkspace := r.sameWorkspace()
	guards := r.Work.Graph.Followed(func(i int) bool {
		spec := r.Work.Spec(i)
		old, known := r.Earlier.Work.Graph.Index(spec.GetId())
		return !known || !sameWorkspace || !sameWork(r.Earlier.Work.Spec(old), spec) ||
			slices.Contains(r.Redo, spec.GetId()) && succeeded(r.Earlier.Tasks[old])
	})
	for i, spec := range r.Work.Specs() {
		if guards[i] && spec.GetApproval() != "" && member.CheckApprover(spec.GetApprovers(), r.Submitter) != nil {
			approvals = append(approvals, i)
		}
	}
	return approvals
}
