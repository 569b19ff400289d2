package api

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/profile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxTakeBytes   = 256 << 10
	maxFolderBytes = 4096
)

// ListInPlaceTasks implements TaskService.
func (a *API) ListInPlaceTasks(ctx context.Context, req *heddlev1.ListInPlaceTasksRequest) (*heddlev1.ListInPlaceTasksResponse, error) {
	reply := &heddlev1.ListInPlaceTasksResponse{}
	return reply, a.Loop.Inspect(func(l *ledger.Ledger) { reply.Tasks = l.InPlace.List(auth.CallerOf(ctx), req.GetRun(), req.GetTask()) })
}

// TakeTask implements TaskService.
func (a *API) TakeTask(ctx context.Context, req *heddlev1.TakeTaskRequest) (*heddlev1.TakeTaskResponse, error) {
	switch {
	case req.GetRequestId() == "" || req.GetMachineId() == "":
		return nil, refusal.Invalid("taking a task needs a request id and a machine id")
	case proto.Size(req) > maxTakeBytes || len(req.GetFolder()) > maxFolderBytes:
		return nil, refusal.Invalid("the request is larger than the limit of %d KiB, or its folder longer than %d bytes", maxTakeBytes>>10, maxFolderBytes)
	case profile.CheckName(req.GetHarness()) != nil:
		return nil, refusal.Invalid("the harness's name %v", profile.CheckName(req.GetHarness()))
	case slices.ContainsFunc(req.GetRealPaths(), func(p *heddlev1.RealPath) bool { return !path.IsAbs(p.GetResolved()) }):
		return nil, refusal.Invalid("a real path must resolve to an absolute one")
	}
	return decide(a, func(l *ledger.Ledger, now time.Time) (*heddlev1.TakeTaskResponse, error) {
		return l.InPlace.Take(now, auth.CallerOf(ctx), req)
	})
}

// GetTakenTask implements TaskService.
func (a *API) GetTakenTask(ctx context.Context, req *heddlev1.GetTakenTaskRequest) (*heddlev1.GetTakenTaskResponse, error) {
	return decide(a, func(l *ledger.Ledger, _ time.Time) (*heddlev1.GetTakenTaskResponse, error) {
		return l.InPlace.Taken(auth.CallerOf(ctx), req.GetAttempt())
	})
}

// FinishTask implements TaskService.
func (a *API) FinishTask(ctx context.Context, req *heddlev1.FinishTaskRequest) (*heddlev1.FinishTaskResponse, error) {
	result := req.GetResult()
	if result == nil || req.GetRequestId() == "" {
		return nil, refusal.Invalid("finishing a task needs a result and a request id")
	}
	_, err := a.GetTakenTask(ctx, &heddlev1.GetTakenTaskRequest{Attempt: result.GetAttempt()})
	if err == nil {
		err = a.finishTaken(ctx, req)
	}
	if errors.Is(err, refusal.ErrState) {
		attempts, _ := a.attemptsOf(result.GetRun(), result.GetTask())
		if slices.ContainsFunc(attempts, func(stored *record.Attempt) bool {
			return stored.GetStatus().GetId() == result.GetAttempt() && stored.GetReported() && stored.GetRequestId() == req.GetRequestId()
		}) {
			err = nil
		}
	}
	return &heddlev1.FinishTaskResponse{}, err
}

func (a *API) finishTaken(ctx context.Context, req *heddlev1.FinishTaskRequest) error {
	claimsSuccess := req.GetResult().GetFailure() == nil
	defer a.guard.Enter()()
	report, err := a.examine(ctx, req.GetResult())
	if err != nil {
		return err
	}
	_, err = decide(a, func(l *ledger.Ledger, now time.Time) (struct{}, error) {
		_, open := l.Leases.Find(req.GetResult().GetAttempt())
		if refused := report.Result.GetFailure(); open && claimsSuccess && refused != nil {
			return struct{}{}, refusal.Invalid("%s", refused.GetMessage())
		}
		return struct{}{}, l.InPlace.Finish(now, auth.CallerOf(ctx), req.GetRequestId(), report)
	})
	return err
}

// ReleaseTask implements TaskService.
func (a *API) ReleaseTask(ctx context.Context, req *heddlev1.ReleaseTaskRequest) (*heddlev1.ReleaseTaskResponse, error) {
	return decide(a, func(l *ledger.Ledger, now time.Time) (*heddlev1.ReleaseTaskResponse, error) {
		return &heddlev1.ReleaseTaskResponse{}, l.InPlace.Release(now, auth.CallerOf(ctx), req.GetAttempt())
	})
}
