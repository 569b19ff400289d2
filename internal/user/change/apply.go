package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/commit"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Applied is what Apply did.
type Applied struct {
	Workspace string `json:"workspace"`
	// Paths are those that changed.
	Paths []string `json:"paths"`
	// Replaced are those of them, in ignored folders, whose earlier file is now in the folder Kept.
	Replaced []string `json:"replaced,omitempty"`
	Kept     string   `json:"kept,omitempty"`
	// Commit is the tip of the branch. It is empty if there was no change to put on one.
	Commit string `json:"commit"`
	// Uncommitted are the user's own paths in the branch's first commit, from the top of the repository.
	Uncommitted []string `json:"uncommitted,omitempty"`
	// Ignored are the new files of the change that git ignores, and that `git add -f` would keep.
	Ignored []string `json:"ignored,omitempty"`
	// Unseen are the paths that the user has changed since the snapshot, which no check saw.
	Unseen []string `json:"unseen,omitempty"`
	// Unchecked says that only a part of the run was taken, on which no check ran.
	Unchecked bool `json:"unchecked,omitempty"`
	// LeftOut are the tasks whose landed changes were not applied.
	LeftOut       []string `json:"left_out"`
	GatesNeverRan []string `json:"gates_never_ran"`
}

// Apply brings a finished run's change to its destination. A conflict is a
// *project.ConflictError or a *MovedError, and changes nothing.
func Apply(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, to Destination) (applied Applied, err error) {
	if applied.Workspace, _, err = to.check(ctx, conn, run.GetWorkspace(), run); err != nil {
		return applied, err
	}
	switch {
	case runs.Running(run):
		return applied, errcode.RunStillRunning.Wrap(
			caller.Conflict("run %s is still running", run.GetId()), run.GetId())
	case !runs.Passed(run) && !to.Partial:
		why := cmp.Or(run.GetReason(), words.Of(run.GetState()))
		return applied, errcode.RunDidNotSucceed.Wrap(
			caller.Conflict("run %s did not succeed (%s)", run.GetId(), why), run.GetId())
	}
	all, err := Landings(ctx, conn, run.GetId(), run.GetHead())
	if err != nil {
		return applied, err
	}
	kept := all
	if !runs.Passed(run) {
		if kept, err = soundPart(ctx, conn, run, all, &applied); err != nil {
			return applied, err
		}
	}
	applied.Unchecked = !runs.Passed(run)
	if to.Branch != "" {
		return applied.onBranch(ctx, conn, run, kept, to.Branch)
	}
	if err := to.confirm(ctx); err != nil {
		return applied, err
	}
	past, err := historyOf(ctx, conn, run, all)
	if err != nil {
		return applied, err
	}
	return applied.inTree(ctx, conn, run, manifest.Squash(kept.Changes), past)
}

func (a Applied) onBranch(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, kept Landed, name string,
) (Applied, error) {
	a.Paths = manifest.Squash(kept.Changes).Paths()
	if len(a.Paths) == 0 {
		return a, nil
	}
	made, err := branch(ctx, conn, run, kept, a.Workspace, name)
	a.Commit = made.Tip
	a.Uncommitted = made.Uncommitted
	return a, asInvalid(err)
}

func (a Applied) inTree(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, net manifest.Changeset, past history,
) (Applied, error) {
	// The two lists are advice, and a folder that they cannot be made for still gets its change.
	a.Unseen, _ = unseenEdits(ctx, conn, run, a.Workspace, past)
	edits, err := edit(ctx, conn, a.Workspace, net, past)
	if err != nil {
		return a, asInvalid(err)
	}
	a.Paths = edits.Paths
	a.Replaced = edits.Replaced
	a.Kept = edits.Kept
	a.Ignored, _ = ignoredFiles(ctx, a.Workspace, net)
	return a, nil
}

// asInvalid makes a refusal by the user's repository a fault of the input.
func asInvalid(err error) error {
	if errors.Is(err, project.ErrRefused) {
		return caller.Invalid("%w", err)
	}
	return err
}

// history is what a run, and those it retries, may have put in the user's tree.
type history struct {
	known map[version]bool
	// undo takes each path that an earlier run touched back to the snapshot.
	undo map[string]manifest.Entry
}

type version struct {
	path string
	file manifest.File
}

func historyOf(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, all Landed) (past history, err error) {
	past = history{known: map[version]bool{}, undo: map[string]manifest.Entry{}}
	for earlier := false; ; earlier = true {
		for _, changes := range all.Changes {
			for _, e := range changes {
				past.known[version{e.Path, e.Before}] = true
				past.known[version{e.Path, e.After}] = true
				// A path's first change in any of the runs starts from their one snapshot.
				if _, noted := past.undo[e.Path]; earlier && !noted {
					past.undo[e.Path] = manifest.Entry{Path: e.Path, Before: e.After, After: e.Before}
				}
			}
		}
		// The runs before a rebase began on other files.
		if run.GetRetryOf() == "" || run.GetRebase() {
			return past, nil
		}
		if run, err = runs.Get(ctx, conn, run.GetRetryOf()); err != nil {
			return past, err
		}
		if all, err = Landings(ctx, conn, run.GetId(), run.GetHead()); err != nil {
			return past, err
		}
	}
}

// leaveAlone gives up undoing the paths at, above or below any of edited, which is sorted.
func (h history) leaveAlone(edited []string) {
	for _, path := range edited {
		delete(h.undo, path)
		for parent := range manifest.Parents(path) {
			delete(h.undo, parent)
		}
	}
	for path := range h.undo {
		for parent := range manifest.Parents(path) {
			if _, found := slices.BinarySearch(edited, parent); found {
				delete(h.undo, path)
			}
		}
	}
}

// edit brings net into the working tree, and undoes the rest of past.
func edit(
	ctx context.Context, conn *caller.Conn, dir string, net manifest.Changeset, past history,
) (changed project.Applied, err error) {
	for _, e := range net {
		delete(past.undo, e.Path)
	}
	withUndo := func() manifest.Changeset {
		changes := slices.Clone(net)
		for _, e := range past.undo {
			changes = append(changes, e)
		}
		changes.Sort()
		return changes
	}
	known := func(path string, file manifest.File) bool { return past.known[version{path, file}] }
	err = conn.Blobs().With(ctx, Blobs(withUndo(), false), func(blobs blob.Source) error {
		changed, err = project.Apply(ctx, dir, withUndo(), known, blobs)
		conflict, ok := errors.AsType[*project.ConflictError](err)
		if !ok || len(past.undo) == 0 {
			return err
		}
		// The user's edit of a path that this run leaves alone is in nobody's way.
		past.leaveAlone(conflict.Paths)
		changed, err = project.Apply(ctx, dir, withUndo(), known, blobs)
		return err
	})
	return changed, err
}

func branch(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, kept Landed, dir, name string,
) (made project.Branched, err error) {
	base, err := snapshotTree(ctx, conn, run)
	if err != nil {
		return made, err
	}
	digests, err := uncommitted(ctx, conn, run.GetSnapshot(), base)
	if err != nil {
		return made, err
	}
	var commits []project.Commit
	for _, group := range commit.Groups(kept.Tasks, kept.Changes) {
		task := kept.Tasks[group.Landings[0]]
		message := fmt.Sprintf("%s: %s\n\nHeddle-Run: %s\nHeddle-Task: %[2]s", run.GetName(), task, run.GetId())
		commits = append(commits, project.Commit{Message: message, Changes: group.Changes})
		digests = append(digests, Blobs(group.Changes, false)...)
	}
	err = conn.Blobs().With(ctx, digests, func(blobs blob.Source) error {
		made, err = project.Branch(ctx, dir, name, run.GetSnapshot(), base, commits, blobs)
		return err
	})
	return made, err
}

// uncommitted returns the blobs that a branch needs for its first commit.
func uncommitted(
	ctx context.Context, conn *caller.Conn, snapshot *heddlev1.Snapshot, base *manifest.Manifest,
) ([]digest.Digest, error) {
	digests, err := manifest.ParseDigests(snapshot.GetUncommittedSha256(), snapshot.GetSubmodulesSha256())
	if err != nil {
		return nil, err
	}
	if snapshot.GetBaseCommit() == "" {
		for _, file := range base.All() {
			digests = append(digests, file.Digest)
		}
	}
	if snapshot.GetUncommittedSha256() == "" {
		return digests, nil
	}
	list, err := digest.Parse(snapshot.GetUncommittedSha256())
	if err != nil {
		return nil, err
	}
	blobs, err := conn.Blobs().Read(ctx, []digest.Digest{list})
	if err != nil {
		return nil, err
	}
	for path := range strings.SplitSeq(string(blobs[0]), "\x00") {
		if file := base.Get(path); file.Exists() {
			digests = append(digests, file.Digest)
		}
	}
	return digests, nil
}
