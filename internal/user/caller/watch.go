package caller

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Events yields the journal after a seq, as far as it goes now.
func (c *Conn) Events(ctx context.Context, runID string, after uint64) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		if err := c.readJournal(ctx, &heddlev1.WatchRunRequest{Run: runID, AfterSeq: after}, yield); err != nil {
			yield(nil, err)
		}
	}
}

// Watch yields the journal after a seq until the run ends, with no gap or
// repeat. It waits for a controller that is away, and on a laptop it starts
// either background process again.
func (c *Conn) Watch(ctx context.Context, run *heddlev1.Run, after uint64) iter.Seq2[*heddlev1.Event, error] {
	return c.watch(ctx, run, after, false)
}

func (c *Conn) watch(ctx context.Context, run *heddlev1.Run, after uint64, onlyEnd bool) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		outer := ctx
		ctx, stop := context.WithCancelCause(ctx)
		var tending sync.WaitGroup
		patient := c.Patient()
		if c.hasOwnRunner(run) && Running(run) {
			tending.Go(func() { stop(patient.Quiet().tendRunner(ctx, run.GetId(), patient.tell)) })
		}
		var finished bool
		err := patient.readJournal(ctx, &heddlev1.WatchRunRequest{Run: run.GetId(), AfterSeq: after, Follow: true, OnlyEnd: onlyEnd}, func(event *heddlev1.Event, _ error) bool {
			finished = event.GetKind() == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED
			return yield(event, nil)
		})
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		stop(nil)
		tending.Wait()
		if finished && c.hasOwnRunner(run) {
			c.launcher.RetireRunner(outer, run.GetId())
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// readJournal returns nil as soon as yield wants no more.
func (c *Conn) readJournal(ctx context.Context, request *heddlev1.WatchRunRequest, yield func(*heddlev1.Event, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.retry(ctx, func() error {
		stream, err := c.runs().WatchRun(ctx, request)
		for err == nil {
			var page *heddlev1.WatchRunResponse
			page, err = stream.Recv()
			for _, event := range page.GetEvents() {
				if request.AfterSeq = event.GetSeq(); !yield(event, nil) {
					return nil
				}
			}
		}
		return endOfStream(err)
	})
}

func endOfStream(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Wait returns a run, without its tasks, once it has ended.
func (c *Conn) Wait(ctx context.Context, run *heddlev1.Run) (*heddlev1.Run, error) {
	for _, err := range c.watch(ctx, run, run.GetLastSeq(), true) {
		if err != nil {
			return nil, err
		}
	}
	return c.Patient().Run(ctx, run.GetId())
}
