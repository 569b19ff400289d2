package project

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// statCache remembers the versions of a workspace's files from one snapshot to the next.
type statCache struct {
	file  string // empty for none
	known tree.Records
}

func loadStatCache(dir, root string) statCache {
	if dir == "" {
		return statCache{}
	}
	file := statCacheFile(dir, root)
	return statCache{file, tree.LoadState[tree.Records](file)}
}

func statCacheFile(dir, root string) string {
	return filepath.Join(dir, digest.Of([]byte(root)).String())
}

// hashFiles finds the version of each of files, whose stamps were taken after start.
func hashFiles(
	ctx context.Context, root string, files []listed, cache statCache, start time.Time,
) (manifest.Changeset, error) {
	entries := make(manifest.Changeset, len(files))
	var missed atomic.Bool
	err := tree.InParallel(ctx, len(files), func(i int) (err error) {
		f := files[i]
		known := cache.known[f.path]
		if !known.VouchesFor(f.stamp) {
			missed.Store(true)
			if known.File, err = tree.HashFile(f.location(root), f.stamp.Kind()); err != nil {
				return unreadable(f.path, err)
			}
		}
		entries[i] = manifest.Entry{Path: f.path, After: known.File}
		return nil
	})
	if err != nil || cache.file == "" || !missed.Load() && len(files) == len(cache.known) {
		return entries, err
	}
	fresh := make(tree.Records, len(files))
	for i, f := range files {
		if f.stamp.SettledAt(start) {
			fresh[f.path] = tree.Record{File: entries[i].After, Stamp: f.stamp}
		}
	}
	if os.MkdirAll(filepath.Dir(cache.file), 0o700) == nil {
		_ = tree.SaveState(cache.file, &fresh) // Without the cache, the next snapshot is only slower.
	}
	return entries, nil
}
