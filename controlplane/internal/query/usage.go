package query

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxUsageRows keeps an answer within a message, even if every name is as long as it may be.
const maxUsageRows = 4000

// group is a heddlev1.UsageRow without its amounts.
type group struct {
	day, owner, model, trigger, name string
	ownerFixed                       bool
}

func groupOf(row *heddlev1.UsageRow, by []heddlev1.UsageGroup) (g group) {
	for _, each := range by {
		switch each {
		case heddlev1.UsageGroup_USAGE_GROUP_DAY:
			g.day = row.GetDay()
		case heddlev1.UsageGroup_USAGE_GROUP_OWNER:
			g.owner = row.GetOwner()
			g.ownerFixed = row.GetOwnerFixed()
		case heddlev1.UsageGroup_USAGE_GROUP_MODEL:
			g.model = row.GetModel()
		case heddlev1.UsageGroup_USAGE_GROUP_TRIGGER:
			g.trigger = row.GetTrigger()
		case heddlev1.UsageGroup_USAGE_GROUP_NAME:
			g.name = row.GetName()
		}
	}
	return g
}

// Usage adds up the stored rows as a request asks.
func Usage(db *store.Store, req *heddlev1.GetUsageRequest, now time.Time) (*heddlev1.GetUsageResponse, error) {
	by := slices.Compact(slices.Sorted(slices.Values(req.GetBy())))
	for _, each := range by {
		if _, known := heddlev1.UsageGroup_name[int32(each)]; !known || each == 0 {
			return nil, refusal.Invalid("spending cannot be grouped by %v", each)
		}
	}
	since := usage.MonthStart(now)
	if req.GetSince() != nil {
		if err := req.GetSince().CheckValid(); err != nil {
			return nil, refusal.Invalid("`since` must be a time in the years 1 to 9999")
		}
		since = req.GetSince().AsTime()
	}
	reply := &heddlev1.GetUsageResponse{Since: usage.Day(since), Today: usage.Day(now), Total: &heddlev1.Spent{}}
	rows := map[group]*heddlev1.UsageRow{}
	err := db.View(func(r store.Reader) error {
		return r.EachUsage(reply.GetSince(), func(row *heddlev1.UsageRow) {
			reply.Total = usage.Plus(reply.GetTotal(), row.GetSpent())
			g := groupOf(row, by)
			rows[g] = &heddlev1.UsageRow{
				Day: g.day, Owner: g.owner, OwnerFixed: g.ownerFixed, Model: g.model, Trigger: g.trigger, Name: g.name,
				Spent: usage.Plus(rows[g].GetSpent(), row.GetSpent()),
			}
		})
	})
	if err != nil || len(by) == 0 {
		return reply, err
	}
	sorted := slices.SortedFunc(maps.Values(rows), dearestFirst)
	reply.Rows = sorted[:min(len(sorted), maxUsageRows)]
	reply.Omitted = uint32(len(sorted) - len(reply.GetRows()))
	slices.SortStableFunc(reply.GetRows(), func(a, b *heddlev1.UsageRow) int { return cmp.Compare(a.GetDay(), b.GetDay()) })
	return reply, nil
}

func dearestFirst(a, b *heddlev1.UsageRow) int {
	order := cmp.Or(
		cmp.Compare(b.GetSpent().GetCostUsd(), a.GetSpent().GetCostUsd()),
		cmp.Compare(usage.SpentTokens(b.GetSpent()), usage.SpentTokens(a.GetSpent())),
	)
	if order != 0 {
		return order
	}
	return cmp.Compare(a.String(), b.String())
}
