// Package mask owns the hiding of secrets in output, and the search for them in
// files, before either leaves the host.
package mask

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

const (
	// MinLength is the size of the shortest secret that is masked. Shorter ones
	// would match ordinary output.
	MinLength = 8
	// Replacement stands for each unbroken run of secret bytes.
	Replacement = "***"
)

// Secrets is a set of values to hide. It is safe for concurrent use, and the
// zero value hides nothing.
type Secrets struct {
	values   []string
	patterns [][]byte
	sought   []telltale
}

// New returns a set that hides each value as it is, line by line, and escaped
// as JSON.
func New(values ...string) Secrets {
	var forms []string
	for _, value := range values {
		forms = append(forms, spellings(value)...)
	}
	slices.Sort(forms)
	s := Secrets{values: values}
	for _, form := range slices.Compact(forms) {
		s.patterns = append(s.patterns, []byte(form))
	}
	return s
}

// With returns the set with more values.
func (s Secrets) With(values ...string) Secrets {
	more := New(slices.Concat(s.values, values)...)
	more.sought = s.sought
	return more
}

// Values returns what the set was made of, for another process to hide.
func (s Secrets) Values() []string { return slices.Clone(s.values) }

// Hide returns text with the secrets replaced.
func (s Secrets) Hide(text string) string {
	var out strings.Builder
	w := s.Writer(&out)
	_, _ = w.Write([]byte(text)) // A Builder does not fail.
	_ = w.Close()
	return out.String()
}

// Writer returns a writer that hides secrets however they are split across
// writes. It holds back only what could be the start of one, until Close, which
// does not close to.
func (s Secrets) Writer(to io.Writer) io.WriteCloser {
	return &writer{patterns: s.patterns, to: to}
}

type writer struct {
	patterns [][]byte
	to       io.Writer
	// held is not written yet. Its first `covered` bytes are the end of a secret
	// that began before it.
	held    []byte
	covered int
	// masking says that the last thing written was a Replacement.
	masking bool
	out     []byte
}

type span struct{ start, end int }

func (w *writer) Write(p []byte) (int, error) {
	if len(w.patterns) == 0 {
		return w.to.Write(p)
	}
	w.held = append(w.held, p...)
	if err := w.release(w.undecided()); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) Close() error { return w.release(len(w.held)) }

// undecided returns the first offset at which a secret may have begun without
// having ended.
func (w *writer) undecided() int {
	first := len(w.held)
	for _, pattern := range w.patterns {
		for i := max(0, len(w.held)-len(pattern)+1); i < first; i++ {
			if w.held[i] == pattern[0] && bytes.HasPrefix(pattern, w.held[i:]) {
				first = i
			}
		}
	}
	return first
}

// release writes the first n held bytes.
func (w *writer) release(n int) error {
	w.out = w.out[:0]
	done := 0
	copyUpTo := func(end int) {
		if end > done {
			w.out = append(w.out, w.held[done:end]...)
			w.masking = false
			done = end
		}
	}
	for _, secret := range w.spans() {
		if secret.start >= n {
			break
		}
		copyUpTo(secret.start)
		if !w.masking {
			w.out = append(w.out, Replacement...)
			w.masking = true
		}
		done = max(done, secret.end)
	}
	copyUpTo(n)
	w.covered = max(done, w.covered) - n
	w.held = w.held[:copy(w.held, w.held[n:])]
	if len(w.out) == 0 {
		return nil
	}
	_, err := w.to.Write(w.out)
	return err
}

// spans returns where secrets lie in what is held, by start. They may overlap.
func (w *writer) spans() []span {
	var found []span
	if w.covered > 0 {
		found = append(found, span{0, w.covered})
	}
	for _, pattern := range w.patterns {
		for from := 0; ; from++ {
			i := bytes.Index(w.held[from:], pattern)
			if i < 0 {
				break
			}
			from += i
			found = append(found, span{from, from + len(pattern)})
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return found
}
