package runs

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// cancelWait is well past the time that a controller gives a runner to stop a task.
const cancelWait = time.Minute

// Ending is the state in which a run or a task ended, as a word.
type Ending struct {
	State string
	// Already is set if there was nothing left to cancel.
	Already bool
}

// Cancel stops a run, or the tasks of it that a name stands for. It returns once
// nothing more of them can land, which may be before their processes are gone.
func Cancel(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, name string) error {
	_, _, err := cancel(ctx, conn, run, name)
	return err
}

// cancel returns the ids that it cancelled, where the empty one is the run's, and
// the state in which it found the last of all that name stands for.
func cancel(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, name string) (map[string]bool, string, error) {
	state := words.Of(run.GetState())
	open := map[string]bool{}
	if name != "" {
		tasks, err := TasksNamed(ctx, conn, run.GetId(), name)
		if err != nil {
			return nil, "", err
		}
		for _, task := range tasks {
			state = words.Of(task.GetState())
			if !Ended(task.GetState()) {
				open[task.GetId()] = true
			}
		}
	} else if Running(run) {
		open[""] = true
	}
	for id := range open {
		if _, err := conn.RunService().CancelRun(ctx, &heddlev1.CancelRunRequest{Run: run.GetId(), Task: id}); err != nil {
			return nil, "", err
		}
	}
	return open, state, nil
}

// CancelAndWait is Cancel, and returns once what it stopped has ended. Of several
// tasks, the Ending is the last one's.
func CancelAndWait(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, name string) (Ending, error) {
	open, state, err := cancel(ctx, conn, run, name)
	if err != nil {
		return Ending{}, err
	}
	if len(open) == 0 {
		return Ending{State: state, Already: true}, nil
	}
	bounded, stop := context.WithTimeout(ctx, cancelWait)
	defer stop()
	for event, err := range Watch(bounded, conn, run, run.GetLastSeq()) {
		switch {
		case err != nil && (bounded.Err() == nil || ctx.Err() != nil):
			return Ending{}, err
		case event.GetKind() == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED:
			return Ending{State: words.Of(event.GetRunState())}, nil
		case event.GetKind() == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
			delete(open, event.GetTask())
			if len(open) == 0 {
				return Ending{State: words.Of(event.GetTaskState())}, nil
			}
		}
	}
	return Ending{}, errcode.StillStopping.Wrap(
		fmt.Errorf("nothing more can land, but it has not ended within %v", cancelWait), run.GetId())
}
