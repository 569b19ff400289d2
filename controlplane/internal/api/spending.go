package api

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type spendingService struct {
	heddlev1.UnimplementedSpendingServiceServer
	loop  *loop.Loop
	store *store.Store
	admin admin
}

// GetUsage implements SpendingService.
func (s *spendingService) GetUsage(_ context.Context, req *heddlev1.GetUsageRequest) (*heddlev1.GetUsageResponse, error) {
	// Through the loop, whose first Change counts the runs of an earlier release.
	now, err := loop.Decide(s.loop, func(_ *ledger.Ledger, now time.Time) (time.Time, error) { return now, nil })
	if err != nil {
		return nil, err
	}
	return query.Usage(s.store, req, now)
}

// ListLimits implements SpendingService.
func (s *spendingService) ListLimits(context.Context, *heddlev1.ListLimitsRequest) (*heddlev1.ListLimitsResponse, error) {
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.ListLimitsResponse, error) {
		return &heddlev1.ListLimitsResponse{Limits: l.Limits.List(now)}, nil
	})
}

// SetLimit implements SpendingService.
func (s *spendingService) SetLimit(ctx context.Context, req *heddlev1.SetLimitRequest) (*heddlev1.SetLimitResponse, error) {
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_LIMIT_SET,
		func(l *ledger.Ledger, now time.Time) (*heddlev1.SetLimitResponse, string, error) {
			limit, warnings, err := l.SetLimit(now, auth.CallerOf(ctx), req.GetLimit())
			if err != nil {
				return nil, "", err
			}
			return &heddlev1.SetLimitResponse{Limit: limit, Warnings: warnings}, usage.LimitText(limit), nil
		})
}

// RemoveLimit implements SpendingService.
func (s *spendingService) RemoveLimit(
	ctx context.Context, req *heddlev1.RemoveLimitRequest,
) (*heddlev1.RemoveLimitResponse, error) {
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_LIMIT_REMOVED,
		func(l *ledger.Ledger, now time.Time) (*heddlev1.RemoveLimitResponse, string, error) {
			gone, err := l.Limits.Remove(now, auth.CallerOf(ctx), req)
			if err != nil {
				return nil, "", err
			}
			return &heddlev1.RemoveLimitResponse{Limit: gone}, usage.LimitText(gone), nil
		})
}
