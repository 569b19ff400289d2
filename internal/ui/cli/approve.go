package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// roundHelp ends the help of both commands.
const roundHelp = `

--round pins the decision to the change that you saw: if another round waits by
then, nothing is decided. Only the first round can be decided without it.`

func (a *app) approveCommand() *cobra.Command {
	return a.deciding(heddlev1.Verdict_VERDICT_PASS, &cobra.Command{
		Use: "approve RUN TASK", Short: "Pass an approval that is waiting",
		Long: "Pass an approval that is waiting, which releases what needs it. Your name goes on\n" +
			"record. `heddle diff RUN` shows the change so far." + roundHelp,
		Example: "  heddle approve last ship --round 1",
	})
}

func (a *app) rejectCommand() *cobra.Command {
	return a.deciding(heddlev1.Verdict_VERDICT_FAIL, &cobra.Command{
		Use: "reject RUN TASK", Short: "Fail an approval that is waiting",
		Long: "Fail an approval that is waiting, which blocks what needs it. If it has rework\n" +
			"left, the agents that it covers go back to work with your comment instead." + roundHelp,
		Example: `  heddle reject last ship --round 1 --comment "Keep the old flag as an alias."
  heddle reject last ship --redo docs.api -m "Add an example."`,
	})
}

func (a *app) deciding(verdict heddlev1.Verdict, cmd *cobra.Command) *cobra.Command {
	var comment word
	var round count
	var redo []string
	if verdict == heddlev1.Verdict_VERDICT_FAIL {
		cmd.Flags().StringSliceVar(&redo, "redo", nil, "send only this `TASK` back (repeatable; default: all that wrote)")
	}
	cmd.Flags().VarP(&comment, "comment", "m", "`TEXT` to record with the decision")
	cmd.Flags().Var(&round, "round", "decide only this round, counted from 1")
	return a.showing(cmd, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		decision := runs.Decision{Task: args[0], Round: uint32(round), Verdict: verdict, Comment: string(comment), Redo: redo}
		task, err := runs.Decide(ctx, conn, run.GetId(), decision)
		switch {
		case err != nil:
			return err
		case runs.Ended(task.GetState()):
			a.err.Say("Task %s has %s: %s.", task.GetId(), words.Of(task.GetState()), task.GetReason())
		case verdict == heddlev1.Verdict_VERDICT_PASS:
			a.err.Say("That round of task %s is approved, but the work has since gone back for another.", task.GetId())
		default:
			a.err.Say("Task %s is rejected, and the work goes back for another round.", task.GetId())
		}
		return a.printIfJSON(task)
	}))
}
