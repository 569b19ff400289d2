package standin

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// stamp differs once an entry has been changed. That of a folder does not cover what is in it.
type stamp struct {
	mode              fs.FileMode
	size              int64
	modified, changed time.Time
}

func stampOf(entry fs.DirEntry) stamp {
	info, err := entry.Info()
	switch {
	case err != nil:
		return stamp{}
	case info.IsDir():
		return stamp{mode: info.Mode()}
	}
	return stamp{info.Mode(), info.Size(), info.ModTime(), changeTime(info)}
}

// walk calls visit with the host's path of each entry, and enters a folder if it returns true.
func (h *Home) walk(visit func(path string, entry fs.DirEntry) (enter bool)) {
	_ = filepath.WalkDir(h.Dir, func(at string, entry fs.DirEntry, err error) error {
		if err == nil && at != h.Dir && !visit(strings.TrimPrefix(at, h.Dir), entry) && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}

// survey does not look into caches, nor into what was added since Build.
func (h *Home) survey() map[string]stamp {
	found := map[string]stamp{}
	h.walk(func(path string, entry fs.DirEntry) bool {
		found[path] = stampOf(entry)
		_, wasMade := h.made[path]
		return !h.isCache(path) && (wasMade || h.made == nil)
	})
	return found
}

// IsSpotless reports whether the Home is as it was built.
func (h *Home) IsSpotless() bool { return maps.Equal(h.survey(), h.made) }

// maxStrays is as many as a message can use.
const maxStrays = 20

// Strays lists the files that launches wrote or removed, and may have meant to last.
func (h *Home) Strays() (paths []string) {
	matters := func(path string) bool { return !h.Policy.MayVanish(path) && !slices.Contains(h.Lent, path) }
	missing := maps.Clone(h.made)
	h.walk(func(path string, entry fs.DirEntry) bool {
		delete(missing, path)
		if !matters(path) {
			return false
		}
		if !entry.IsDir() && stampOf(entry) != h.made[path] && len(paths) < maxStrays {
			paths = append(paths, path)
		}
		return true
	})
	for path, made := range missing {
		if !made.mode.IsDir() && policy.Within(path, h.Policy.Home) && matters(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths[:min(len(paths), maxStrays)]
}

// DropCopies removes the copies that no launch has changed, so that later Homes have the host's.
func (h *Home) DropCopies() (err error) {
	for path, now := range h.survey() {
		if now.mode.IsRegular() && now == h.made[path] {
			err = errors.Join(err, os.Remove(h.At(path)))
		}
	}
	return err
}
