package logs

import (
	"io"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// WriterFunc is a writer that cannot fail.
type WriterFunc func([]byte)

func (f WriterFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

// Head keeps the first Limit bytes that are written to it.
type Head struct {
	Limit int
	// Cut says that there were more.
	Cut  bool
	kept strings.Builder
}

func (h *Head) Write(p []byte) (int, error) {
	room := min(len(p), h.Limit-h.kept.Len())
	h.kept.Write(p[:room])
	h.Cut = h.Cut || room < len(p)
	return len(p), nil
}

func (h *Head) String() string { return h.kept.String() }

// Tail keeps the masked end of one launch's output, where a Log has that of all.
type Tail struct {
	kept   []byte
	masked io.WriteCloser
}

// NewTail returns a Tail that keeps enough for an excerpt.
func NewTail(secrets mask.Secrets) *Tail {
	const keep = 2 * fault.MaxExcerpt
	t := &Tail{}
	t.masked = secrets.Writer(WriterFunc(func(p []byte) {
		t.kept = append(t.kept, p...)
		if len(t.kept) > 2*keep {
			t.kept = slices.Delete(t.kept, 0, len(t.kept)-keep)
		}
	}))
	return t
}

func (t *Tail) Write(p []byte) (int, error) { return t.masked.Write(p) }

// End may be called once the output is complete.
func (t *Tail) End() string {
	_ = t.masked.Close() // Its writer does not fail.
	return string(t.kept)
}
