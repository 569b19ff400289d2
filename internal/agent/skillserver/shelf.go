// Package skillserver owns how an agent reaches skills: the three MCP tools, what
// the agent has loaded, the socket on which a runner serves them, and the bridge
// from a tool's stdio to that socket.
package skillserver

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/core/skills"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxLoadedBytes is how much one agent may have loaded at a time.
const maxLoadedBytes = 128 << 20

// Library is where skills come from. A *catalog.Catalog is one.
type Library interface {
	// Search may return some matches together with an error.
	Search(ctx context.Context, query string, limit int) ([]*heddlev1.Skill, error)
	// Read returns nil for an unknown name, and otherwise what skills.Check accepts.
	Read(ctx context.Context, name string) (*catalog.Skill, error)
}

// Shelf holds the skills that one agent has loaded. A skill stays as it was
// loaded until it is dropped, whatever happens to the library.
type Shelf struct {
	Library Library
	// Dir is an existing folder, into which skills' files are written.
	Dir string
	// Note, if set, is told of every load and drop, in order. It must be quick.
	Note func(skill *heddlev1.SkillUse, dropped bool)

	mu     sync.Mutex
	loaded map[string]*Loaded
	bytes  int64
}

// Loaded is a skill on a Shelf.
type Loaded struct {
	*catalog.Skill
	// Folder holds its files. It is empty if the main file is the only one, or if
	// they could not be written.
	Folder string
}

// Load returns the named skill, or nil if there is none.
func (s *Shelf) Load(ctx context.Context, name string) (*Loaded, error) {
	return s.load(ctx, name, true)
}

// load notes a skill that is loaded already only if its instructions are read again.
func (s *Shelf) load(ctx context.Context, name string, instructions bool) (*Loaded, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	loaded, held := s.loaded[skills.Key(name)]
	if !held {
		skill, err := s.Library.Read(ctx, name)
		if skill == nil {
			return nil, err
		}
		if s.bytes+skill.Entry.GetSize() > maxLoadedBytes {
			return nil, fmt.Errorf("the loaded skills would pass the limit of %d MiB; drop one first", maxLoadedBytes>>20)
		}
		loaded = &Loaded{Skill: skill}
		// Without a folder, the files can still be read through the tool.
		if len(skill.GetFiles()) > 1 && writeOut(s.Dir, skill.SkillBundle) == nil {
			loaded.Folder = filepath.Join(s.Dir, skill.GetName())
		}
		if s.loaded == nil {
			s.loaded = map[string]*Loaded{}
		}
		s.loaded[skills.Key(name)], s.bytes = loaded, s.bytes+skill.Entry.GetSize()
	}
	if s.Note != nil && (instructions || !held) {
		s.Note(loaded.Use(), false)
	}
	return loaded, nil
}

// drop reports whether the skill was loaded. Its files stay, since a script may be running.
func (s *Shelf) drop(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	loaded, held := s.loaded[skills.Key(name)]
	if held {
		delete(s.loaded, skills.Key(name))
		s.bytes -= loaded.Entry.GetSize()
		if s.Note != nil {
			s.Note(loaded.Use(), true)
		}
	}
	return held
}

// writeOut goes through a Root, because the agent can put links into dir.
func writeOut(dir string, bundle *heddlev1.SkillBundle) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.RemoveAll(bundle.GetName()); err != nil {
		return err
	}
	for _, file := range bundle.GetFiles() {
		name, mode := path.Join(bundle.GetName(), file.GetPath()), os.FileMode(0o644)
		if file.GetExecutable() {
			mode = 0o755
		}
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, file.GetContent(), mode); err != nil {
			return err
		}
	}
	return nil
}
