package attempt

import (
	"context"

	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// regenerate is the work of a lease that merges, whose folder has the merged files by now. It writes
// to the log of setup, since the task's stdout and stderr stay those of its own work.
func (a *attempt) regenerate(ctx context.Context) (out agent.Outcome, err error) {
	commands := workspace.Regenerating(a.lease)
	if len(commands) == 0 {
		return a.runCommand(ctx)
	}
	for _, command := range commands {
		a.noteIn(logs.Setup)("regenerating shared files")
		out.Ending, err = a.launcher.Check(ctx, launch.AsCommand, a.folder.Paths,
			"regenerating the shared files after the merge", shell.Script{Text: command}, logs.Setup, fault.Conflict)
		if err != nil {
			break
		}
	}
	return out, err
}
