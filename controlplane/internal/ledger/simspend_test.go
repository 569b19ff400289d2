package ledger

import (
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the simulation's model calls and limits. Only some episodes have them.

const simCallTokens = 10

// spendTruth is by attempt id.
type spendTruth struct {
	// used is what was really spent, and told the latest of that which the controller has committed.
	used, told map[string]int64
}

// simCalls is an agent's side of asking before each call.
type simCalls struct{ asked, allowed, made uint64 }

// beginSpending puts the episode just before the end of a month.
func (w *world) beginSpending() {
	w.spending = &spendTruth{used: map[string]int64{}, told: map[string]int64{}}
	w.now = time.Date(2026, 3, 31, 23, 57, 0, 0, time.UTC)
}

// editLimits is an admin who changes a limit now and then, and removes all once the faults stop.
func (w *world) editLimits() {
	if w.spending == nil {
		return
	}
	limits := w.ledger.Limits.List(w.now)
	switch {
	case w.chance(3):
		limit := &heddlev1.Limit{Member: pick(w, "", simOwner.Name), Per: pick(w, perDay, perMonth)}
		limit.Tokens = new(usage.SpentTokens(w.ledger.Limits.spent(limit, w.now)) + pick[int64](w, 0, 20, 200))
		_, _, err := w.ledger.SetLimit(w.now, simOwner, limit)
		w.logf("set %v: %v", limit, err)
	case len(limits) > 0 && (!w.faulty || w.chance(2)):
		limit := pick(w, limits...)
		req := &heddlev1.RemoveLimitRequest{Member: limit.GetMember(), Per: limit.GetPer()}
		if _, err := w.ledger.Limits.Remove(w.now, simOwner, req); err != nil {
			w.fatalf("remove %v: %v", limit, err)
		}
	}
}

// call lets a running agent take one step toward a model call, and reports whether it did.
func (r *simRunner) call(a *simAttempt) bool {
	w := r.w
	if w.spending == nil || !a.started || a.stopped || a.lease.GetMerge() != nil || !isAgent(a.lease.GetTask()) ||
		!w.chance(2) {
		return false
	}
	asks := a.lease.GetCounting().GetLimited() && a.lease.GetNumber()%3 != 0 // Some call their providers directly.
	switch {
	case asks && a.calls.asked == a.calls.made:
		a.calls.asked++
	case asks && a.calls.allowed < a.calls.asked:
		return true
	default:
		a.calls.made = a.calls.asked
		w.spending.used[a.lease.GetAttempt()] += simCallTokens
	}
	r.sendUsage(a)
	return true
}

func (r *simRunner) sendUsage(a *simAttempt) {
	if r.w.spending == nil {
		return
	}
	report := &heddlev1.UsageReport{Attempt: a.lease.GetAttempt(), Calls: a.calls.asked}
	if used := r.w.spending.used[report.GetAttempt()]; used > 0 {
		report.Usage = &heddlev1.Usage{InputTokens: used}
	}
	if report.GetCalls() > 0 || report.GetUsage() != nil {
		r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Usage{Usage: report}})
	}
}

func (r *simRunner) receiveSpending(m *heddlev1.AttachResponse) {
	if a := r.attempts[m.GetCallAllowed().GetAttempt()]; a != nil {
		a.calls.allowed = m.GetCallAllowed().GetCalls()
	}
	if a := r.attempts[m.GetCountingChanged().GetAttempt()]; a != nil {
		a.lease.Counting = m.GetCountingChanged().GetCounting()
	}
}

// addUsage gives a result what its attempt has spent. A runner that crashed no longer knows.
func (w *world) addUsage(result *heddlev1.AttemptResult) {
	if w.spending == nil {
		return
	}
	result.Usage = nil
	if used := w.spending.used[result.GetAttempt()]; used > 0 && result.GetTermination() != heddlev1.Termination_TERMINATION_LOST {
		result.Usage = &heddlev1.Usage{InputTokens: used}
	}
}

// reportUsage holds promise 12: no new call is allowed at a limit.
func (c *wire) reportUsage(report *heddlev1.UsageReport) {
	w, held := c.w, c.w.ledger.Leases.byID[report.GetAttempt()]
	isNew := held != nil && report.GetCalls() > held.callsAllowed
	w.noteTold(report)
	w.ledger.Leases.ReportUsage(w.now, c.runner.name, report)
	if isNew && held.callsAllowed == report.GetCalls() && slices.ContainsFunc(w.ledger.Limits.List(w.now), (*heddlev1.Limit).GetReached) {
		w.fatalf("%v was allowed at a limit", report)
	}
}

func (w *world) noteTold(b bill) {
	if w.spending == nil || b.GetUsage() == nil {
		return
	}
	if w.ledger.Leases.byID[b.GetAttempt()] == nil && w.ledger.Leases.tabs.byAttempt[b.GetAttempt()] != nil {
		w.seen["late usage"]++
	}
	w.acks = append(w.acks, func() {
		w.spending.told[b.GetAttempt()] = max(w.spending.told[b.GetAttempt()], b.GetUsage().GetInputTokens())
	})
}

// spent adds up the stored rows of the days that start so.
func (d *memoryDisk) spent(period string) (sum *heddlev1.Spent) {
	for _, row := range d.usage {
		if row.GetDay()[:len(period)] == period {
			sum = usage.Plus(sum, row.GetSpent())
		}
	}
	return sum
}

// checkSpending goes by the disk: every call counts once, and no agent starts at a limit.
func (w *world) checkSpending(output Output) {
	if w.spending == nil {
		return
	}
	var used, told int64
	for id, tokens := range w.spending.used {
		used += tokens
		told += w.spending.told[id]
	}
	if counted := usage.SpentTokens(w.disk.spent("")); counted < told || counted > used {
		w.fatalf("the books have %d tokens; %d were told of, and %d used", counted, told, used)
	}
	reached := false
	for _, limit := range w.disk.limits {
		period := usage.Day(w.now)
		if limit.GetStatus().GetPer() == perMonth {
			period = monthOf(period)
		}
		reached = reached || usage.SpentTokens(w.disk.spent(period)) >= limit.GetStatus().GetTokens()
	}
	for _, m := range output.Messages {
		for _, lease := range m.Body.GetLeases().GetLeases() {
			if agent := isAgent(lease.GetTask()) && lease.GetMerge() == nil; reached && agent {
				w.fatalf("%s was leased at a limit", lease.GetAttempt())
			} else if reached {
				w.seen["command at a limit"]++
			}
		}
	}
	for _, run := range w.disk.liveRuns() {
		for i, task := range run.tasks {
			if lease := task.GetLease(); lease.GetLimited() {
				w.seen["stopped at a limit"]++
			} else if task.GetPauseKind() == heddlev1.WaitKind_WAIT_KIND_LIMIT && task.GetNotBefore().AsTime().After(w.now) &&
				run.state(i) == isWaiting && run.record.GetStopping() == 0 {
				w.seen["waits at a limit"]++
				if !reached && !output.More {
					w.fatalf("%v waits, and no limit is reached", task)
				}
			}
		}
	}
	for _, ended := range output.Ended {
		if work := w.disk.work[ended.Run]; ended.Attempt.GetFailure().GetKind() == heddlev1.FailureKind_FAILURE_KIND_LIMIT {
			i, _ := work.Graph.Index(ended.Task)
			id := ended.Attempt.GetId()
			w.truth.excused[id] = w.truth.excused[id] || !plan.StartsOnce(work.Spec(i))
		}
	}
}
