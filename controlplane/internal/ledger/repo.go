package ledger

import (
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has a run's first and last task, if it has to do with a repository: what
// it gets from the fetch, and when it delivers.

// Fetched is a fetching task's result that has passed preflight, and whose blobs are durable.
type Fetched struct {
	Snapshot *heddlev1.Snapshot
	// Work is the run's plan from now on, and PlanSHA256 its blob.
	Work       *Work
	PlanSHA256 string
	// Inherited is for a rebase, which could not know before what it keeps.
	Inherited
}

// adopt goes on with what the fetching task has made. That task has just ended, and no other has begun.
func (r *run) adopt(fetched *Fetched, now time.Time) {
	status := r.record.GetStatus()
	status.Snapshot = fetched.Snapshot
	status.PlanSha256 = fetched.PlanSHA256
	r.grow(fetched.Work, now)
	r.journal(now, &heddlev1.Event{
		Kind:   heddlev1.EventKind_EVENT_KIND_WORKSPACE_FETCHED,
		Tasks:  r.counts().GetTotal(),
		Reason: "works on commit " + fetched.Snapshot.GetBaseCommit(),
	})
	r.record.InheritanceSha256 = fetched.InheritanceSHA256
	r.resetScheduler()
	r.inherit(fetched.Inheritance)
	r.replayEnds()
}

// owesDelivery reports that the run has yet to gain its delivering task, should it pass.
func (r *run) owesDelivery() bool {
	return r.work.Plan.GetDeliver() != nil && !r.record.GetStatus().GetPassed()
}

// startDelivery adds the delivering task to a run whose final check is over, if the run has passed.
func (r *run) startDelivery(now time.Time) {
	if state, _ := r.outcome(); state != heddlev1.RunState_RUN_STATE_SUCCEEDED {
		return
	}
	r.record.Status.Passed = true
	r.checked = false
	i := len(r.tasks)
	status := &heddlev1.Task{Id: plan.DeliveryID, Kind: heddlev1.TaskKind_TASK_KIND_DELIVERY}
	reason := "the run has passed, and goes to the branch " + r.work.Plan.GetDeliver().GetBranch()
	r.addClosing(map[int]*record.Task{i: {Status: status}}, map[int]string{i: reason}, now)
}

// deliveryFailure is the reason of a run that has passed, and could not be delivered.
func (r *run) deliveryFailure() string {
	last := r.tasks[len(r.tasks)-1].record
	return "the work has passed and is kept, but its delivery failed: " + words.Reason(last.GetStatus().GetReason())
}

// CanReach reports whether a repository is granted to some runner, even one that is away just now.
func (rs *Runs) CanReach(url string) bool {
	connected, away := rs.fleet.Messengers(url)
	return len(connected)+len(away) > 0 || rs.supply.grants(nil, url)
}
