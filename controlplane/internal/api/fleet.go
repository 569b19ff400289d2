package api

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/types/known/durationpb"
)

type fleetService struct {
	heddlev1.UnimplementedFleetServiceServer
	loop                *loop.Loop
	store               *store.Store
	admin               admin
	streams             *streams.Registry
	enrolments          *auth.Throttle
	authority           *pki.Authority
	certificateLifetime time.Duration
	page                Page
	node                *cluster.Node
	addresses           addresses
	blobLocation        string
	laptop              bool
	logger              hclog.Logger
}

// GetController implements FleetService.
func (s *fleetService) GetController(
	ctx context.Context, _ *heddlev1.GetControllerRequest,
) (*heddlev1.GetControllerResponse, error) {
	caller := auth.CallerOf(ctx)
	reply := &heddlev1.GetControllerResponse{
		Features:   feature.Supported(),
		Version:    version.String(),
		Laptop:     s.laptop,
		Addresses:  s.addresses.list(),
		Cluster:    s.node != nil,
		CallerName: caller.Name,
		CallerKind: caller.Kind,
		RenewAfter: s.renewAfter(ctx),
		PageUrl:    s.page.URL,
	}
	if caller.Session != "" {
		reply.SessionLeft = durationpb.New(time.Until(caller.Expiry))
	}
	return reply, nil
}

// ListRunners implements FleetService.
func (s *fleetService) ListRunners(
	_ context.Context, req *heddlev1.ListRunnersRequest,
) (*heddlev1.ListRunnersResponse, error) {
	runners, next, err := listPage(s.loop, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.Runner {
		return l.Fleet.List(s.streams.LastHeard)
	})
	return &heddlev1.ListRunnersResponse{Runners: runners, NextPageToken: next}, err
}

// ListClaims implements FleetService.
func (s *fleetService) ListClaims(
	_ context.Context, req *heddlev1.ListClaimsRequest,
) (*heddlev1.ListClaimsResponse, error) {
	claims, next, err := listPage(s.loop, req.GetPageToken(), (*ledger.Ledger).Claims)
	return &heddlev1.ListClaimsResponse{Claims: claims, NextPageToken: next}, err
}

// ListHistory implements FleetService.
func (s *fleetService) ListHistory(
	_ context.Context, req *heddlev1.ListHistoryRequest,
) (*heddlev1.ListHistoryResponse, error) {
	acts, err := store.Read(s.store, func(r store.Reader) ([]*heddlev1.Act, error) {
		return r.History(req.GetAfterSeq(), query.PageSize)
	})
	return &heddlev1.ListHistoryResponse{Acts: acts}, err
}

// ReleaseClaim implements FleetService.
func (s *fleetService) ReleaseClaim(
	ctx context.Context, req *heddlev1.ReleaseClaimRequest,
) (*heddlev1.ReleaseClaimResponse, error) {
	claim, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_CLAIM_RELEASED,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.Claim, string, error) {
			claim, err := l.ReleaseClaim(req.GetId())
			return claim, fmt.Sprintf("%s of task %s in run %s, on %v",
				claim.GetId(), claim.GetTask(), claim.GetRun(), claim.GetPaths()), err
		})
	return &heddlev1.ReleaseClaimResponse{Claim: claim}, err
}

// DrainRunner implements FleetService.
func (s *fleetService) DrainRunner(
	ctx context.Context, req *heddlev1.DrainRunnerRequest,
) (*heddlev1.DrainRunnerResponse, error) {
	kind := heddlev1.ActKind_ACT_KIND_RUNNER_DRAINED
	if req.GetUndrain() {
		kind = heddlev1.ActKind_ACT_KIND_RUNNER_UNDRAINED
	}
	runner, err := administer(ctx, s.admin, kind, func(l *ledger.Ledger, _ time.Time) (*heddlev1.Runner, string, error) {
		runner, err := l.Fleet.Drain(auth.CallerOf(ctx), req.GetName(), !req.GetUndrain())
		return runner, req.GetName(), err
	})
	return &heddlev1.DrainRunnerResponse{Runner: runner}, err
}
