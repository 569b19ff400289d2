// Package change owns the way of a run's change to the user: as a diff, as a
// checkout, into the working tree or onto a branch.
package change

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Collected says why a workspace has no change to show or apply, if so.
func Collected(workspace *heddlev1.Workspace) error {
	switch workspace.GetMode() {
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		return caller.Invalid("in a direct workspace no change is collected: tasks write in %s itself, so look there",
			manifest.Quote(workspace.GetPath()))
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE:
		return errcode.NoChangeCollected.Wrap(caller.Invalid("with the workspace mode none no change is collected"))
	}
	return nil
}

// Get returns all that a run has landed, or what one task changed, which for
// a failed one is its checkpoint, and for a running one its edits so far.
func Get(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, task string) (manifest.Changeset, error) {
	if err := Collected(run.GetWorkspace()); err != nil {
		return nil, err
	}
	if task == "" {
		all, err := Landings(ctx, conn, run.GetId(), run.GetHead())
		return manifest.Squash(all.Changes), err
	}
	last, changes, err := latestWork(ctx, conn, run, task)
	if err != nil {
		return nil, err
	}
	if last.GetRound() <= 1 || last.Task.GetFinalCheck() != nil {
		return changes, nil
	}
	// Rework goes on from what the earlier rounds have landed, perhaps in a run that this one retries.
	before, err := Landings(ctx, conn, last.Origin(), last.GetHead())
	if err != nil {
		return nil, err
	}
	var rounds []manifest.Changeset
	for n, id := range before.Tasks {
		if id == task {
			rounds = append(rounds, before.Changes[n])
		}
	}
	return manifest.Squash(append(rounds, changes)), nil
}

// latestWork is work, but asks the runner of an attempt that is running.
func latestWork(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, taskID string,
) (output.Attempt, manifest.Changeset, error) {
	a, err := output.Find(ctx, conn, run.GetId(), taskID, 0)
	if err != nil {
		return a, nil, err
	}
	if a.GetFinishedAt() != nil || a.GetMerges() {
		return work(ctx, conn, run, taskID, 0)
	}
	reply, refused := conn.RunService().GetEdits(ctx, &heddlev1.GetEditsRequest{Attempt: a.GetId()})
	if refused == nil {
		changes, err := manifest.UnmarshalChangeset(reply.GetChangeset())
		return a, changes, err
	}
	if now, err := output.Find(ctx, conn, run.GetId(), taskID, a.GetNumber()); err == nil && now.GetFinishedAt() != nil {
		return work(ctx, conn, run, taskID, 0)
	}
	return a, nil, fmt.Errorf("task %s: %w", taskID, refused)
}

// work returns an ended attempt and its change. For the number zero that is the
// latest, passing over lost ones, which leave the checkpoint as it was.
func work(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, taskID string, number uint32,
) (a output.Attempt, _ manifest.Changeset, err error) {
	a, err = output.Find(ctx, conn, run.GetId(), taskID, number)
	if err != nil {
		return a, nil, err
	}
	const kind = heddlev1.OutputKind_OUTPUT_KIND_CHANGESET
	for _, earlier := range slices.Backward(a.Task.GetAttempts()) {
		if number == 0 && runs.FindReceipt(earlier, kind) != nil {
			a.Attempt = earlier
			break
		}
	}
	if a.GetFinishedAt() == nil {
		return a, nil, errcode.TaskStillRunning.Wrap(
			caller.Conflict("task %s is still running, and its change is collected when it ends", taskID), a.Run, taskID)
	}
	changes, err := OfAttempt(ctx, conn, a, runs.FindReceipt(a.Attempt, kind))
	return a, changes, err
}

// WriteDiff writes changes of run as a patch. Its paths start at the top of the
// repository, since `git apply` silently skips any others.
func WriteDiff(
	ctx context.Context, conn *caller.Conn, w io.Writer, run *heddlev1.Run, changes manifest.Changeset,
	options tree.DiffOptions,
) error {
	options.SHA256 = len(run.GetSnapshot().GetBaseCommit()) == hex.EncodedLen(sha256.Size)
	changes = slices.Clone(changes)
	for i, e := range changes {
		changes[i].Path = path.Join(string(run.GetSnapshot().GetSubfolder()), e.Path)
	}
	return conn.Blobs().With(ctx, Blobs(changes, true), func(blobs blob.Source) error {
		return tree.Diff(ctx, w, changes, blobs, options)
	})
}

// Checkout writes the tree as an attempt left it into dir, which must be new or
// empty, and returns how many files it has.
func Checkout(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, task string, attempt uint32, dir string,
) (int, error) {
	if err := Collected(run.GetWorkspace()); err != nil {
		return 0, err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 || dir == "" || err != nil && !os.IsNotExist(err) {
		return 0, caller.Invalid("%s is not an empty folder; name a new or empty one", manifest.Quote(dir))
	}
	a, changes, err := work(ctx, conn, run, task, attempt)
	// A baseline gets the files that its task left, which are no head of this run.
	if check := a.Task.GetFinalCheck(); err == nil && check.GetBaseline() {
		a, changes, err = work(ctx, conn, run, check.GetOf(), 0)
	}
	if err != nil {
		return 0, err
	}
	// A kept task saw the landings of its own run, and after a rebase another snapshot.
	if run, err = runs.Get(ctx, conn, a.Origin()); err != nil {
		return 0, err
	}
	before, err := Landings(ctx, conn, a.Origin(), a.GetHead())
	if err != nil {
		return 0, err
	}
	tree, err := snapshotTree(ctx, conn, run)
	if err != nil {
		return 0, err
	}
	net := manifest.Squash(append(before.Changes, changes))
	if err := tree.Apply(net); err != nil {
		return 0, err
	}
	var digests []digest.Digest
	for _, file := range tree.All() {
		digests = append(digests, file.Digest)
	}
	return tree.Len(), conn.Blobs().With(ctx, digests, func(blobs blob.Source) error {
		return project.Export(dir, tree, net, blobs)
	})
}
