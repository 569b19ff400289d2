// Package spending owns a user's calls about what models have cost, and about the limits on that.
// Each connects if need be.
package spending

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func call[Request, Reply any](
	ctx context.Context, conn *caller.Conn, request Request,
	method func(heddlev1.SpendingServiceClient, context.Context, Request, ...grpc.CallOption) (Reply, error),
) (reply Reply, _ error) {
	if err := conn.Connect(ctx); err != nil {
		return reply, err
	}
	return method(heddlev1.NewSpendingServiceClient(conn.Wire()), ctx, request)
}

// Usage adds up what was spent on the day of since and after, or else in this month.
func Usage(
	ctx context.Context, conn *caller.Conn, since time.Time, by ...heddlev1.UsageGroup,
) (*heddlev1.GetUsageResponse, error) {
	request := &heddlev1.GetUsageRequest{By: by}
	if !since.IsZero() {
		request.Since = timestamppb.New(since)
	}
	return call(ctx, conn, request, heddlev1.SpendingServiceClient.GetUsage)
}

// Limits lists the fleet's, and then the members' by name.
func Limits(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Limit, error) {
	reply, err := call(ctx, conn, &heddlev1.ListLimitsRequest{}, heddlev1.SpendingServiceClient.ListLimits)
	return reply.GetLimits(), err
}

// SetLimit adds a limit, or changes the amounts that it has.
func SetLimit(ctx context.Context, conn *caller.Conn, limit *heddlev1.Limit) (*heddlev1.SetLimitResponse, error) {
	return call(ctx, conn, &heddlev1.SetLimitRequest{Limit: limit}, heddlev1.SpendingServiceClient.SetLimit)
}

// RemoveLimit returns what went.
func RemoveLimit(ctx context.Context, conn *caller.Conn, request *heddlev1.RemoveLimitRequest) (*heddlev1.Limit, error) {
	reply, err := call(ctx, conn, request, heddlev1.SpendingServiceClient.RemoveLimit)
	return reply.GetLimit(), err
}

// ParseSince reads a date, or a time before now such as 12h or 30d.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil && day.Year() > 1 {
		return day, nil
	}
	number, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(number, 10, 16); err == nil && inDays {
		return now.UTC().AddDate(0, 0, -int(days)), nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	return time.Time{}, errors.New("must be a date such as 2026-03-01, or a time with its unit, such as 12h or 30d")
}

// Label names a row's group. On a laptop nobody's name is fixed, and there is nobody to mistake it for.
func Label(row *heddlev1.UsageRow, by heddlev1.UsageGroup, laptop bool) string {
	switch by {
	case heddlev1.UsageGroup_USAGE_GROUP_OWNER:
		if !row.GetOwnerFixed() && !laptop {
			return row.GetOwner() + " (self-chosen)"
		}
		return row.GetOwner()
	case heddlev1.UsageGroup_USAGE_GROUP_MODEL:
		return cmp.Or(row.GetModel(), "(unknown)")
	case heddlev1.UsageGroup_USAGE_GROUP_TRIGGER:
		return cmp.Or(row.GetTrigger(), "(no trigger)")
	case heddlev1.UsageGroup_USAGE_GROUP_NAME:
		return cmp.Or(row.GetName(), "(no name)")
	}
	return row.GetDay()
}

// Notes say what the dollars of an answer leave out.
func Notes(reply *heddlev1.GetUsageResponse) (notes []string) {
	if tokens := reply.GetTotal().GetUnpricedTokens(); tokens > 0 {
		notes = append(notes, humanize.Comma(tokens)+" tokens were used at an unknown price, and are in no dollar figure.")
	}
	if reply.GetTotal().GetEstimated() {
		notes = append(notes, "Some calls did not say what they used, and were counted by their size.")
	}
	if omitted := reply.GetOmitted(); omitted > 0 {
		notes = append(notes, "The total includes "+words.Count(omitted, "cheaper row")+" for which there is no room.")
	}
	return notes
}

// Used says how much of a limit is, in the units that it has.
func Used(limit *heddlev1.Limit) string {
	var parts []string
	if limit.Usd != nil {
		parts = append(parts, usage.Cost(limit.GetSpent()))
	}
	if limit.Tokens != nil {
		parts = append(parts, humanize.Comma(usage.SpentTokens(limit.GetSpent()))+" tokens")
	}
	return strings.Join(parts, ", ")
}
