package admit

import (
	"cmp"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/member"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// fetched is the rest of a submission's preflight, for a run that had no snapshot then and
// perhaps no plan. The caller has entered the guard.
func (a *Admitter) fetched(lease ledger.LiveLease, made *heddlev1.Fetched) (*ledger.Fetched, error) {
	fetch := lease.Spec().GetFetch()
	if fetch == nil {
		return nil, refusal.Invalid("the result has a snapshot, which only a fetching task makes")
	}
	run, err := a.Runs.Run(lease.Run)
	if err != nil {
		return nil, err
	}
	status := run.GetStatus()
	fetched := &ledger.Fetched{Snapshot: cmp.Or(made.GetSnapshot(), &heddlev1.Snapshot{}), PlanSHA256: status.GetPlanSha256()}
	if fetch.GetSource() != nil {
		fetched.PlanSHA256 = made.GetPlanSha256()
	}
	p, err := a.loadPlan(fetched.PlanSHA256)
	if err != nil {
		return nil, err
	}
	if err := checkCompiled(p, fetch); err != nil {
		return nil, err
	}
	var tree *manifest.Manifest
	if fetched.Work, tree, err = a.prepare(p, fetched.Snapshot); err != nil {
		return nil, err
	}
	if status.GetRebase() {
		if fetched.Work, fetched.Inherited, err = a.rebased(run, fetched.Work, tree); err != nil {
			return nil, err
		}
	}
	return fetched, a.checkRoster(fetched.Work.Plan, toRun(fetched.Work, fetched.Inheritance))
}

// checkCompiled holds the plan that a fetching task has compiled to what that was asked for.
func checkCompiled(p *heddlev1.Plan, asked *heddlev1.Fetch) error {
	switch fetch := plan.FetchOf(p); {
	case asked.GetSource() == nil:
		return nil
	case fetch.GetRepo() != asked.GetRepo() || fetch.GetSource() != nil:
		return refusal.Invalid("the compiled plan is not one for %s", asked.GetRepo())
	case plan.InPlace(p) != nil:
		return refusal.Invalid("task %s has a role with no tool, and there is no submitter to do it; give the role a tool",
			plan.InPlace(p)[0].GetId())
	}
	return nil
}

// rebased is inherit for a rebase that had to fetch its base first.
func (a *Admitter) rebased(
	run *record.Run, work *ledger.Work, base *manifest.Manifest,
) (*ledger.Work, ledger.Inherited, error) {
	status, asked := run.GetStatus(), run.GetRebase()
	earlier, err := a.finishedRun(status.GetRetryOf())
	if err != nil {
		return nil, ledger.Inherited{}, err
	}
	retry, err := a.retryOf(earlier, work)
	if err != nil {
		return nil, ledger.Inherited{}, err
	}
	retry.Base = base
	retry.Fresh = asked.GetFresh()
	retry.Upkeep = status.GetUpkeepOf() != 0
	retry.Submitter = member.Decider{Name: status.GetOwner(), NameFixed: asked.GetNameFixed(), CI: asked.GetCi()}
	return a.inherited(retry)
}
