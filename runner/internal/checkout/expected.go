package checkout

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// expected is what a tree should hold: its head, with a change on top.
type expected struct {
	head    tree.Records
	changed map[string]manifest.Entry
	folders map[string]bool
}

func (c *Checkout) expect(change manifest.Changeset) expected {
	e := expected{head: c.state.head, changed: make(map[string]manifest.Entry, len(change)), folders: map[string]bool{}}
	for _, entry := range change {
		e.changed[entry.Path] = entry
	}
	for path := range e.paths {
		tree.AddParents(e.folders, path)
	}
	return e
}

// paths yields each file once.
func (e expected) paths(yield func(string) bool) {
	for path := range e.head {
		if _, changed := e.changed[path]; !changed && !yield(path) {
			return
		}
	}
	for path, entry := range e.changed {
		if entry.After.Exists() && !yield(path) {
			return
		}
	}
}

// record has no File where there should be none.
func (e expected) record(path string) tree.Record {
	if entry, changed := e.changed[path]; changed {
		return tree.Record{File: entry.After}
	}
	return e.head[path]
}

func (e expected) has(path string) bool { return e.folders[path] || e.record(path).File.Exists() }

// visitor is shown a path that is not expected, and may remove it.
type visitor func(path string, st tree.Stamp) (descend bool, err error)

// compare returns, sorted, the expected files that are not as they should be.
// All else but the repository goes to visit, outermost first.
func (c *Checkout) compare(ctx context.Context, e expected, visit visitor) ([]difference, error) {
	var wrong []difference
	root := c.Dir()
	present := make([]string, 0, len(e.head))
	err := tree.Walk(ctx, root, func(path string, st tree.Stamp) (bool, error) {
		want := e.record(path)
		switch {
		case path == ".git":
		case st.IsFile() && want.File.Exists():
			present = append(present, path)
			if d := (difference{path, st}); !c.holds(d, want) {
				wrong = append(wrong, d)
			}
		case st.Kind() == tree.Directory && e.folders[path]:
			return true, grant(root+"/"+path, st, 0o500)
		default:
			return visit(path, st)
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	if len(e.changed) > 0 || len(present) < len(e.head) {
		slices.Sort(present)
		for path := range e.paths {
			if _, found := slices.BinarySearch(present, path); !found {
				wrong = append(wrong, difference{path: path})
			}
		}
	}
	return sortByPath(wrong), nil
}

// enter readies a folder for a walk to descend into it, if one can. That includes
// the .git of a repository that setup has cloned.
func (c *Checkout) enter(path string, st tree.Stamp) bool {
	full := c.Dir() + "/" + path
	return st.Kind() == tree.Directory && reachable(full) && grant(full, st, 0o500) == nil
}

// restore makes paths what they are expected to be. blobs must have those files.
func (c *Checkout) restore(ctx context.Context, e expected, paths []string, blobs blob.Source) error {
	var files manifest.Changeset
	for _, path := range paths {
		want := e.record(path).File
		inTheWay, st, err := tree.NewFolderCheck(c.Dir()).Obstacle(path)
		if err == nil && inTheWay == "" {
			err = c.remove(path)
		} else if err == nil && st.Exists() && want.Exists() {
			err = c.remove(inTheWay)
		}
		if err != nil {
			return fmt.Errorf("put %s back: %w", manifest.Quote(path), err)
		}
		if want.Exists() {
			files = append(files, manifest.Entry{Path: path, After: want, Private: e.changed[path].Private})
		}
	}
	files.Sort()
	if err := tree.CreateFiles(ctx, c.Dir(), files, blobs); err != nil {
		return err
	}
	// With a new time, make would take a file for edited.
	for _, f := range files {
		if was := e.record(f.Path).Stamp; was.Exists() && f.After.Kind != tree.Symlink {
			full := c.Dir() + "/" + f.Path
			if err := os.Chtimes(full, time.Time{}, time.Unix(0, was.Mtime)); err != nil {
				return err
			}
			if err := os.Chmod(full, os.FileMode(was.Perm())); err != nil {
				return err
			}
		}
	}
	return nil
}

// remove deletes a path of the tree, even from a folder that was made read-only.
func (c *Checkout) remove(path string) error { return removeBelow(c.Dir(), path) }

func removeBelow(root, path string) error {
	if err := unlockParent(root, path); err != nil {
		return err
	}
	return disk.RemoveAll(root + "/" + path)
}

// removeIfEmpty reports whether it has removed the folder.
func (c *Checkout) removeIfEmpty(folder string) bool {
	return unlockParent(c.Dir(), folder) == nil && os.Remove(c.Dir()+"/"+folder) == nil
}

func unlockParent(root, path string) error {
	parent := root
	for folder := range manifest.Parents(path) {
		parent = root + "/" + folder
	}
	st, err := tree.Lstat(parent)
	if err != nil || !st.Exists() {
		return err
	}
	return grant(parent, st, 0o700)
}

func pathsOf(found []difference) []string {
	paths := make([]string, len(found))
	for i, d := range found {
		paths[i] = d.path
	}
	return paths
}

// outermost names each of paths by the outermost folder above it that is not expected,
// with a slash at its end. The result is sorted, and has each name once.
func (e expected) outermost(found []difference) []string {
	names := make([]string, len(found))
	for i, d := range found {
		names[i] = d.path
		if d.stamp.Kind() == tree.Directory {
			names[i] += "/"
		}
		for parent := range manifest.Parents(d.path) {
			if !e.folders[parent] {
				names[i] = parent + "/"
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
