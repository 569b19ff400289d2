package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ReportUsage stores what a running attempt has used so far, which then counts even if the attempt
// is lost. If some of the budget and of each limit is left, it allows the calls that the attempt has asked for.
func (ls *Leases) ReportUsage(now time.Time, runnerKey string, report *heddlev1.UsageReport) {
	held := ls.heldBy(runnerKey, report.GetAttempt())
	if held == nil {
		ls.tabs.late(now, runnerKey, report)
		return
	}
	r, attempt := held.run, held.record.GetAttempt()
	if used := usage.Sum(report.GetUsage(), nil); used != nil && !proto.Equal(used, attempt.GetUsage()) {
		attempt.Usage = used
		r.writeTask(held.task, heddlev1.TaskState_TASK_STATE_RUNNING)
		r.spending[held.id()] = used
		r.addUp(nil)
	}
	ls.tabs.report(held, now, report)
	// An agent that asks before each call is stopped only then. It may have its answer already.
	if report.GetCalls() == 0 || report.GetCalls() > held.callsAllowed {
		r.enforceBudget(now)
		ls.stopAtLimit(held, now)
	}
	if report.GetCalls() > 0 && !held.cancelled() {
		held.callsAllowed = report.GetCalls()
		allowed := &heddlev1.CallAllowed{Attempt: held.id(), Calls: report.GetCalls()}
		ls.out.send(held.host.stream,
			&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_CallAllowed{CallAllowed: allowed}})
	}
}

// spend adds an ended attempt's usage to the run's.
func (r *run) spend(held *lease, used *heddlev1.Usage) {
	if used == nil && r.spending[held.id()] == nil {
		return
	}
	delete(r.spending, held.id())
	r.record.KnownCostUsd += used.GetCostUsd()
	r.addUp(used)
}

// addUp renews the run's usage. ended is that of an attempt that has just ended, or nil.
func (r *run) addUp(ended *heddlev1.Usage) {
	before := cmp.Or(r.record.GetEndedUsage(), r.record.GetStatus().GetUsage(), &heddlev1.Usage{})
	r.record.EndedUsage = usage.Sum(before, ended)
	total := usage.Sum(r.record.GetEndedUsage(), nil)
	for _, id := range slices.Sorted(maps.Keys(r.spending)) {
		total = usage.Sum(total, r.spending[id])
	}
	r.record.Status.Usage = total
	r.dirty = true
}

// enforceBudget stops a run that has used its budget up. One whose tasks have ended goes
// on to its final check, which costs nothing.
func (r *run) enforceBudget(now time.Time) {
	if used := r.budgetUsedUp(); used != "" && !r.ended() && !r.onlyMergesLeft() {
		r.stop(now, heddlev1.RunState_RUN_STATE_FAILED,
			fmt.Sprintf("the budget is used up (%s); `heddle retry` goes on with a fresh one", used), "")
	}
}

// budgetUsedUp says how much has been used, or is empty while some is left. Tokens at an
// unknown price count toward a budget in tokens only.
func (r *run) budgetUsedUp() string {
	budget := r.work.Plan.GetBudget()
	if budget == nil {
		return ""
	}
	tokens := usage.Tokens(r.record.GetStatus().GetUsage())
	dollars := r.record.GetKnownCostUsd()
	if status := r.record.GetStatus(); status.GetUpkeepOf() != 0 {
		tokens += usage.Tokens(status.GetEarlierUsage())
		dollars += status.GetEarlierUsage().GetCostUsd()
	}
	for _, id := range slices.Sorted(maps.Keys(r.spending)) {
		dollars += r.spending[id].GetCostUsd()
	}
	return usage.Exceeds(budget, tokens, dollars)
}
