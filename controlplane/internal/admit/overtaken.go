package admit

import (
	"errors"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// checkNotOvertaken refuses to go on from a run to a branch that a later run has delivered to, or
// is about to. The push would replace that run's commits, such as upkeep's answer to a review.
func (a *Admitter) checkNotOvertaken(s ledger.Submission, earlier *record.Run, to *heddlev1.Delivery) error {
	if to == nil || s.UpkeepOf != 0 {
		return nil
	}
	var later *heddlev1.Run
	err := a.Store.View(func(r store.Reader) error {
		// A submission that is repeated starts nothing, and may find its own run here.
		if _, err := submittedBefore(r, s.Caller, s.Request); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return r.EachRunFrom(store.NewestRun, func(run *record.Run) bool {
			if run.GetNumber() > earlier.GetNumber() && takesBranch(run.GetStatus(), to) {
				later = run.GetStatus()
			}
			return later == nil && run.GetNumber() > earlier.GetNumber()
		})
	})
	id := earlier.GetStatus().GetId()
	switch {
	case err != nil || later == nil:
		return err
	case later.GetState() == heddlev1.RunState_RUN_STATE_RUNNING:
		return refusal.New(refusal.ErrState, "run %s is still on its way to the branch %s, and going on from run %s "+
			"would undo it; wait for it and go on from there, or cancel it", later.GetId(), to.GetBranch(), id)
	case later.GetDelivered().GetCommit() == earlier.GetStatus().GetDelivered().GetCommit():
		return nil
	}
	return refusal.New(refusal.ErrState, "run %s has delivered to the branch %s since, and going on from run %s "+
		"would undo that; go on from run %[1]s, or retry run %[3]s to another branch", later.GetId(), to.GetBranch(), id)
}

// takesBranch reports whether a run has pushed to a branch, or will. A round of upkeep would give way.
func takesBranch(run *heddlev1.Run, to *heddlev1.Delivery) bool {
	coming := run.GetState() == heddlev1.RunState_RUN_STATE_RUNNING && run.GetUpkeepOf() == 0
	return (coming || run.GetDelivered().GetCommit() != "") &&
		run.GetDeliver().GetBranch() == to.GetBranch() && repo.Key(run.GetDeliver().GetRepo()) == repo.Key(to.GetRepo())
}
