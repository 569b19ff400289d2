package attempt

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

const (
	// shipDelay gathers output into fewer calls. A task that ends sooner makes
	// none, since its result brings the whole log.
	shipDelay = 50 * time.Millisecond
	maxAppend = 1 << 20
)

// log masks one output, spools it, and ships it while it grows. One goroutine at
// a time writes to it.
type log struct {
	owner   *attempt
	kind    heddlev1.OutputKind
	spooled *spool.Log
	masked  io.WriteCloser

	// These are set by the first write.
	grew         chan struct{}
	stopShipping context.CancelFunc
	shipping     sync.WaitGroup
}

// log returns the attempt's output of this kind, which from now on has a receipt.
func (a *attempt) log(kind heddlev1.OutputKind) *log {
	for _, l := range a.logs {
		if l.kind == kind {
			return l
		}
	}
	l := &log{owner: a, kind: kind, spooled: a.host.Spool.NewLog(a.lease.GetAttempt(), kind)}
	l.masked = a.host.Roster.Secrets().Writer(writerFunc(l.store))
	a.logs = append(a.logs, l)
	return l
}

func (l *log) Write(p []byte) (int, error) { return l.masked.Write(p) }

func (l *log) store(p []byte) {
	if _, err := l.spooled.Write(p); err != nil {
		l.owner.abort(err)
	}
	if l.kind == heddlev1.OutputKind_OUTPUT_KIND_ANSWER {
		return
	}
	if l.grew == nil {
		ctx, cancel := context.WithCancel(context.Background())
		l.grew, l.stopShipping = make(chan struct{}, 1), cancel
		l.shipping.Go(func() { l.ship(ctx) })
	}
	wake.Signal(l.grew)
}

// ship gives up at a lasting failure, because the live log is only a preview.
func (l *log) ship(ctx context.Context) {
	var offset int64
	for retry.Sleep(ctx, shipDelay) {
		select {
		case <-ctx.Done():
			return
		case <-l.grew:
		}
		for {
			data, err := l.spooled.ReadHead(offset, maxAppend)
			if err != nil {
				return
			}
			if len(data) == 0 {
				break
			}
			request := &heddlev1.AppendLogRequest{Attempt: l.owner.lease.GetAttempt(), Kind: l.kind, Offset: offset, Data: data}
			var reply *heddlev1.AppendLogResponse
			if retry.Do(ctx, nil, func() (err error) {
				reply, err = l.owner.host.service().AppendLog(ctx, request)
				return err
			}) != nil {
				return
			}
			if reply.GetSize() == offset {
				break // It took nothing, so asking again at once would spin.
			}
			offset = reply.GetSize()
		}
	}
}

// end returns the last of the output, masked. Call it only once that is complete.
func (l *log) end() string {
	_ = l.masked.Close() // store does not fail.
	return l.spooled.End()
}

func (a *attempt) sealLogs() (first error) {
	var outputs []*heddlev1.Output
	for _, l := range a.logs {
		_ = l.masked.Close() // store does not fail.
		if l.stopShipping != nil {
			l.stopShipping()
			l.shipping.Wait()
		}
		output, err := l.spooled.Seal()
		outputs, first = append(outputs, output), cmp.Or(first, err)
	}
	a.result.Outputs = append(outputs, a.result.GetOutputs()...)
	return first
}
