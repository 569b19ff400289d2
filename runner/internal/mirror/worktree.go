package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// checkedOut is what the work tree holds.
type checkedOut struct {
	Target  Target
	Default string
	// Submodules are the paths of the outermost ones.
	Submodules []string
	// Sources are the other URLs that its content came from.
	Sources []string
}

// CheckOut brings the work tree to a target, as `git clone --recurse-submodules` would, and
// returns the folder at a path in it.
func (m *Mirror) CheckOut(ctx context.Context, target Target, folder string) (string, error) {
	if err := m.checkFolder(ctx, target.Commit, folder); err != nil {
		return "", err
	}
	have := m.state.Tree
	revoked := slices.ContainsFunc(have.Sources, func(url string) bool { return !m.store.Granted(url) })
	var err error
	if have.Target != target || have.Default != m.Refs.Default || revoked {
		err = m.change(func() error { return m.moveTree(ctx, target) })
	}
	return filepath.Join(m.path(treeDir), folder), err
}

// checkFolder refuses a workspace in which git would not find this repository.
func (m *Mirror) checkFolder(ctx context.Context, commit, folder string) error {
	if folder == "" {
		return nil
	}
	if err := manifest.CheckPath(folder); err != nil {
		return refuse("the workspace's path does not lie in the repository: %v", err)
	}
	found, err := m.main.find(ctx, commit, folder)
	if err == nil && found.mode != folderMode {
		return refuse("commit %.12s has no folder %s, which is the workspace; "+
			"a symlink or a submodule cannot be one", commit, manifest.Quote(folder))
	}
	for _, dir := range append(slices.Collect(manifest.Parents(folder)), folder) {
		entries, listErr := m.main.list(ctx, commit, "--", dir+"/")
		err = errors.Join(err, listErr)
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e entry) bool { return strings.EqualFold(e.path, dir+"/"+name) })
		}
		// Git would take its settings for its own, and run what they say.
		if has("HEAD") && (has("refs") || has("commondir")) {
			return refuse("the folder %s looks like a bare repository, so no workspace can lie in it", manifest.Quote(dir))
		}
	}
	return err
}

func (m *Mirror) moveTree(ctx context.Context, target Target) error {
	for _, path := range m.state.Tree.Submodules {
		if err := disk.RemoveAll(filepath.Join(m.path(treeDir), path)); err != nil {
			return err
		}
	}
	m.state.Tree = checkedOut{}
	m.log.Note("checking out %.12s", target.Commit)
	g, err := m.main.checkOut(ctx, target.Commit, "")
	if err != nil {
		return err
	}
	if err := m.nameBranches(ctx, g, target); err != nil {
		return err
	}
	var walk submoduleWalk
	if m.state.Tree.Submodules, err = walk.descend(ctx, m.main, target.Commit, "", 0); err != nil {
		return err
	}
	m.state.Tree.Target = target
	m.state.Tree.Default = m.Refs.Default
	return nil
}

// checkOut fills the folder at a path of the work tree, and returns a git that runs there.
func (c *clone) checkOut(ctx context.Context, commit, path string) (tree.Git, error) {
	dir := filepath.Join(c.path(treeDir), path)
	own := filepath.Join(worktreesDir, digest.Of([]byte(path)).String()[:16])
	gitDir := filepath.Join(c.dir, own)
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		err := errors.Join(
			disk.RemoveAll(gitDir),
			os.MkdirAll(dir, 0o700),
			c.write(own+"/HEAD", commit+"\n"),
			c.write(own+"/commondir", "../..\n"),
			c.write(own+"/gitdir", dir+"/.git\n"))
		if err != nil {
			return tree.Git{}, err
		}
	}
	// Written each time, since the runner's folder may have moved.
	if err := os.WriteFile(filepath.Join(dir, ".git"), []byte("gitdir: "+gitDir+"\n"), 0o600); err != nil {
		return tree.Git{}, err
	}
	g := c.sealed(gitDir).InWorkTree(dir)
	if _, err := g.Run(ctx, "checkout", "--quiet", "--force", "--detach", commit); err != nil {
		return g, err
	}
	return g, c.bringLargeFiles(ctx, g, commit)
}

// nameBranches leaves the target's as the only local branch, and tells git the server's default one.
func (m *Mirror) nameBranches(ctx context.Context, g tree.Git, target Target) error {
	deletions, err := g.Run(ctx, "for-each-ref", "--format=delete %(refname)", branchPrefix)
	if err == nil && deletions != "" {
		_, err = g.Feed(ctx, deletions+"\n", "update-ref", "--no-deref", "--stdin")
	}
	var commands [][]string
	if target.Branch != "" && target.Branch != unbornBranch {
		commands = append(commands, []string{"update-ref", branchPrefix + target.Branch, target.Commit},
			[]string{"symbolic-ref", "HEAD", branchPrefix + target.Branch})
	}
	if m.Refs.Default != "" {
		commands = append(commands, []string{"symbolic-ref", trackingPrefix + "HEAD", trackingPrefix + m.Refs.Default})
	}
	for _, command := range commands {
		if err == nil {
			_, err = g.Run(ctx, command...)
		}
	}
	if err != nil {
		return fmt.Errorf("name the branch: %w", err)
	}
	return nil
}
