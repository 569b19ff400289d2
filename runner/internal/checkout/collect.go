package checkout

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// CollectOptions are the scopes of a task.
type CollectOptions struct {
	Writes, Protect, Scratch, Cache, Artifacts scope.Scope
	// Authored is where an ignored new file may be the task's work, and not only its build.
	Authored scope.Scope
	// Guards, if set, reports whether a path is a manifest whose settings lie outside Writes.
	Guards func(path string) bool
	// Own are Heddle's folders, into which no symlink that lands may lead.
	Own []string
	// Shown, if set, is the path at which the task has found the tree.
	Shown string
	// Inputs are the files that earlier tasks have handed over, and InputFolders those above them.
	Inputs, InputFolders map[string]bool
}

// isOutput reports whether a file is there for its own sake, as an artifact of this task or another.
func (o CollectOptions) isOutput(path string) bool {
	return o.Inputs[path] || o.Artifacts.Contains(path)
}

// mayDeclareBelow reports whether a folder may hold something that the task declared.
func (o CollectOptions) mayDeclareBelow(folder string) bool {
	return o.InputFolders[folder] || o.Artifacts.MayContainBelow(folder) || o.Scratch.MayContainBelow(folder)
}

// Collected is what an attempt changed.
type Collected struct {
	// Inside is the change within Writes and outside Protect.
	Inside manifest.Changeset
	// Protected lists the changed paths in Protect, and Outside the other changed paths. Both are sorted.
	Protected, Outside []string
	// Settings says what has changed in each manifest that is in Outside only for that.
	Settings map[string]string
	// Strays is the change to those, if there are Writes and it is small enough to keep.
	Strays manifest.Changeset
	// Stranded lists the files that would vanish if Inside landed, sorted.
	Stranded []Stranded
	// Included lists the included files that had changed, and Astray the symlinks into Heddle's folders.
	Included, Astray []string
	// Edited lists the files of the head that were changed or removed, in any scope, sorted.
	Edited []string
	// Cached lists the new paths that look like work, but lie in a cache.
	Cached []string
	// LeftOut names, by folder, what was made or changed in scratch or is ignored.
	LeftOut []string
	// Dropped lists the new files inside Authored that look like work, and do not land since git ignores them.
	Dropped []string
}

// difference is a path that does not hold what the head has. Its stamp is zero
// if it holds no file.
type difference struct {
	path  string
	stamp tree.Stamp
}

// Mark notes what is in the tree outside the caches, so that Collect leaves it out
// unless it changes again. The edited paths go on counting as changes.
func (c *Checkout) Mark(ctx context.Context, edited ...string) error {
	defer c.rest()
	if err := c.ready(ctx); err != nil {
		return err
	}
	found, _, err := c.differences(ctx, c.expect(nil), c.state.Keep)
	if err != nil {
		return err
	}
	edited = slices.Sorted(slices.Values(edited))
	found = slices.DeleteFunc(found, func(d difference) bool {
		_, isEdit := slices.BinarySearch(edited, d.path)
		return isEdit || c.state.Overlaid[d.path]
	})
	versions := make([]manifest.File, len(found))
	err = tree.InParallel(ctx, len(found), func(i int) (err error) {
		if d := found[i]; d.stamp.Exists() {
			versions[i], err = d.hash(c.open)
		}
		return err
	})
	if err != nil || len(found)+len(c.state.Marked) == 0 {
		return err
	}
	c.state.Marked = make(tree.Records, len(found))
	for i, d := range found {
		c.state.Marked[d.path] = tree.Record{File: versions[i], Stamp: d.stamp}
	}
	dropUnsettled(c.state.Marked)
	return c.save()
}

// Collect compares the tree with the head, and adds the content that changed
// inside opts.Writes to into. blobs must have the files of the head.
func (c *Checkout) Collect(
	ctx context.Context, blobs blob.Source, into *blob.Batch, opts CollectOptions,
) (Collected, error) {
	collected, err := c.collect(ctx, blobs, into, opts)
	if err != nil {
		return Collected{}, fmt.Errorf("collect the change: %w", disk.Explain(err, c.dir))
	}
	return collected, nil
}

func (c *Checkout) collect(
	ctx context.Context, blobs blob.Source, into *blob.Batch, opts CollectOptions,
) (collected Collected, err error) {
	defer c.rest()
	if err := c.ready(ctx); err != nil {
		return collected, err
	}
	head := c.expect(nil)
	found, skipped, err := c.differences(ctx, head, slices.Concat(opts.Scratch, opts.Cache))
	if err != nil {
		return collected, err
	}
	if collected.Cached, err = c.workInCaches(ctx, skipped, opts); err != nil {
		return collected, err
	}
	leftOut := slices.DeleteFunc(skipped, func(d difference) bool {
		return opts.Cache.Contains(d.path) || opts.isOutput(d.path) || c.made.covers(d.path)
	})
	found = slices.DeleteFunc(found, func(d difference) bool {
		if c.isMarked(d) || c.isSetups(d, opts.Writes) || opts.Inputs[d.path] {
			return true
		}
		key := c.keyFor(d.path, opts)
		if c.inHead(d.path) {
			collected.Edited = append(collected.Edited, d.path)
		}
		if key != "" && !opts.isOutput(d.path) {
			leftOut = append(leftOut, d)
		}
		return key != ""
	})
	found, collected.Included = c.withoutIncluded(found, opts.Artifacts)
	found, ignored, err := c.splitIgnored(ctx, found, opts.Writes)
	if err != nil {
		return collected, err
	}
	if len(opts.Writes) > 0 { // Otherwise nothing lands, and so nothing is lost.
		found, collected.Stranded, err = c.rescue(ctx, blobs, opts, found, ignored)
		if err != nil {
			return collected, err
		}
	}
	ignored = slices.DeleteFunc(ignored, func(d difference) bool {
		_, rescued := slices.BinarySearchFunc(found, d, compareByPath)
		return rescued || opts.isOutput(d.path)
	})
	collected.LeftOut = head.outermost(append(leftOut, ignored...))
	ignored = slices.DeleteFunc(ignored, func(d difference) bool { return !opts.Authored.Contains(d.path) })
	collected.Dropped = pathsOf(c.workAmong(ignored, found, head))

	if collected.Settings, err = c.changedManifests(blobs, head, found, opts); err != nil {
		return collected, err
	}
	var inside, strays []difference
	for _, d := range found {
		switch {
		case opts.Protect.Contains(d.path):
			collected.Protected = append(collected.Protected, d.path)
			strays = append(strays, d)
		case opts.Writes.Contains(d.path) && collected.Settings[d.path] == "":
			inside = append(inside, d)
		default:
			collected.Outside = append(collected.Outside, d.path)
			strays = append(strays, d)
		}
	}
	if len(opts.Writes) > 0 {
		collected.Strays = c.storeStrays(ctx, into, strays, opts)
	}
	if inside, collected.Astray, err = c.confineLinks(inside, opts); err != nil {
		return collected, err
	}
	collected.Inside, err = c.store(ctx, into, inside)
	return collected, err
}

// MaxStrayFiles and MaxStrayBytes bound what is kept of a change that may not land.
const (
	MaxStrayFiles = 1000
	MaxStrayBytes = 64 << 20
)

// storeStrays returns nil for what cannot be kept, since the attempt has a better reason to fail.
func (c *Checkout) storeStrays(
	ctx context.Context, into *blob.Batch, strays []difference, opts CollectOptions,
) manifest.Changeset {
	var size int64
	for _, d := range strays {
		size += d.stamp.Size
	}
	if len(strays) == 0 || len(strays) > MaxStrayFiles || size > MaxStrayBytes {
		return nil
	}
	strays, _, err := c.confineLinks(strays, opts)
	if err != nil {
		return nil
	}
	changes, _ := c.store(ctx, into, strays)
	return changes
}

// workInCaches returns what the task has added inside writes to a cache that has files of
// the head, such as a tracked vendor folder, unless git ignores it.
func (c *Checkout) workInCaches(ctx context.Context, skipped []difference, opts CollectOptions) ([]string, error) {
	added := slices.DeleteFunc(slices.Clone(skipped), func(d difference) bool {
		// Skipped paths are outermost, so the head has the folder that one lies in.
		isWork := opts.Cache.Contains(path.Dir(d.path)) && opts.Writes.Contains(d.path) && d.stamp.Ctime > c.begunAt()
		return !isWork || c.made.Has(d.path) || opts.Scratch.Contains(d.path) || opts.isOutput(d.path)
	})
	added, _, err := c.splitIgnored(ctx, added, opts.Writes)
	return pathsOf(added), err
}

// differences returns, sorted, the files that differ from the head. Of new ones in
// skip it returns only the outermost paths, and those apart.
func (c *Checkout) differences(
	ctx context.Context, head expected, skip scope.Scope,
) (found, skipped []difference, _ error) {
	wrong, err := c.compare(ctx, head, func(file string, st tree.Stamp) (bool, error) {
		full, name := c.Dir()+"/"+file, path.Base(file)
		switch {
		case manifest.IsGitDir(name):
		case st.Kind() == tree.Special && name == ".gitignore": // git would wait on a FIFO for ever.
			return false, os.Remove(full)
		case skip.Contains(file):
			skipped = append(skipped, difference{file, st})
		case st.Kind() == tree.Directory:
			return true, grant(full, st, 0o500)
		case st.IsFile():
			found = append(found, difference{file, st})
		}
		return false, nil
	})
	return sortByPath(append(found, wrong...)), skipped, err
}

func compareByPath(a, b difference) int { return strings.Compare(a.path, b.path) }

func sortByPath(found []difference) []difference {
	slices.SortFunc(found, compareByPath)
	return found
}

// isMarked reports whether d is still as Mark found it.
func (c *Checkout) isMarked(d difference) bool {
	mark, marked := c.state.Marked[d.path]
	return marked && c.holds(d, mark)
}

// Holds reports whether the tree has file at path.
func (c *Checkout) Holds(path string, file manifest.File) bool {
	st, err := tree.NewFolderCheck(c.Dir()).Lstat(path)
	return err == nil && c.holds(difference{path, st}, tree.Record{File: file})
}

// holds reports whether d is what r recorded.
func (c *Checkout) holds(d difference, r tree.Record) bool { return d.matches(c.open, r) }

// store checks the limits, and then reads the changed files.
func (c *Checkout) store(ctx context.Context, into *blob.Batch, found []difference) (manifest.Changeset, error) {
	const entryOverhead = 100 // Two versions and the framing.
	var encoded, content int64
	for _, d := range found {
		if err := tree.CheckFile(d.path, d.stamp); err != nil {
			return nil, fmt.Errorf("%w; list it under scratch", err)
		}
		encoded += int64(len(d.path)) + entryOverhead
		content += d.stamp.Size
	}
	if encoded > manifest.MaxChangesetBytes || content > manifest.MaxContentBytes {
		return nil, fmt.Errorf(
			"%d changed files are over the limit of %d MiB for their list or %d GiB for their content; "+
				"list generated files under scratch, or split the task",
			len(found), manifest.MaxChangesetBytes>>20, manifest.MaxContentBytes>>30)
	}
	var changes manifest.Changeset
	for _, d := range found {
		e := manifest.Entry{Path: d.path, Before: c.state.head[d.path].File}
		err := ctx.Err()
		if err == nil && d.stamp.Exists() {
			e.After, err = d.store(c.open, into)
		}
		if err != nil {
			return nil, fmt.Errorf("store %s: %w", manifest.Quote(d.path), err)
		}
		changes = append(changes, e)
	}
	c.describe(changes, found)
	return changes, nil
}
