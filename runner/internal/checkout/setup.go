package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file knows which files a workspace's setup made, so that every task and
// every check gets them just as it made them.

// maxKeptRoots bounds the paths that Move is told to keep, each of which it tries on every new file.
const maxKeptRoots = 1024

// Made is what the last setup left in the tree.
type Made struct {
	// Script is the setup that ran, and Inputs sums up what it ran on. It is for the caller to fill in.
	Script, Inputs string
	// Roots are the outermost paths that are setup's, each with whether it is a cache.
	Roots map[string]bool
	Files tree.Records
	// Folders has the permissions of each.
	Folders map[string]uint32
	Git     GitChanges
	// Special says that it also made what no checkout keeps, such as a FIFO or a socket.
	Special bool
}

// Loose returns the roots that lie outside the caches, sorted.
func (m Made) Loose() (roots []string) {
	for root, cached := range m.Roots {
		if !cached {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return roots
}

// Keep returns what Move has to spare for setup to be skipped.
func (m Made) Keep() (keep scope.Scope) {
	if len(m.Roots) > maxKeptRoots {
		return nil
	}
	for _, root := range slices.Sorted(maps.Keys(m.Roots)) {
		keep = append(keep, scope.Escape(root))
	}
	return keep
}

// Has reports whether setup made this very file or folder.
func (m Made) Has(file string) bool {
	_, isFile := m.Files[file]
	return isFile || m.hasFolder(file)
}

func (m Made) hasFolder(path string) bool {
	_, found := m.Folders[path]
	return found
}

// covers reports whether a path is one of the roots, or lies below one.
func (m Made) covers(file string) bool {
	for parent := range manifest.Parents(file) {
		if _, found := m.Roots[parent]; found {
			return true
		}
	}
	_, found := m.Roots[file]
	return found
}

// Made returns the record of the last setup that ended well, or the zero one.
func (c *Checkout) Made() Made { return c.made }

// SetMade keeps the record that RunSetup returned, for later attempts.
func (c *Checkout) SetMade(m Made) error {
	c.made = m
	return disk.Explain(tree.SaveState(c.path(madeFile), &c.made), c.dir)
}

// ForgetMade drops the record.
func (c *Checkout) ForgetMade() error {
	c.made = Made{}
	if err := os.Remove(c.path(madeFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// View is what a process is to find in the tree, beside what setup made.
type View struct {
	// Change is on top of the head.
	Change manifest.Changeset
	// Scopes has the task's. Before it has begun, only Cache is set.
	Scopes CollectOptions
	// Begun says that the task has had the tree.
	Begun bool
	// Blobs has the files of the head and of Change.
	Blobs blob.Source
}

// RunSetup calls run on a tree that holds the view and nothing else, so that what it
// makes depends on no earlier attempt. Whatever it does to the view's own files is
// undone, and edited names those. The rest of the tree comes back afterwards, unless
// setup has made that path.
func (c *Checkout) RunSetup(ctx context.Context, v View, run func() error) (_ Made, edited []string, err error) {
	defer c.rest()
	if err := c.ready(ctx); err != nil {
		return Made{}, nil, err
	}
	aside, old := c.shelf(setupShelf), c.made
	if err := c.ForgetMade(); err != nil {
		return Made{}, nil, err
	}
	// Even after a failure, since the task's artifacts may be on the shelf.
	var made Made
	var unlanded []difference
	defer func() { err = cmp.Or(err, c.afterSetup(aside, v.Scopes, made, unlanded)) }()

	if unlanded, err = c.clearForSetup(ctx, c.expect(v.Change), v, aside, old); err != nil {
		return Made{}, nil, fmt.Errorf("clear the folder for setup: %w", disk.Explain(err, c.dir))
	}
	gitBefore := c.readGitDir(ctx)
	c.rest()
	failure := run()
	ctx = context.WithoutCancel(ctx)
	err = c.ready(ctx)
	if failure != nil {
		return Made{}, nil, failure
	}
	if err == nil {
		made, edited, err = c.recordSetup(ctx, c.expect(v.Change), v)
	}
	if err != nil {
		return Made{}, nil, fmt.Errorf("note what setup made: %w", disk.Explain(err, c.dir))
	}
	made.Git = gitBefore.changesTo(c.readGitDir(ctx))
	// In the midst of an attempt, .git has what the first setup and the task have done to it.
	if v.Begun && (old.Git.any() || made.Git.any()) {
		made.Git = GitChanges{Lost: true}
	}
	return made, edited, nil
}

// clearForSetup returns the expected files that the task has changed to no effect.
func (c *Checkout) clearForSetup(
	ctx context.Context, e expected, v View, aside *shelf, old Made,
) (unlanded []difference, err error) {
	// These may be there only for the sake of the old setup's files, and so go with them.
	var husks []string
	aboveRoots := map[string]bool{}
	for root := range old.Roots {
		tree.AddParents(aboveRoots, root)
	}
	unlanded, err = c.compare(ctx, e, func(path string, st tree.Stamp) (bool, error) {
		_, isMade := old.Files[path]
		switch {
		case v.Scopes.isOutput(path):
		case isMade:
			return false, c.remove(path)
		case v.Scopes.Scratch.Contains(path) && !old.hasFolder(path):
		case v.Scopes.mayDeclareBelow(path) && c.enter(path, st):
			aside.opened = append(aside.opened, path)
			return true, nil
		case old.covers(path):
			return false, c.remove(path)
		case (old.hasFolder(path) || aboveRoots[path]) && c.enter(path, st):
			husks = append(husks, path)
			return true, nil
		}
		return false, aside.take(path, st)
	})
	if err != nil {
		return nil, err
	}
	for _, d := range unlanded {
		if d.stamp.Exists() {
			if err := aside.take(d.path, d.stamp); err != nil {
				return nil, err
			}
		}
	}
	if _, err := aside.takeEmptied(); err != nil {
		return nil, err
	}
	for _, folder := range slices.Backward(husks) {
		c.removeIfEmpty(folder)
	}
	return unlanded, c.restore(ctx, e, pathsOf(unlanded), v.Blobs)
}

func (c *Checkout) afterSetup(aside *shelf, scopes CollectOptions, made Made, unlanded []difference) error {
	for _, d := range unlanded {
		if inTheWay, _, _ := tree.NewFolderCheck(c.Dir()).Obstacle(d.path); inTheWay == "" {
			if err := c.remove(d.path); err != nil {
				return err
			}
		}
	}
	return aside.putBack(func(path string, st tree.Stamp) fate {
		switch {
		case scopes.isOutput(path):
			return replace
		case !made.covers(path) || scopes.Scratch.Contains(path) || c.inHead(path):
			return fill
		case st.Kind() == tree.Directory && scopes.mayDeclareBelow(path):
			return search
		}
		return drop
	})
}

func (c *Checkout) recordSetup(ctx context.Context, e expected, v View) (_ Made, edited []string, _ error) {
	made := Made{Roots: map[string]bool{}, Folders: map[string]uint32{}}
	// rooted has the folders that are roots or lie below one.
	rooted := map[string]bool{}
	var files []difference
	wrong, err := c.compare(ctx, e, func(file string, st tree.Stamp) (bool, error) {
		if e.has(file) || st.Kind() == tree.Special {
			made.Special = made.Special || !e.has(file)
			return false, nil
		}
		isFolder := st.Kind() == tree.Directory
		if rooted[path.Dir(file)] {
			rooted[file] = isFolder
		} else if root, cached := cacheRoot(v.Scopes.Cache, file); cached {
			made.Roots[root] = true
			rooted[file] = isFolder
		} else if !isFolder || !v.Scopes.Cache.MayContainBelow(file) {
			made.Roots[file] = false
			rooted[file] = isFolder
		}
		if isFolder {
			made.Folders[file] = st.Perm()
			return c.enter(file, st), nil
		}
		files = append(files, difference{file, st})
		return false, nil
	})
	if err != nil {
		return Made{}, nil, err
	}

	// By content, since a store such as pnpm's changes the stamps of every checkout's hard links.
	versions := make([]manifest.File, len(files))
	err = tree.InParallel(ctx, len(files), func(i int) (err error) {
		versions[i], err = files[i].hash(c.open)
		return err
	})
	if err != nil {
		return Made{}, nil, err
	}
	made.Files = make(tree.Records, len(files))
	for i, d := range files {
		made.Files[d.path] = tree.Record{File: versions[i], Stamp: d.stamp}
	}
	dropUnsettled(made.Files)
	edited = pathsOf(wrong)
	return made, edited, c.restore(ctx, e, edited, v.Blobs)
}

// cacheRoot returns the outermost part of a path that is a cache.
func cacheRoot(cache scope.Scope, file string) (root string, cached bool) {
	for parent := range manifest.Parents(file) {
		if cache.Contains(parent) {
			return parent, true
		}
	}
	return file, cache.Contains(file)
}

// RestoreMade removes what has been added among setup's files, and names that. It
// reports whether they are then as setup made them. If not, setup has to run again.
func (c *Checkout) RestoreMade(ctx context.Context, v View) (intact bool, removed []string, err error) {
	if len(c.made.Files)+len(c.made.Folders) == 0 {
		return true, nil, nil
	}
	defer c.rest()
	if err := c.ready(ctx); err != nil {
		return false, nil, err
	}
	e := c.expect(v.Change)
	seen := make(map[string]bool, len(c.made.Files)+len(c.made.Folders))
	var added []difference
	_, err = c.compare(ctx, e, func(path string, st tree.Stamp) (bool, error) {
		record, isFile := c.made.Files[path]
		switch {
		case v.Scopes.isOutput(path):
		case isFile:
			seen[path] = st.IsFile() && st.Perm() == record.Stamp.Perm() && c.holds(difference{path, st}, record)
		case c.made.hasFolder(path):
			seen[path] = c.enter(path, st)
			return seen[path], nil
		case !c.made.covers(path) || v.Scopes.Scratch.Contains(path):
		case v.Scopes.mayDeclareBelow(path) && c.enter(path, st):
			return true, nil
		default:
			added = append(added, difference{path, st})
			return false, c.remove(path)
		}
		return false, nil
	})
	if err != nil {
		return false, nil, fmt.Errorf("check the files that setup made: %w", err)
	}
	lacks := func(path string) bool { return !seen[path] && !e.has(path) && !v.Scopes.isOutput(path) }
	for path := range c.made.Files {
		if lacks(path) {
			return false, pathsOf(added), nil
		}
	}
	for path := range c.made.Folders {
		if lacks(path) {
			return false, pathsOf(added), nil
		}
	}
	return true, pathsOf(sortByPath(added)), c.restoreFolderPerms(seen)
}

// restoreFolderPerms undoes what a task did to setup's folders, and what it took to remove files from them.
func (c *Checkout) restoreFolderPerms(seen map[string]bool) error {
	for path, perm := range c.made.Folders {
		if !seen[path] {
			continue
		}
		full := c.Dir() + "/" + path
		if st, _ := tree.Lstat(full); st.Kind() == tree.Directory && st.Perm() != perm {
			if err := unix.Chmod(full, perm); err != nil {
				return fmt.Errorf("restore the permissions of %s: %w", manifest.Quote(path), err)
			}
		}
	}
	return nil
}

// RemoveMadeOutputs removes what setup made at a path that writes names outright.
// Otherwise a task such as `make dist` would find its work done, and land nothing.
func (c *Checkout) RemoveMadeOutputs(writes scope.Scope) error {
	for _, entry := range writes {
		path := unescape(entry)
		if !c.made.Has(path) {
			continue
		}
		if err := c.remove(path); err != nil {
			return err
		}
	}
	return nil
}

// isSetups reports whether d is a file that setup made, and that the task has left alone.
// Inside writes, one that it has written again is its own, even with the same content.
func (c *Checkout) isSetups(d difference, writes scope.Scope) bool {
	record, made := c.made.Files[d.path]
	if !made || c.state.Overlaid[d.path] || !c.holds(d, record) {
		return false
	}
	return !writes.Contains(d.path) || d.stamp.Mtime == record.Stamp.Mtime || d.stamp.Mtime <= c.begunAt()
}
