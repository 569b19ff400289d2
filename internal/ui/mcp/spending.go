package mcp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/spending"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type usageInput struct {
	Since string `json:"since,omitempty" jsonschema:"A date, or a time ago such as 7d. Default: this month."`
	By    string `json:"by,omitempty" jsonschema:"owner (default), model, trigger, name or day."`
}

type usageListing struct {
	Since   string        `json:"since"`
	Total   listedUsage   `json:"total"`
	Groups  []listedUsage `json:"groups"`
	Limits  []listedLimit `json:"limits"`
	Omitted int           `json:"omitted,omitempty"`
}

type listedUsage struct {
	Group          string  `json:"group,omitempty"`
	Tokens         int64   `json:"tokens"`
	USD            float64 `json:"usd"`
	UnpricedTokens int64   `json:"unpriced_tokens,omitempty"`
}

type listedLimit struct {
	Limit    string    `json:"limit"`
	Spent    string    `json:"spent"`
	Reached  bool      `json:"reached,omitempty"`
	ResetsAt time.Time `json:"resets_at"`
}

// addSpendingTools adds none that changes a limit, since limits are there to hold agents.
func (s *server) addSpendingTools() {
	add(s, "get_usage", readOnly, "Show the tokens and dollars that agents have used, and the limits on that. "+
		"Only a person can change a limit.", getUsage)
}

func listUsage(group string, s *heddlev1.Spent) listedUsage {
	return listedUsage{Group: group, Tokens: usage.SpentTokens(s), USD: s.GetCostUsd(), UnpricedTokens: s.GetUnpricedTokens()}
}

func getUsage(ctx context.Context, c call, in usageInput) (*usageListing, error) {
	by, err := words.Parse[heddlev1.UsageGroup](cmp.Or(in.By, "owner"))
	if err != nil {
		return nil, caller.Invalid("by: %w", err)
	}
	var since time.Time
	if in.Since != "" {
		if since, err = spending.ParseSince(in.Since, time.Now()); err != nil {
			return nil, caller.Invalid("since %w", err)
		}
	}
	reply, err := spending.Usage(ctx, c.conn, since, by)
	if err != nil {
		return nil, err
	}
	limits, err := spending.Limits(ctx, c.conn)
	if err != nil {
		return nil, err
	}
	rows := reply.GetRows()
	if by == heddlev1.UsageGroup_USAGE_GROUP_DAY {
		slices.Reverse(rows) // The latest must not be those that are left out.
	}
	listing := &usageListing{
		Since: reply.GetSince(), Total: listUsage("", reply.GetTotal()), Groups: []listedUsage{}, Limits: []listedLimit{},
		Omitted: int(reply.GetOmitted()) + max(0, len(rows)-maxListed) + max(0, len(limits)-maxListed),
	}
	for _, row := range rows[:min(len(rows), maxListed)] {
		listing.Groups = append(listing.Groups, listUsage(spending.Label(row, by, c.conn.Laptop()), row.GetSpent()))
	}
	for _, limit := range limits[:min(len(limits), maxListed)] {
		listing.Limits = append(listing.Limits, listedLimit{
			Limit: usage.LimitText(limit), Spent: spending.Used(limit), Reached: limit.GetReached(),
			ResetsAt: limit.GetResetsAt().AsTime(),
		})
	}
	return listing, nil
}
