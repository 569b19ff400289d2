package worktree

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/blob"
	"github.com/heddle-run/heddle/internal/disk"
	"github.com/heddle-run/heddle/internal/manifest"
)

// The repository that an attempt sees is thrown away at every move. It borrows
// its objects and copies its index from a pristine one beside the tree, which
// is kept up to date by increments.

// maxImports is how many increments the pristine repository takes before it is
// made afresh. Each adds a pack, and none removes an object.
const maxImports = 128

// rawAttributes overrule the tree's own, because the commit holds the files
// exactly as they lie.
const rawAttributes = "* -text !eol !filter !ident !working-tree-encoding\n"

const attemptConfig = `[core]
	repositoryformatversion = 0
	bare = false
	filemode = true
	protectNTFS = false
[user]
	name = ` + identityName + `
	email = ` + identityEmail + `
[commit]
	gpgSign = false
[gc]
	auto = 0
[maintenance]
	auto = false
`

// pristine describes the pristine repository. The zero value means none.
type pristine struct {
	Head    imported
	Imports int
}

func resetGitDir(dir string, files map[string]string) error {
	if err := disk.RemoveAll(dir); err != nil {
		return err
	}
	return initGitDir(dir, files)
}

// provideRepository makes the tree, which holds head, a repository. changes
// lead there from the pristine commit, and rewritten says whether any file has
// a new stamp.
func (c *Checkout) provideRepository(ctx context.Context, next *checkoutState, head *manifest.Manifest, changes manifest.Changeset, rewritten bool, blobs blob.Source) error {
	if next.Pristine.Imports > 0 && next.Pristine.Imports < maxImports {
		err := c.updatePristine(ctx, &next.Pristine, changes, rewritten, blobs)
		if err == nil {
			err = c.installRepository(next)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, blob.ErrDamaged) {
			return err
		}
		// Whatever has damaged the repository, a new one mends it.
	}
	next.Pristine = pristine{}
	if err := c.forget(); err != nil {
		return err
	}
	if err := resetGitDir(c.path(pristineDir), map[string]string{"info/attributes": rawAttributes}); err != nil {
		return err
	}
	if err := c.updatePristine(ctx, &next.Pristine, creation(head), true, blobs); err != nil {
		return err
	}
	return c.installRepository(next)
}

func (c *Checkout) updatePristine(ctx context.Context, p *pristine, changes manifest.Changeset, rewritten bool, blobs blob.Source) (err error) {
	g := sealedGit(c.path(pristineDir)).inWorkTree(c.Dir())
	if len(changes) > 0 || p.Imports == 0 {
		if err := c.forget(); err != nil {
			return err
		}
		for i := range changes {
			if gitRefuses(changes[i]) {
				changes[i].After = manifest.File{}
			}
		}
		if p.Head, err = importTree(ctx, g, p.Head.Tree, changes, blobs); err != nil {
			return err
		}
		p.Imports++
		if _, err := g.run(ctx, "read-tree", "--reset", "-i", p.Head.Commit); err != nil {
			return err
		}
	}
	if rewritten {
		_, err = g.run(ctx, "update-index", "-q", "--refresh")
	}
	return err
}

func (c *Checkout) installRepository(state *checkoutState) error {
	exclude := state.IgnoreRules
	for _, entry := range slices.DeleteFunc(slices.Clone(state.Keep), func(entry string) bool { return strings.Contains(entry, "\n") }) {
		exclude += "/" + entry + "\n"
	}
	gitDir := filepath.Join(c.Dir(), ".git")
	err := resetGitDir(gitDir, map[string]string{
		"config":                  attemptConfig,
		"info/attributes":         rawAttributes,
		"info/exclude":            exclude,
		"objects/info/alternates": "../../../" + pristineDir + "/objects\n",
		mainBranch:                state.Pristine.Head.Commit + "\n",
	})
	if err != nil {
		return err
	}
	return copyIndex(filepath.Join(c.path(pristineDir), "index"), filepath.Join(gitDir, "index"))
}

// copyIndex keeps the file's time, by which git knows which stamps had settled.
func copyIndex(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	defer target.Close()
	if _, err := io.Copy(target, source); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
