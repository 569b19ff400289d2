package web

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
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
	// Open are the lines that have no end yet. They come last, and take the place of the last news'.
	Open []logLine `json:"open"`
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
	// writers hold the open lines, and changed says that one of them was written to since the last news.
	writers []*lineWriter
	changed bool
}

func feedLog(out *stream, conn *caller.Conn, a output.Attempt) *logFeed {
	ctx, cancel := context.WithCancel(out.ctx)
	f := &logFeed{attempt: a.GetId(), cancel: cancel, done: make(chan struct{}), news: logNews{Fresh: true}}
	read := make(chan struct{})
	out.helpers.Go(func() {
		defer close(read)
		if err := f.readAll(ctx, conn, a); err != nil && ctx.Err() == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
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
	open := func(kind heddlev1.OutputKind) io.WriteCloser { return f.newWriter(words.Of(kind)) }
	reader := output.LogReader{Conn: conn, Attempt: a, Follow: true, Last: maxLogBytes, Open: open}
	f.mu.Lock()
	f.news.Cut = reader.Cuts()
	f.mu.Unlock()
	return reader.Read(ctx)
}

func (f *logFeed) newWriter(kind string) *lineWriter {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writers = append(f.writers, &lineWriter{feed: f, kind: kind})
	return f.writers[len(f.writers)-1]
}

// add needs the lock.
func (f *logFeed) add(line logLine) {
	f.news.Lines = append(f.news.Lines, line)
	if len(f.news.Lines) > maxLogLines {
		f.news.Lines = f.news.Lines[1:]
		f.news.Cut = true
	}
}

// take returns what the browser has yet to hear, if there is anything.
func (f *logFeed) take() (_ logNews, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	news := f.news
	news.Keep = maxLogLines
	for _, w := range f.writers {
		if line := w.shown(); line.Text != "" {
			news.Open = append(news.Open, line)
		}
	}
	found = news.Fresh || f.changed || len(news.Lines) > 0
	f.news = logNews{}
	f.changed = false
	return news, found
}

func (f *logFeed) flush(out *stream) {
	if news, found := f.take(); found {
		out.send(update{Log: &news})
	}
}

// lineWriter feeds one output, line by line. A line that is too long goes on in the next. The
// feed's lock guards it.
type lineWriter struct {
	feed *logFeed
	kind string
	line []byte
	// returned says that a carriage return has followed the line.
	returned bool
}

func (l *lineWriter) Write(data []byte) (int, error) {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	l.feed.changed = true
	for _, b := range data {
		l.put(b)
	}
	return len(data), nil
}

func (l *lineWriter) put(b byte) {
	switch full := len(l.line) - maxLineBytes; {
	case b == '\r':
		l.returned = true
		return
	case b == '\n':
		l.emit()
		return
	case l.returned: // A progress bar writes over itself, and its last state is what counts.
		l.line = l.line[:0]
		l.returned = false
	// A byte from 0x80 to 0xbf is the middle of a character, which has at most three of them.
	case full >= 0 && b&0xc0 != 0x80 || full >= 3:
		l.emit()
	}
	l.line = append(l.line, b)
}

func (l *lineWriter) shown() logLine { return logLine{l.kind, plain.Text(string(l.line))} }

func (l *lineWriter) emit() {
	l.feed.add(l.shown())
	l.line = l.line[:0]
	l.returned = false
}

func (l *lineWriter) Close() error {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	if len(l.line) > 0 {
		l.emit()
	}
	return nil
}
