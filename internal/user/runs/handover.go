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
	// Asking are the tasks whose questions are all that the run waits for.
	Asking []*heddlev1.Task
}

// IDs returns those of the tasks.
func (e *NeedsYouError) IDs() (ids []string) {
	for _, task := range e.Tasks {
		ids = append(ids, task.GetTask())
	}
	return ids
}

func (e *NeedsYouError) Error() string {
	if len(e.Asking) > 0 {
		return fmt.Sprintf("run %s goes on once %s has its answer: %s",
			e.Run, e.Asking[0].GetId(), plain.Line(e.Asking[0].GetQuestion()))
	}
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
	run, err := Get(ctx, conn, run.GetId())
	if err != nil || run.GetLastSeq() > seen || run.GetCounts().GetRunning() > 0 || !HasHarness(run) && !run.GetAsked() {
		return err
	}
	tasks, err := Tasks(ctx, conn, run.GetId())
	if err != nil {
		return err
	}
	// Whoever is to approve may be waiting for the answer too.
	asking := slices.DeleteFunc(slices.Clone(tasks), func(t *heddlev1.Task) bool { return !Asks(t) })
	moves := func(t *heddlev1.Task) bool {
		return movesByItself(t) && (len(asking) == 0 || t.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_APPROVAL)
	}
	if slices.ContainsFunc(tasks, moves) {
		return nil
	}
	if err := NeedsYou(ctx, conn, run); err != nil || len(asking) == 0 {
		return err
	}
	return &NeedsYouError{Run: run.GetId(), Asking: asking}
}

func movesByItself(task *heddlev1.Task) bool {
	switch task.GetWaiting() {
	case heddlev1.WaitKind_WAIT_KIND_HARNESS, heddlev1.WaitKind_WAIT_KIND_DEPENDENCY, heddlev1.WaitKind_WAIT_KIND_ANSWER:
		return false
	default:
		return !Ended(task.GetState())
	}
}

// Lookout tells whoever follows a run when that waits for them. It asks the controller only
// where the journal gives cause.
type Lookout struct {
	conn  *caller.Conn
	run   *heddlev1.Run
	asked bool
}

// NewLookout takes a run as it was when the following began.
func NewLookout(conn *caller.Conn, run *heddlev1.Run) *Lookout {
	return &Lookout{conn: conn.Patient().Quiet(), run: run, asked: run.GetAsked()}
}

// Begin returns a *NeedsYouError if the run waits for the caller from the start.
func (l *Lookout) Begin(ctx context.Context) error {
	if err := NeedsYou(ctx, l.conn, l.run); err != nil || !l.asked {
		return err
	}
	return Standstill(ctx, l.conn, l.run, l.run.GetLastSeq())
}

// After is Begin for each later event. A task in place calls for the caller at once, and a
// question once nothing else can go on.
func (l *Lookout) After(ctx context.Context, event *heddlev1.Event) error {
	l.asked = l.asked || event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_ANSWER
	switch {
	case CallsHarness(event):
		return NeedsYou(ctx, l.conn, l.run)
	case l.asked:
		return Standstill(ctx, l.conn, l.run, event.GetSeq())
	}
	return nil
}

// Wait returns a run, without its tasks, once it has ended. The caller must not wait
// for itself, so it may get a Lookout's *NeedsYouError instead.
func Wait(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Run, error) {
	lookout := NewLookout(conn, run)
	if err := lookout.Begin(ctx); err != nil {
		return nil, err
	}
	// To read the whole journal of a large run would slow that down.
	which := &heddlev1.WatchRunRequest{AfterSeq: run.GetLastSeq(), OnlyEndUntilAsked: !HasHarness(run)}
	for event, err := range watch(ctx, conn, run, which) {
		if err == nil {
			err = lookout.After(ctx, event)
		}
		if err != nil {
			return nil, err
		}
	}
	return Get(ctx, conn.Patient(), run.GetId())
}
