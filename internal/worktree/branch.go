package worktree

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/blob"
	"github.com/heddle-run/heddle/internal/disk"
	"github.com/heddle-run/heddle/internal/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const uncommittedMessage = `Uncommitted edits at submission

These were in the working tree when the Heddle run was submitted, and its tasks
started from them.`

// Commit is one commit of a branch.
type Commit struct {
	Message string
	Changes manifest.Changeset
}

// Branch creates the branch name in the repository that holds dir, and returns
// its tip. The branch starts at the commit that snap was taken on, then has the
// edits that were uncommitted in base, and then those of commits that change
// anything. The working tree and the index are not touched. A branch that
// exists is refused, unless it already has this result.
func Branch(ctx context.Context, dir, name string, snap *heddlev1.Snapshot, base *manifest.Manifest, commits []Commit, blobs blob.Source) (tip string, err error) {
	top, err := branchRepository(ctx, dir, snap)
	if err != nil {
		return "", err
	}
	repo, ref := userGit(top), "refs/heads/"+name
	if _, valid, err := repo.ask(ctx, "check-ref-format", ref); err != nil {
		return "", err
	} else if !valid || name == "HEAD" || strings.HasPrefix(name, "-") {
		return "", fmt.Errorf("git does not allow %s as the name of a branch; choose another", manifest.Quote(name))
	}
	temp, err := tempDir()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(temp)
	b := &brancher{subfolder: string(snap.GetSubfolder()), tip: snap.GetBaseCommit(), blobs: blobs}
	if err := b.start(ctx, repo, temp); err != nil {
		return "", err
	}
	if err := b.build(ctx, snap, base, commits); err != nil {
		return "", disk.Explain(err, top)
	}
	return b.publish(ctx, repo, name)
}

// branchRepository returns the top of the repository, if snap can have come from it.
func branchRepository(ctx context.Context, dir string, snap *heddlev1.Snapshot) (string, error) {
	real, err := realPath(dir)
	if err != nil {
		return "", fmt.Errorf("find the workspace: %w", err)
	}
	place, err := locate(ctx, real)
	if err != nil {
		return "", err
	}
	if place.top == "" {
		return "", fmt.Errorf("%s is not part of a git repository, so it cannot have a branch; apply the change to the folder instead", real)
	}
	commit := snap.GetBaseCommit()
	if commit == "" {
		return place.top, nil
	}
	if _, err := hex.DecodeString(commit); err != nil {
		return "", fmt.Errorf("the run's base commit %.80q is not a commit id", commit)
	}
	_, found, err := userGit(place.top).ask(ctx, "rev-parse", "-q", "--verify", commit+"^{commit}")
	if err == nil && !found {
		err = fmt.Errorf("the run was submitted on commit %s, which %s does not have; fetch it, or use the repository that the run came from", commit, place.top)
	}
	return place.top, err
}

// brancher builds commits in the user's repository from an index and a work
// tree of its own. The work tree holds only the files of one commit, which git
// reads through the repository's filters.
type brancher struct {
	git       git
	subfolder string
	blobs     blob.Source
	tip, tree string
}

func (b *brancher) start(ctx context.Context, repo git, temp string) error {
	gitDir, err := repo.run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	b.git = repo.inWorkTree(filepath.Join(temp, treeDir)).
		setenv("GIT_DIR="+gitDir, "GIT_INDEX_FILE="+filepath.Join(temp, "index")).
		config("core.splitIndex=false", "core.sparseCheckout=false", "core.ignoreStat=false", "core.ignoreCase=false",
			"core.safecrlf=false", "core.protectNTFS=false", "i18n.commitEncoding=UTF-8")
	if err := os.Mkdir(b.git.dir, 0o700); err != nil {
		return err
	}
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		if _, err := repo.run(ctx, "var", role+"_IDENT"); err != nil {
			b.git = b.git.setenv(role+"_NAME="+identityName, role+"_EMAIL="+identityEmail)
		}
	}
	if b.tip != "" {
		if _, err := b.git.run(ctx, "read-tree", b.tip); err != nil {
			return err
		}
	}
	b.tree, err = b.git.run(ctx, "write-tree")
	return err
}

func (b *brancher) build(ctx context.Context, snap *heddlev1.Snapshot, base *manifest.Manifest, commits []Commit) error {
	var edits manifest.Changeset
	if b.tip == "" {
		edits = creation(base)
	}
	list, err := readText(b.blobs, snap.GetUncommittedSha256(), blob.MaxBytes)
	if err != nil {
		return err
	}
	for _, path := range splitNUL(list) {
		edits = append(edits, manifest.Entry{Path: path, After: base.Get(path)})
	}
	if err := b.commit(ctx, Commit{uncommittedMessage, edits}); err != nil {
		return err
	}
	if err := b.refuseSubmodules(ctx, commits); err != nil {
		return err
	}
	for _, c := range commits {
		if err := b.commit(ctx, c); err != nil {
			return err
		}
	}
	if b.tip == "" {
		return errors.New("there is nothing to put on a branch: the repository has no commit and the run has no files")
	}
	return nil
}

func (b *brancher) inRepository(file string) string { return path.Join(b.subfolder, file) }

func (b *brancher) refuseSubmodules(ctx context.Context, commits []Commit) error {
	index, err := b.git.run(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return err
	}
	submodules := map[string]bool{}
	for _, line := range splitNUL(index) {
		if about, path, _ := strings.Cut(line, "\t"); strings.HasPrefix(about, "160000 ") {
			submodules[path] = true
		}
	}
	for _, c := range commits {
		for _, e := range c.Changes {
			for parent := range manifest.Parents(b.inRepository(e.Path)) {
				if submodules[parent] {
					return fmt.Errorf("the run changed %s in the submodule %s, which a branch of this repository cannot hold; apply the change to the working tree instead",
						manifest.Quote(e.Path), manifest.Quote(parent))
				}
			}
		}
	}
	return nil
}

func (b *brancher) commit(ctx context.Context, c Commit) error {
	if len(c.Changes) == 0 {
		return nil
	}
	if err := b.updateIndex(ctx, c.Changes); err != nil {
		return err
	}
	tree, err := b.git.run(ctx, "write-tree")
	if err != nil || tree == b.tree {
		return err
	}
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	if b.tip != "" {
		args = append(args, "-p", b.tip)
	}
	tip, err := b.git.feed(ctx, printable(strings.TrimSpace(c.Message))+"\n", args...)
	b.tip, b.tree = strings.TrimSpace(tip), tree
	return err
}

func (b *brancher) updateIndex(ctx context.Context, changes manifest.Changeset) error {
	var placed, raised, lowered manifest.Changeset
	for _, e := range changes {
		e.Path = b.inRepository(e.Path)
		if gitRefuses(e) {
			return fmt.Errorf("git cannot commit %s as a symlink; apply the change to the working tree instead", manifest.Quote(e.Path))
		}
		placed = append(placed, e)
		if e.After.Kind == executable && e.Before.Kind == regular {
			raised = append(raised, e)
		} else if e.After.Kind == regular && e.Before.Kind == executable {
			lowered = append(lowered, e)
		}
	}
	deletions, writes := splitDeletions(placed)
	if err := errors.Join(os.RemoveAll(b.git.dir), os.Mkdir(b.git.dir, 0o700)); err != nil {
		return err
	}
	if err := createFiles(ctx, b.git.dir, writes, b.blobs); err != nil {
		return err
	}
	for _, update := range []struct {
		files manifest.Changeset
		flags []string
	}{
		{deletions, []string{"--force-remove"}},
		{writes, []string{"--add", "--replace"}},
		// With core.fileMode off, git takes no mode from the files.
		{raised, []string{"--chmod=+x"}},
		{lowered, []string{"--chmod=-x"}},
	} {
		if len(update.files) == 0 {
			continue
		}
		args := slices.Concat([]string{"update-index"}, update.flags, []string{"-z", "--stdin"})
		if _, err := b.git.feed(ctx, joinNUL(update.files.Paths()), args...); err != nil {
			return err
		}
	}
	return nil
}

func (b *brancher) publish(ctx context.Context, repo git, name string) (string, error) {
	ref := "refs/heads/" + name
	existing, exists, err := repo.ask(ctx, "rev-parse", "-q", "--verify", ref)
	if err != nil {
		return "", err
	}
	if exists {
		tree, err := repo.run(ctx, "rev-parse", existing+"^{tree}")
		if err == nil && tree != b.tree {
			return "", fmt.Errorf("the branch %s already exists, with other content; choose another name, or delete it", manifest.Quote(name))
		}
		return existing, err
	}
	if current, _, _ := repo.ask(ctx, "symbolic-ref", "-q", "HEAD"); current == ref {
		return "", fmt.Errorf("the branch %s is checked out and has no commit yet; choose another name", manifest.Quote(name))
	}
	// The empty old value makes git refuse if the branch has appeared meanwhile.
	if _, err := repo.run(ctx, "update-ref", "-m", "heddle apply", ref, b.tip, ""); err != nil {
		return "", err
	}
	return b.tip, nil
}
