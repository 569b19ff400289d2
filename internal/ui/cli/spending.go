package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/spending"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// sinceFlag is a date, or a time before now.
type sinceFlag struct{ time time.Time }

func (f *sinceFlag) Type() string   { return "D" }
func (f *sinceFlag) String() string { return "" }

func (f *sinceFlag) Set(text string) (err error) {
	f.time, err = spending.ParseSince(text, time.Now())
	return err
}

// groupsFlag collects what to group by.
type groupsFlag struct{ by []heddlev1.UsageGroup }

func (f *groupsFlag) Type() string   { return strings.Join(words.All[heddlev1.UsageGroup](), "|") }
func (f *groupsFlag) String() string { return "" }

func (f *groupsFlag) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		group, err := words.Parse[heddlev1.UsageGroup](word)
		if err != nil {
			return err
		}
		if !slices.Contains(f.by, group) {
			f.by = append(f.by, group)
		}
	}
	return nil
}

// amountFlag is nil until it is given, since zero is an amount too.
type amountFlag struct {
	value *float64
	whole bool
}

func (f *amountFlag) Type() string   { return "N" }
func (f *amountFlag) String() string { return "" }

func (f *amountFlag) Set(text string) error {
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || !(n >= 0 && n <= 1e15):
		return errors.New("must be a plain number from 0 to 1e15")
	case f.whole && n != math.Trunc(n):
		return errors.New("must be a whole number")
	}
	f.value = new(math.Abs(n))
	return nil
}

func (a *app) usageCommand() *cobra.Command {
	var since sinceFlag
	var groups groupsFlag
	cmd := a.showing(&cobra.Command{
		Use: "usage", Short: "Show the tokens and dollars that agents have used",
		Long: `Show the tokens and dollars that agents have used, also in runs that have been removed.
Spending is kept by the day, in UTC, so all of the first day counts.`,
		Example: "  heddle usage\n  heddle usage --since 7d --by model\n  heddle usage --since 2026-03-01 --by day,owner --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		by := groups.by
		if by == nil {
			by = []heddlev1.UsageGroup{heddlev1.UsageGroup_USAGE_GROUP_OWNER}
		}
		reply, err := spending.Usage(ctx, conn, since.time, by...)
		if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: reply}, func() { a.sayUsage(reply, by, conn.Laptop()) })
	}))
	cmd.Flags().Var(&since, "since", "a date, or a time ago such as 24h or 7d (default: the first of this month)")
	cmd.Flags().Var(&groups, "by", "what to group by, where name is the plan's (repeatable; default: owner)")
	return cmd
}

func (a *app) sayUsage(reply *heddlev1.GetUsageResponse, by []heddlev1.UsageGroup, laptop bool) {
	if len(reply.GetRows()) == 0 {
		a.err.Say("No agent has used a model since %s (UTC).", reply.GetSince())
		return
	}
	unpriced := reply.GetTotal().GetUnpricedTokens() > 0
	amounts := func(s *heddlev1.Spent) []string {
		cells := []string{
			humanize.Comma(s.GetInputTokens()), humanize.Comma(s.GetCachedTokens()), humanize.Comma(s.GetOutputTokens()),
			usage.Cost(s),
		}
		if unpriced {
			cells = append(cells, humanize.Comma(s.GetUnpricedTokens()))
		}
		return cells
	}
	var head []string
	for _, group := range by {
		head = append(head, strings.ToUpper(words.Of(group)))
	}
	head = append(head, "TOKENS IN", "CACHED", "TOKENS OUT", "COST")
	if unpriced {
		head = append(head, "NO PRICE")
	}
	rows := [][]string{head}
	for _, row := range reply.GetRows() {
		var cells []string
		for _, group := range by {
			cells = append(cells, spending.Label(row, group, laptop))
		}
		rows = append(rows, append(cells, amounts(row.GetSpent())...))
	}
	rows = append(rows, slices.Concat([]string{"total"}, make([]string, len(by)-1), amounts(reply.GetTotal())))
	a.out.Table(rows)
	a.sayNotes(append([]string{fmt.Sprintf("From %s to %s (UTC).", reply.GetSince(), reply.GetToday())},
		spending.Notes(reply)...))
}

const limitExample = `  heddle limit set --usd 200 --per day
  heddle limit set --member ada --usd 300 --tokens 500000000 --per month`

func (a *app) limitCommand() *cobra.Command {
	return parentOf(&cobra.Command{
		Use: "limit", Short: "Cap what all runs, or one member's, spend in a day or a month", Example: limitExample,
	}, a.limitSet(), a.limitList(), a.limitRemove())
}

func (a *app) limitSet() *cobra.Command {
	var member word
	var per choice[heddlev1.LimitPeriod]
	usd, tokens := amountFlag{}, amountFlag{whole: true}
	cmd := a.showing(&cobra.Command{
		Use: "set", Short: "Add a limit, or change its amount",
		Long: `Add a limit, or change its amount. At a limit, agents stop with their checkpoints, and go
on when the day or the month ends in UTC, or the limit is raised. Commands are not held up.`,
		Example: limitExample,
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		limit := &heddlev1.Limit{Member: string(member), Per: per.value, Usd: usd.value}
		if tokens.value != nil {
			limit.Tokens = new(int64(*tokens.value))
		}
		reply, err := spending.SetLimit(ctx, conn, limit)
		if err != nil {
			return err
		}
		for _, warning := range reply.GetWarnings() {
			a.err.Say("warning: %s", warning)
		}
		limit = reply.GetLimit()
		a.err.Say("Set %s. Spent this %s: %s.", usage.LimitText(limit), words.Of(limit.GetPer()), spending.Used(limit))
		if limit.GetReached() {
			a.err.Say("It is reached, so its agents wait until %s.", usage.ResetText(limit))
		}
		return a.printIfJSON(reply)
	}))
	flags := cmd.Flags()
	flags.Var(&usd, "usd", "the most dollars")
	flags.Var(&tokens, "tokens", "the most tokens, input and output together")
	flags.Var(&per, "per", "the period, in UTC (required)")
	flags.Var(&member, "member", "cap only the runs of this `NAME`, which a token must have fixed")
	cobra.CheckErr(cmd.MarkFlagRequired("per"))
	cmd.MarkFlagsOneRequired("usd", "tokens")
	return cmd
}

func (a *app) limitList() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "list", Short: "List the limits, and how much of each is spent",
		Example: "  heddle limit list\n  heddle limit list --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		limits, err := spending.Limits(ctx, conn)
		if err != nil {
			return err
		}
		return sayJSON(a, map[string][]show.Proto{"limits": show.Protos(limits)}, func() {
			rows := [][]string{{"FOR", "PER", "LIMIT", "SPENT", "STATE", "RESETS"}}
			for _, limit := range limits {
				state := fmt.Sprintf("%.0f%% used", math.Floor(100*usage.Share(limit)))
				if limit.GetReached() {
					state = "reached"
				}
				rows = append(rows, []string{
					cmp.Or(limit.GetMember(), "the fleet"), words.Of(limit.GetPer()), usage.Amounts(limit),
					spending.Used(limit), state, usage.ResetText(limit),
				})
			}
			a.tableOr(rows, fmt.Sprintf("There is no limit. `%s` adds one.", a.hint("limit", "set")))
		})
	}))
}

func (a *app) limitRemove() *cobra.Command {
	var member word
	var per choice[heddlev1.LimitPeriod]
	only := oneOf{words: []string{"all", "usd", "tokens"}}
	cmd := a.showing(&cobra.Command{
		Use: "remove", Short: "Remove a limit, and let the agents that wait at it go on",
		Example: "  heddle limit remove --per day\n  heddle limit remove --member ada --amount tokens",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		gone, err := spending.RemoveLimit(ctx, conn, &heddlev1.RemoveLimitRequest{
			Member: string(member), Per: per.value, Usd: only.value == "usd", Tokens: only.value == "tokens",
		})
		if err != nil {
			return err
		}
		a.err.Say("Removed %s.", usage.LimitText(gone))
		return a.printIfJSON(gone)
	}))
	flags := cmd.Flags()
	flags.Var(&per, "per", "its period, if there is a limit for each")
	flags.Var(&member, "member", "the `NAME` that it is for (default: the fleet's)")
	flags.Var(&only, "amount", "which of its amounts go")
	return cmd
}
