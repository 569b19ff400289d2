package worktree

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
)

// statCache remembers the versions of a workspace's files from one snapshot to the next.
type statCache struct {
	file  string // empty for none
	known records
}

func loadStatCache(dir, root string) statCache {
	if dir == "" {
		return statCache{}
	}
	file := filepath.Join(dir, digest.Of([]byte(root)).String())
	return statCache{file, loadState[records](file)}
}

// hashFiles finds the version of each of files, whose stamps were taken after start.
func hashFiles(ctx context.Context, root string, files []listed, cache statCache, start time.Time) (manifest.Changeset, error) {
	entries := make(manifest.Changeset, len(files))
	var missed atomic.Bool
	err := inParallel(ctx, len(files), func(i int) (err error) {
		f := files[i]
		known := cache.known[f.path]
		if !known.vouchesFor(f.stamp) {
			missed.Store(true)
			if known.file, err = hashFile(root+"/"+f.path, f.stamp.kind()); err != nil {
				return unreadable(f.path, err)
			}
		}
		entries[i] = manifest.Entry{Path: f.path, After: known.file}
		return nil
	})
	if err != nil || cache.file == "" || !missed.Load() && len(files) == len(cache.known) {
		return entries, err
	}
	fresh := make(records, len(files))
	for i, f := range files {
		if f.stamp.settledAt(start) {
			fresh[f.path] = record{file: entries[i].After, stamp: f.stamp}
		}
	}
	if os.MkdirAll(filepath.Dir(cache.file), 0o700) == nil {
		_ = saveState(cache.file, &fresh) // Without the cache, the next snapshot is only slower.
	}
	return entries, nil
}
