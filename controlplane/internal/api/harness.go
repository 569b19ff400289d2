package api

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/profile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxTakeBytes   = 256 << 10
	maxFolderBytes = 4096
)

type taskService struct {
	heddlev1.UnimplementedTaskServiceServer
	loop    *loop.Loop
	runs    *query.Runs
	live    *query.Live
	results admit.Results
	guard   *gc.Guard
}

// ListInPlaceTasks implements TaskService.
func (s *taskService) ListInPlaceTasks(
	ctx context.Context, req *heddlev1.ListInPlaceTasksRequest,
) (*heddlev1.ListInPlaceTasksResponse, error) {
	reply := &heddlev1.ListInPlaceTasksResponse{}
	return reply, s.loop.Inspect(func(l *ledger.Ledger) {
		reply.Tasks = l.InPlace.List(auth.CallerOf(ctx), req.GetRun(), req.GetTask())
	})
}

// TakeTask implements TaskService.
func (s *taskService) TakeTask(ctx context.Context, req *heddlev1.TakeTaskRequest) (*heddlev1.TakeTaskResponse, error) {
	switch {
	case req.GetRequestId() == "" || req.GetMachineId() == "":
		return nil, refusal.Invalid("taking a task needs a request id and a machine id")
	case proto.Size(req) > maxTakeBytes || len(req.GetFolder()) > maxFolderBytes:
		return nil, refusal.Invalid("the request is larger than the limit of %d KiB, or its folder longer than %d bytes",
			maxTakeBytes>>10, maxFolderBytes)
	case profile.CheckName(req.GetHarness()) != nil:
		return nil, refusal.Invalid("the harness's name %v", profile.CheckName(req.GetHarness()))
	case slices.ContainsFunc(req.GetRealPaths(), func(p *heddlev1.RealPath) bool { return !path.IsAbs(p.GetResolved()) }):
		return nil, refusal.Invalid("a real path must resolve to an absolute one")
	}
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.TakeTaskResponse, error) {
		return l.InPlace.Take(now, auth.CallerOf(ctx), req)
	})
}

// GetTakenTask implements TaskService.
func (s *taskService) GetTakenTask(
	ctx context.Context, req *heddlev1.GetTakenTaskRequest,
) (*heddlev1.GetTakenTaskResponse, error) {
	return loop.Decide(s.loop, func(l *ledger.Ledger, _ time.Time) (*heddlev1.GetTakenTaskResponse, error) {
		return l.InPlace.Taken(auth.CallerOf(ctx), req.GetAttempt())
	})
}

// FinishTask implements TaskService.
func (s *taskService) FinishTask(
	ctx context.Context, req *heddlev1.FinishTaskRequest,
) (*heddlev1.FinishTaskResponse, error) {
	result := req.GetResult()
	if result == nil || req.GetRequestId() == "" {
		return nil, refusal.Invalid("finishing a task needs a result and a request id")
	}
	_, err := s.live.OwnLease(auth.CallerOf(ctx).ID, result.GetAttempt())
	if err == nil {
		err = s.finishTaken(ctx, req)
	}
	if errors.Is(err, refusal.ErrState) {
		attempts, _ := s.runs.Attempts(result.GetRun(), result.GetTask())
		if slices.ContainsFunc(attempts, func(stored *record.Attempt) bool {
			return stored.GetStatus().GetId() == result.GetAttempt() && stored.GetReported() &&
				stored.GetRequestId() == req.GetRequestId()
		}) {
			err = nil
		}
	}
	return &heddlev1.FinishTaskResponse{}, err
}

func (s *taskService) finishTaken(ctx context.Context, req *heddlev1.FinishTaskRequest) error {
	claimsSuccess := req.GetResult().GetFailure() == nil
	defer s.guard.Enter()()
	report, err := s.results.Examine(auth.CallerOf(ctx).ID, req.GetResult())
	if err != nil {
		return err
	}
	_, err = loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (struct{}, error) {
		open := l.Leases.Holds(req.GetResult().GetAttempt())
		if refused := report.Result.GetFailure(); open && claimsSuccess && refused != nil {
			return struct{}{}, refusal.Invalid("%s", refused.GetMessage())
		}
		return struct{}{}, l.InPlace.Finish(now, auth.CallerOf(ctx), req.GetRequestId(), report)
	})
	return err
}

// ReleaseTask implements TaskService.
func (s *taskService) ReleaseTask(
	ctx context.Context, req *heddlev1.ReleaseTaskRequest,
) (*heddlev1.ReleaseTaskResponse, error) {
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.ReleaseTaskResponse, error) {
		return &heddlev1.ReleaseTaskResponse{}, l.InPlace.Release(now, auth.CallerOf(ctx), req.GetAttempt())
	})
}
