package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// steering undoes what launches do to git's hooks and settings in a direct workspace, since
// Landlock can keep nothing read-only inside what may be written. Its zero value is ready.
type steering struct {
	mu sync.Mutex
	// watched is shared by the slots, so that none takes for the user's what another's task has just written.
	watched map[string]*watchedPath
}

type watchedPath struct {
	before   contents
	watchers int
}

// watch returns what to call when the launch has ended.
func (s *steering) watch(p policy.Policy, f *findings) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched == nil {
		s.watched = map[string]*watchedPath{}
	}
	var paths []string
	for _, rule := range p.Rules {
		if rule.Access != policy.Guard {
			continue
		}
		if s.watched[rule.Path] == nil {
			s.watched[rule.Path] = &watchedPath{before: readContents(rule.Path)}
		}
		s.watched[rule.Path].watchers++
		paths = append(paths, rule.Path)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, path := range paths {
			s.release(path, f)
		}
	}
}

func (s *steering) release(path string, f *findings) {
	w := s.watched[path]
	w.watchers--
	if w.watchers == 0 {
		delete(s.watched, path)
	}
	if parent, _ := filepath.EvalSymlinks(filepath.Dir(path)); parent != filepath.Dir(path) {
		f.fail(fmt.Errorf("the task moved %s, which decides what your git runs; look at it before you run git", path))
		return
	}
	if maps.Equal(readContents(path), w.before) {
		return
	}
	f.undoSteering([]string{path})
	if err := w.before.restore(path); err != nil {
		f.fail(fmt.Errorf("put back %s, which the task changed: %w", path, err))
	}
	f.fail(fmt.Errorf("the task removed %s, which decides what your git runs, so that was put back", path))
}

// contents maps the paths at and below one, from there, to what they hold.
type contents map[string]content

type content struct {
	mode fs.FileMode
	// text is that of a file or symlink.
	text string
}

// maxSteering bounds the files that are read, since a task may have made them.
const maxSteering = 64 << 20

func readContents(top string) contents {
	c := contents{}
	left := int64(maxSteering)
	_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(path)
		if err != nil {
			return nil
		}
		found := content{mode: info.Mode()}
		if info.Mode().Type() == fs.ModeSymlink {
			found.text, _ = os.Readlink(path)
		} else if left -= info.Size(); info.Mode().IsRegular() && left > 0 {
			found.text = readStart(path, info.Size())
		}
		c["."+path[len(top):]] = found
		return nil
	})
	return c
}

func readStart(path string, size int64) string {
	file, err := tree.OpenContent(path, tree.Regular)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, size))
	return string(text)
}

// restore writes them where nothing is.
func (c contents) restore(top string) error {
	root, err := os.OpenRoot(filepath.Dir(top))
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range slices.Sorted(maps.Keys(c)) {
		name := filepath.Join(filepath.Base(top), path)
		switch saved := c[path]; saved.mode.Type() {
		case fs.ModeDir:
			err = errors.Join(err, root.Mkdir(name, saved.mode.Perm()))
		case fs.ModeSymlink:
			err = errors.Join(err, root.Symlink(saved.text, name))
		case 0:
			err = errors.Join(err, root.WriteFile(name, []byte(saved.text), saved.mode.Perm()))
		}
	}
	return err
}
