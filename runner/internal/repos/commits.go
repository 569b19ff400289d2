package repos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/runner/internal/mirror"
)

// This file turns a parcel into commits.

func (d *delivery) fromClone() bool { return d.Lease.GetWorkspace().GetRepo() == "" }

// makeCommits returns the last, or the base commit if there is none.
func (d *delivery) makeCommits(ctx context.Context, draft *mirror.Draft) (tip string, _ error) {
	commits, err := d.readParcel(ctx)
	if err != nil {
		return "", err
	}
	base, err := d.files.Snapshot(ctx)
	if err != nil {
		return "", fmt.Errorf("fetch the workspace: %w", err)
	}
	if err := d.fetchContents(ctx, base, commits); err != nil {
		return "", fmt.Errorf("fetch the run's change: %w", err)
	}
	replay := project.Replay{
		Git:       draft.Git(),
		Temp:      draft.Scratch,
		Snapshot:  d.Lease.GetSnapshot(),
		Base:      base,
		Blobs:     d.files.Blobs(),
		FromClone: d.fromClone(),
		NeedLFS:   draft.NeedLFS,
	}
	unpublished, err := d.provideBase(ctx, draft)
	if err != nil {
		return "", err
	}
	if len(unpublished) > 0 {
		paths, err := draft.Git().Feed(ctx, strings.Join(unpublished, "\n")+"\n",
			"diff-tree", "--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "--diff-filter=d", "-z")
		if err != nil {
			return "", err
		}
		replay.Unpublished = tree.SplitNUL(paths)
	}
	tip, err = replay.Make(ctx, commits)
	if errors.Is(err, project.ErrRefused) {
		return "", refuse("%v", err)
	}
	if start := d.Lease.GetSnapshot().GetBaseCommit(); err == nil && tip != start && len(unpublished) > 0 {
		d.reserve(fmt.Sprintf("the branch also publishes %s, up to %.12s, that the run started from and the server lacked",
			words.Count(len(unpublished), "commit"), start), "push your own commits first, to keep them out of the branch")
	}
	return tip, err
}

// readParcel refuses one that changes what CI runs, unless the plan names that.
func (d *delivery) readParcel(ctx context.Context) (commits []project.Commit, _ error) {
	var paths []string
	for _, c := range d.parcel.GetCommits() {
		var parts []manifest.Changeset
		for _, hex := range c.GetChangesetsSha256() {
			changes, err := d.files.Changeset(ctx, hex)
			if err != nil {
				return nil, fmt.Errorf("fetch the run's change: %w", err)
			}
			parts = append(parts, changes)
		}
		changes := manifest.Squash(parts)
		paths = append(paths, changes.Paths()...)
		commits = append(commits, project.Commit{Message: c.GetMessage(), Changes: changes, Time: c.GetTime()})
	}
	slices.Sort(paths)
	folder := string(d.Lease.GetSnapshot().GetSubfolder())
	if unnamed := repo.UnnamedCIFiles(folder, slices.Compact(paths), d.parcel.GetWrites()); len(unnamed) > 0 {
		return nil, refuse("the run changed %s, which CI would run with the repository's secrets; "+
			"that is pushed only if `writes` names it, so name it there if you mean it", manifest.List(unnamed))
	}
	return commits, nil
}

func (d *delivery) fetchContents(ctx context.Context, base *manifest.Manifest, commits []project.Commit) error {
	needed, err := manifest.ParseDigests(d.Lease.GetSnapshot().GetHistory().GetRepositorySha256())
	if err != nil {
		return err
	}
	for _, c := range commits {
		for _, e := range c.Changes {
			if e.After.Exists() {
				needed = append(needed, e.After.Digest)
			}
			if was := base.Get(e.Path); e.After.Exists() && was.Exists() && d.fromClone() {
				needed = append(needed, was.Digest)
			}
		}
	}
	return d.files.Fetch(ctx, needed)
}

// provideBase gives the draft the commit that the run started from, and returns those that
// a branch on it would publish.
func (d *delivery) provideBase(ctx context.Context, draft *mirror.Draft) (unpublished []string, _ error) {
	commit := d.Lease.GetSnapshot().GetBaseCommit()
	if commit == "" {
		return nil, refuse("the run's workspace had no commit to build on; commit it, push that, and run the plan again")
	}
	has, err := draft.Has(ctx, commit)
	if err == nil && !has {
		if err = d.addHistory(ctx, draft); err == nil {
			has, err = draft.Has(ctx, commit)
		}
	}
	if err != nil {
		return nil, err
	}
	if has {
		// It fails if the history that travelled ends before the server's begins.
		if unpublished, err = draft.Unpublished(ctx, commit, d.spec.GetBranch()); err == nil {
			return unpublished, nil
		}
	}
	return nil, refuse("the run started from commit %.12s, which %s does not have, and its history did not travel in full; "+
		"push that commit, and retry the run", commit, repo.Key(d.spec.GetRepo()))
}

func (d *delivery) addHistory(ctx context.Context, draft *mirror.Draft) error {
	packs, err := manifest.ParseDigests(d.Lease.GetSnapshot().GetHistory().GetPacksSha256()...)
	if err == nil {
		err = d.files.Fetch(ctx, packs)
	}
	add := func(pack digest.Digest) error {
		content, err := d.files.Blobs().Open(pack)
		if err != nil {
			return err
		}
		defer content.Close()
		return draft.AddPack(ctx, content)
	}
	for _, pack := range packs {
		if err == nil {
			err = add(pack)
		}
	}
	if err != nil {
		return fmt.Errorf("take the run's first commit from its history: %w", err)
	}
	return nil
}
