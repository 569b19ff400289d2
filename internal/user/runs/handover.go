package runs

import (
	"context"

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

// WaitOrHandOver is Wait for a caller who may be the run's harness, and so must
// not wait for itself. It also returns once tasks are the caller's to do.
func WaitOrHandOver(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (_ *heddlev1.Run, own []*heddlev1.InPlaceTask, err error) {
	if run.GetInPlace() != heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS {
		run, err = Wait(ctx, conn, run)
		return run, nil, err
	}
	patient := conn.Patient()
	if own, err = InPlaceTasks(ctx, patient, run.GetId(), ""); err != nil {
		return nil, nil, err
	}
	if own == nil {
		for event, err := range Watch(ctx, conn, run, run.GetLastSeq()) {
			if err == nil && CallsHarness(event) {
				own, err = InPlaceTasks(ctx, patient, run.GetId(), "")
			}
			if err != nil {
				return nil, nil, err
			}
			if own != nil {
				break
			}
		}
	}
	run, err = Get(ctx, patient, run.GetId())
	return run, own, err
}
