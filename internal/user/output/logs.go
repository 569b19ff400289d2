package output

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/core/logorder"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const orderLog = heddlev1.OutputKind_OUTPUT_KIND_ORDER

// LogReader reads all the logs of an attempt, in the order of their writing, and with an
// agent's events as steps. Logs that were stored without an order come one after the other.
type LogReader struct {
	Conn    *caller.Conn
	Attempt Attempt
	// Follow goes on until the attempt has ended.
	Follow bool
	// Last, if set, is how many bytes to read from the end of each finished log.
	Last int
	// Open is called once for each of Logs. Read closes what it returns.
	Open func(heddlev1.OutputKind) io.WriteCloser
}

// open returns the writer that makes a log readable.
func (r LogReader) open(kind heddlev1.OutputKind) io.WriteCloser {
	to := r.Open(kind)
	return chain{adapter.RenderLog(r.Attempt.Task, kind, to), to}
}

// chain is a writer that writes on to next, and that closes next after itself.
type chain struct {
	io.WriteCloser
	next io.Closer
}

func (c chain) Close() error { return cmp.Or(c.WriteCloser.Close(), c.next.Close()) }

// Cuts reports whether Last leaves something out.
func (r LogReader) Cuts() bool { return slices.ContainsFunc(Logs, r.cuts) }

func (r LogReader) cuts(kind heddlev1.OutputKind) bool {
	return r.Last > 0 && runs.FindReceipt(r.Attempt.Attempt, kind).GetSize() > int64(r.Last)
}

// Read copies each log to its writer. It uses them side by side only to follow an older runner.
func (r LogReader) Read(ctx context.Context) error {
	live := r.Attempt.GetFinishedAt() == nil
	if live && r.Follow && !r.Attempt.GetLogsOrdered() {
		return r.followApart(ctx)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := &merge{LogReader: r, ctx: ctx, readers: &readers}
	for _, kind := range Logs {
		m.logs = append(m.logs, &mergedLog{kind: kind, to: r.open(kind)})
	}

	var err error
	if !live {
		// The order of a merge or of work in place may be another attempt's than its setup.
		err = m.copy(m.logs[0], math.MaxInt64)
	}
	if err == nil {
		err = m.copyInOrder()
	}
	m.Follow = false // The attempt has ended, and its number may be used again.
	for _, log := range m.logs {
		if err == nil {
			err = m.copy(log, math.MaxInt64)
		}
	}
	// Each may hold back a last line that has no newline.
	slices.SortStableFunc(m.logs, func(a, b *mergedLog) int { return a.turn - b.turn })
	for _, log := range m.logs {
		err = cmp.Or(err, log.to.Close())
	}
	return err
}

func (r LogReader) followApart(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range Logs {
		to := r.open(kind)
		group.Go(func() error { return cmp.Or(Read(ctx, r.Conn, to, r.Attempt, kind, true), to.Close()) })
	}
	return group.Wait()
}

// merge is one Read. The controller holds back each log until its turn has come.
type merge struct {
	LogReader
	ctx     context.Context
	readers *sync.WaitGroup
	logs    []*mergedLog
	turns   int
}

type mergedLog struct {
	kind heddlev1.OutputKind
	to   io.WriteCloser
	// from is nil until its first turn, and at is the offset of its next byte.
	from io.Reader
	at   int64
	// turn is the number of the last in which it had something.
	turn int
}

func (m *merge) copyInOrder() error {
	if m.isEmpty(orderLog) {
		return nil
	}
	lines := bufio.NewScanner(m.start(orderLog))
	for lines.Scan() {
		entry, ok := logorder.Parse(lines.Text())
		n := slices.Index(Logs, entry.Kind)
		if !ok || n < 0 {
			continue
		}
		if err := m.copy(m.logs[n], entry.Offset(runs.FindReceipt(m.Attempt.Attempt, entry.Kind))); err != nil {
			return err
		}
	}
	return lines.Err()
}

// isEmpty reports whether the runner's result says that there is no such log.
func (m *merge) isEmpty(kind heddlev1.OutputKind) bool {
	return m.Attempt.reported() && runs.FindReceipt(m.Attempt.Attempt, kind) == nil
}

// copy passes a log on up to an offset, or to its end.
func (m *merge) copy(log *mergedLog, end int64) error {
	switch {
	case log.from != nil:
	case m.isEmpty(log.kind):
		return nil
	case m.cuts(log.kind):
		tail, err := Tail(m.ctx, m.Conn, m.Attempt, log.kind, m.Last)
		if err != nil {
			return err
		}
		log.from = bytes.NewReader(tail)
		log.at = runs.FindReceipt(m.Attempt.Attempt, log.kind).GetSize() - int64(len(tail))
	default:
		log.from = m.start(log.kind)
	}
	copied, err := io.CopyN(log.to, log.from, max(0, end-log.at))
	if copied > 0 {
		m.turns++
		log.turn = m.turns
		log.at += copied
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// start begins to read a log.
func (m *merge) start(kind heddlev1.OutputKind) io.Reader {
	content, w := io.Pipe()
	follow := m.Follow
	context.AfterFunc(m.ctx, func() { w.CloseWithError(context.Cause(m.ctx)) })
	m.readers.Go(func() { w.CloseWithError(Read(m.ctx, m.Conn, w, m.Attempt, kind, follow)) })
	return bufio.NewReader(content)
}
