package api

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/repo"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the calls that a runner makes under a lease.

const (
	maxAppendBytes   = 1 << 20
	maxSkillUseBytes = 1 << 10
)

// AppendLog implements RunnerService.
func (s *runnerService) AppendLog(
	ctx context.Context, req *heddlev1.AppendLogRequest,
) (*heddlev1.AppendLogResponse, error) {
	if !logs.IsLog(req.GetKind()) || req.GetOffset() < 0 {
		return nil, refusal.Invalid("there is no offset %d in a log of kind %v", req.GetOffset(), req.GetKind())
	}
	if len(req.GetData()) > maxAppendBytes {
		return nil, refusal.Invalid("one call may append at most %d MiB to a log", maxAppendBytes>>20)
	}
	done := s.logs.Announce(req.GetAttempt())
	defer func() {
		if err := done(); err != nil {
			s.logger.Warn("cannot remove a live log", "attempt", req.GetAttempt(), "error", err)
		}
	}()
	if _, err := s.live.OwnLease(auth.CallerOf(ctx).ID, req.GetAttempt()); err != nil {
		return nil, err
	}
	size, err := s.logs.Append(ctx, req.GetAttempt(), req.GetKind(), req.GetOffset(), req.GetData())
	s.outputs.Notify(req.GetAttempt())
	if pause := s.logs.Pause(len(req.GetData())); pause > 0 && err == nil {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return &heddlev1.AppendLogResponse{Size: size}, err
}

// GetLandings implements RunnerService.
func (s *runnerService) GetLandings(
	ctx context.Context, req *heddlev1.GetLandingsRequest,
) (*heddlev1.GetLandingsResponse, error) {
	lease, err := s.live.OwnLease(auth.CallerOf(ctx).ID, req.GetAttempt())
	if err != nil || req.GetAfter() >= lease.Head {
		return &heddlev1.GetLandingsResponse{}, err
	}
	var covered []bool
	if req.GetCovered() {
		covered = lease.Work.Judged(lease.Task)
	}
	reply := &heddlev1.GetLandingsResponse{}
	for after := req.GetAfter(); after < lease.Head && len(reply.Landings) == 0; after += query.PageSize {
		landings, err := store.Read(s.store, func(r store.Reader) ([]*heddlev1.Landing, error) {
			return r.Landings(lease.HeadRunNumber, after, min(query.PageSize, int(lease.Head-after)))
		})
		if err != nil {
			return nil, err
		}
		reply.Landings = slices.DeleteFunc(landings, func(landing *heddlev1.Landing) bool {
			task, planned := lease.Work.Graph.Index(landing.GetTask())
			return covered != nil && (!planned || !covered[task])
		})
	}
	return reply, nil
}

// GetHandoffs implements RunnerService.
func (s *runnerService) GetHandoffs(
	ctx context.Context, req *heddlev1.GetHandoffsRequest,
) (*heddlev1.GetHandoffsResponse, error) {
	lease, err := s.live.OwnLease(auth.CallerOf(ctx).ID, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	return s.runs.Handoffs(lease)
}

// GetParcel implements RunnerService.
func (s *runnerService) GetParcel(
	ctx context.Context, req *heddlev1.GetParcelRequest,
) (*heddlev1.GetParcelResponse, error) {
	lease, err := s.deliveringLease(ctx, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	defer s.guard.Enter()()
	parcel, err := s.runs.Parcel(lease)
	return &heddlev1.GetParcelResponse{Parcel: parcel}, err
}

// NotePush implements RunnerService.
func (s *runnerService) NotePush(ctx context.Context, req *heddlev1.NotePushRequest) (*heddlev1.NotePushResponse, error) {
	lease, err := s.deliveringLease(ctx, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	if !repo.IsCommit(req.GetCommit()) {
		return nil, refusal.Invalid("%.80q is not the full id of a commit", req.GetCommit())
	}
	return loop.Decide(s.loop, func(l *ledger.Ledger, _ time.Time) (*heddlev1.NotePushResponse, error) {
		return &heddlev1.NotePushResponse{}, l.Pulls.NotePush(lease.Run, req.GetCommit())
	})
}

func (s *runnerService) deliveringLease(ctx context.Context, attempt string) (ledger.LiveLease, error) {
	lease, err := s.live.OwnLease(auth.CallerOf(ctx).ID, attempt)
	if err == nil && lease.Spec().GetDeliver() == nil {
		err = refusal.Invalid("attempt %s delivers nothing", attempt)
	}
	return lease, err
}

// GetInputs implements RunnerService.
func (s *runnerService) GetInputs(
	ctx context.Context, req *heddlev1.GetInputsRequest,
) (*heddlev1.GetInputsResponse, error) {
	lease, err := s.live.OwnLease(auth.CallerOf(ctx).ID, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	files, err := s.runs.Inputs(lease)
	if err != nil {
		return nil, err
	}
	if files, err = s.examiner.WithoutStaleCopies(lease, files); err != nil {
		return nil, err
	}
	next, err := parsePageToken(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	reply := &heddlev1.GetInputsResponse{}
	for size := 0; next < len(files) && size < query.PageBytes; next++ {
		reply.Receipts = append(reply.Receipts, files[next])
		size += proto.Size(files[next])
	}
	if next < len(files) {
		reply.NextPageToken = strconv.Itoa(next)
	}
	return reply, nil
}

// NoteSkill implements RunnerService.
func (s *runnerService) NoteSkill(
	ctx context.Context, req *heddlev1.NoteSkillRequest,
) (*heddlev1.NoteSkillResponse, error) {
	if _, err := digest.Parse(req.GetSkill().GetSha256()); err != nil || proto.Size(req.GetSkill()) > maxSkillUseBytes {
		return nil, refusal.Invalid("a note names a skill and its digest, in at most %d bytes", maxSkillUseBytes)
	}
	if _, err := s.live.OwnLease(auth.CallerOf(ctx).ID, req.GetAttempt()); err != nil {
		return nil, err
	}
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.NoteSkillResponse, error) {
		return &heddlev1.NoteSkillResponse{}, l.Leases.NoteSkill(now, req)
	})
}
