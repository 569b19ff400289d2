package services

import (
	"bytes"
	"io"
	"sync"

	"github.com/heddle-run/heddle/runner/internal/logs"
)

// sharedLog lets several services write to one log, each on lines of its own.
type sharedLog struct {
	mu sync.Mutex
	to io.Writer
	// unfinished is the prefix of the last line, if that has not ended.
	unfinished string
}

// prefixed returns a writer whose lines start with prefix.
func (l *sharedLog) prefixed(prefix string) io.Writer {
	return logs.WriterFunc(func(text []byte) {
		l.mu.Lock()
		defer l.mu.Unlock()
		var out []byte
		for line := range bytes.Lines(text) {
			if l.unfinished != "" && l.unfinished != prefix {
				out = append(out, '\n')
			}
			if l.unfinished != prefix {
				out = append(out, prefix...)
			}
			out = append(out, line...)
			l.unfinished = prefix
			if bytes.HasSuffix(line, []byte("\n")) {
				l.unfinished = ""
			}
		}
		_, _ = l.to.Write(out) // Sealing the log reports a failure.
	})
}

func (l *sharedLog) endLine() {
	if l.unfinished != "" {
		_, _ = io.WriteString(l.prefixed(l.unfinished), "\n")
	}
}
