package mirror

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
)

const (
	maxSubmodules     = 1000
	maxSubmoduleDepth = 8
)

// submoduleWalk checks out the submodules of one work tree. `git submodule` would go wherever
// the repository tells it to.
type submoduleWalk struct{ count int }

// descend checks out the submodules of a commit that lies at prefix, and returns their paths.
func (w *submoduleWalk) descend(
	ctx context.Context, c *clone, commit, prefix string, depth int,
) (paths []string, _ error) {
	urls, err := c.submoduleURLs(ctx, commit)
	if err != nil || len(urls) == 0 {
		return nil, err
	}
	entries, err := c.list(ctx, "-r", "-d", commit)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.mode != submoduleMode || urls[e.path] == "" {
			continue
		}
		w.count++
		if w.count > maxSubmodules || depth == maxSubmoduleDepth {
			return nil, refuse("the repository is over the limit of %d submodules, %d deep", maxSubmodules, maxSubmoduleDepth)
		}
		at := path.Join(prefix, e.path)
		module, err := c.addSubmodule(ctx, repo.Relative(c.url, urls[e.path]), e.id, at)
		if err != nil {
			return nil, within("the submodule "+manifest.Quote(at), err)
		}
		if _, err := w.descend(ctx, module, e.id, at, depth+1); err != nil {
			return nil, err
		}
		paths = append(paths, at)
	}
	return paths, nil
}

// submoduleURLs maps the paths of those that a clone checks out to their URLs, as they are written.
func (c *clone) submoduleURLs(ctx context.Context, commit string) (map[string]string, error) {
	settings, err := c.settingsIn(ctx, commit, ".gitmodules")
	urls := map[string]string{}
	for key, value := range settings {
		module, isPath := strings.CutSuffix(key, ".path")
		if isPath && strings.HasPrefix(module, "submodule.") && settings[module+".update"] != "none" {
			urls[value] = settings[module+".url"]
		}
	}
	return urls, err
}

func (c *clone) addSubmodule(ctx context.Context, url, commit, at string) (*clone, error) {
	if err := c.admit(url); err != nil {
		return nil, err
	}
	// Where case does not count, a symlink of another spelling may stand in its place.
	dir := filepath.Join(c.path(treeDir), at)
	top, _ := tree.RealPath(c.path(treeDir))
	if real, _ := tree.RealPath(dir); manifest.CheckPath(at) != nil || real != filepath.Join(top, at) {
		return nil, refuse("it is no plain folder of the repository")
	}
	module, err := c.openClone(url, filepath.Join(c.path(modulesDir), digest.Of([]byte(repo.Key(url))).String()[:32]))
	if err != nil {
		return nil, err
	}
	if _, err := module.refresh(ctx); err != nil {
		return nil, err
	}
	if found, err := module.fetchCommit(ctx, commit); err != nil {
		return nil, err
	} else if found == "" {
		return nil, refuse("%s does not have its commit %.12s; push that there", repo.Key(url), commit)
	}
	_, err = module.checkOut(ctx, commit, at)
	return module, err
}

// admit refuses a URL that the repository names, unless the runner may follow it there.
func (c *clone) admit(url string) error {
	named, err := repo.Parse(url)
	if err != nil {
		return refuse("%v", err)
	}
	if own, _ := repo.Parse(c.url); named.Scheme == "file" && own.Scheme != "file" {
		return refuse("it lies at %s on the runner's own disk, where a repository on a server may not lead", named)
	}
	if !c.store.Granted(url) {
		return refuse("it lies at %s, which this runner was not granted; start the runner with --repo for that too", named)
	}
	if sources := &c.state.Tree.Sources; !slices.Contains(*sources, url) {
		*sources = append(*sources, url)
	}
	return nil
}
