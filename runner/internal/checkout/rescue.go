package checkout

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// Stranded is a file that a task meant to keep, in a place from which nothing lands.
type Stranded struct {
	Path string
	// From is where it was moved from, or empty if it was added to git by force.
	From string
	// Key is the plan key that covers Path: scratch, cache or artifacts.
	Key string
}

// keyFor returns the plan key by which a path is not collected, or "".
func (c *Checkout) keyFor(path string, o CollectOptions) string {
	switch {
	case o.Inputs[path]:
		return "inputs"
	case c.inHead(path) && !c.state.Included[path] && o.Writes.Contains(path): // An edit that the task was asked for.
		return ""
	case o.Scratch.Contains(path):
		return "scratch"
	case o.Cache.Contains(path):
		return "cache"
	case o.Artifacts.Contains(path) && !o.Writes.Contains(path):
		return "artifacts"
	}
	return ""
}

// rescue keeps a file that the task moved or added by force from vanishing. found
// are the changes so far, and ignored the new files that were left out of them.
//
// An ignored file joins the changes. One in scratch, cache or artifacts is stranded.
// A file that was moved to where it does not land is not deleted, so that the next
// attempt does not resume without it.
func (c *Checkout) rescue(
	ctx context.Context, blobs blob.Source, opts CollectOptions, found, ignored []difference,
) ([]difference, []Stranded, error) {
	added, stranded, err := c.addedByForce(ctx, opts, len(ignored) > 0)
	if err != nil {
		return nil, nil, err
	}
	replaced := c.replacedFiles(found)
	var leftOut []difference
	for _, d := range ignored {
		// With another extension it is a backup, as of `sed -i.bak`.
		old, setAside := replaced[d.stamp.Inode]
		if added[d.path] || setAside && path.Ext(old) == path.Ext(d.path) && c.isSameFile(old, d) {
			found = append(found, d)
		} else {
			leftOut = append(leftOut, d)
		}
	}

	var gone []string
	var kept []difference
	for _, d := range found {
		switch inside := opts.Writes.Contains(d.path); {
		case !d.stamp.Exists() && inside:
			gone = append(gone, d.path)
		case d.stamp.Exists() && !inside:
			leftOut = append(leftOut, d)
		case d.stamp.Exists() && !c.inHead(d.path):
			kept = append(kept, d)
		}
	}
	if len(gone) == 0 {
		return sortByPath(found), stranded, nil
	}
	declared, err := c.declaredFiles(ctx, opts)
	if err != nil {
		return nil, nil, err
	}
	origins, err := c.findRenames(blobs, gone, kept, append(leftOut, declared...))
	if err == nil {
		inside := slices.DeleteFunc(slices.Clone(ignored), func(d difference) bool {
			return !opts.Writes.Contains(d.path) || added[d.path]
		})
		err = c.addIgnoredRenames(ctx, origins, gone, inside)
	}
	if err != nil {
		return nil, nil, err
	}

	for _, d := range ignored {
		if origins[d.path] != "" {
			found = append(found, d)
		}
	}
	stranded = slices.DeleteFunc(stranded, func(s Stranded) bool { return origins[s.Path] != "" })
	spared := map[string]bool{}
	for now, old := range origins {
		key := c.keyFor(now, opts)
		if key != "" {
			stranded = append(stranded, Stranded{Path: now, From: old, Key: key})
		}
		spared[old] = key != "" || !opts.Writes.Contains(now)
	}
	slices.SortFunc(stranded, func(a, b Stranded) int { return strings.Compare(a.Path, b.Path) })
	found = slices.DeleteFunc(found, func(d difference) bool { return spared[d.path] })
	return slices.Compact(sortByPath(found)), stranded, nil
}

// replacedFiles maps the inode that each file of the head had to its path, if another file is there now.
func (c *Checkout) replacedFiles(found []difference) map[uint64]string {
	replaced := map[uint64]string{}
	for _, d := range found {
		if was, ok := c.state.head[d.path]; ok && d.stamp.Exists() && d.stamp.Inode != was.Stamp.Inode {
			replaced[was.Stamp.Inode] = d.path
		}
	}
	return replaced
}

// addedByForce returns the new paths in the task's index, and those of them that
// are stranded. One that git does not ignore is not: `git add -A` takes it along unasked.
func (c *Checkout) addedByForce(
	ctx context.Context, opts CollectOptions, anyIgnored bool,
) (map[string]bool, []Stranded, error) {
	if !anyIgnored && len(opts.Scratch)+len(opts.Cache)+len(opts.Artifacts) == 0 {
		return nil, nil, nil
	}
	paths, err := c.addedPaths(ctx)
	if err != nil {
		return nil, nil, err
	}
	added := map[string]bool{}
	var declared []string
	folders := tree.NewFolderCheck(c.Dir())
	for _, path := range paths {
		st, err := folders.Lstat(path)
		if err != nil || !st.IsFile() || opts.Inputs[path] || c.isOthers(difference{path, st}) {
			continue
		}
		added[path] = true
		if c.keyFor(path, opts) != "" {
			declared = append(declared, path)
		}
	}
	ignored, err := c.judgeIgnored(ctx, c.state.excludes(), declared)
	var stranded []Stranded
	for _, path := range declared {
		if ignored[path] {
			stranded = append(stranded, Stranded{Path: path, Key: c.keyFor(path, opts)})
		}
	}
	return added, stranded, err
}

// declaredFiles returns what the task has left in scratch, cache and artifacts.
func (c *Checkout) declaredFiles(ctx context.Context, opts CollectOptions) ([]difference, error) {
	var found []difference
	patterns := slices.Concat(opts.Scratch, opts.Cache, opts.Artifacts)
	err := walkMatches(ctx, c.Dir(), patterns, func(file string, st tree.Stamp) (bool, error) {
		d := difference{file, st}
		if st.Kind() == tree.Directory {
			return c.enter(file, st), nil
		}
		if st.IsFile() && c.keyFor(file, opts) != "" && !c.holds(d, c.state.head[file]) && !c.isOthers(d) {
			found = append(found, d)
		}
		return false, nil
	})
	return found, err
}

// isOthers reports whether d is as setup or a check left it.
func (c *Checkout) isOthers(d difference) bool { return c.isMarked(d) || c.isSetups(d, nil) }
