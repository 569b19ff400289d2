package checkout

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file makes a change mean in the user's tree what it meant in the checkout.

// withoutIncluded takes the included files out of found, since they never land. It returns
// their paths too, apart from those that the task has made anew as artifacts.
func (c *Checkout) withoutIncluded(found []difference, artifacts scope.Scope) (others []difference, changed []string) {
	for _, d := range found {
		if !c.state.Included[d.path] {
			others = append(others, d)
		} else if !artifacts.Contains(d.path) {
			changed = append(changed, d.path)
		}
	}
	return others, changed
}

// confineLinks makes each symlink of found that names a path in the tree by its
// absolute name a relative one. One that leads to another place in the checkout's
// folder or in opts.Own would dangle at home, so it is taken out and returned as astray.
func (c *Checkout) confineLinks(found []difference, opts CollectOptions) (kept []difference, astray []string, _ error) {
	own := append(slices.Clip(opts.Own), c.dir)
	for _, d := range found {
		full, target := c.Dir()+"/"+d.path, ""
		if d.stamp.Kind() == tree.Symlink {
			target, _ = os.Readlink(full) // Storing it reports the error.
		}
		isOwn := slices.ContainsFunc(own, func(dir string) bool { return liesIn(target, dir) })
		if !isOwn {
			target = c.onHost(target, opts.Shown)
		}
		switch {
		case !filepath.IsAbs(target):
		case liesIn(target, c.Dir()):
			var err error
			if d.stamp, err = makeRelative(full, target); err != nil {
				return nil, nil, err
			}
			if c.holds(d, c.state.head[d.path]) {
				continue
			}
		case isOwn:
			astray = append(astray, d.path)
			continue
		}
		kept = append(kept, d)
	}
	return kept, astray, nil
}

// onHost returns what a path stands for to a task that has found the tree at shown.
func (c *Checkout) onHost(path, shown string) string {
	if shown == "" || !filepath.IsAbs(path) {
		return path
	}
	real, _ := filepath.EvalSymlinks(shown) // This host need not have the project.
	for _, dir := range []string{shown, real} {
		if liesIn(path, dir) {
			return c.Dir() + strings.TrimPrefix(filepath.Clean(path), dir)
		}
	}
	return path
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
	byDefault := privateByDefault(c.path("umask"))
	for i, d := range found {
		changes[i].Private = d.stamp.IsPrivate() &&
			(!byDefault || c.state.head[d.path].Stamp.IsPrivate() || !c.inHead(d.path) && looksSecret(c.Dir(), d))
	}
}

// looksSecret judges by its content a file whose mode cannot tell.
func looksSecret(root string, d difference) bool {
	if d.stamp.Size > mask.MaxFileBytes {
		return false
	}
	content, err := os.ReadFile(root + "/" + d.path)
	return err != nil || len(mask.InFile(d.path, content)) > 0
}

// privateByDefault reports whether the runner's umask makes every new file private, so
// that the mode says nothing of the task. Asking for the umask would change it for a moment.
func privateByDefault(probe string) bool {
	defer os.Remove(probe)
	_ = os.WriteFile(probe, nil, 0o666) // Without the file, the task's modes count.
	st, _ := tree.Lstat(probe)
	return st.IsPrivate()
}
