package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) approveCommand() *cobra.Command {
	return a.deciding(heddlev1.Verdict_VERDICT_PASS, &cobra.Command{
		Use: "approve RUN TASK", Short: "Pass an approval that is waiting",
		Long:    "Pass an approval that is waiting, which releases what needs it. Your name goes on\nrecord. `heddle diff RUN` shows the change so far.",
		Example: "  heddle approve last ship",
	})
}

func (a *app) rejectCommand() *cobra.Command {
	return a.deciding(heddlev1.Verdict_VERDICT_FAIL, &cobra.Command{
		Use: "reject RUN TASK", Short: "Fail an approval that is waiting",
		Long:    "Fail an approval that is waiting, which blocks what needs it. If it has rework\nleft, the agents that it covers go back to work with your comment instead.",
		Example: `  heddle reject last ship --comment "Keep the old flag as an alias."`,
	})
}

func (a *app) deciding(verdict heddlev1.Verdict, cmd *cobra.Command) *cobra.Command {
	var comment word
	cmd.Flags().VarP(&comment, "comment", "m", "`TEXT` to record with the decision")
	return a.showing(cmd, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		if err := runs.Decide(ctx, conn, run.GetId(), args[0], verdict, string(comment)); err != nil {
			return err
		}
		task, err := runs.Task(ctx, conn, run.GetId(), args[0])
		if err != nil {
			return err
		}
		if runs.Ended(task.GetState()) {
			a.err.Say("Task %s has %s: %s.", task.GetId(), words.Of(task.GetState()), task.GetReason())
		} else {
			a.err.Say("Task %s is rejected, and the work goes back for another round.", task.GetId())
		}
		return sayJSON(a, show.Proto{Message: task}, func() {})
	}))
}
