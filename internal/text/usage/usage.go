// Package usage owns how tokens and dollars add up. An unknown price is not a
// price of zero: it makes every sum that it is part of unknown.
package usage

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Tokens returns input and output together.
func Tokens(u *heddlev1.Usage) int64 { return u.GetInputTokens() + u.GetOutputTokens() }

// Unpriced reports whether tokens were used at a price that is not known.
func Unpriced(u *heddlev1.Usage) bool { return Tokens(u) > 0 && u.CostUsd == nil }

// Sum returns a and b together. Either may be nil, and neither is changed.
func Sum(a, b *heddlev1.Usage) *heddlev1.Usage {
	if a == nil && b == nil {
		return nil
	}
	sum := &heddlev1.Usage{
		InputTokens:  add(a.GetInputTokens(), b.GetInputTokens()),
		OutputTokens: add(a.GetOutputTokens(), b.GetOutputTokens()),
		CachedTokens: add(a.GetCachedTokens(), b.GetCachedTokens()),

		CacheWriteTokens: add(a.GetCacheWriteTokens(), b.GetCacheWriteTokens()),
		Estimated:        a.GetEstimated() || b.GetEstimated(),
	}
	if !Unpriced(a) && !Unpriced(b) {
		sum.CostUsd = new(max(a.GetCostUsd(), 0) + max(b.GetCostUsd(), 0))
	}
	return sum
}

// add takes counts from tools and providers. One that is negative, or wraps
// around, must not pay a budget back.
func add(a, b int64) int64 {
	const most = 1 << 60
	return min(min(max(a, 0), most)+min(max(b, 0), most), most)
}

// Text is the tokens and what they cost, or nothing if none were used.
func Text(u *heddlev1.Usage) string {
	if Tokens(u) == 0 {
		return ""
	}
	text := fmt.Sprintf("%s tokens in, %s out", humanize.Comma(u.GetInputTokens()), humanize.Comma(u.GetOutputTokens()))
	if Unpriced(u) {
		text += ", cost unknown"
	} else {
		text += fmt.Sprintf(", $%.4f", u.GetCostUsd())
	}
	if u.GetEstimated() {
		text += " (estimated)"
	}
	return text
}

// Exceeds says how much of a budget has been used, or is empty while some is left.
func Exceeds(budget *heddlev1.Budget, tokens int64, dollars float64) string {
	switch {
	case budget.GetUsd() > 0 && dollars >= budget.GetUsd():
		return fmt.Sprintf("$%.4g of $%.4g", dollars, budget.GetUsd())
	case budget.GetTokens() > 0 && tokens >= budget.GetTokens():
		return fmt.Sprintf("%d of %d tokens", tokens, budget.GetTokens())
	}
	return ""
}

// OfRun returns what a run has used, with the runs that it retries.
func OfRun(run *heddlev1.Run) *heddlev1.Usage { return Sum(run.GetEarlierUsage(), run.GetUsage()) }

// RunText is Text for OfRun, and says which part is the run's own.
func RunText(run *heddlev1.Run) string {
	if Tokens(run.GetEarlierUsage()) == 0 {
		return Text(run.GetUsage())
	}
	return fmt.Sprintf("%s, with the runs that it retries; by itself %s",
		Text(OfRun(run)), cmp.Or(Text(run.GetUsage()), "nothing"))
}
