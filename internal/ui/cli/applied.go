package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxForced is how many paths a suggested `git add -f` may have.
const maxForced = 30

func (a *app) apply(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, to change.Destination,
) (change.Applied, error) {
	applied, err := change.Apply(ctx, conn, run, to)
	if conflict, ok := errors.AsType[*project.ConflictError](err); ok {
		return applied, fmt.Errorf("%w\n%s", err, a.waysPast(conflict, run, to, applied.Workspace))
	}
	if _, moved := errors.AsType[*change.MovedError](err); moved {
		return applied, fmt.Errorf("%w\nCheck out where the change belongs, and go on with `%s`",
			err, a.hint("apply", run.GetId()))
	}
	if err == nil {
		a.sayApplied(run.GetId(), to, applied)
	}
	return applied, err
}

// waysPast says what the user can do about a conflict in the folder dir.
func (a *app) waysPast(conflict *project.ConflictError, run *heddlev1.Run, to change.Destination, dir string) string {
	again := a.hint("apply", run.GetId())
	if to.Partial {
		again += " --partial"
	}
	if to.Workspace != "" {
		again += " --workspace " + shell.Word(to.Workspace)
	}
	advice := "Undo those edits or move those files away"
	if len(conflict.Ignored) == len(conflict.Paths) {
		advice = "Move those files away or delete them"
	}
	advice += ", and go on with `" + again + "`"
	// A merge would overwrite an ignored file without a word.
	if len(conflict.Ignored) > 0 {
		return advice
	}
	if _, inGit := project.Root(dir); inGit {
		advice += fmt.Sprintf(", or merge with git after `%s --branch heddle/%s`", again, run.GetId())
	}
	if run.GetWorkspace().GetRepo() == "" {
		advice += "\nOr have the tasks redo their part on your files: `" + a.hint("rebase", run.GetId(), "--apply") + "`"
	}
	return advice
}

// sayApplied tells where a change has gone, and what the user would not expect of it.
func (a *app) sayApplied(run string, to change.Destination, applied change.Applied) {
	if len(applied.Replaced) > 0 {
		a.err.Say("Replaced files in ignored folders, and kept yours in %s: %s",
			applied.Kept, manifest.List(applied.Replaced))
	}
	if len(applied.LeftOut) > 0 {
		a.err.Say("Left out the changes of: %s", plain.Some(applied.LeftOut))
	}
	if len(applied.GatesNeverRan) > 0 {
		a.err.Say("These gates never ran: %s", plain.Some(applied.GatesNeverRan))
	}
	paths, workspace := words.Count(len(applied.Paths), "path"), manifest.Quote(applied.Workspace)
	switch {
	case to.Branch != "" && applied.Commit == "":
		a.err.Say("No branch was made, since there is no change to put on it.")
		return
	case to.Branch != "":
		a.err.Say("The branch %s is at %.12s, with the run's change to %s, in %s.",
			to.Branch, applied.Commit, paths, workspace)
	case len(applied.Paths) == 0:
		a.err.Say("Nothing to apply: %s needs no change.", workspace)
	default:
		a.err.Say("Applied the change to %s in %s: %s", paths, workspace, manifest.List(applied.Paths))
	}
	if len(applied.Uncommitted) > 0 {
		a.err.Say("Its first commit has %s of your own that you had not committed: %s",
			words.Count(len(applied.Uncommitted), "file"), manifest.List(applied.Uncommitted))
	}
	if applied.Unchecked {
		a.err.Say("This tree was not checked: it is a part of a run that did not succeed.")
	}
	if len(applied.Unseen) > 0 {
		a.err.Say("The run's checks did not see %s that changed here since it began: %s",
			words.Count(len(applied.Unseen), "file"), manifest.List(applied.Unseen))
	}
	if len(applied.Ignored) > 0 {
		a.err.Say("git ignores %s of the change, which a commit would leave out: %s",
			words.Count(len(applied.Ignored), "new file"), manifest.List(applied.Ignored))
		a.err.Say("  %s", a.howToTrack(run, applied))
	}
}

func (a *app) howToTrack(run string, applied change.Applied) string {
	if len(applied.Ignored) > maxForced {
		return "To keep them, give `git add -f` the paths that `" + a.hint("apply", run, "--json") + "` lists as ignored."
	}
	command := []string{"git", "add", "-f", "--"}
	for _, path := range applied.Ignored {
		if strings.HasPrefix(path, ":") || strings.ContainsAny(path, `*?[\`) {
			path = ":(literal)" + path
		}
		command = append(command, shell.Word(path))
	}
	return "To keep them, run this in " + manifest.Quote(applied.Workspace) + ": " + strings.Join(command, " ")
}
