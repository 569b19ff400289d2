package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) taskCommand() *cobra.Command {
	return parentOf(&cobra.Command{
		Use: "task", Short: "Do a run's in-place tasks yourself",
		Long: `A task whose role has no tool is done in place: by the agent, or the person, that
submitted the run. Take it, work in the folder that you are given, and finish it.`,
		Example: "  heddle task take last --wait\n  heddle task finish LEASE --verdict pass --answer-file review.md",
	}, a.taskListCommand(), a.taskTakeCommand(), a.taskFinishCommand(), a.taskReleaseCommand())
}

func (a *app) taskListCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "list [RUN]", Short: "List the tasks that you can take, or have taken",
		Example: "  heddle task list\n  heddle task list last --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) (err error) {
		var run *heddlev1.Run
		if args[0] != "" {
			if run, err = runs.Get(ctx, conn, args[0]); err != nil {
				return err
			}
		}
		tasks, err := harness.List(ctx, conn, run.GetId())
		if err != nil {
			return err
		}
		rows := [][]string{{"RUN", "TASK", "ROLE", "LEASE", "FOLDER"}}
		for _, t := range tasks {
			rows = append(rows, []string{t.Run, t.Task, t.Role, cmp.Or(t.Lease, "(ready)"), t.Dir})
		}
		return sayJSON(a, map[string][]harness.Listed{"tasks": tasks}, func() {
			a.tableOr(rows, "No task is waiting for you.")
		})
	}))
}

func (a *app) taskTakeCommand() *cobra.Command {
	var (
		options harness.TakeOptions
		wait    bool
	)
	cmd := a.showing(&cobra.Command{
		Use: "take RUN [TASK]", Short: "Take a task, and print its lease, its folder and its prompt",
		Long: `Take a task (default: the one that has been ready for longest). Its folder is a
checkout under the project's .heddle/. The lease ends at the task's timeout.`,
		Example: "  heddle task take last\n  heddle task take last review --wait --json",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		options.Task = args[0]
		return a.take(ctx, conn, run, options, wait)
	}))
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until a task can be taken")
	cmd.Flags().StringVar(&options.Harness, "harness", "", "the `NAME` of your agent tool, for the record")
	return cmd
}

func (a *app) take(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, options harness.TakeOptions, wait bool) error {
	options.Attended = a.personPresent()
	taken, err := harness.Take(ctx, conn, run, options)
	if errors.Is(err, harness.ErrNotYet) {
		held := harness.Holding(ctx, conn, run.GetId())
		if !wait {
			return fmt.Errorf("%w; %s", err, cmp.Or(held, "add --wait to wait for it"))
		}
		a.err.Say("Waiting, since %v", err)
		if held != "" {
			a.err.Say("note: %s", held)
		}
		taken, err = harness.Await(ctx, conn, run, options)
	}
	if err != nil {
		return err
	}
	if err := sayJSON(a, taken, func() {
		a.out.Say("Lease: %s\nFolder: %s\n\n%s", taken.Lease, taken.Dir, strings.TrimSpace(taken.Prompt))
	}); err != nil {
		return err
	}
	a.err.Say("Took task %s, until %s. When you have done it:\n  %s",
		taken.Task, when(taken.Deadline), a.finishLine(taken.Lease, taken.Gate))
	return nil
}

func (a *app) finishLine(lease string, gate bool) string {
	line := a.hint("task", "finish", lease) + " --answer-file FILE --model ID"
	if gate {
		line += " --verdict pass|fail"
	}
	return line
}

func (a *app) taskFinishCommand() *cobra.Command {
	var (
		answer, file, model word
		verdict             choice[heddlev1.Verdict]
	)
	cmd := a.showing(&cobra.Command{
		Use: "finish LEASE", Short: "Hand in a task that you have taken",
		Long: `Collect the change in the lease's folder, run the task's verify, and land it. An
edit outside the scope or a failing verify is named, and the lease stays open.
A gate needs a verdict. On any other task, --verdict fail gives up.`,
		Example: `  heddle task finish LEASE --answer "Added the limiter." --model claude-opus-4-6
  heddle task finish LEASE --verdict fail --answer-file findings.md`,
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) (err error) {
		work := harness.Work{Answer: string(answer), Verdict: verdict.value, Model: string(model)}
		if file != "" && answer != "" {
			return caller.Invalid("give the answer with --answer or with --answer-file, not both")
		} else if file != "" {
			work.Answer, err = abandon.IfEnded(ctx, func() (string, error) { return readAnswer(string(file)) })
			if err != nil {
				return caller.Invalid("--answer-file: %w", err)
			}
		}
		done, err := harness.Finish(ctx, conn, args[0], work)
		if err != nil {
			return err
		}
		a.err.Say("%s", done.Outcome())
		if discarded := done.Attempt.GetDiscarded(); discarded.GetTotal() > 0 {
			a.err.Say("It is read-only, so its edits were left out: %s", report.DescribeSample(discarded))
		}
		if done.Kept != "" {
			a.err.Say("Its folder stays: %s", done.Kept)
		}
		a.err.Say("Next:")
		if done.Return != "" {
			a.err.Say("  cd %s  # the task's folder is gone", shell.Word(done.Return))
		}
		a.err.Say("  %s", a.hint("wait", done.Run))
		return a.printIfJSON(done.Task)
	}))
	cmd.Flags().Var(&answer, "answer", "what you did or found, for the tasks that follow")
	cmd.Flags().Var(&file, "answer-file", "a `FILE` with the answer, or - for the standard input")
	cmd.Flags().Var(&verdict, "verdict", "a gate's verdict")
	cmd.Flags().Var(&model, "model", "the `ID` of the model that really did the work")
	return cmd
}

func readAnswer(name string) (string, error) {
	if name == "-" {
		return textfile.Read(name, os.Stdin)
	}
	return readText(name)
}

func (a *app) taskReleaseCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "release LEASE", Short: "Give a task back, to be taken again",
		Long:    "Give a task back, to be taken again. Nothing lands, and no retry is spent.",
		Example: "  heddle task release LEASE",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		released, err := harness.Release(ctx, conn, args[0])
		if err != nil {
			return err
		}
		a.err.Say("%s", released.Outcome())
		if released.Kept != "" {
			a.err.Say("Any edits are still in %s", released.Kept)
		}
		return nil
	}))
}

// handOver tells a caller that the run goes on only once it has done these tasks.
func (a *app) handOver(needed *runs.NeedsYouError) {
	const shown = 5
	if len(needed.Asking) > 0 {
		a.askUser(needed.Run, needed.Asking)
		return
	}
	a.err.Say("Run %s goes on, and waits for you to do %s in place:", needed.Run, words.Count(len(needed.Tasks), "task"))
	for _, task := range needed.Tasks[:min(len(needed.Tasks), shown)] {
		if attempt := task.GetAttempt(); attempt != nil {
			a.err.Say("  %s", a.finishLine(harness.LeaseName(needed.Run, attempt.GetId()), task.GetGate()))
		} else {
			a.err.Say("  %s", a.hint("task", "take", needed.Run, task.GetTask()))
		}
	}
	a.err.Say("Afterwards:\n  %s", a.hint("wait", needed.Run))
}

// personPresent tells a person at a terminal from a program, which may be an agent.
func (a *app) personPresent() bool { return a.err.Terminal() && show.NewScreen(os.Stdin).Terminal() }
