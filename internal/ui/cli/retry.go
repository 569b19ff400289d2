package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the commands that go on from a run that has ended.

func (a *app) retryCommand() *cobra.Command {
	var flags submitFlags
	var file word
	var fresh, byHand bool
	var allow []string
	cmd := a.showing(&cobra.Command{
		Use:   "retry RUN [TASK...]",
		Short: "Follow a new run that keeps what succeeded",
		Long: `Follow a new run that keeps what succeeded, apart from the tasks named and what
depends on them. It starts from the same snapshot, so it does not see your later
edits. With --plan, a task that was changed runs again too. --var, --profile and
--routing need --plan.

--allow widens the scope of the tasks named. An agent that failed for writing
there goes on from that work.

--by-hand gives you the task named, in a checkout with its agent's work, the history
and the setup. Its verify and the gates then judge what you hand in.`,
		Example: "  heddle retry last\n  heddle retry last docs.api --apply\n  heddle retry last --plan heddle.yaml\n" +
			"  heddle retry last limiter --allow NOTES.md\n  heddle retry last limiter --by-hand",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, redo []string) error {
		request, err := flags.request(string(file))
		if err != nil {
			return err
		}
		request.RetryOf = earlier
		request.Redo = redo
		request.Fresh = fresh
		request.Allow = allow
		request.ByHand = byHand
		if byHand && !flags.detach {
			return a.takeOver(ctx, conn, request)
		}
		return a.submit(ctx, conn, request, flags.detach)
	}))
	flags.add(cmd)
	cmd.Flags().Var(&file, "plan", "a corrected plan `FILE`")
	cmd.Flags().BoolVar(&fresh, "fresh", false, "start the agents without their conversations and the changes of their failed attempts")
	cmd.Flags().BoolVar(&byHand, "by-hand", false, "do the tasks named yourself, going on from their agents' work")
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "add this `PATH` to the writes of the tasks named (repeatable)")
	return cmd
}

// sayWhatARetryMisses is for the user who has mended a file or the plan, and expects the retry to have that.
func (a *app) sayWhatARetryMisses(request submit.Request) {
	earlier := request.RetryOf
	workspace := earlier.GetWorkspace()
	ofOwnFiles := workspace.GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT && workspace.GetRepo() == ""
	if earlier == nil || !ofOwnFiles || request.Rebase || request.Revision != nil {
		return
	}
	rebase := a.hint("rebase", earlier.GetId())
	if request.File == "" {
		a.err.Say("note: a retry does not see your later edits. For an edited plan add --plan FILE; "+
			"for edited files use `%s`", rebase)
	} else {
		a.err.Say("note: a retry does not see your later edits to files other than the plan; `%s` does", rebase)
	}
}

// takeOver starts a retry that leaves tasks to the user, and takes the first of them that is ready.
func (a *app) takeOver(ctx context.Context, conn *caller.Conn, request submit.Request) error {
	if request.Destination != nil {
		return caller.Invalid("with --by-hand this command ends before the run does; use `%s` afterwards", a.hint("apply"))
	}
	run, err := a.start(ctx, conn, request)
	if err != nil {
		return err
	}
	return a.take(ctx, conn, run, harness.TakeOptions{Harness: "hand"}, true)
}

func (a *app) rebaseCommand() *cobra.Command {
	var flags submitFlags
	var file word
	cmd := a.showing(&cobra.Command{
		Use:   "rebase RUN",
		Short: "Follow a new run that brings a run's work onto the workspace as it is now",
		Long: `Follow a new run that brings a run's work onto the workspace as it is now. It keeps
each change whose paths nobody has touched since. The other tasks run again, agents
with their earlier change in view, and so do the checks. A run that was delivered
updates the same branch.`,
		Example: "  heddle rebase last --apply\n  heddle rebase last --ref origin/main",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, _ []string) error {
		request, err := flags.request(string(file))
		if err != nil {
			return err
		}
		request.RetryOf = earlier
		request.Rebase = true
		return a.submit(ctx, conn, request, flags.detach)
	}))
	flags.add(cmd)
	flags.addWorkspace(cmd)
	cmd.Flags().Var(&flags.ref, "ref", "go onto this branch, tag or commit `REF` (default: as the run did)")
	cmd.Flags().Var(&file, "plan", "a corrected plan `FILE`")
	return cmd
}

func (a *app) reviseCommand() *cobra.Command {
	var flags submitFlags
	var comment word
	cmd := a.showing(&cobra.Command{
		Use:   "revise RUN [TASK...]",
		Short: "Follow a new run in which agents go on with an instruction",
		Long: `Follow a new run in which agents go on from a run's work, with an instruction. Without
TASK they are all that changed something. What comes after them runs again, the
gates included. A run that was delivered adds its commits to the same branch.`,
		Example: `  heddle revise last -m "Keep the old function, and mark it as deprecated"
  heddle revise last docs.api -m "Add an example" --apply`,
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, tasks []string) error {
		request, err := flags.request("")
		if err != nil {
			return err
		}
		if comment == "" {
			return caller.Invalid("say what the agents are to change, with -m TEXT")
		}
		request.RetryOf = earlier
		request.Revision = &heddlev1.Revision{Tasks: tasks, Comment: caller.Text(string(comment))}
		return a.submit(ctx, conn, request, flags.detach)
	}))
	flags.addFollowing(cmd)
	cmd.Flags().VarP(&comment, "comment", "m", "what the agents are to change")
	return cmd
}
