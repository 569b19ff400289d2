package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// home is what the launches of one role have written to their own versions of the host's folders.
type home struct {
	dir    string
	layers []layer.Layer
	// folders counts those that were made in dir.
	folders int
	// policy is that of the latest launch.
	policy policy.Policy
	// cutOff says that a launch did not end by itself, and may have left half a download.
	cutOff bool
}

func homesDir(f folders) string { return f.path("homes") }

// homeDir is where the launches of a role have their home, at either level.
func homeDir(f folders, role launch.Role) string {
	return filepath.Join(homesDir(f), strconv.Itoa(int(role)))
}

func newHome(f folders, role launch.Role) *home { return &home{dir: homeDir(f, role)} }

func (h *home) newFolder() (string, error) {
	h.folders++
	dir := filepath.Join(h.dir, strconv.Itoa(h.folders))
	return dir, os.MkdirAll(dir, 0o700)
}

// layerFor returns the layer that takes the writes to root.
func (h *home) layerFor(root string) (layer.Layer, error) {
	if i := slices.IndexFunc(h.layers, func(l layer.Layer) bool { return l.Root == root }); i >= 0 {
		return h.layers[i], nil
	}
	dir, err := h.newFolder()
	if err != nil {
		return layer.Layer{}, err
	}
	h.layers = append(h.layers, layer.Layer{Root: root, Dir: dir})
	return h.layers[len(h.layers)-1], nil
}

func (h *home) isEmpty() bool {
	return !slices.ContainsFunc(h.layers, func(l layer.Layer) bool { return !l.IsEmpty() })
}

func (h *home) strays(p policy.Policy) (paths []string) {
	for _, l := range h.layers {
		paths = append(paths, l.Strays(p)...)
	}
	return paths
}

// keepCaches gives later attempts what was written to the build caches.
func (h *home) keepCaches(p policy.Policy, cache *pool.Cache) error {
	if h.cutOff || !slices.ContainsFunc(h.layers, func(l layer.Layer) bool { return l.HasCaches(p) }) {
		return nil
	}
	return cache.Change(func(files string) (err error) {
		for _, l := range h.layers {
			err = errors.Join(err, l.KeepCaches(p, files))
		}
		if err != nil {
			return fmt.Errorf("keep the build caches: %w", err)
		}
		return nil
	})
}

// keepRest moves all else to dir.
func (h *home) keepRest(dir string) error {
	err := layer.KeepRemovals(h.layers, dir)
	for _, l := range h.layers {
		err = errors.Join(err, l.KeepAll(dir))
	}
	if err != nil {
		return fmt.Errorf("keep what setup wrote to its home: %w", err)
	}
	return nil
}

func (h *home) remove() error { return disk.RemoveAll(h.dir) }

// isCutOff reports whether a command did not end by itself, and so may have left half a download.
func isCutOff(result supervise.Result) bool {
	return result.Ending != supervise.Exited && result.Ending != supervise.Started
}
