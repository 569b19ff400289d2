package ledger

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ReportUsage notes what a running attempt has used so far. It is not stored:
// the runner says it again with every report, and with the result.
func (ls *Leases) ReportUsage(now time.Time, runnerKey string, report *heddlev1.UsageReport) {
	if held := ls.byID[report.GetAttempt()]; held != nil && held.host.record.GetKey() == runnerKey {
		held.run.spending[held.id()] = report.GetUsage()
		held.run.enforceBudget(now)
	}
}

// spend adds an ended attempt's usage to the run's.
func (r *run) spend(held *lease, used *heddlev1.Usage) {
	delete(r.spending, held.id())
	r.record.Status.Usage = usage.Sum(r.record.GetStatus().GetUsage(), used)
	r.record.KnownCostUsd += used.GetCostUsd()
}

// enforceBudget stops a run that has used its budget up. One whose tasks have ended goes
// on to its final check, which costs nothing.
func (r *run) enforceBudget(now time.Time) {
	if used := r.budgetUsedUp(); used != "" && !r.ended() {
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
	for _, id := range slices.Sorted(maps.Keys(r.spending)) {
		tokens += usage.Tokens(r.spending[id])
		dollars += r.spending[id].GetCostUsd()
	}
	switch {
	case budget.GetUsd() > 0 && dollars >= budget.GetUsd():
		return fmt.Sprintf("$%.4g of $%.4g", dollars, budget.GetUsd())
	case budget.GetTokens() > 0 && tokens >= budget.GetTokens():
		return fmt.Sprintf("%d of %d tokens", tokens, budget.GetTokens())
	}
	return ""
}
