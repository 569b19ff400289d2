package checkout

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file makes a change mean in the user's tree what it meant in the checkout.

// restoreIncluded takes the included files out of found, and returns their paths too.
// They never land, so it puts them back as they were, for a check to see, unless the
// task has made one anew as an artifact.
func (c *Checkout) restoreIncluded(
	ctx context.Context, blobs blob.Source, found []difference, artifacts scope.Scope,
) (others []difference, changed []string, _ error) {
	var files manifest.Changeset
	folders := tree.NewFolderCheck(c.Dir())
	for _, d := range found {
		if !c.state.Included[d.path] {
			others = append(others, d)
			continue
		}
		if artifacts.Contains(d.path) {
			continue
		}
		changed = append(changed, d.path)
		_, obstacle, err := folders.Obstacle(d.path)
		if err != nil {
			return nil, nil, err
		}
		if st, _ := folders.Lstat(d.path); obstacle.Exists() || st.Kind() == tree.Directory {
			continue // What is there now may be the task's work.
		}
		if err := os.RemoveAll(c.Dir() + "/" + d.path); err != nil {
			return nil, nil, err
		}
		was := c.state.Head[d.path]
		files = append(files, manifest.Entry{Path: d.path, After: was.File, Private: was.Stamp.IsPrivate()})
	}
	return others, changed, tree.CreateFiles(ctx, c.Dir(), files, blobs)
}

// confineLinks makes each symlink of found that names a path in the tree by its
// absolute name a relative one. One that leads to another place in the checkout's
// folder or in own would dangle at home, so it is taken out and returned as astray.
func (c *Checkout) confineLinks(found []difference, own []string) (kept []difference, astray []string, _ error) {
	own = append(slices.Clip(own), c.dir)
	for _, d := range found {
		full, target := c.Dir()+"/"+d.path, ""
		if d.stamp.Kind() == tree.Symlink {
			target, _ = os.Readlink(full) // Storing it reports the error.
		}
		switch {
		case !filepath.IsAbs(target):
		case liesIn(target, c.Dir()):
			var err error
			if d.stamp, err = makeRelative(full, target); err != nil {
				return nil, nil, err
			}
			if c.holds(d, c.state.Head[d.path]) {
				continue
			}
		case slices.ContainsFunc(own, func(dir string) bool { return liesIn(target, dir) }):
			astray = append(astray, d.path)
			continue
		}
		kept = append(kept, d)
	}
	return kept, astray, nil
}

func liesIn(path, dir string) bool {
	return dir != "" && strings.HasPrefix(filepath.Clean(path)+"/", dir+"/")
}

func makeRelative(link, target string) (tree.Stamp, error) {
	relative, err := filepath.Rel(filepath.Dir(link), target)
	if err == nil {
		err = os.Remove(link)
	}
	if err == nil {
		err = os.Symlink(relative, link)
	}
	if err != nil {
		return tree.Stamp{}, err
	}
	return tree.Lstat(link)
}

// describe gives changes, which were made of found, their order in time, and marks the private ones.
func (c *Checkout) describe(changes manifest.Changeset, found []difference) {
	tree.SetOrder(changes, func(i int) int64 { return found[i].stamp.Mtime })
	if !slices.ContainsFunc(found, func(d difference) bool { return d.stamp.IsPrivate() }) {
		return
	}
	byDefault := c.privateByDefault()
	for i, d := range found {
		changes[i].Private = d.stamp.IsPrivate() && (!byDefault || c.state.Head[d.path].Stamp.IsPrivate())
	}
}

// privateByDefault reports whether the runner's umask makes every new file private, so
// that the mode says nothing of the task. Asking for the umask would change it for a moment.
func (c *Checkout) privateByDefault() bool {
	probe := c.path("umask")
	defer os.Remove(probe)
	_ = os.WriteFile(probe, nil, 0o666) // Without the file, the task's modes count.
	st, _ := tree.Lstat(probe)
	return st.IsPrivate()
}
