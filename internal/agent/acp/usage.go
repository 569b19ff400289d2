package acp

import (
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// bytesPerToken errs towards more tokens.
const bytesPerToken = 3

// lastCallOnly names the agents that give their last call's tokens for the turn's. They also spend a
// call on the session's title.
var lastCallOnly = []string{"opencode", "kilo"}

// count is what an agent has told of its usage. Each does that in a way of its own.
type count struct {
	// agent is the name that it gives itself.
	agent string
	// calls is the sum of the model calls that it told of one by one, and turn what it said at the end.
	calls, turn *heddlev1.Usage
	// window is how many tokens its context last held, and dollars the cost of the session.
	window  int64
	dollars float64
	// rounds is how often the model has asked for tools, and written the bytes that it has produced.
	rounds, written int64
}

// tokensOf goes by the total, since agents differ in whether input includes what was cached, and
// output the reasoning.
func tokensOf(u *sdk.Usage) *heddlev1.Usage {
	if u == nil {
		return nil
	}
	value := func(n *int64) int64 {
		if n == nil {
			return 0
		}
		return *n
	}
	used := &heddlev1.Usage{
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
		CachedTokens: value(u.CachedReadTokens), CacheWriteTokens: value(u.CachedWriteTokens),
	}
	if u.TotalTokens != u.InputTokens+u.OutputTokens {
		used.OutputTokens += value(u.ThoughtTokens)
		used.InputTokens = max(u.InputTokens, u.TotalTokens-used.OutputTokens)
	}
	used.InputTokens = max(used.InputTokens, used.CachedTokens+used.CacheWriteTokens)
	return usage.Sum(nil, used)
}

// total returns nil if the agent has told nothing.
func (c *count) total() *heddlev1.Usage {
	used := c.calls
	switch {
	case usage.Tokens(c.calls) > 0 && usage.Tokens(c.calls) >= usage.Tokens(c.turn):
	case usage.Tokens(c.turn) > 0 && c.isLastCall():
		used = c.fromLastCall()
	case usage.Tokens(c.turn) > 0:
		used = c.turn
	case c.dollars == 0:
		return nil
	}
	total := usage.Sum(used, &heddlev1.Usage{})
	total.CostUsd = nil
	if c.dollars > 0 {
		total.CostUsd = new(c.dollars)
	}
	return total
}

// isLastCall reports whether turn is of one call only. That of several would not fit the context.
func (c *count) isLastCall() bool {
	return c.isKnownForLastCall() || c.rounds > 0 && c.turn.GetInputTokens() <= c.window
}

func (c *count) isKnownForLastCall() bool {
	return slices.ContainsFunc(lastCallOnly, func(name string) bool { return strings.EqualFold(name, c.agent) })
}

// fromLastCall takes each call to have been as large as the last, since a conversation grows.
func (c *count) fromLastCall() *heddlev1.Usage {
	calls := c.rounds + 1
	if c.isKnownForLastCall() {
		calls++
	}
	var used *heddlev1.Usage
	for range calls {
		used = usage.Sum(used, c.turn)
	}
	used.OutputTokens = max(used.GetOutputTokens(), c.written/bytesPerToken)
	used.Estimated = true
	return used
}
