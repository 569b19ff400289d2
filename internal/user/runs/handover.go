package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// InPlaceTasks lists the caller's tasks that can be taken, and then those that
// have been. An empty run or task matches all.
func InPlaceTasks(ctx context.Context, conn *caller.Conn, runID, task string) ([]*heddlev1.InPlaceTask, error) {
	reply, err := conn.TaskService().ListInPlaceTasks(ctx, &heddlev1.ListInPlaceTasksRequest{Run: runID, Task: task})
	return reply.GetTasks(), err
}

// CallsHarness reports whether an event says that a task can be taken.
func CallsHarness(event *heddlev1.Event) bool {
	return event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS
}

// ErrNeedsYou matches a *NeedsYouError.
var ErrNeedsYou = errors.New("the run waits for the caller")

// NeedsYouError ends a wait that only the waiter could bring to an end. The run goes on.
type NeedsYouError struct {
	Run   string
	Tasks []*heddlev1.InPlaceTask
}

// IDs returns those of the tasks.
func (e *NeedsYouError) IDs() (ids []string) {
	for _, task := range e.Tasks {
		ids = append(ids, task.GetTask())
	}
	return ids
}

func (e *NeedsYouError) Error() string {
	return fmt.Sprintf("run %s goes on, and waits for you to do %s in place", e.Run, plain.Some(e.IDs()))
}

func (e *NeedsYouError) Unwrap() error { return ErrNeedsYou }

// HasHarness reports whether a run leaves its in-place tasks to whoever submitted it.
func HasHarness(run *heddlev1.Run) bool {
	return run.GetInPlace() == heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
}

// NeedsYou returns a *NeedsYouError if the caller has tasks of a run to take or to finish.
func NeedsYou(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) error {
	if !HasHarness(run) {
		return nil
	}
	own, err := InPlaceTasks(ctx, conn, run.GetId(), "")
	if err != nil || len(own) == 0 {
		return err
	}
	return &NeedsYouError{Run: run.GetId(), Tasks: own}
}

// Standstill is NeedsYou for a caller who waits for only a part of a run, and has seen
// its journal up to a seq. It is nil while anything could happen without them.
func Standstill(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, seen uint64) error {
	if !HasHarness(run) {
		return nil
	}
	run, err := Get(ctx, conn, run.GetId())
	if err != nil || run.GetLastSeq() > seen || run.GetCounts().GetRunning() > 0 {
		return err
	}
	tasks, err := Tasks(ctx, conn, run.GetId())
	if err != nil || slices.ContainsFunc(tasks, movesByItself) {
		return err
	}
	return NeedsYou(ctx, conn, run)
}

func movesByItself(task *heddlev1.Task) bool {
	switch task.GetWaiting() {
	case heddlev1.WaitKind_WAIT_KIND_HARNESS, heddlev1.WaitKind_WAIT_KIND_DEPENDENCY:
		return false
	default:
		return !Ended(task.GetState())
	}
}

// Wait returns a run, without its tasks, once it has ended. The caller may be the
// run's harness and must not wait for itself, so a task of its own ends the wait
// with a *NeedsYouError.
func Wait(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Run, error) {
	if !HasHarness(run) {
		return WaitForEnd(ctx, conn, run)
	}
	patient := conn.Patient()
	if err := NeedsYou(ctx, patient, run); err != nil {
		return nil, err
	}
	for event, err := range Watch(ctx, conn, run, run.GetLastSeq()) {
		if err == nil && CallsHarness(event) {
			err = NeedsYou(ctx, patient, run)
		}
		if err != nil {
			return nil, err
		}
	}
	return Get(ctx, patient, run.GetId())
}
