package checkout

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file reads a tree while its task is at work in it. Unlike Collect, it changes nothing, and
// opens each file through an os.Root, since a folder may become a symlink at any moment.

// The most that a glance returns.
const (
	MaxGlanceFiles = 5000
	MaxGlanceBytes = 8 << 20
)

// ErrTooMuchToGlance is the error for more than that.
var ErrTooMuchToGlance = fmt.Errorf("they are over the limit of %d files or %d MiB; look again when the task has ended",
	MaxGlanceFiles, MaxGlanceBytes>>20)

// Glance returns what differs from the head by now, in any scope, and the new content. It leaves
// out what is ignored, declared or setup's, and a file that cannot be read just then.
func (c *Checkout) Glance(ctx context.Context, opts CollectOptions) (manifest.Changeset, map[digest.Digest][]byte, error) {
	defer c.rest()
	if err := c.recall(ctx); err != nil {
		return nil, nil, err
	}
	root, err := os.OpenRoot(c.Dir())
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	open := within(root)
	found := slices.DeleteFunc(c.suspects(ctx, opts), func(d difference) bool {
		return c.keyFor(d.path, opts) != "" || c.state.Included[d.path] || manifest.CheckPath(d.path) != nil ||
			slices.ContainsFunc(c.versionsBefore(d.path), func(r tree.Record) bool { return d.matches(open, r) })
	})
	if found, _, err = c.splitIgnored(ctx, found, opts.Writes); err != nil {
		return nil, nil, err
	}
	var changes manifest.Changeset
	contents, room := map[digest.Digest][]byte{}, int64(MaxGlanceBytes)
	for _, d := range found {
		e := manifest.Entry{Path: d.path, Before: c.state.head[d.path].File}
		if d.stamp.Exists() {
			content, err := d.read(open, room+1)
			if err != nil {
				continue
			}
			room -= int64(len(content))
			e.After = manifest.File{Kind: d.stamp.Kind(), Digest: digest.Of(content), Size: int64(len(content))}
			contents[e.After.Digest] = content
		}
		if e.After != e.Before {
			changes = append(changes, e)
		}
		if room < 0 || len(changes) > MaxGlanceFiles {
			return nil, nil, ErrTooMuchToGlance
		}
	}
	return changes, contents, ctx.Err()
}

// suspects lists, sorted, each file that is there and each of the head that is not.
func (c *Checkout) suspects(ctx context.Context, opts CollectOptions) (found []difference) {
	headFolders, skip := c.expect(nil).folders, slices.Concat(opts.Scratch, opts.Cache)
	present := make(map[string]bool, len(c.state.head))
	for pending := []string{""}; len(pending) > 0 && ctx.Err() == nil; pending = pending[1:] {
		entries, _ := tree.ReadFolder(c.Dir(), pending[0]) // It may be gone by now.
		for _, f := range entries {
			switch {
			case f.Stamp.IsFile():
				present[f.Path] = true
				found = append(found, difference{f.Path, f.Stamp})
			case f.Stamp.Kind() != tree.Directory || manifest.CheckPath(f.Path) != nil:
			case headFolders[f.Path] || !skip.Contains(f.Path):
				pending = append(pending, f.Path+"/")
			}
		}
	}
	for path := range c.state.head {
		if !present[path] {
			found = append(found, difference{path: path})
		}
	}
	return sortByPath(found)
}

// versionsBefore returns what a path may hold that is no work of the task's.
func (c *Checkout) versionsBefore(path string) (versions []tree.Record) {
	if r, known := c.state.head[path]; known {
		versions = append(versions, r)
	}
	if r, known := c.state.Marked[path]; known {
		versions = append(versions, r)
	}
	if r, known := c.made.Files[path]; known && !c.state.Overlaid[path] {
		versions = append(versions, r)
	}
	return versions
}
