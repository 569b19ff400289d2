package api

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/errand"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// After a burst, a busy run's events go out together, since each message wakes two processes.
const watchBurst, watchPause = 8, 25 * time.Millisecond

type runService struct {
	heddlev1.UnimplementedRunServiceServer
	loop     *loop.Loop
	store    *store.Store
	runs     *query.Runs
	admitter *admit.Admitter
	errands  *errand.Desk
	uploads  uploads
	blobs    content.Blobs
	logs     logs.Live
	journals *wake.Hub
	outputs  *wake.Hub
}

// GetRun implements RunService.
func (s *runService) GetRun(ctx context.Context, req *heddlev1.GetRunRequest) (*heddlev1.GetRunResponse, error) {
	run, err := store.Read(s.store, func(r store.Reader) (*record.Run, error) {
		if req.GetRun() == "last" {
			return latestRun(r, auth.CallerOf(ctx).ID, req)
		}
		switch ids := r.RunIDs(req.GetRun(), 4); {
		case len(ids) == 0 || req.GetRun() == "":
			return nil, query.NoRun(req.GetRun())
		case len(ids) > 1 && ids[0] != req.GetRun():
			return nil, refusal.Invalid("%q is the start of several runs (%s); type more of the id",
				req.GetRun(), strings.Join(ids, ", "))
		default:
			return r.RunByID(ids[0])
		}
	})
	return &heddlev1.GetRunResponse{Run: run.GetStatus()}, err
}

// latestRun prefers the nearest workspace at or above the caller's folder.
func latestRun(r store.Reader, owner string, req *heddlev1.GetRunRequest) (*record.Run, error) {
	for dir, below := req.GetDirectory(), ""; dir != below && len(dir) <= 4096; dir, below = filepath.Dir(dir), dir {
		if run, err := r.LatestRun(owner, req.GetMachineId(), dir); !errors.Is(err, store.ErrNotFound) {
			return run, err
		}
	}
	run, err := r.LatestRun(owner, "", "")
	if errors.Is(err, store.ErrNotFound) {
		return nil, errcode.NoRunYet.Wrap(
			refusal.New(refusal.ErrNotFound, "you have submitted no run here yet, or it was removed"))
	}
	return run, err
}

// ListRuns implements RunService.
func (s *runService) ListRuns(_ context.Context, req *heddlev1.ListRunsRequest) (*heddlev1.ListRunsResponse, error) {
	number, err := parsePageToken(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	size := query.PageSize
	if asked := int(req.GetPageSize()); asked > 0 {
		size = min(asked, query.PageSize)
	}
	reply, err := store.Read(s.store, func(r store.Reader) (*heddlev1.ListRunsResponse, error) {
		reply := &heddlev1.ListRunsResponse{}
		from := cmp.Or(uint64(number), store.NewestRun)
		// A filter that matches little must not keep the transaction open for long.
		looked, bytes := 0, 0
		oldest := oldestMatch(r, req)
		return reply, r.EachRunFrom(from, func(stored *record.Run) bool {
			if stored.GetNumber() < oldest {
				return false
			}
			looked++
			if looked > 10*query.PageSize || len(reply.Runs) == size || bytes >= query.PageBytes {
				reply.NextPageToken = strconv.FormatUint(stored.GetNumber(), 10)
				return false
			}
			run := stored.GetStatus()
			if (req.GetName() == "" || req.GetName() == run.GetName()) &&
				(req.GetRetryOf() == "" || req.GetRetryOf() == run.GetRetryOf()) &&
				(req.GetOwner() == "" || req.GetOwner() == run.GetOwner()) &&
				(req.GetState() == 0 || req.GetState() == run.GetState()) {
				reply.Runs = append(reply.Runs, run)
				bytes += proto.Size(run)
			}
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	return reply, s.runs.AddNeeds(reply.GetRuns())
}

// oldestMatch is a run number below which no run can pass a request's filters.
func oldestMatch(r store.Reader, req *heddlev1.ListRunsRequest) uint64 {
	if req.GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		return append(r.LiveRunNumbers(), store.NewestRun)[0]
	}
	if req.GetRetryOf() == "" {
		return 0
	}
	earlier, _ := r.RunByID(req.GetRetryOf()) // If it is gone, all are looked at.
	return earlier.GetNumber()
}

// ListLandings implements RunService.
func (s *runService) ListLandings(
	_ context.Context, req *heddlev1.ListLandingsRequest,
) (*heddlev1.ListLandingsResponse, error) {
	run, err := s.runs.Run(req.GetRun())
	if err != nil || req.GetAfter() >= run.GetStatus().GetHead() {
		return &heddlev1.ListLandingsResponse{}, err
	}
	landings, err := store.Read(s.store, func(r store.Reader) ([]*heddlev1.Landing, error) {
		return r.Landings(run.GetNumber(), req.GetAfter(), query.PageSize)
	})
	return &heddlev1.ListLandingsResponse{Landings: landings}, err
}

// WatchRun implements RunService. It reads the store, so a watcher costs the loop nothing.
func (s *runService) WatchRun(req *heddlev1.WatchRunRequest, wire heddlev1.RunService_WatchRunServer) error {
	changed, unsubscribe := s.journals.Subscribe(req.GetRun())
	defer unsubscribe()
	pace := rate.NewLimiter(rate.Every(watchPause), watchBurst)
	for after := req.GetAfterSeq(); ; {
		time.Sleep(pace.Reserve().Delay())
		run, err := s.runs.Run(req.GetRun())
		if err != nil {
			return err
		}
		running := run.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_RUNNING
		onlyEnd := req.GetOnlyEnd() || req.GetOnlyEndUntilAsked() && !run.GetStatus().GetAsked()
		if last := run.GetStatus().GetLastSeq(); onlyEnd && running {
			after = max(after, last)
		} else if onlyEnd {
			after = max(after, last-1)
		}
		for after < run.GetStatus().GetLastSeq() {
			events, err := store.Read(s.store, func(r store.Reader) ([]*heddlev1.Event, error) {
				return r.Events(run.GetNumber(), after, query.PageSize)
			})
			if err != nil {
				return err
			}
			if len(events) == 0 {
				return refusal.New(refusal.ErrLost, "the journal of run %s lacks event %d", req.GetRun(), after+1)
			}
			if err := wire.Send(&heddlev1.WatchRunResponse{Events: events}); err != nil {
				return err
			}
			after = events[len(events)-1].GetSeq()
		}
		if !req.GetFollow() || !running {
			return nil
		}
		select {
		case <-changed:
		case <-wire.Context().Done():
			return wire.Context().Err()
		}
	}
}

// CancelRun implements RunService.
func (s *runService) CancelRun(ctx context.Context, req *heddlev1.CancelRunRequest) (*heddlev1.CancelRunResponse, error) {
	if _, err := s.runs.Run(req.GetRun()); err != nil {
		return nil, err
	}
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.CancelRunResponse, error) {
		return &heddlev1.CancelRunResponse{}, l.Runs.Cancel(now, auth.CallerOf(ctx), req.GetRun(), req.GetTask())
	})
}

// SubmitRun implements RunService.
func (s *runService) SubmitRun(ctx context.Context, req *heddlev1.SubmitRunRequest) (*heddlev1.SubmitRunResponse, error) {
	return useUpload(ctx, s.uploads, req.GetId(), func(upload string) (*heddlev1.SubmitRunResponse, error) {
		return s.admitter.Submit(auth.CallerOf(ctx), req, upload)
	})
}

// ListTasks implements RunService.
func (s *runService) ListTasks(_ context.Context, req *heddlev1.ListTasksRequest) (*heddlev1.ListTasksResponse, error) {
	from, err := parsePageToken(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	return s.runs.Tasks(req, from)
}
