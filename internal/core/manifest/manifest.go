// Package manifest owns trees of files and the changes between them as values:
// their encoding, and the rules that a change must keep in order to land. It
// does no I/O.
package manifest

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Manifest holds all files of one tree. The zero value is an empty tree. Any
// number of goroutines may read it, but Apply needs it alone.
type Manifest struct {
	files map[string]File
	trees []digest.Digest

	buildShape sync.Once
	shape      *shape
}

// Get returns the file at path, which is absent for a folder too.
func (m *Manifest) Get(path string) File { return m.files[path] }

// All yields every file, in no particular order.
func (m *Manifest) All() iter.Seq2[string, File] { return maps.All(m.files) }

// Len returns the number of files.
func (m *Manifest) Len() int { return len(m.files) }

// Clone returns a copy that changes independently.
func (m *Manifest) Clone() *Manifest { return &Manifest{files: maps.Clone(m.files), trees: m.trees} }

// Trees returns the tree blobs that m was loaded from.
func (m *Manifest) Trees() []digest.Digest { return slices.Clone(m.trees) }

// Apply makes the change c, or none of it if a Before does not match.
func (m *Manifest) Apply(c Changeset) error {
	if stale := m.stale(c); len(stale) > 0 {
		return fmt.Errorf("%s: %s", faultStale, List(stale))
	}
	if m.shape != nil {
		m.shape.add(m.shapeChange(c))
	}
	if m.files == nil {
		m.files = make(map[string]File, len(c))
	}
	for _, e := range c {
		if e.After.Exists() {
			m.files[e.Path] = e.After
		} else {
			delete(m.files, e.Path)
		}
	}
	return nil
}

func (m *Manifest) stale(c Changeset) (paths []string) {
	for _, e := range c {
		if m.files[e.Path] != e.Before {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// Readlink looks up the symlinks of m. One whose target cannot be read leads
// to "/", so that a scope through it is refused rather than trusted.
func (m *Manifest) Readlink(read ReadBlobs) scope.Readlink {
	return func(path string) (string, bool) {
		f := m.files[path]
		if f.Kind != heddlev1.FileKind_FILE_KIND_SYMLINK {
			return "", false
		}
		targets, err := read([]digest.Digest{f.Digest})
		if err != nil || len(targets) != 1 {
			return "/", true
		}
		return string(targets[0]), true
	}
}
