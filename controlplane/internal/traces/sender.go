package traces

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// gather is the least time between two looks at the journals, unless a run has ended.
	gather = time.Second
	// batchSpans closes a request. With one more attempt's calls it stays below a collector's 4 MiB.
	batchSpans = 1000
	// patience is how long a laptop's controller stays for a collector that takes nothing.
	patience = 5 * time.Second
)

// sender sends the runs of one destination.
type sender struct {
	exporter    *Exporter
	destination string
	collector   *collector
	stop        context.CancelFunc
	stopped     chan struct{}
	// grew says that some journal has, and ended that some run has.
	grew, ended chan struct{}
	// busyUntil is nil while there is nothing to send, or no hope of sending it.
	busyUntil atomic.Pointer[time.Time]

	// spans are those of the next request. With them, each run in reached has been sent that far.
	spans   []*tracepb.Span
	reached map[uint64]*record.Trace
	// trouble is the last that was logged.
	trouble string
}

func newSender(e *Exporter, destination string, c *collector, stop context.CancelFunc) *sender {
	return &sender{
		exporter:    e,
		destination: destination,
		collector:   c,
		stop:        stop,
		stopped:     make(chan struct{}),
		grew:        make(chan struct{}, 1),
		ended:       make(chan struct{}, 1),
	}
}

func (s *sender) notify(ended bool) {
	wake.Signal(s.grew)
	if ended {
		wake.Signal(s.ended)
		s.stay()
	}
}

func (s *sender) busy() bool {
	until := s.busyUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// stay keeps a laptop's controller from leaving for a while.
func (s *sender) stay() {
	if s.exporter.onLaptop() {
		s.busyUntil.Store(new(time.Now().Add(patience)))
		time.AfterFunc(patience, s.exporter.Rested)
	}
}

func (s *sender) rest() {
	if len(s.ended) == 0 && s.busyUntil.Swap(nil) != nil {
		s.exporter.Rested()
	}
}

func (s *sender) run(ctx context.Context) {
	defer close(s.stopped)
	defer s.collector.close(ctx)
	pauses := &backoff.ExponentialBackOff{InitialInterval: gather, Multiplier: 2, MaxInterval: 30 * time.Second}
	for ctx.Err() == nil {
		s.stay()
		pause := gather
		if err := s.sendAll(ctx); err == nil {
			pauses.Reset()
		} else if ctx.Err() == nil {
			s.complain("cannot send traces; they are kept, and sent later", err)
			pause = pauses.NextBackOff()
			wake.Signal(s.grew)
		}
		s.rest()
		select {
		case <-ctx.Done():
		case <-s.ended:
		case <-time.After(pause):
		}
		select {
		case <-ctx.Done():
		case <-s.grew:
		}
	}
}

// complain logs a trouble once for as long as it lasts.
func (s *sender) complain(trouble string, err error) {
	if s.trouble != trouble {
		s.trouble = trouble
		s.exporter.Logger.Warn(trouble, "error", s.collector.describe(err))
	}
}

// sendAll goes through the runs once.
func (s *sender) sendAll(ctx context.Context) error {
	s.spans = nil
	s.reached = map[uint64]*record.Trace{}
	for after := uint64(0); ; {
		page, err := store.Read(s.exporter.Store, func(r store.Reader) ([]record.Keyed[*record.Trace], error) {
			return r.Traces(after, query.PageSize)
		})
		if err != nil {
			return err
		}
		if len(page) == 0 {
			return s.flush(ctx)
		}
		for _, trace := range page {
			after = record.RunNumber(trace.Key)
			if trace.Value.GetDestination() != s.destination {
				continue
			}
			if err := s.sendRun(ctx, after, trace.Value.GetSent()); err != nil {
				return err
			}
		}
	}
}

// sendRun adds the spans of a run's journal from after a seq, and sends each request that fills.
func (s *sender) sendRun(ctx context.Context, number, sent uint64) error {
	run, err := store.Read(s.exporter.Store, func(r store.Reader) (*record.Run, error) { return r.Run(number) })
	if errors.Is(err, store.ErrNotFound) {
		s.reached[number] = nil
		return nil
	}
	for err == nil && sent < run.GetStatus().GetLastSeq() {
		var added int
		if added, err = s.addPage(run, sent); added == 0 {
			break
		}
		sent += uint64(added)
		if len(s.spans) < batchSpans {
			continue
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	if err != nil { // One run that is damaged must not hold up the others.
		s.complain("cannot read a run for its trace", err)
	}
	return nil
}

// addPage adds the spans of some entries, and returns how many entries those were.
func (s *sender) addPage(run *record.Run, after uint64) (added int, _ error) {
	// No further than the run's record, which has to know each task that an entry names.
	limit := min(query.PageSize, int(run.GetStatus().GetLastSeq()-after))
	events, err := store.Read(s.exporter.Store, func(r store.Reader) ([]*heddlev1.Event, error) {
		return r.Events(run.GetNumber(), after, limit)
	})
	if err != nil {
		return 0, err
	}
	for _, event := range events {
		facts, err := s.factsOf(run, event)
		if err != nil {
			return added, err
		}
		s.spans = append(s.spans, facts.spans()...)
		s.reached[run.GetNumber()] = &record.Trace{Sent: event.GetSeq(), Destination: s.destination}
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED {
			s.reached[run.GetNumber()] = nil
		}
		added++
		if len(s.spans) >= batchSpans {
			break
		}
	}
	return added, nil
}

// factsOf reads what else the spans of an entry need.
func (s *sender) factsOf(run *record.Run, event *heddlev1.Event) (f facts, err error) {
	f = facts{run: run.GetStatus(), event: event}
	switch event.GetKind() {
	case heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED, heddlev1.EventKind_EVENT_KIND_TASK_FINISHED,
		heddlev1.EventKind_EVENT_KIND_ROUND_STARTED:
		f.task, f.attempts, err = s.exporter.Runs.TaskOf(run, event.GetTask())
	case heddlev1.EventKind_EVENT_KIND_RUN_FINISHED:
		if id := f.run.GetRetryOf(); id != "" {
			earlier, _ := s.exporter.Runs.Run(id) // It may have been removed.
			f.earlier = earlier.GetStatus()
		}
	}
	return f, err
}

// flush sends a request, and records how far that has brought each run. Entries without spans
// are not worth a commit, and are read again.
func (s *sender) flush(ctx context.Context) error {
	finished := false
	for _, progress := range s.reached {
		finished = finished || progress == nil
	}
	if len(s.spans) == 0 && !finished {
		return nil
	}
	s.stay()
	switch err := s.collector.send(ctx, s.spans); {
	case errors.Is(err, errRefused):
		s.complain("the collector has refused spans, which are not sent again", err)
	case err != nil:
		return err
	default:
		s.trouble = ""
	}
	reached := s.reached
	s.spans = nil
	s.reached = map[uint64]*record.Trace{}
	return s.exporter.Loop.Do(func(l *ledger.Ledger, _ time.Time) {
		for number, progress := range reached {
			l.NoteTraced(number, progress)
		}
	})
}
