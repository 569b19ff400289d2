package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const pushByHand = "use `heddle apply --branch` in your clone, and push that"

// Replay is Branch for a repository that has no working tree, and not the settings of the one
// that the snapshot was taken in. Its commits are sealed, and the same whenever they are made.
type Replay struct {
	// Git runs in a repository of Heddle's own that has the base commit. Temp is an empty folder.
	Git  tree.Git
	Temp string

	Snapshot *heddlev1.Snapshot
	Base     *manifest.Manifest
	Blobs    blob.Source
	// FromClone says that the snapshot is of somebody's clone, which may differ from its commit
	// in ways that only their git knows. Blobs must then have the Before of each change too.
	FromClone bool
	// Unpublished are the paths that the clone's own commits bring along, from the top.
	Unpublished []string
	// NeedLFS is called if a change is one for Git LFS.
	NeedLFS func() error
}

// Make returns the last of the commits, or the base commit if they change nothing.
func (r Replay) Make(ctx context.Context, commits []Commit) (tip string, err error) {
	b := &brancher{prefix: prefixOf(r.Snapshot), tip: r.Snapshot.GetBaseCommit(), base: r.Base, blobs: r.Blobs}
	b.write = b.commitSealed
	if b.git, err = r.converting(); err != nil {
		return "", err
	}
	if err := b.begin(ctx, r.Temp); err != nil {
		return "", err
	}
	var all []manifest.Changeset
	for _, c := range commits {
		all = append(all, b.fromTop(c.Changes))
	}
	changes := slices.Concat(all...)
	if err := b.checkChanges(ctx, changes); err != nil {
		return "", err
	}
	if err := r.checkFilters(ctx, b.git, changes.Paths()); err != nil {
		return "", err
	}
	if r.FromClone {
		if err := b.checkCommitted(ctx, changes); err != nil {
			return "", err
		}
	}
	for i, c := range commits {
		c.Changes = all[i]
		if err := b.commit(ctx, c, nil); err != nil {
			return "", err
		}
	}
	// The run may have put its files under a filter itself.
	return b.tip, r.checkFilters(ctx, b.git, changes.Paths())
}

// converting returns a git that turns files into objects as that of the snapshot did.
func (r Replay) converting() (tree.Git, error) {
	data, err := tree.ReadText(r.Blobs, r.Snapshot.GetHistory().GetRepositorySha256(), manifest.MaxTreeBytes)
	if err != nil {
		return r.Git, err
	}
	settings := new(heddlev1.Repository)
	if err := proto.Unmarshal([]byte(data), settings); err != nil {
		return r.Git, err
	}
	global, local := filepath.Join(r.Temp, "attributes"), filepath.Join(r.Git.Dir, "info", "attributes")
	g := r.Git.Config(
		"core.attributesFile="+global,
		"core.autocrlf="+cmp.Or(settings.GetAutoCrlf(), "false"),
		"core.fileMode="+strconv.FormatBool(!settings.GetIgnoresModes()),
		"core.symlinks="+strconv.FormatBool(!settings.GetPlainSymlinks()))
	return g, errors.Join(
		os.WriteFile(global, settings.GetGlobalAttributes(), 0o600),
		os.MkdirAll(filepath.Dir(local), 0o700),
		os.WriteFile(local, settings.GetLocalAttributes(), 0o600))
}

// checkFilters refuses to commit what a clone's filter is there to strip or encrypt, and to
// publish a pointer whose LFS file only that clone has.
func (r Replay) checkFilters(ctx context.Context, g tree.Git, paths []string) error {
	asked := slices.Concat(paths, r.Unpublished)
	out, err := g.Feed(ctx, tree.JoinNUL(asked), "check-attr", "--cached", "-z", "--stdin", "filter")
	if err != nil {
		return err
	}
	for i, answer := range slices.Collect(slices.Chunk(tree.SplitNUL(out), 3)) { // PATH ATTRIBUTE VALUE
		path, filter := manifest.Quote(answer[0]), answer[2]
		switch isOwn := i < len(paths); {
		case filter == "lfs" && !isOwn:
			return refuse("a commit of yours that the server lacks changes %s, which is in Git LFS; "+
				"push your commits, and retry the run", path)
		case filter == "lfs":
			if err := r.NeedLFS(); err != nil {
				return err
			}
		case isOwn && r.FromClone && !slices.Contains([]string{"unspecified", "unset", "set"}, filter):
			return refuse("the run changed %s, which your git passes through the filter %q, and a runner has no such filter; %s",
				path, filter, pushByHand)
		}
	}
	return nil
}

// checkCommitted refuses a change to a file that the snapshot has otherwise than the tip, since
// the commit would publish that difference too.
func (b *brancher) checkCommitted(ctx context.Context, changes manifest.Changeset) error {
	var before manifest.Changeset
	byPath := map[string]manifest.Entry{}
	for _, e := range changes {
		was := b.base.Get(e.Path[len(b.prefix):])
		if _, seen := byPath[e.Path]; !seen && was.Exists() && e.After.Exists() {
			byPath[e.Path] = manifest.Entry{Path: e.Path, Before: was, After: was}
			before = append(before, byPath[e.Path])
		}
	}
	if err := b.updateIndex(ctx, before); err != nil {
		return err
	}
	differing, err := b.git.Run(ctx, "diff-index", "--cached", "--name-only", "--no-renames", "-z", b.tip)
	if err != nil {
		return err
	}
	for _, path := range tree.SplitNUL(differing) {
		if !wasCommitted(ctx, b.git, "blob", b.tip, byPath[path]) {
			return cmp.Or(ctx.Err(), refuse("the run changed %s, where your clone had an edit that no commit has, "+
				"and the branch would publish that too; submit with --ref HEAD", manifest.Quote(path)))
		}
	}
	_, err = b.git.Run(ctx, "read-tree", b.tip)
	return err
}

func (b *brancher) commitSealed(ctx context.Context, treeID string, c Commit) (string, error) {
	date := fmt.Sprintf("@%d +0000", max(c.Time, 0))
	return b.git.Setenv("GIT_AUTHOR_DATE="+date, "GIT_COMMITTER_DATE="+date).
		Feed(ctx, repo.Seal(treeID, b.tip, cmp.Or(c.Message, "Apply a change")), "commit-tree", treeID, "-p", b.tip)
}
