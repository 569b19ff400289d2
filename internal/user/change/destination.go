package change

import (
	"context"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Destination says where a run's change goes, and how much of it.
type Destination struct {
	// Workspace defaults to the folder that the run was submitted from, or if somebody
	// else submitted it, to the clone that the caller is in.
	Workspace string
	// Branch, if set, gets the change in place of the working tree.
	Branch string
	// Partial allows a run that did not succeed.
	Partial bool

	// Reserve sets these. checkedOut is what the folder dir then had checked out.
	dir, checkedOut string
}

// MovedError says that nothing was applied, because the user has checked out
// something else since the destination was reserved.
type MovedError struct{ Was, Now string }

func (e *MovedError) Error() string {
	return fmt.Sprintf("nothing was applied, because the run began on %s, and %s is checked out now", e.Was, e.Now)
}

// Reserve settles the destination of a run that is about to start in workspace, as a
// retry of earlier if that is set. It reports whether the branch exists already.
func (d *Destination) Reserve(
	ctx context.Context, conn *caller.Conn, workspace *heddlev1.Workspace, earlier *heddlev1.Run,
) (branchExists bool, err error) {
	if d.dir, branchExists, err = d.check(ctx, conn, workspace, earlier); err != nil || d.Branch != "" {
		return branchExists, err
	}
	d.checkedOut, _ = project.CheckedOut(ctx, d.dir) // Packing says what is wrong with the repository.
	return false, nil
}

// confirm refuses a working tree that is on another branch than it was.
func (d *Destination) confirm(ctx context.Context) error {
	if d.checkedOut == "" {
		return nil
	}
	now, err := project.CheckedOut(ctx, d.dir)
	if err == nil && now != d.checkedOut {
		return &MovedError{Was: d.checkedOut, Now: now}
	}
	return err
}

// check returns the folder that would get the change and whether that has the branch
// already, or why none could. run is the one that took the snapshot or retries it, if any has.
func (d *Destination) check(
	ctx context.Context, conn *caller.Conn, workspace *heddlev1.Workspace, run *heddlev1.Run,
) (dir string, branchExists bool, err error) {
	if err := Collected(workspace); err != nil {
		return "", false, err
	}
	switch {
	case d.dir != "":
		dir = d.dir
	case d.Workspace != "":
		dir = d.Workspace
	case workspace.GetRepo() != "" && run.GetSnapshot() == nil:
		return "", false, errcode.WorkspaceNotHere.Wrap(caller.Invalid(
			"the workspace is a repository that a runner fetches; use --push, or apply its change to a clone afterwards"))
	case run == nil:
		dir = workspace.GetPath()
	default:
		if dir, err = defaultFolder(ctx, conn, run); err != nil {
			return "", false, err
		}
	}
	if dir, err = caller.Absolute(".", dir); err == nil {
		dir, err = caller.ExistingFolder(dir)
	}
	if err != nil {
		return "", false, errcode.WorkspaceNotHere.Wrap(caller.Invalid("%w", err))
	}
	if d.Branch == "" {
		return dir, false, nil
	}
	branchExists, err = project.CheckBranch(ctx, dir, d.Branch)
	return dir, branchExists, asInvalid(err)
}

// defaultFolder keeps a change out of a colleague's folder, which a shared machine has too.
func defaultFolder(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (string, error) {
	submitted, home := run.GetWorkspace().GetPath(), conn.Launcher().Home
	here, _ := caller.Absolute(".", ".") // Without one, the caller is in no clone.
	here, _ = caller.ExistingFolder(here)
	if url := run.GetWorkspace().GetRepo(); url != "" {
		if clone, ok := project.InClone(ctx, here, run.GetSnapshot()); ok {
			return clone, nil
		}
		return "", errcode.WorkspaceNotHere.Wrap(caller.Invalid(
			"this work began on commit %.12s of %s, and you are not in a clone that has fetched it",
			run.GetSnapshot().GetBaseCommit(), url))
	}
	if liesIn(here, submitted) {
		return submitted, nil
	}
	owner := firstOwner(ctx, conn, run)
	mine := owner == conn.Controller().GetCallerName()
	// Two members may have one name, but each has a home.
	if mine && project.PackedBefore(home.StatCacheDir(), submitted) {
		return submitted, nil
	}
	if clone, ok := project.InClone(ctx, here, run.GetSnapshot()); ok && !liesIn(here, string(home)) {
		return clone, nil
	}
	if mine {
		return submitted, nil
	}
	return "", errcode.WorkspaceNotHere.Wrap(caller.Invalid(
		"%s submitted this work from %s, and you are not in a clone that has the commit it began on",
		owner, manifest.Quote(submitted)))
}

// firstOwner returns who took a run's snapshot, as far back as its retries are kept.
func firstOwner(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) string {
	for run.GetRetryOf() != "" && !run.GetRebase() {
		earlier, err := runs.Get(ctx, conn, run.GetRetryOf())
		if err != nil {
			break
		}
		run = earlier
	}
	return run.GetOwner()
}

func liesIn(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }
