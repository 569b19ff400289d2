package mask

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// chunkBytes is how much of a file is in memory at once.
const chunkBytes = 128 << 10

// Secret is a value with the name under which its owner knows it.
type Secret struct {
	Name, Value string
	// Suspected says that nobody has called it a secret; only its name suggests it.
	Suspected bool
}

// Named returns the set with more secrets, which a Finder also looks for.
func (s Secrets) Named(secrets ...Secret) Secrets {
	var values []string
	sought := slices.Clone(s.sought)
	for _, secret := range secrets {
		values = append(values, secret.Value)
		for _, piece := range secret.telltales() {
			found := telltale{name: secret.Name}
			for _, form := range escapings(piece) {
				found.forms = append(found.forms, []byte(form))
			}
			sought = append(sought, found)
		}
	}
	s = s.With(values...)
	s.sought = sought
	return s
}

// telltales returns the texts that give the secret away in a file. They are fewer
// than those that are masked, because a false alarm here costs a task its work.
func (s Secret) telltales() []string {
	whole := strings.TrimSpace(s.Value)
	if len(whole) < MinLength || s.Suspected && isCommon(whole) {
		return nil
	}
	pieces := []string{whole}
	// A key may be indented, but its "BEGIN PRIVATE KEY" line is no secret.
	for line := range strings.Lines(whole) {
		line = strings.TrimSpace(line)
		if line != whole && looksRandom(line) {
			pieces = append(pieces, line)
		}
	}
	return pieces
}

// telltale is a secret or a line of one, in each of its spellings.
type telltale struct {
	name  string
	forms [][]byte
}

// Finder looks for named secrets in files. One goroutine uses it.
type Finder struct {
	sought []telltale
	// overlap is how much of one chunk a match in the next may need.
	overlap int
	buffer  []byte
}

// Finder returns nil if there is nothing to look for.
func (s Secrets) Finder() *Finder {
	if len(s.sought) == 0 {
		return nil
	}
	f := &Finder{sought: s.sought}
	for _, t := range s.sought {
		for _, form := range t.forms {
			f.overlap = max(f.overlap, len(form)-1)
		}
	}
	f.buffer = make([]byte, f.overlap+chunkBytes)
	return f
}

// Match is one secret, or one line of it, that a Finder has found.
type Match struct {
	// Name is the secret's.
	Name  string
	piece int
}

// Find reads content to its end, and returns what it holds, each once.
func (f *Finder) Find(content io.Reader) (found []Match, err error) {
	for kept := 0; ; {
		n, err := io.ReadFull(content, f.buffer[kept:])
		window := f.buffer[:kept+n]
		for i, t := range f.sought {
			match := Match{t.name, i}
			if !slices.Contains(found, match) &&
				slices.ContainsFunc(t.forms, func(form []byte) bool { return bytes.Contains(window, form) }) {
				found = append(found, match)
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		kept = copy(f.buffer, window[len(window)-f.overlap:])
	}
}
