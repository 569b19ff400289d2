package standin

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// Store is the folder with the caches that last. Commands share each, as they would on their
// host. A task may write only inside one, so each entry of the store is a folder that the runner put there.
type Store string

func (s Store) at(cache string) string { return filepath.Join(string(s), url.PathEscape(cache)) }

// caches returns the host's paths of those that it has.
func (s Store) caches() (paths []string) {
	for _, name := range namesIn(string(s)) {
		if path, err := url.PathUnescape(name); err == nil && filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// isCache reports whether path lasts as a whole, if it is reached from a real folder.
func (h *Home) isCache(path string) bool {
	return h.Policy.IsCache(path) && !h.ways[path] && !h.isTools(path)
}

// shareCommonCaches puts them in the store before anything is written to them, so that no task's work is lost there.
func (h *Home) shareCommonCaches() error {
	if h.IsAgents {
		return nil
	}
	h.Shared = append(h.Shared, h.Store.goModules())
	err := os.MkdirAll(h.Store.goModules(), 0o755)
	for _, path := range h.Habits.Common {
		if h.isCache(path) && h.Policy.Rules.At(path).Access == policy.Own && err == nil {
			h.need(filepath.Dir(path), filepath.Base(path))
			err = os.MkdirAll(h.Store.at(path), 0o755)
		}
	}
	return err
}

func (h *Home) isInstalled(path string) bool {
	return slices.ContainsFunc(h.Habits.Installed, func(dir string) bool { return policy.Within(path, dir) })
}

// placeCache leaves out one that is in no store yet. The host's would be read-only, which few programs bear.
func (h *Home) placeCache(path string, inSetup bool) error {
	stored := h.Store.at(path)
	switch {
	case kindOf(stored) != folder:
		if h.isInstalled(path) || kindOf(h.source(path, inSetup)) == file {
			return h.mirror(path, inSetup)
		}
		return nil
	case !h.IsAgents:
		h.Shared = append(h.Shared, stored)
		fallthrough
	case h.isInstalled(path):
		return os.Symlink(stored, h.At(path))
	case !fits(stored, largestCache):
		return nil
	}
	root, err := os.OpenRoot(stored)
	if err != nil {
		return nil // A task has taken its mode away.
	}
	defer root.Close()
	return copyFolder(root, ".", h.At(path))
}

// NewCaches returns the host's paths of the caches that launches have begun in the Home.
func (h *Home) NewCaches() (paths []string) {
	h.walk(func(path string, entry fs.DirEntry) bool {
		if !h.isCache(path) {
			return h.Policy.HoldsCache(path) || h.Policy.IsCache(path)
		}
		// What starts with a dot is a lock or half a download.
		isPartial := h.isInstalled(path) && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && !isPartial && !slices.Contains(h.Habits.Scratch, path) {
			paths = append(paths, path)
		}
		return false
	})
	return paths
}

// Keep moves new caches to the store, and leaves links. Of two attempts that began one, the first to end wins.
func (h *Home) Keep(caches []string) error {
	for _, path := range caches {
		stored := h.Store.at(path)
		if kindOf(stored) != absent {
			continue
		}
		err := errors.Join(os.Chmod(filepath.Dir(h.At(path)), 0o755), os.Chmod(h.At(path), 0o755))
		if err == nil {
			err = os.Rename(h.At(path), stored)
		}
		switch {
		case errors.Is(err, syscall.EXDEV): // The next launch fills it.
			err = os.Mkdir(stored, 0o755)
		case errors.Is(err, syscall.ENAMETOOLONG):
			err = nil
		case err == nil:
			err = os.Symlink(stored, h.At(path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
