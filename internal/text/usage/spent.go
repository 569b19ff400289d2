package usage

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the sums over many runs. One tool without a price must not hide all the others' dollars,
// so those count the unpriced tokens apart.

// maxDollars bounds what one report can claim.
const maxDollars = 1e9

// SpentOf returns the same usage as a Spent. It never returns nil.
func SpentOf(u *heddlev1.Usage) *heddlev1.Spent {
	u = Sum(u, nil)
	s := &heddlev1.Spent{
		InputTokens:      u.GetInputTokens(),
		OutputTokens:     u.GetOutputTokens(),
		CachedTokens:     u.GetCachedTokens(),
		CacheWriteTokens: u.GetCacheWriteTokens(),
		Estimated:        u.GetEstimated(),
		CostUsd:          exact(min(u.GetCostUsd(), maxDollars)),
	}
	if Unpriced(u) || math.IsNaN(s.GetCostUsd()) {
		s.CostUsd = 0
		s.UnpricedTokens = Tokens(u)
	}
	return s
}

// exact rounds to a billionth of a dollar, so that ten times 0.1 reaches a limit of 1, in any order.
func exact(dollars float64) float64 { return math.Round(dollars*1e9) / 1e9 }

// Plus returns a and b together. Either may be nil, and neither is changed.
func Plus(a, b *heddlev1.Spent) *heddlev1.Spent {
	s := combine(a, b, add)
	s.CostUsd = exact(a.GetCostUsd() + b.GetCostUsd())
	s.Estimated = a.GetEstimated() || b.GetEstimated()
	return s
}

// Minus returns what a has beyond b, and so never a negative amount.
func Minus(a, b *heddlev1.Spent) *heddlev1.Spent {
	s := combine(a, b, func(a, b int64) int64 { return max(a-b, 0) })
	s.CostUsd = exact(max(a.GetCostUsd()-b.GetCostUsd(), 0))
	s.Estimated = a.GetEstimated()
	return s
}

func combine(a, b *heddlev1.Spent, with func(a, b int64) int64) *heddlev1.Spent {
	return &heddlev1.Spent{
		InputTokens:      with(a.GetInputTokens(), b.GetInputTokens()),
		OutputTokens:     with(a.GetOutputTokens(), b.GetOutputTokens()),
		CachedTokens:     with(a.GetCachedTokens(), b.GetCachedTokens()),
		CacheWriteTokens: with(a.GetCacheWriteTokens(), b.GetCacheWriteTokens()),
		UnpricedTokens:   with(a.GetUnpricedTokens(), b.GetUnpricedTokens()),
	}
}

// SpentTokens returns input and output together.
func SpentTokens(s *heddlev1.Spent) int64 { return s.GetInputTokens() + s.GetOutputTokens() }

// Nothing reports that no token and no dollar was spent.
func Nothing(s *heddlev1.Spent) bool { return SpentTokens(s) == 0 && s.GetCostUsd() == 0 }

// Dollars shows cents, and two more digits of an amount that those would hide much of.
func Dollars(amount float64) string {
	if cents := amount * 100; amount < 0.1 && math.Abs(cents-math.Round(cents)) > 1e-6 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return "$" + humanize.FormatFloat("#,###.##", amount)
}

// Cost is the dollars, with a + if some tokens had no price, or "unknown" if none had one.
func Cost(s *heddlev1.Spent) string {
	switch unpriced := s.GetUnpricedTokens(); {
	case unpriced == 0:
		return Dollars(s.GetCostUsd())
	case unpriced >= SpentTokens(s) && s.GetCostUsd() == 0:
		return "unknown"
	}
	return Dollars(s.GetCostUsd()) + "+"
}

// Day names the day of UTC that holds a time. The names sort as the days do.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// MonthStart returns the start of the month of UTC that holds a time.
func MonthStart(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// Amounts says what a limit allows, as in "$5.00 or 1,000 tokens".
func Amounts(l *heddlev1.Limit) string {
	var amounts []string
	if l.Usd != nil {
		amounts = append(amounts, Dollars(l.GetUsd()))
	}
	if l.Tokens != nil {
		amounts = append(amounts, humanize.Comma(l.GetTokens())+" tokens")
	}
	return strings.Join(amounts, " or ")
}

// LimitText names a limit, as in "ada's limit of $5.00 a day".
func LimitText(l *heddlev1.Limit) string {
	whose := "the fleet"
	if l.GetMember() != "" {
		whose = l.GetMember()
	}
	return fmt.Sprintf("%s's limit of %s a %s", whose, Amounts(l), words.Of(l.GetPer()))
}

// ResetText says when a limit's count starts again.
func ResetText(l *heddlev1.Limit) string {
	return l.GetResetsAt().AsTime().Format("2006-01-02 15:04 UTC")
}

// Share returns how much of a limit is used, where 1 is all of it.
func Share(l *heddlev1.Limit) (share float64) {
	part := func(used, allowed float64) float64 {
		if allowed == 0 {
			return 1
		}
		return used / allowed
	}
	if l.Usd != nil {
		share = part(l.GetSpent().GetCostUsd(), l.GetUsd())
	}
	if l.Tokens != nil {
		share = max(share, part(float64(SpentTokens(l.GetSpent())), float64(l.GetTokens())))
	}
	return share
}
