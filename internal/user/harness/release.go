package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Released is a lease that its holder has let go of.
type Released struct {
	// Ended says how it had ended by then, and is empty if it was open.
	Ended string
	// Kept is its folder, if that is on this machine.
	Kept string
}

// Outcome says in a sentence or two what the release has led to.
func (r Released) Outcome() string {
	if r.Ended != "" {
		return "Released, though " + r.Ended + ". It claims nothing now."
	}
	return "Released. The task can be taken again."
}

// Release gives a lease back, so that its task can be taken again. The folder
// stays, since nothing has saved its edits. Of a lease that was cancelled or ran
// out of time, it frees the real paths.
func Release(ctx context.Context, conn *caller.Conn, name string) (Released, error) {
	run, attempt, err := splitLease(name)
	if err != nil {
		return Released{}, err
	}
	open, err := conn.TaskService().GetTakenTask(ctx, &heddlev1.GetTakenTaskRequest{Attempt: attempt})
	if errors.Is(err, caller.ErrInvalid) {
		return releaseClosed(ctx, conn, run, attempt)
	} else if err != nil {
		return Released{}, err
	}
	_, err = conn.TaskService().ReleaseTask(ctx, &heddlev1.ReleaseTaskRequest{Attempt: attempt})
	return Released{Kept: dirOf(run, &heddlev1.Attempt{Id: attempt, Folder: open.GetFolder()})}, err
}

// releaseClosed frees the real paths of a lease that is not open, since whoever asks has
// stopped working. It fails unless the lease was cut short.
func releaseClosed(ctx context.Context, conn *caller.Conn, run, id string) (Released, error) {
	if _, err := conn.TaskService().ReleaseTask(ctx, &heddlev1.ReleaseTaskRequest{Attempt: id}); err != nil {
		return Released{}, err
	}
	tasks, err := runs.Tasks(ctx, conn, run)
	if err != nil {
		return Released{}, err
	}
	for _, task := range tasks {
		for _, attempt := range task.GetAttempts() {
			if attempt.GetId() != id {
				continue
			}
			if attempt.GetTermination() == heddlev1.Termination_TERMINATION_EXITED {
				return Released{}, notOpen(run, id, fmt.Sprintf("task %s was finished already", task.GetId()),
					dirOf(run, attempt))
			}
			why := fmt.Sprintf("the attempt at task %s has ended (%s)",
				task.GetId(), words.Reason(attempt.GetFailure().GetMessage()))
			return Released{Ended: why, Kept: dirOf(run, attempt)}, nil
		}
	}
	return Released{}, errcode.LeaseNotFound.Wrap(
		notOpen(run, id, "it was released, or never existed. "+
			"Any edits are still in its folder under "+project.PrivateDir, ""))
}

// refuseClosed says what became of a lease that cannot be finished, and where its edits are.
func refuseClosed(ctx context.Context, conn *caller.Conn, run, id string) error {
	released, err := releaseClosed(ctx, conn, run, id)
	if err != nil {
		return err
	}
	return notOpen(run, id, released.Ended, released.Kept)
}

func notOpen(run, id, why, kept string) error {
	if kept != "" {
		why += ". Your edits are still in " + kept
	}
	return tooLate("nothing landed, because the lease %s is not open: %s", LeaseName(run, id), why)
}

// dirOf is empty if this machine does not have an attempt's folder.
func dirOf(run string, attempt *heddlev1.Attempt) string {
	taken, err := load(run, attempt)
	if err != nil {
		return ""
	}
	return taken.Dir
}
