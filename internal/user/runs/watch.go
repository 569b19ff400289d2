package runs

import (
	"context"
	"iter"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Events yields the journal after a seq, as far as it goes now.
func Events(ctx context.Context, conn *caller.Conn, runID string, after uint64) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		if err := readJournal(ctx, conn, &heddlev1.WatchRunRequest{Run: runID, AfterSeq: after}, yield); err != nil {
			yield(nil, err)
		}
	}
}

// Watch yields the journal after a seq until the run ends, with no gap or
// repeat. It waits for a controller that is away, and on a laptop it starts
// either background process again.
func Watch(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, after uint64) iter.Seq2[*heddlev1.Event, error] {
	return watch(ctx, conn, run, &heddlev1.WatchRunRequest{AfterSeq: after})
}

// Observe is Watch for a caller who must not start the run's background runner.
func Observe(ctx context.Context, conn *caller.Conn, runID string, after uint64) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		request := &heddlev1.WatchRunRequest{Run: runID, AfterSeq: after, Follow: true}
		if err := readJournal(ctx, conn.Patient(), request, yield); err != nil {
			yield(nil, err)
		}
	}
}

// watch follows the events of a run that which chooses.
func watch(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, which *heddlev1.WatchRunRequest,
) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		request := proto.CloneOf(which)
		request.Run = run.GetId()
		request.Follow = true
		outer := ctx
		ctx, stop := context.WithCancelCause(ctx)
		var keeper sync.WaitGroup
		patient := conn.Patient()
		if hasOwnRunner(conn, run) && Running(run) {
			keeper.Go(func() { stop(keepRunnerAlive(ctx, patient.Quiet(), run.GetId(), patient.Tell)) })
		}
		var finished bool
		err := readJournal(ctx, patient, request, func(event *heddlev1.Event, _ error) bool {
			finished = event.GetKind() == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED
			return yield(event, nil)
		})
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		stop(nil)
		keeper.Wait()
		if finished && hasOwnRunner(conn, run) {
			conn.Launcher().RetireRunner(outer, run.GetId())
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// readJournal returns nil as soon as yield wants no more.
func readJournal(
	ctx context.Context, conn *caller.Conn, request *heddlev1.WatchRunRequest, yield func(*heddlev1.Event, error) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return conn.Repeat(ctx, func() error {
		stream, err := conn.RunService().WatchRun(ctx, request)
		for err == nil {
			var page *heddlev1.WatchRunResponse
			page, err = stream.Recv()
			for _, event := range page.GetEvents() {
				request.AfterSeq = event.GetSeq()
				if !yield(event, nil) {
					return nil
				}
			}
		}
		return caller.EndOfStream(err)
	})
}

// WaitForEnd is Wait for a caller who knows that somebody sees to in-place tasks and questions.
func WaitForEnd(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Run, error) {
	for _, err := range watch(ctx, conn, run, &heddlev1.WatchRunRequest{AfterSeq: run.GetLastSeq(), OnlyEnd: true}) {
		if err != nil {
			return nil, err
		}
	}
	return Get(ctx, conn.Patient(), run.GetId())
}
