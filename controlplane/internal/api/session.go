package api

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// backlogBytes is the room for the messages of one runner that are not settled
	// yet. While it is taken, the stream is not read. Each message takes from
	// leastShare to mostShare of it.
	backlogBytes = 8 << 20
	leastShare   = backlogBytes / 128
	mostShare    = backlogBytes / 2

	// Some messages cost everyone time, and answer nothing that was asked: news of
	// the runner itself, and late results. After a burst they are taken at this rate.
	unaskedBurst     = 256
	unaskedPerSecond = 100

	// storePause is the wait before a blob store that is away is tried again.
	storePause = 2 * time.Second

	maxIDBytes      = 256
	maxProblemBytes = 4 << 10
)

// session is one welcomed stream.
type session struct {
	service *runnerService
	ctx     context.Context
	stream  *streams.Stream
	key     string
	lane    *loop.Lane
	backlog *semaphore.Weighted
	unasked *rate.Limiter
}

func (s *runnerService) newSession(ctx context.Context, stream *streams.Stream, key string) *session {
	return &session{
		service: s,
		ctx:     ctx,
		stream:  stream,
		key:     key,
		lane:    s.loop.NewLane(),
		backlog: semaphore.NewWeighted(backlogBytes),
		unasked: rate.NewLimiter(unaskedPerSecond, unaskedBurst),
	}
}

// handle waits for no commit, so that one runner's results can share one. An
// error ends the stream.
func (s *session) handle(m *heddlev1.AttachRequest) error {
	if done := m.GetErrandDone(); done != nil {
		return s.answer(done)
	}
	size, result := proto.Size(m), m.GetResult()
	switch {
	case size > maxHelloBytes && result == nil && m.GetPathsResolved() == nil:
		return refusal.Invalid("a runner's message about itself may have at most %d bytes", maxHelloBytes)
	case max(len(result.GetAttempt()), len(result.GetRun()), len(result.GetTask())) > maxIDBytes:
		return refusal.Invalid("an id in a result may have at most %d bytes", maxIDBytes)
	}
	share := int64(min(max(size, leastShare), mostShare))
	if err := s.backlog.Acquire(s.ctx, share); err != nil {
		return err
	}
	settled := func() { s.backlog.Release(share) }
	enqueue := func(command func(*ledger.Ledger, time.Time)) { s.lane.Enqueue(command, settled) }
	// News makes the ledger review every run, and large news costs a large commit.
	enqueueNews := func(command func(*ledger.Ledger, time.Time)) error {
		if err := s.unasked.WaitN(s.ctx, int(share/leastShare)); err != nil {
			return err
		}
		enqueue(command)
		return nil
	}

	switch m := m.GetMessage().(type) {
	case *heddlev1.AttachRequest_Health:
		m.Health.Problem = evidence.CutText(m.Health.GetProblem(), maxProblemBytes)
		return enqueueNews(func(l *ledger.Ledger, _ time.Time) { l.Fleet.SetHealth(s.stream.ID, m.Health) })
	case *heddlev1.AttachRequest_ToolsChanged:
		return enqueueNews(func(l *ledger.Ledger, _ time.Time) { l.Fleet.SetTools(s.stream.ID, m.ToolsChanged) })
	case *heddlev1.AttachRequest_RosterChecked:
		return enqueueNews(func(l *ledger.Ledger, _ time.Time) { l.RosterChecked(s.stream.ID, m.RosterChecked) })
	case *heddlev1.AttachRequest_PathsResolved:
		m.PathsResolved.Problem = evidence.CutText(m.PathsResolved.GetProblem(), maxProblemBytes)
		enqueue(func(l *ledger.Ledger, now time.Time) { l.PathsResolved(now, s.stream.ID, m.PathsResolved) })
	case *heddlev1.AttachRequest_Usage:
		enqueue(func(l *ledger.Ledger, now time.Time) { l.Leases.ReportUsage(now, s.key, m.Usage) })
	case *heddlev1.AttachRequest_Heard:
		enqueue(func(l *ledger.Ledger, now time.Time) { l.Leases.Heard(now, s.key, m.Heard) })
	case *heddlev1.AttachRequest_Result:
		if s.service.results.Slow(result) {
			// A large changeset must not keep the heartbeats behind it waiting.
			go s.finishPatiently(result, settled)
		} else {
			return s.finish(result, settled) // Only the blob store can fail.
		}
	default:
		settled()
	}
	return nil
}

// answer passes on the answer to an errand. One that nobody waits for is dropped.
func (s *session) answer(done *heddlev1.ErrandDone) error {
	if s.stream.Answer(done) {
		return nil
	}
	return s.unasked.Wait(s.ctx)
}

// finishPatiently waits for a blob store that is away or full. If the stream ends
// first, the runner sends the result again.
func (s *session) finishPatiently(result *heddlev1.AttemptResult, settled func()) {
	for err := s.finish(result, settled); err != nil; err = s.finish(result, settled) {
		s.service.logger.Warn("a result has to wait", "attempt", result.GetAttempt(), "error", err)
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(storePause):
		}
	}
}

func (s *session) finish(result *heddlev1.AttemptResult, settled func()) error {
	leave := s.service.guard.Enter()
	report, err := s.service.results.Examine(auth.CallerOf(s.ctx).ID, result)
	if err != nil {
		leave()
		return err
	}
	ack := func(outcome heddlev1.ResultOutcome) {
		s.stream.Acknowledge(&heddlev1.ResultAck{Attempt: result.GetAttempt(), Outcome: outcome})
		settled()
	}
	var accepted bool
	s.lane.Enqueue(
		func(l *ledger.Ledger, now time.Time) { accepted = l.Leases.Finish(now, s.key, report) },
		func() {
			leave()
			if accepted {
				ack(heddlev1.ResultOutcome_RESULT_OUTCOME_ACCEPTED)
				return
			}
			go func() {
				if s.unasked.Wait(s.ctx) == nil {
					ack(s.service.lateOutcome(result))
				}
			}()
		})
	return nil
}

// lateOutcome tells a result that was accepted before from one that came too late.
func (s *runnerService) lateOutcome(result *heddlev1.AttemptResult) heddlev1.ResultOutcome {
	attempts, err := s.runs.Attempts(result.GetRun(), result.GetTask())
	if err == nil && slices.ContainsFunc(attempts, func(stored *record.Attempt) bool {
		return stored.GetStatus().GetId() == result.GetAttempt() && stored.GetReported()
	}) {
		return heddlev1.ResultOutcome_RESULT_OUTCOME_DUPLICATE
	}
	s.logger.Info("a late result was not accepted", "run", result.GetRun(), "task", result.GetTask(),
		"attempt", result.GetAttempt())
	return heddlev1.ResultOutcome_RESULT_OUTCOME_STALE
}
