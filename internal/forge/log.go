package forge

import (
	"context"
	"io"
	"strings"

	"github.com/heddle-run/heddle/internal/text/plain"
)

// maxLogBytes is how much of a log's end an agent gets.
const maxLogBytes = 16 << 10

type logKey struct{}

// forLog marks the requests for a log, of which the site keeps only the end.
func forLog(ctx context.Context) context.Context { return context.WithValue(ctx, logKey{}, true) }

func isLog(ctx context.Context) bool { return ctx.Value(logKey{}) != nil }

// logEnd keeps the last of what is written to it, with room for the colours that will be removed.
type logEnd []byte

func (e *logEnd) Write(p []byte) (int, error) {
	*e = append(*e, p...)
	*e = (*e)[max(0, len(*e)-4*maxLogBytes):]
	return len(p), nil
}

func readEnd(r io.Reader) ([]byte, error) {
	var end logEnd
	_, err := io.Copy(&end, r)
	return end, err
}

// lastLines returns the end of a log as plain text.
func lastLines(log string) string {
	log = strings.TrimSpace(plain.Text(log))
	if len(log) <= maxLogBytes {
		return log
	}
	log = log[len(log)-maxLogBytes:]
	if _, whole, ok := strings.Cut(log, "\n"); ok {
		return whole
	}
	return strings.ToValidUTF8(log, "")
}
