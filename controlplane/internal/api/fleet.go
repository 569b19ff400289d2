package api

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// GetController implements FleetService.
func (a *API) GetController(ctx context.Context, _ *heddlev1.GetControllerRequest) (*heddlev1.GetControllerResponse, error) {
	caller := auth.CallerOf(ctx)
	return &heddlev1.GetControllerResponse{
		Version: version.String(), Laptop: a.Laptop, Addresses: a.addresses(), Cluster: a.Node != nil, CallerName: caller.Name, CallerKind: caller.Kind,
		RenewAfter: a.renewAfter(ctx),
	}, nil
}

// ListRunners implements FleetService.
func (a *API) ListRunners(_ context.Context, req *heddlev1.ListRunnersRequest) (*heddlev1.ListRunnersResponse, error) {
	runners, next, err := listPage(a, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.Runner { return l.Fleet.List(a.streams.LastHeard) })
	return &heddlev1.ListRunnersResponse{Runners: runners, NextPageToken: next}, err
}

// ListClaims implements FleetService.
func (a *API) ListClaims(_ context.Context, req *heddlev1.ListClaimsRequest) (*heddlev1.ListClaimsResponse, error) {
	claims, next, err := listPage(a, req.GetPageToken(), (*ledger.Ledger).Claims)
	return &heddlev1.ListClaimsResponse{Claims: claims, NextPageToken: next}, err
}

func listPage[T any](a *API, token string, list func(*ledger.Ledger) []T) (page []T, next string, err error) {
	from, err := parsePageToken(token)
	if err != nil {
		return nil, "", err
	}
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { page = list(l) }); err != nil {
		return nil, "", err
	}
	if page = page[min(from, len(page)):]; len(page) > pageSize {
		return page[:pageSize], strconv.Itoa(from + pageSize), nil
	}
	return page, "", nil
}

// administer is decide for an act that goes into the history, under its subject.
func administer[T any](ctx context.Context, a *API, kind heddlev1.ActKind, command func(*ledger.Ledger, time.Time) (_ T, subject string, _ error)) (T, error) {
	caller := auth.CallerOf(ctx)
	var subject string
	answer, err := decide(a, func(l *ledger.Ledger, now time.Time) (answer T, err error) {
		err = l.History.Administer(now, caller, kind, func() (string, error) {
			answer, subject, err = command(l, now)
			return subject, err
		})
		return answer, err
	})
	if err == nil {
		a.Logger.Info(words.Of(kind), "subject", subject, "by", caller.Name)
	}
	return answer, err
}

// ListHistory implements FleetService.
func (a *API) ListHistory(_ context.Context, req *heddlev1.ListHistoryRequest) (*heddlev1.ListHistoryResponse, error) {
	acts, err := read(a, func(r store.Reader) ([]*heddlev1.Act, error) { return r.History(req.GetAfterSeq(), pageSize) })
	return &heddlev1.ListHistoryResponse{Acts: acts}, err
}

// ReleaseClaim implements FleetService.
func (a *API) ReleaseClaim(ctx context.Context, req *heddlev1.ReleaseClaimRequest) (*heddlev1.ReleaseClaimResponse, error) {
	claim, err := administer(ctx, a, heddlev1.ActKind_ACT_KIND_CLAIM_RELEASED, func(l *ledger.Ledger, _ time.Time) (*heddlev1.Claim, string, error) {
		claim, err := l.ReleaseClaim(req.GetId())
		return claim, fmt.Sprintf("%s of task %s in run %s, on %v", claim.GetId(), claim.GetTask(), claim.GetRun(), claim.GetPaths()), err
	})
	return &heddlev1.ReleaseClaimResponse{Claim: claim}, err
}

// DrainRunner implements FleetService.
func (a *API) DrainRunner(ctx context.Context, req *heddlev1.DrainRunnerRequest) (*heddlev1.DrainRunnerResponse, error) {
	kind := heddlev1.ActKind_ACT_KIND_RUNNER_DRAINED
	if req.GetUndrain() {
		kind = heddlev1.ActKind_ACT_KIND_RUNNER_UNDRAINED
	}
	runner, err := administer(ctx, a, kind, func(l *ledger.Ledger, _ time.Time) (*heddlev1.Runner, string, error) {
		runner, err := l.Fleet.Drain(auth.CallerOf(ctx), req.GetName(), !req.GetUndrain())
		return runner, req.GetName(), err
	})
	return &heddlev1.DrainRunnerResponse{Runner: runner}, err
}
