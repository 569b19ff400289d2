package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how each call comes to count once. A runner always tells all that an attempt has
// used. The attempt's tab has what the books hold of that, and only the difference is entered.

const (
	// lateResultWait is how long a runner that was lost may take to tell what it had spent. It is
	// less than the books reach back.
	lateResultWait = 28 * 24 * time.Hour
	// A server names its model as it likes, so these bound what one attempt adds to the books.
	maxModels    = 16
	maxNameBytes = 200
)

// tabs are those of the attempts whose runners may have more to tell.
type tabs struct {
	byAttempt map[string]*record.Tab
	books     *books
	limits    *Limits
	out       *outbox
	timers    *timers
}

// bill is a runner's word on what an attempt has used: a report, or its result.
type bill interface {
	GetAttempt() string
	GetUsage() *heddlev1.Usage
	GetModels() []*heddlev1.ModelUsage
}

func (ts *tabs) load(stored []*record.Tab, now time.Time) {
	for _, tab := range stored {
		ts.byAttempt[tab.GetAttempt()] = tab
		if tab.GetGivenUpAt() != nil {
			ts.awaitExpiry(tab, now)
		}
	}
}

// of returns a running attempt's tab, which may be a new one that is not on record.
func (ts *tabs) of(held *lease) *record.Tab {
	if tab := ts.byAttempt[held.id()]; tab != nil {
		return tab
	}
	account := accountOf(held.run.record.GetStatus(), held.record.GetAttempt())
	account.Model = cmp.Or(account.GetModel(), held.run.spec(held.task).GetTool())
	return &record.Tab{Attempt: held.id(), RunnerKey: held.host.record.GetKey(), Account: account}
}

// report counts what a running attempt has used so far.
func (ts *tabs) report(held *lease, now time.Time, b bill) {
	if b.GetUsage() != nil {
		ts.keep(ts.charge(ts.of(held), now, b, ""))
	}
}

// settle counts an attempt that has ended. If that was without its runner's word, the tab stays open for it.
func (ts *tabs) settle(held *lease, now time.Time, result *heddlev1.AttemptResult, reported bool) {
	attempt := held.record.GetAttempt()
	awaited := !reported && held.run.callsModel(held.task)
	if attempt.GetUsage() == nil && !awaited {
		return
	}
	var last bill = result
	if result.GetUsage() == nil && ts.byAttempt[held.id()] == nil {
		last = &heddlev1.UsageReport{Usage: attempt.GetUsage()} // It reported that to an earlier release.
	}
	tab := ts.charge(ts.of(held), now, last, modelOf(attempt.GetRouting()))
	if !awaited {
		ts.close(held.id())
		return
	}
	tab.GivenUpAt = timestamppb.New(now)
	ts.keep(tab)
	ts.awaitExpiry(tab, now)
}

// late counts what an attempt had used beyond its reports when it was given up. After its result it
// has no tab, so one that is sent again counts nothing.
func (ts *tabs) late(now time.Time, runnerKey string, b bill) {
	tab := ts.byAttempt[b.GetAttempt()]
	if tab.GetGivenUpAt() == nil || tab.GetRunnerKey() != runnerKey {
		return
	}
	if result, last := b.(*heddlev1.AttemptResult); last {
		ts.charge(tab, now, b, modelOf(result.GetRouting()))
		ts.close(b.GetAttempt())
	} else {
		ts.keep(ts.charge(tab, now, b, ""))
	}
}

// charge brings the books up to a bill, and returns the tab as it is then. model, unless it is
// empty, is now known to be the one behind the usage that names none.
func (ts *tabs) charge(before *record.Tab, now time.Time, b bill, model string) *record.Tab {
	tab := proto.CloneOf(before)
	tab.Account.Model = cmp.Or(model, tab.GetAccount().GetModel())
	spentAt := now
	if tab.GetGivenUpAt() != nil {
		spentAt = tab.GetGivenUpAt().AsTime() // A runner that is cut off stops its agents at about that time.
	}
	if b.GetUsage() != nil {
		tab.Charges = recharge(tab.GetCharges(), ts.books.day(spentAt), byModel(b.GetUsage(), b.GetModels()))
	}
	ts.books.replace(rowsOf(before), rowsOf(tab))
	ts.limits.announce(now, fixedOwner(tab.GetAccount()))
	return tab
}

func (ts *tabs) keep(tab *record.Tab) {
	if !proto.Equal(tab, ts.byAttempt[tab.GetAttempt()]) {
		ts.byAttempt[tab.GetAttempt()] = tab
		ts.out.put(record.Table_TABLE_TABS, []byte(tab.GetAttempt()), tab)
	}
}

// close leaves what was counted as it is.
func (ts *tabs) close(attempt string) {
	if ts.byAttempt[attempt] != nil {
		delete(ts.byAttempt, attempt)
		ts.out.delete(record.Table_TABLE_TABS, []byte(attempt))
	}
}

func (ts *tabs) awaitExpiry(tab *record.Tab, now time.Time) {
	attempt, expiry := tab.GetAttempt(), tab.GetGivenUpAt().AsTime().Add(lateResultWait)
	ts.timers.add(monotonic(expiry, now), func(time.Time) { ts.close(attempt) })
}

// accountOf says whose an attempt's spending is.
func accountOf(run *heddlev1.Run, attempt *heddlev1.Attempt) *heddlev1.UsageRow {
	return &heddlev1.UsageRow{
		Owner:      run.GetOwner(),
		OwnerFixed: run.GetOwnerFixed(),
		Trigger:    run.GetTrigger(),
		Name:       plain.Shorten(run.GetName(), maxNameBytes),
		Model:      cmp.Or(modelOf(attempt.GetRouting()), attempt.GetProducer()),
	}
}

func modelOf(routing *heddlev1.Routing) string {
	return bareModel(cmp.Or(routing.GetRan().GetModel(), routing.GetResolved().GetModel()))
}

// bareModel leaves out the provider, which each tool and gateway writes its own way.
func bareModel(name string) string {
	return plain.Shorten(name[strings.LastIndex(name, "/")+1:], maxNameBytes)
}

// byModel splits what an attempt has used. What names no model is under the empty name.
func byModel(used *heddlev1.Usage, models []*heddlev1.ModelUsage) map[string]*heddlev1.Spent {
	if len(models) == 0 {
		return map[string]*heddlev1.Spent{"": usage.SpentOf(used)}
	}
	parts := map[string]*heddlev1.Spent{}
	for _, part := range models {
		model := bareModel(part.GetModel())
		if parts[model] == nil && len(parts) >= maxModels {
			model = ""
		}
		parts[model] = usage.Plus(parts[model], usage.SpentOf(part.GetUsage()))
	}
	return parts
}

// recharge returns charges that add up to the totals. Other days keep theirs as far as the totals
// cover them, since a tool's last word may be lower than its first, and today has the rest.
func recharge(before []*heddlev1.UsageRow, today string, totals map[string]*heddlev1.Spent) (after []*heddlev1.UsageRow) {
	left := maps.Clone(totals)
	add := func(day, model string, spent *heddlev1.Spent) {
		if !usage.Nothing(spent) {
			after = append(after, &heddlev1.UsageRow{Day: day, Model: model, Spent: spent})
		}
	}
	for _, charge := range before {
		if model := charge.GetModel(); charge.GetDay() != today {
			beyond := usage.Minus(left[model], charge.GetSpent())
			add(charge.GetDay(), model, usage.Minus(left[model], beyond))
			left[model] = beyond
		}
	}
	for _, model := range slices.Sorted(maps.Keys(left)) {
		add(today, model, left[model])
	}
	return after
}

// rowsOf returns a tab's charges as the books have them.
func rowsOf(tab *record.Tab) (rows []*heddlev1.UsageRow) {
	for _, charge := range tab.GetCharges() {
		row := shallowCopy(tab.GetAccount())
		row.Day = charge.GetDay()
		row.Model = cmp.Or(charge.GetModel(), row.GetModel())
		row.Spent = charge.GetSpent()
		rows = append(rows, row)
	}
	return rows
}
