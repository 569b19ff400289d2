package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// follow shows a run's progress until it ends. beside runs meanwhile, with a
// context that ends then. If the run has a task for the user while handsOver is
// true, it leaves early with a *runs.NeedsYouError.
func (a *app) follow(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run,
	beside func(context.Context, *show.Progress), handsOver func() bool,
) error {
	progress := show.NewProgress(a.err, run, a.err.Terminal() && os.Getenv("TERM") != "dumb")
	a.progress.Store(progress)
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer func() {
		stop()
		helpers.Wait()
		a.progress.Store(nil)
		progress.Close()
	}()
	if beside != nil {
		helpers.Go(func() { beside(ctx, progress) })
	}
	helpers.Go(func() { serveLiveView(ctx, conn, run.GetId(), progress) })
	helpers.Go(func() {
		frames := time.NewTicker(show.FrameEvery)
		defer frames.Stop()
		for {
			select {
			case now := <-frames.C:
				progress.Draw(now)
			case <-ctx.Done():
				return
			}
		}
	})
	lookout := runs.NewLookout(conn, run)
	for event, err := range runs.Watch(ctx, conn, run, 0) {
		if err != nil {
			return err
		}
		progress.Add(event, time.Now())
		// What had happened before this command came is shown in full first.
		switch {
		case event.GetSeq() < run.GetLastSeq() || !handsOver():
		case event.GetSeq() == run.GetLastSeq():
			err = lookout.Begin(ctx)
		default:
			err = lookout.After(ctx, event)
		}
		if err != nil && handsOver() {
			return err
		}
	}
	return nil
}

// followOwn follows a run that this command submitted, and cancels it when
// interrupt ends.
func (a *app) followOwn(interrupt context.Context, conn *caller.Conn, run *heddlev1.Run, to *change.Destination) error {
	ctx := context.WithoutCancel(interrupt)
	handsOver := func() bool { return !a.personPresent() && interrupt.Err() == nil }
	err := a.follow(ctx, conn, run, func(ctx context.Context, progress *show.Progress) {
		select {
		case <-ctx.Done():
		case <-interrupt.Done():
			progress.Say("Cancelling; interrupt again to leave without waiting.")
			if err := runs.Cancel(ctx, conn.Patient().Quiet(), run, ""); err != nil && ctx.Err() == nil {
				progress.Say("heddle: cannot cancel the run: " + a.explain(err))
			}
		}
	}, handsOver)
	if errors.Is(err, runs.ErrNeedsYou) {
		if to != nil {
			a.err.Say("Nothing is applied yet; use `%s` when the run has succeeded.", a.hint("apply", run.GetId()))
		}
		return a.endWait(ctx, conn, run.GetId(), err)
	}
	if err != nil {
		return err
	}
	if interrupt.Err() != nil {
		to = nil
	}
	err = a.summarize(ctx, conn.Patient(), run.GetId(), to)
	if interrupt.Err() != nil && to == nil {
		return exitInterrupted
	}
	return err
}

// summarize shows the summary of a run that has ended, applies it if it succeeded and to is
// set, and returns its exit status.
func (a *app) summarize(ctx context.Context, conn *caller.Conn, id string, to *change.Destination) error {
	run, err := runs.Status(ctx, conn, id)
	if err != nil {
		return err
	}
	a.err.Summary(run, func(task *heddlev1.Task) []string { return tails(ctx, conn, id, task) })
	if err := a.printIfJSON(run); err != nil {
		return err
	}
	if to != nil && runs.Succeeded(run) {
		_, err := a.apply(ctx, conn, run, *to)
		return err
	}
	if to != nil {
		a.err.Say("Nothing was applied.")
	}
	if steps := a.nextSteps(run, to); len(steps) > 0 {
		a.err.Say("Next:")
		for _, step := range steps {
			a.err.Say("  %s", step)
		}
	}
	return outcome(run)
}

func outcome(run *heddlev1.Run) error {
	if runs.Succeeded(run) {
		return nil
	}
	return exitFailed
}

// nextSteps has no comments on its lines, which not every shell would take.
func (a *app) nextSteps(run *heddlev1.Run, to *change.Destination) (steps []string) {
	id := run.GetId()
	var failed, answered string
	var hasFiles bool
	for _, task := range run.GetTasks() {
		attempt := report.LastAttempt(task)
		if failed == "" && attempt != nil && task.GetState() == heddlev1.TaskState_TASK_STATE_FAILED &&
			!task.GetAllowFailure() {
			failed = task.GetId()
		}
		if runs.FindReceipt(attempt, heddlev1.OutputKind_OUTPUT_KIND_ANSWER).GetSize() > 0 {
			answered = task.GetId()
		}
		hasFiles = hasFiles || runs.FindReceipt(attempt, heddlev1.OutputKind_OUTPUT_KIND_FILE) != nil
	}
	add := func(applies bool, args ...string) {
		if applies {
			steps = append(steps, a.hint(args...))
		}
	}
	succeeded := runs.Succeeded(run)
	changed := run.GetHead() > 0
	add(failed != "", "logs", id, failed)
	retry := []string{"retry", id}
	if task := report.TaskToRedo(run); task != "" {
		retry = append(retry, task)
	}
	partial := []string{"apply", "--partial", id}
	switch {
	case to != nil && to.Branch != "":
		retry = append(retry, "--branch", to.Branch)
		partial = append(partial, "--branch", to.Branch)
	case to != nil:
		retry = append(retry, "--apply")
	}
	add(!succeeded, retry...)
	add(!runs.Passed(run) && changed, partial...)
	add(succeeded && answered != "", "answer", id, answered)
	add(runs.Passed(run) && changed, "diff", id)
	add(runs.Passed(run) && changed && run.GetDelivered() == nil, "apply", id)
	add(hasFiles, "artifacts", id, "-o", "artifacts")
	add(len(steps) == 0, "logs", id)
	return steps
}

// explainLeaving explains an interrupt of a command that only watches.
func (a *app) explainLeaving(ctx context.Context, run *heddlev1.Run, err error) error {
	if ctx.Err() == nil {
		return err
	}
	a.err.Say("The run goes on. To stop it: %s", a.hint("cancel", run.GetId()))
	return exitInterrupted
}

func (a *app) attachCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "attach RUN", Short: "Follow a run again",
		Long: "Follow a run, and end with its summary and its exit status. Ctrl-C only leaves.\n" +
			"Without a terminal, it ends with 6 as soon as the run has an in-place task for you,\n" +
			"or can go on only with an answer.",
		Example: "  heddle attach last",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) error {
		a.err.Say("Following run %s (%s) on %s.", run.GetId(), run.GetName(), conn)
		err := a.follow(ctx, conn, run, nil, func() bool { return !a.personPresent() })
		if errors.Is(err, runs.ErrNeedsYou) {
			return a.endWait(ctx, conn, run.GetId(), err)
		}
		if err != nil {
			return a.explainLeaving(ctx, run, err)
		}
		return a.summarize(ctx, conn.Patient(), run.GetId(), nil)
	}))
}

func (a *app) waitCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "wait RUN", Short: "Wait silently for a run, and end with its exit status",
		Long: "Wait silently for a run, and end with its exit status. Without a terminal, it ends\n" +
			"with 6 as soon as the run has an in-place task for you, or can go on only with an answer.",
		Example: `  id=$(heddle run --detach) && heddle wait "$id" && heddle apply "$id"`,
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) error {
		wait := runs.Wait
		if a.personPresent() {
			wait = runs.WaitForEnd
			if runs.HasHarness(run) && runs.Running(run) {
				a.err.Say("note: this run has in-place tasks; `%s` shows those that wait for you", a.hint("task", "list"))
			}
		}
		latest, err := wait(ctx, conn, run)
		if errors.Is(err, runs.ErrNeedsYou) {
			return a.endWait(ctx, conn, run.GetId(), err)
		}
		if err != nil {
			return a.explainLeaving(ctx, run, err)
		}
		return a.endWait(ctx, conn, run.GetId(), outcome(latest))
	}))
}

// endWait prints the run if --json asks for it, and returns status.
func (a *app) endWait(ctx context.Context, conn *caller.Conn, id string, status error) error {
	if !a.json {
		return status
	}
	run, err := runs.Status(ctx, conn.Patient(), id)
	if err == nil {
		err = show.JSON(a.out, show.Proto{Message: run})
	}
	return cmp.Or(err, status)
}

func (a *app) cancelCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "cancel RUN [TASK]", Short: "Stop a run, or one of its tasks",
		Long: "Stop a run, or one of its tasks, and wait up to a minute for its end. What needs\n" +
			"a cancelled task is blocked; the rest of the run goes on.",
		Example: "  heddle cancel last\n  heddle cancel last docs.api",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		id, taskID := run.GetId(), args[0]
		subject := "Run " + id
		if taskID != "" {
			subject = "Task " + taskID
		}
		ending, err := runs.CancelAndWait(ctx, conn, run, taskID)
		switch {
		case err != nil:
			return err
		case ending.Already:
			a.err.Say("%s had already ended: %s.", subject, ending.State)
		default:
			a.err.Say("%s has ended: %s.", subject, ending.State)
		}
		return a.endWait(ctx, conn, id, nil)
	}))
}
