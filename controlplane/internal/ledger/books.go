package ledger

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// books are the sums of what has been spent: a row for each day, owner, model, trigger and plan.
// They name no run, so they outlast the retention.
type books struct {
	// rows has those from the day `since` on, by key. Earlier ones are only on disk, and never change.
	rows  map[string]*heddlev1.UsageRow
	since string
	// totals are what limits are held against.
	totals map[total]*heddlev1.Spent
	// marked says that the store is known to count attempts as they spend.
	marked bool
	out    *outbox
}

// total names the spending of a fixed name, or of everybody if that is empty, in a day or a month.
type total struct{ member, period string }

func monthOf(day string) string { return day[:len("2006-01")] }

// fixedOwner is the name whose limits cover a row, or empty.
func fixedOwner(row *heddlev1.UsageRow) string {
	if row.GetOwnerFixed() {
		return row.GetOwner()
	}
	return ""
}

// BooksSince is the first day whose rows a ledger that starts now needs.
func BooksSince(now time.Time) string { return usage.Day(usage.MonthStart(now).AddDate(0, -1, 0)) }

func newBooks(stored record.Spending, out *outbox) *books {
	b := &books{
		rows:   map[string]*heddlev1.UsageRow{},
		since:  stored.Since,
		totals: map[total]*heddlev1.Spent{},
		marked: stored.Counted,
		out:    out,
	}
	for _, row := range stored.Rows {
		b.rows[string(record.UsageKey(row))] = row
		b.adjustTotals(row, nil, row.GetSpent())
	}
	return b
}

// day is the one on which spending at some time counts. A clock that was set far back must not
// overwrite rows that are not in memory.
func (b *books) day(at time.Time) string { return max(usage.Day(at), b.since) }

// replace takes some rows out of the books, and puts others in.
func (b *books) replace(before, after []*heddlev1.UsageRow) {
	old, fresh := byKey(before), byKey(after)
	touched := maps.Clone(old)
	maps.Copy(touched, fresh)
	for _, key := range slices.Sorted(maps.Keys(touched)) {
		less, more := old[key].GetSpent(), fresh[key].GetSpent()
		if row := touched[key]; row.GetDay() >= b.since && !proto.Equal(less, more) {
			b.adjust(key, row, less, more)
		}
	}
}

// byKey adds up the rows that have the same key.
func byKey(rows []*heddlev1.UsageRow) map[string]*heddlev1.UsageRow {
	sums := map[string]*heddlev1.UsageRow{}
	for _, row := range rows {
		addRow(sums, row)
	}
	return sums
}

func addRow(sums map[string]*heddlev1.UsageRow, row *heddlev1.UsageRow) {
	key, sum := string(record.UsageKey(row)), shallowCopy(row)
	sum.Spent = usage.Plus(sums[key].GetSpent(), row.GetSpent())
	sums[key] = sum
}

func (b *books) adjust(key string, like *heddlev1.UsageRow, less, more *heddlev1.Spent) {
	b.mark()
	row := shallowCopy(like)
	row.Spent = usage.Plus(usage.Minus(b.rows[key].GetSpent(), less), more)
	b.adjustTotals(row, less, more)
	if usage.Nothing(row.GetSpent()) {
		delete(b.rows, key)
		b.out.delete(record.Table_TABLE_USAGE, []byte(key))
		return
	}
	b.rows[key] = row
	b.out.put(record.Table_TABLE_USAGE, []byte(key), row)
}

func (b *books) adjustTotals(row *heddlev1.UsageRow, less, more *heddlev1.Spent) {
	for _, member := range slices.Compact([]string{"", fixedOwner(row)}) {
		for _, period := range []string{row.GetDay(), monthOf(row.GetDay())} {
			of := total{member, period}
			b.totals[of] = usage.Plus(usage.Minus(b.totals[of], less), more)
		}
	}
}

func (b *books) mark() {
	if !b.marked {
		b.marked = true
		b.out.putBytes(record.Table_TABLE_FACTS, []byte(record.CountedKey), nil)
	}
}

// Uncounted is what the attempts in a store of format 1 have spent, by the member id of their owner.
type Uncounted map[string]map[string]*heddlev1.UsageRow

// Add counts an attempt that has ended, on the day of its end.
func (u Uncounted) Add(run *record.Run, attempt *heddlev1.Attempt) {
	var models []*heddlev1.ModelUsage
	for _, vote := range attempt.GetVotes() {
		models = append(models, &heddlev1.ModelUsage{Model: modelOf(vote.GetRouting()), Usage: vote.GetUsage()})
	}
	tab := &record.Tab{Account: accountOf(run.GetStatus(), attempt)}
	tab.Charges = recharge(nil, usage.Day(attempt.GetFinishedAt().AsTime()), byModel(attempt.GetUsage(), models))
	for _, row := range rowsOf(tab) {
		if u[run.GetOwner()] == nil {
			u[run.GetOwner()] = map[string]*heddlev1.UsageRow{}
		}
		addRow(u[run.GetOwner()], row)
	}
}

// catchUp enters what was spent before there were books. It does so in a Change like any other, so
// that all the nodes of a cluster have the same rows.
func (b *books) catchUp(uncounted Uncounted, members *Members) {
	sums := map[string]*heddlev1.UsageRow{}
	for owner, rows := range uncounted {
		for _, row := range rows {
			row.OwnerFixed = row.GetOwnerFixed() || members.fixedName(owner) != ""
			addRow(sums, row)
		}
	}
	b.mark()
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		b.adjust(key, sums[key], nil, sums[key].GetSpent())
	}
}
