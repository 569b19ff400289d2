package cli

import (
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/change"
)

// maxForced is how many paths a suggested `git add -f` may have.
const maxForced = 30

// sayApplied tells where a change has gone, and what the user would not expect of it.
func (a *app) sayApplied(run string, to change.Destination, applied change.Applied) {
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
