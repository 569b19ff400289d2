package project

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

const (
	branchPrefix = "refs/heads/"
	useTheTree   = "apply the change to the working tree instead"
)

// CheckBranch says why the repository that holds dir could not get a branch of
// this name, and whether it has one already.
func CheckBranch(ctx context.Context, dir, name string) (exists bool, err error) {
	place, err := locate(ctx, dir)
	if err != nil {
		return false, err
	}
	return checkBranchName(ctx, place, name)
}

func checkBranchName(ctx context.Context, place placement, name string) (exists bool, err error) {
	if place.top == "" {
		return false, refuse(
			"%s is not part of a git repository, so it cannot have a branch; apply the change to the folder instead",
			manifest.Quote(place.dir))
	}
	repo := tree.UserGit(place.top)
	if _, valid, err := repo.Ask(ctx, "check-ref-format", branchPrefix+name); err != nil {
		return false, err
	} else if !valid || name == "HEAD" || strings.HasPrefix(name, "-") {
		return false, refuse("git does not allow %s as the name of a branch; choose another", manifest.Quote(name))
	}
	first, _, _ := strings.Cut(name, "/")
	others, err := repo.Run(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", branchPrefix+first)
	if err != nil {
		return false, err
	}
	for other := range strings.SplitSeq(others, "\n") {
		if other == name {
			return true, nil
		}
		// git keeps branches as files, so "a" and "a/b" cannot both exist.
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return false, refuse("git cannot keep %s beside the branch %s; choose another name", manifest.Quote(name),
				manifest.Quote(other))
		}
	}
	// git lists no alias of a missing branch, and would create that branch instead.
	if _, alias, err := repo.Ask(ctx, "symbolic-ref", "-q", branchPrefix+name); err != nil {
		return false, err
	} else if alias {
		return false, refuse("%s is a symbolic ref to a branch that does not exist; choose another name",
			manifest.Quote(name))
	}
	// Creating it would move the head of a working tree, this one or a linked one.
	trees, err := repo.Run(ctx, "worktree", "list", "--porcelain")
	if strings.Contains(trees+"\n", "\nbranch "+branchPrefix+name+"\n") {
		err = refuse("the branch %s is checked out and has no commit yet; choose another name", manifest.Quote(name))
	}
	return false, err
}

// checkBaseCommit refuses a repository that a snapshot cannot have come from.
func checkBaseCommit(ctx context.Context, top, commit string) error {
	if commit == "" {
		return nil
	}
	if _, err := hex.DecodeString(commit); err != nil {
		return fmt.Errorf("the run's base commit %.80q is not a commit id", commit)
	}
	_, found, err := tree.UserGit(top).Ask(ctx, "rev-parse", "-q", "--verify", commit+"^{commit}")
	if err == nil && !found {
		err = refuse("the run was submitted on commit %s, which %s does not have; "+
			"fetch it, or use the repository that the run came from", commit, manifest.Quote(top))
	}
	return err
}

// checkChanges refuses what a commit on the tip would get wrong. The paths of
// changes start at the top of the repository.
func (b *brancher) checkChanges(ctx context.Context, changes manifest.Changeset) error {
	index, err := readIndex(ctx, b.git)
	if err != nil {
		return err
	}
	absent, submodules, tracked := newUnseen(), map[string]bool{}, map[string]bool{}
	for _, e := range index {
		tree.AddParents(tracked, e.path)
		if e.submodule {
			submodules[e.path] = true
		}
		if inWorkspace, ok := strings.CutPrefix(e.path, b.prefix); ok && !b.base.Get(inWorkspace).Exists() {
			absent.add(e)
		}
	}
	var groups map[string][]string
	if b.user.top != "" {
		groups = b.user.byRepository(changes.Paths())
	}
	for prefix, names := range groups {
		nested, kind := strings.TrimSuffix(prefix, "/"), "nested repository"
		if submodules[nested] {
			kind = "submodule"
		}
		if prefix != "" && !tracked[nested] {
			return inOtherRepository(prefix+names[0], kind, nested)
		}
	}
	for _, e := range changes {
		for parent := range manifest.Parents(e.Path) {
			if submodules[parent] && (e.Before.Exists() || b.user.top == "") { // It was checked out at submission.
				return inOtherRepository(e.Path, "submodule", parent)
			}
		}
		if err := absent.check(e.Path); err != nil {
			return err
		}
	}
	if b.user.top == "" {
		return nil
	}
	return b.checkOverlooked(ctx, manifest.Squash([]manifest.Changeset{changes}))
}

func inOtherRepository(path, kind, folder string) error {
	return refuse("the run changed %s in the %s %s, which a branch of this repository cannot hold; %s",
		manifest.Quote(path), kind, manifest.Quote(folder), useTheTree)
}

// checkOverlooked keeps a task's commit from carrying along an edit that the user
// has hidden from git, which is often a local password.
func (b *brancher) checkOverlooked(ctx context.Context, net manifest.Changeset) error {
	repo := tree.UserGit(b.user.top)
	index, err := readIndex(ctx, repo)
	if err != nil {
		return err
	}
	overlooked := map[string]bool{}
	for _, e := range index {
		if e.overlooked {
			overlooked[e.path] = true
		}
	}
	for _, e := range net {
		committedAs := func(form string) bool { return wasCommitted(ctx, repo, form, b.tip, e) }
		if overlooked[e.Path] && e.Before.Exists() && e.After.Exists() && !committedAs("blob") &&
			!committedAs("--filters") {
			return refuse("the run changed %s, where you have an edit that skip-worktree or assume-unchanged "+
				"hides from git, and a commit would hold that too; %s", manifest.Quote(e.Path), useTheTree)
		}
	}
	return ctx.Err()
}

// wasCommitted reports whether a commit has the Before of e, in a form that cat-file knows.
func wasCommitted(ctx context.Context, g tree.Git, form, commit string, e manifest.Entry) bool {
	hash := sha256.New()
	return g.Stream(ctx, nil, hash, "cat-file", form, commit+":"+e.Path) == nil &&
		digest.Digest(hash.Sum(nil)) == e.Before.Digest
}
