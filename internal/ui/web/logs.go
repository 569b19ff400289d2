package web

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxLogLines is how many of a log's last lines the browser holds.
	maxLogLines = 2000
	// maxLogBytes is how much of the end of each finished output is read.
	maxLogBytes = 1 << 20
	flushEvery  = 100 * time.Millisecond
)

type logLine struct {
	// Kind is the output's name.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// logNews is what has been added to a log.
type logNews struct {
	// Fresh says that it starts here.
	Fresh bool      `json:"fresh"`
	Lines []logLine `json:"lines"`
	// Cut says that earlier lines were left out, and Keep how many to hold.
	Cut  bool `json:"cut"`
	Keep int  `json:"keep"`
}

// logFeed sends one attempt's log. However fast that grows, and however slowly
// the browser reads, it holds only the last lines.
type logFeed struct {
	attempt string
	cancel  context.CancelFunc
	done    chan struct{}

	mu   sync.Mutex
	news logNews
}

func feedLog(out *stream, conn *caller.Conn, a output.Attempt) *logFeed {
	ctx, cancel := context.WithCancel(out.ctx)
	f := &logFeed{attempt: a.GetId(), cancel: cancel, done: make(chan struct{}), news: logNews{Fresh: true}}
	read := make(chan struct{})
	out.helpers.Go(func() {
		defer close(read)
		if err := f.readAll(ctx, conn, a); err != nil && ctx.Err() == nil {
			f.add(logLine{"heddle", plain.Line(wording.Explain(err))})
		}
	})
	out.helpers.Go(func() {
		defer close(f.done)
		for ended := false; !ended; f.flush(out) {
			select {
			case <-read:
				ended = true
			case <-time.After(flushEvery):
			}
		}
	})
	return f
}

// stop returns when nothing more will be sent. f may be nil.
func (f *logFeed) stop() {
	if f != nil {
		f.cancel()
		<-f.done
	}
}

func (f *logFeed) readAll(ctx context.Context, conn *caller.Conn, a output.Attempt) error {
	var group errgroup.Group
	if a.GetFinishedAt() != nil {
		group.SetLimit(1)
	}
	for _, kind := range output.Logs {
		group.Go(func() error {
			lines := &lineWriter{feed: f, kind: words.Of(kind)}
			defer lines.flush()
			steps := adapter.RenderLog(a.Task, kind, lines)
			return cmp.Or(f.read(ctx, steps, conn, a, kind), steps.Close())
		})
	}
	return group.Wait()
}

func (f *logFeed) read(
	ctx context.Context, w io.Writer, conn *caller.Conn, a output.Attempt, kind heddlev1.OutputKind,
) error {
	if runs.FindReceipt(a.Attempt, kind).GetSize() <= maxLogBytes {
		return output.Read(ctx, conn, w, a, kind, true)
	}
	f.mu.Lock()
	f.news.Cut = true
	f.mu.Unlock()
	end, err := output.Tail(ctx, conn, a, kind, maxLogBytes)
	if err == nil {
		_, err = w.Write(end)
	}
	return err
}

func (f *logFeed) add(line logLine) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.news.Lines = append(f.news.Lines, line)
	if len(f.news.Lines) > maxLogLines {
		f.news.Lines = f.news.Lines[1:]
		f.news.Cut = true
	}
}

func (f *logFeed) flush(out *stream) {
	f.mu.Lock()
	news := f.news
	f.news = logNews{}
	f.mu.Unlock()
	news.Keep = maxLogLines
	if news.Fresh || len(news.Lines) > 0 {
		out.send(update{Log: &news})
	}
}

// lineWriter feeds one output, line by line. A line that is too long goes on in the next.
type lineWriter struct {
	feed *logFeed
	kind string
	line []byte
}

func (l *lineWriter) Write(data []byte) (int, error) {
	for _, r := range data {
		// A byte from 0x80 to 0xbf is the middle of a character, which has at most three of them.
		if full := len(l.line) - maxLineBytes; r == '\n' || full >= 0 && r&0xc0 != 0x80 || full >= 3 {
			l.emit()
		}
		if r != '\n' {
			l.line = append(l.line, r)
		}
	}
	return len(data), nil
}

func (l *lineWriter) emit() {
	// A progress bar writes over itself, and its last state is what counts.
	line := bytes.TrimRight(l.line, "\r")
	l.feed.add(logLine{l.kind, plain.Text(string(line[bytes.LastIndexByte(line, '\r')+1:]))})
	l.line = l.line[:0]
}

func (l *lineWriter) flush() {
	if len(l.line) > 0 {
		l.emit()
	}
}
