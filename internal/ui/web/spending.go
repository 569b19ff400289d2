package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/spending"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// colouredGroups have a colour each in the chart. The rest share one.
	colouredGroups = 5
	// chartHeight is in the units of the chart's viewBox, where a day is one wide.
	chartHeight = 100

	byDay = heddlev1.UsageGroup_USAGE_GROUP_DAY
)

// option is one of the links that choose what the view shows.
type option struct {
	Label, Link string
	Chosen      bool
}

type spendingPage struct {
	Choices [][]option
	// Group is what the table's first column is.
	Group        string
	Since, Today string
	Total, Now   amount
	Notes        []string
	// Top is the amount at the top of the chart.
	Top    string
	Days   []spendingDay
	Groups paged[spendingGroup]
	Limits []limitView
	// Cap is the fleet's limit for a day, if it is in the chart's unit and within its height.
	Cap *chartLine
}

type amount struct{ *heddlev1.Spent }

func (a amount) Cost() string   { return usage.Cost(a.Spent) }
func (a amount) Tokens() string { return humanize.Comma(usage.SpentTokens(a.Spent)) }
func (a amount) Any() bool      { return !usage.Nothing(a.Spent) }

type spendingDay struct {
	amount
	Day  string
	Bars []dayPart
}

// dayPart is one group's piece of a day's bar.
type dayPart struct {
	Colour    int
	Y, Height float64
}

type chartLine struct {
	Y     float64
	Label string
}

type spendingGroup struct {
	amount
	Name   string
	Colour int
	// Share is its part of the total, from 0 to 1.
	Share float64
}

type limitView struct{ *heddlev1.Limit }

func (l limitView) Whose() string   { return cmp.Or(l.GetMember(), "The fleet") }
func (l limitView) Allowed() string { return usage.Amounts(l.Limit) + " a " + words.Of(l.GetPer()) }
func (l limitView) Used() string    { return spending.Used(l.Limit) }
func (l limitView) Share() float64  { return min(usage.Share(l.Limit), 1) }
func (l limitView) Resets() string  { return usage.ResetText(l.Limit) }

// books are the answers that the view is drawn from.
type books struct {
	by                      heddlev1.UsageGroup
	groups, days, daysParts *heddlev1.GetUsageResponse
	limits                  []*heddlev1.Limit
	laptop                  bool
}

// choose returns the value that a query has for a key, or else the first. pairs are values and their labels.
func choose(q query, key string, pairs ...[2]string) (value string, options []option) {
	at := max(0, slices.IndexFunc(pairs, func(pair [2]string) bool { return pair[0] == q.Get(key) }))
	for i, pair := range pairs {
		options = append(options, option{Label: pair[1], Link: q.With(key, pair[0]), Chosen: i == at})
	}
	return pairs[at][0], options
}

func (s *Server) showSpending(out *stream) {
	q := query(out.request.URL.Query())
	span, spans := choose(q, "days", [][2]string{{"30", "30 days"}, {"7", "7 days"}, {"90", "90 days"}, {"month", "This month"}}...)
	group, groups := choose(q, "by", [][2]string{{"owner", "Owner"}, {"model", "Model"}, {"trigger", "Trigger"}, {"name", "Plan"}}...)
	unit, units := choose(q, "in", [][2]string{{"usd", "Dollars"}, {"tokens", "Tokens"}}...)
	by, _ := words.Parse[heddlev1.UsageGroup](group) // It is one of those above.
	out.follow(func() (bool, error) {
		var since time.Time
		if days, err := strconv.Atoi(span); err == nil {
			since = time.Now().UTC().AddDate(0, 0, 1-days)
		}
		b, err := ask(out.ctx, func(ctx context.Context) (books, error) { return s.readBooks(ctx, since, by) })
		if err != nil {
			return false, err
		}
		// Where nothing has a price, a chart of dollars would be empty.
		tokens := unit == "tokens" || q.Get("in") == "" && b.groups.GetTotal().GetCostUsd() == 0
		units[0].Chosen = !tokens
		units[1].Chosen = tokens
		page := b.page(q, tokens)
		page.Choices = [][]option{spans, groups, units}
		page.Group = groups[slices.IndexFunc(groups, func(o option) bool { return o.Chosen })].Label
		return false, out.show(render("spending", page))
	})
}

func (s *Server) readBooks(ctx context.Context, since time.Time, by heddlev1.UsageGroup) (b books, err error) {
	b.by = by
	if b.groups, err = spending.Usage(ctx, s.conn, since, by); err != nil {
		return b, err
	}
	if b.days, err = spending.Usage(ctx, s.conn, since, byDay); err != nil {
		return b, err
	}
	if b.daysParts, err = spending.Usage(ctx, s.conn, since, byDay, by); err != nil {
		return b, err
	}
	b.laptop = s.conn.Laptop()
	b.limits, err = spending.Limits(ctx, s.conn)
	return b, err
}

// scale is the unit of the chart.
type scale struct{ tokens bool }

func (s scale) of(spent *heddlev1.Spent) float64 {
	if s.tokens {
		return float64(usage.SpentTokens(spent))
	}
	return spent.GetCostUsd()
}

func (s scale) text(n float64) string {
	if s.tokens {
		return humanize.Comma(int64(n)) + " tokens"
	}
	return usage.Dollars(n)
}

// dailyCap returns the fleet's limit for a day in this unit, or zero.
func (s scale) dailyCap(limits []*heddlev1.Limit) float64 {
	for _, limit := range limits {
		if limit.GetMember() == "" && limit.GetPer() == heddlev1.LimitPeriod_LIMIT_PERIOD_DAY {
			return s.of(&heddlev1.Spent{CostUsd: limit.GetUsd(), InputTokens: limit.GetTokens()})
		}
	}
	return 0
}

func (b books) page(q query, tokens bool) spendingPage {
	unit := scale{tokens}
	page := spendingPage{
		Since: b.groups.GetSince(), Today: b.groups.GetToday(), Total: amount{b.groups.GetTotal()},
		Notes: spending.Notes(b.groups),
	}
	for _, limit := range b.limits {
		page.Limits = append(page.Limits, limitView{limit})
	}
	groups := b.ranked(unit)
	page.Groups = pageOf(groups, q, pageRows)

	var top float64
	for _, row := range b.days.GetRows() {
		top = max(top, unit.of(row.GetSpent()))
	}
	// A limit far above would flatten the bars.
	if limit := unit.dailyCap(b.limits); limit > 0 && limit <= 3*top {
		top = max(top, limit)
		page.Cap = &chartLine{Y: chartHeight * (1 - limit/top), Label: fmt.Sprint("limit of ", unit.text(limit), " a day")}
	}
	page.Top = unit.text(top)
	page.Days = b.chart(unit, top, groups[:min(len(groups), colouredGroups)])
	if n := len(page.Days); n > 0 {
		page.Now = page.Days[n-1].amount
	}
	return page
}

// ranked lists the groups, the largest first.
func (b books) ranked(unit scale) (groups []spendingGroup) {
	rows := slices.SortedStableFunc(slices.Values(b.groups.GetRows()), func(x, y *heddlev1.UsageRow) int {
		return cmp.Compare(unit.of(y.GetSpent()), unit.of(x.GetSpent()))
	})
	for i, row := range rows {
		groups = append(groups, spendingGroup{
			amount: amount{row.GetSpent()},
			Name:   spending.Label(row, b.by, b.laptop),
			Colour: min(i, colouredGroups),
			Share:  unit.of(row.GetSpent()) / cmp.Or(unit.of(b.groups.GetTotal()), 1),
		})
	}
	return groups
}

// chart has every day, also those on which nothing was spent.
func (b books) chart(unit scale, top float64, coloured []spendingGroup) (days []spendingDay) {
	totals, parts := map[string]*heddlev1.Spent{}, map[[2]string]float64{}
	for _, row := range b.days.GetRows() {
		totals[row.GetDay()] = row.GetSpent()
	}
	for _, row := range b.daysParts.GetRows() {
		parts[[2]string{row.GetDay(), spending.Label(row, b.by, b.laptop)}] = unit.of(row.GetSpent())
	}
	at, err := time.Parse(time.DateOnly, b.days.GetSince())
	// The bound is for a controller whose clock is far from this one.
	for ; err == nil && usage.Day(at) <= b.days.GetToday() && len(days) < 100; at = at.AddDate(0, 0, 1) {
		day := spendingDay{Day: usage.Day(at), amount: amount{totals[usage.Day(at)]}}
		whole, drawn := unit.of(day.Spent), 0.0
		stack := func(colour int, size float64) {
			size = min(size, whole-drawn)
			if size > whole/1e6 {
				drawn += size
				day.Bars = append(day.Bars, dayPart{colour, chartHeight * (1 - drawn/top), chartHeight * size / top})
			}
		}
		for _, group := range coloured {
			stack(group.Colour, parts[[2]string{day.Day, group.Name}])
		}
		stack(colouredGroups, whole)
		days = append(days, day)
	}
	return days
}

// Latest lists the days on which something was spent, the latest first.
func (p spendingPage) Latest() []spendingDay {
	days := slices.DeleteFunc(slices.Clone(p.Days), func(d spendingDay) bool { return !d.Any() })
	slices.Reverse(days)
	return days
}
