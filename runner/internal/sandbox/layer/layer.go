package layer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// Layer is the folder Dir, which has what a launch wrote at and below the path Root.
type Layer struct{ Root, Dir string }

// walk calls visit with each entry's path as the launch knew it, and with where it lies.
func (l Layer) walk(visit func(path, at string, entry fs.DirEntry) error) error {
	_ = os.Chmod(l.Dir, 0o700)
	return filepath.WalkDir(l.Dir, func(at string, entry fs.DirEntry, err error) error {
		if err != nil || at == l.Dir {
			return nil // What cannot be read is not kept.
		}
		return visit(filepath.Join(l.Root, strings.TrimPrefix(at, l.Dir)), at, entry)
	})
}

// IsEmpty reports whether the launch wrote nothing.
func (l Layer) IsEmpty() bool {
	entries, err := os.ReadDir(l.Dir)
	return err == nil && len(entries) == 0
}

// KeepCaches moves what was written to the policy's caches into store, which mirrors the host's paths.
func (l Layer) KeepCaches(p policy.Policy, store string) error {
	return l.keep(store, p.IsCache, p.HoldsCache)
}

// KeepAll is KeepCaches for everything.
func (l Layer) KeepAll(store string) error {
	return l.keep(store, func(string) bool { return true }, nil)
}

func (l Layer) keep(store string, wanted, holdsWanted func(string) bool) error {
	return l.walk(func(path, at string, entry fs.DirEntry) error {
		if wanted(path) {
			if err := makeFolders(store, filepath.Dir(path)); err != nil {
				return err
			}
			if err := move(at, filepath.Join(store, path)); err != nil {
				return err
			}
		} else if holdsWanted(path) {
			return nil
		}
		return skip(entry)
	})
}

// HasCaches reports whether KeepCaches would move anything.
func (l Layer) HasCaches(p policy.Policy) (found bool) {
	_ = l.walk(func(path, _ string, entry fs.DirEntry) error {
		switch {
		case p.IsCache(path):
			found = true
			return fs.SkipAll
		case p.HoldsCache(path):
			return nil
		}
		return skip(entry)
	})
	return found
}

// maxStrays is as many as a message can use.
const maxStrays = 20

// Strays lists the files that the launch wrote or removed, and may have meant to last.
func (l Layer) Strays(p policy.Policy) (paths []string) {
	_ = l.walk(func(path, at string, entry fs.DirEntry) error {
		switch {
		case len(paths) == maxStrays:
			return fs.SkipAll
		case p.MayVanish(path), slices.Contains(p.Files, path):
			return skip(entry)
		case !entry.IsDir():
			paths = append(paths, path)
		case isOpaque(at) && hasEntries(path): // It was removed, and made again.
			paths = append(paths, path)
			return fs.SkipDir
		}
		return nil
	})
	return paths
}

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// maxRewritten is the size of the largest file that Rewrite looks at.
const maxRewritten = 1 << 20

// Rewrite passes the content of each small file through edit.
func (l Layer) Rewrite(edit func([]byte) []byte) error {
	return l.walk(func(_, at string, entry fs.DirEntry) error { return rewrite(at, entry, edit) })
}

func rewrite(at string, entry fs.DirEntry, edit func([]byte) []byte) error {
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxRewritten {
		return nil
	}
	_ = os.Chmod(at, info.Mode().Perm()|0o600)
	defer func() { _ = os.Chmod(at, info.Mode().Perm()) }()
	content, err := os.ReadFile(at)
	if edited := edit(content); err == nil && !slices.Equal(edited, content) {
		err = os.WriteFile(at, edited, 0)
	}
	return err
}

// Conceal takes out the credentials that a launch had under the rules given, and that others have not.
// A file is copied into the layer as soon as anything about it is changed, even its mode.
func (l Layer) Conceal(given, others policy.Rules, scrub func([]byte) []byte) error {
	return l.walk(func(path, at string, entry fs.DirEntry) error {
		switch access := others.At(path).Access; {
		case access == given.At(path).Access:
		case access == policy.Replace:
			return rewrite(at, entry, scrub)
		case access == policy.Hide && given.At(path).Access == policy.Own:
			if err := disk.RemoveAll(at); err != nil {
				return err
			}
			return skip(entry)
		}
		return nil
	})
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}
