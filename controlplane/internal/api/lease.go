package api

import (
	"context"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file finds a caller's lease, and has the calls that are made under one.

const maxAppendBytes = 1 << 20

func (a *API) lease(attempt string) (ledger.LiveLease, error) {
	return decide(a, func(l *ledger.Ledger, _ time.Time) (ledger.LiveLease, error) {
		lease, live := l.Leases.Find(attempt)
		if !live {
			return lease, refusal.New(refusal.ErrState, "attempt %.40q holds no lease", attempt)
		}
		return lease, nil
	})
}

// ownLease returns a live lease if the caller holds it.
func (a *API) ownLease(ctx context.Context, attempt string) (ledger.LiveLease, error) {
	lease, err := a.lease(attempt)
	if err == nil && lease.Member != auth.CallerOf(ctx).ID {
		return lease, refusal.New(refusal.ErrDenied, "attempt %s is leased to another runner", attempt)
	}
	return lease, err
}

// AppendLog implements RunnerService.
func (a *API) AppendLog(ctx context.Context, req *heddlev1.AppendLogRequest) (*heddlev1.AppendLogResponse, error) {
	if !isLog(req.GetKind()) || req.GetOffset() < 0 {
		return nil, refusal.Invalid("there is no offset %d in a log of kind %v", req.GetOffset(), req.GetKind())
	}
	if len(req.GetData()) > maxAppendBytes {
		return nil, refusal.Invalid("one call may append at most %d MiB to a log", maxAppendBytes>>20)
	}
	done := a.Logs.Announce(req.GetAttempt())
	defer func() {
		if err := done(); err != nil {
			a.Logger.Warn("cannot remove a live log", "attempt", req.GetAttempt(), "error", err)
		}
	}()
	if _, err := a.ownLease(ctx, req.GetAttempt()); err != nil {
		return nil, err
	}
	size, err := a.Logs.Append(ctx, req.GetAttempt(), req.GetKind(), req.GetOffset(), req.GetData())
	a.outputs.Notify(req.GetAttempt())
	if pause := a.Logs.Pause(len(req.GetData())); pause > 0 && err == nil {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return &heddlev1.AppendLogResponse{Size: size}, err
}

func isLog(kind heddlev1.OutputKind) bool {
	return kind >= heddlev1.OutputKind_OUTPUT_KIND_STDOUT && kind <= heddlev1.OutputKind_OUTPUT_KIND_VERIFY
}

// GetLandings implements RunnerService.
func (a *API) GetLandings(ctx context.Context, req *heddlev1.GetLandingsRequest) (*heddlev1.GetLandingsResponse, error) {
	lease, err := a.ownLease(ctx, req.GetAttempt())
	if err != nil || req.GetAfter() >= lease.Head {
		return &heddlev1.GetLandingsResponse{}, err
	}
	var covered []bool
	if req.GetCovered() {
		covered = lease.Work.Graph.Covered(lease.Task)
	}
	reply := &heddlev1.GetLandingsResponse{}
	for after := req.GetAfter(); after < lease.Head && len(reply.Landings) == 0; after += pageSize {
		landings, err := read(a, func(r store.Reader) ([]*heddlev1.Landing, error) {
			return r.Landings(lease.RunNumber, after, min(pageSize, int(lease.Head-after)))
		})
		if err != nil {
			return nil, err
		}
		reply.Landings = slices.DeleteFunc(landings, func(landing *heddlev1.Landing) bool {
			task, _ := lease.Work.Graph.Index(landing.GetTask())
			return covered != nil && !covered[task]
		})
	}
	return reply, nil
}
