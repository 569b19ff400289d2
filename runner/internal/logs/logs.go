// Package logs owns the output of one attempt: it masks it, spools it, and ships
// it to the controller while it grows.
package logs

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/room"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

const (
	// shipDelay gathers output into fewer calls. A task that ends sooner makes
	// none, since its result brings the whole log.
	shipDelay = 50 * time.Millisecond
	maxAppend = 1 << 20
)

// The kinds of log.
const (
	Stdout   = heddlev1.OutputKind_OUTPUT_KIND_STDOUT
	Stderr   = heddlev1.OutputKind_OUTPUT_KIND_STDERR
	Setup    = heddlev1.OutputKind_OUTPUT_KIND_SETUP
	Verify   = heddlev1.OutputKind_OUTPUT_KIND_VERIFY
	Services = heddlev1.OutputKind_OUTPUT_KIND_SERVICES
	Answer   = heddlev1.OutputKind_OUTPUT_KIND_ANSWER
	Order    = heddlev1.OutputKind_OUTPUT_KIND_ORDER
)

// Set is the logs of one attempt. One goroutine uses it.
type Set struct {
	Attempt    string
	Spool      *spool.Spool
	Controller heddlev1.RunnerServiceClient
	// Secrets is asked when a log is first written to.
	Secrets func() mask.Secrets
	// Abort is told when a log cannot be stored.
	Abort func(error)
	// Room has the writer of a log wait while the disk is full.
	Room *room.Waiter

	open  []*Log
	order order
}

// Log returns the output of a kind, which from now on has a receipt.
func (s *Set) Log(kind heddlev1.OutputKind) *Log {
	for _, l := range s.open {
		if l.kind == kind {
			return l
		}
	}
	l := s.newLog(kind)
	s.Room.Watch(s.Spool.LogPath(s.Attempt, kind))
	l.masked = sync.OnceValue(func() io.WriteCloser { return s.Secrets().Writer(WriterFunc(l.store)) })
	s.open = append(s.open, l)
	return l
}

func (s *Set) newLog(kind heddlev1.OutputKind) *Log {
	return &Log{set: s, kind: kind, spooled: s.Spool.NewLog(s.Attempt, kind, s.Room.Retry)}
}

// ReplaceAnswer returns an empty log in place of the answer so far.
func (s *Set) ReplaceAnswer() *Log {
	old := s.Log(Answer)
	_, _ = old.spooled.Seal() // Only to close its file, which the next one overwrites.
	s.open = slices.DeleteFunc(s.open, func(l *Log) bool { return l == old })
	return s.Log(Answer)
}

// Ends returns the End of each log of these kinds that there is.
func (s *Set) Ends(kinds ...heddlev1.OutputKind) (text string) {
	for _, l := range s.open {
		if slices.Contains(kinds, l.kind) {
			text += l.End() + "\n"
		}
	}
	return text
}

// Seal ends every log. The outputs are valid even after an error.
func (s *Set) Seal() (outputs []*heddlev1.Output, first error) {
	for _, l := range s.open {
		_ = l.masked().Close() // store does not fail.
		l.endShipping()
		output, err := l.spooled.Seal()
		outputs = append(outputs, output)
		first = cmp.Or(first, err)
	}
	order, err := s.order.seal()
	if order != nil {
		outputs = append(outputs, order)
	}
	return outputs, cmp.Or(first, err)
}

// Log is one output. One goroutine at a time writes to it.
type Log struct {
	set     *Set
	kind    heddlev1.OutputKind
	spooled *spool.Log
	masked  func() io.WriteCloser
	// written counts its bytes for the Set's order, whose lock guards it.
	written int64

	// These are set by the first write.
	grew         chan struct{}
	stopShipping context.CancelFunc
	shipping     sync.WaitGroup
}

// Write does not fail. Seal reports what could not be stored.
func (l *Log) Write(p []byte) (int, error) { return l.masked().Write(p) }

// End returns the last of the output, masked. Call it only once that is complete.
func (l *Log) End() string {
	_ = l.masked().Close() // store does not fail.
	return l.spooled.End()
}

func (l *Log) store(p []byte) {
	if _, err := l.spooled.Write(p); err != nil {
		l.set.Abort(err)
	}
	if l.kind == Answer || len(p) == 0 {
		return
	}
	if l.kind != Order {
		l.set.order.add(l, len(p))
	}
	if l.grew == nil {
		ctx, cancel := context.WithCancel(context.Background())
		l.grew = make(chan struct{}, 1)
		l.stopShipping = cancel
		l.shipping.Go(func() { l.ship(ctx) })
	}
	wake.Signal(l.grew)
}

func (l *Log) endShipping() {
	if l.stopShipping != nil {
		l.stopShipping()
		l.shipping.Wait()
	}
}

// ship gives up at a lasting failure, because the live log is only a preview.
func (l *Log) ship(ctx context.Context) {
	var offset int64
	var err error
	for err == nil && retry.Sleep(ctx, shipDelay) {
		select {
		case <-ctx.Done():
			return
		case <-l.grew:
			offset, err = l.shipFrom(ctx, offset)
		}
	}
}

// shipFrom sends all that is stored, and returns how much the controller then has.
func (l *Log) shipFrom(ctx context.Context, offset int64) (int64, error) {
	for {
		if l.kind != Order {
			l.set.order.catchUp()
		}
		data, err := l.spooled.ReadHead(offset, maxAppend)
		if err != nil || len(data) == 0 {
			return offset, err
		}
		request := &heddlev1.AppendLogRequest{Attempt: l.set.Attempt, Kind: l.kind, Offset: offset, Data: data}
		reply, err := retry.Call(ctx, l.set.Controller.AppendLog, request)
		// If it took nothing, asking again at once would spin.
		if err != nil || reply.GetSize() == offset {
			return offset, err
		}
		offset = reply.GetSize()
	}
}
