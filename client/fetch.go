package client

import (
	"context"
	"errors"
	"io"

	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ReadReceipt copies the output that a receipt stands for to w: a log, an answer or a
// declared file. Receipts are in the attempts that Status and Wait return. The
// bytes are checked against the receipt as they pass, so after an error what
// was written must be thrown away.
func (c *Client) ReadReceipt(ctx context.Context, w io.Writer, receipt *heddlev1.ArtifactReceipt) error {
	task, err := runs.Task(ctx, c.conn, receipt.GetRun(), receipt.GetTask())
	if err != nil {
		return err
	}
	for _, attempt := range task.GetAttempts() {
		if attempt.GetId() == receipt.GetAttempt() {
			return output.ReadReceipt(ctx, c.conn, w, output.Attempt{
				Attempt: attempt, Run: receipt.GetRun(), Task: task,
			}, receipt)
		}
	}
	return caller.NotFound("task %s of run %s has no attempt %q", receipt.GetTask(), receipt.GetRun(), receipt.GetAttempt())
}

// ReadOutput copies a log or the answer of a task's latest attempt to w, as ReadReceipt
// does. Of a running attempt it copies what there is so far, which has no
// receipt yet. An output that the attempt does not have is empty.
func (c *Client) ReadOutput(ctx context.Context, w io.Writer, run, task string, kind heddlev1.OutputKind) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	a, err := output.Find(ctx, c.conn, found.GetId(), task, 0)
	if err != nil {
		return err
	}
	return output.Read(ctx, c.conn, w, a, kind, false)
}

// Diff writes all that a run has landed as a patch that `git apply` takes. If
// task is not empty it writes what that task changed, even if it failed.
func (c *Client) Diff(ctx context.Context, w io.Writer, run, task string) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	changes, err := change.Get(ctx, c.conn, found, task)
	if err != nil {
		return err
	}
	return change.WriteDiff(ctx, c.conn, w, found, changes, tree.DiffOptions{})
}

// ApplyOptions say where a change goes, and how much of it.
type ApplyOptions struct {
	// Workspace is the folder to apply to. The default is the run's own, or for
	// a run that somebody else submitted, the clone that this process is in.
	Workspace string
	// Branch, if set, is a new branch that gets a commit for each task. The
	// working tree and the index are then left alone.
	Branch string
	// Partial allows a run that did not succeed. It leaves out what a failed
	// gate covers, and what builds on that.
	Partial bool
}

// Applied is what Apply did.
type Applied struct {
	// Workspace is the folder that it was applied to.
	Workspace string
	// Paths are those that changed.
	Paths []string
	// Replaced are those of them, in ignored folders, that held a file of the user's.
	Replaced []string
	// Kept is the folder, relative to Workspace, that now has those files.
	Kept string
	// Commit is the tip of the branch, if one was asked for. No branch is made
	// for a run that changed nothing.
	Commit string
	// Uncommitted are the user's own paths in the branch's first commit, from the
	// top of the repository.
	Uncommitted []string
	// Ignored are the new files of the change that git ignores. A commit leaves them
	// out, unless they are added with `git add -f`.
	Ignored []string
	// Unseen are the paths that changed in the working tree after the run began, and
	// that its checks therefore did not see.
	Unseen []string
	// Unchecked says that this is a part of a run, on which no check ran.
	Unchecked bool
	// LeftOut are the tasks whose changes a partial apply passed over.
	LeftOut []string
	// GatesNeverRan are the gates that gave a partial apply no verdict to go by.
	GatesNeverRan []string
}

// ConflictError says that nothing was applied, because these paths were edited
// after the run was submitted, or are in its way. The heddle command's exit
// status 5 stands for it.
type ConflictError struct {
	// Paths are relative to the workspace.
	Paths []string
	// Ignored are those of Paths that git ignores, which need not have been edited.
	Ignored []string
}

// Error names the paths.
func (e *ConflictError) Error() string { return (*project.ConflictError)(e).Error() }

// Unwrap returns ErrConflict.
func (e *ConflictError) Unwrap() error { return ErrConflict }

// Apply brings the change of a run that has ended into a working tree, or onto
// a branch. Applying it again changes nothing. If a path was edited meanwhile,
// the error is a [*ConflictError].
func (c *Client) Apply(ctx context.Context, run string, options ApplyOptions) (Applied, error) {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return Applied{}, err
	}
	applied, err := change.Apply(ctx, c.conn, found, change.Destination{
		Workspace: options.Workspace, Branch: options.Branch, Partial: options.Partial,
	})
	if conflict, ok := errors.AsType[*project.ConflictError](err); ok {
		err = (*ConflictError)(conflict)
	}
	return Applied(applied), err
}
