// Package runs owns what a user does with a run once it has started: finding it,
// reading its tasks, following it, deciding its approvals, telling its agents and cancelling it.
package runs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Running reports whether a run has yet to end.
func Running(run *heddlev1.Run) bool { return run.GetState() == heddlev1.RunState_RUN_STATE_RUNNING }

// Succeeded reports whether a run has ended well.
func Succeeded(run *heddlev1.Run) bool {
	return run.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED
}

// Passed reports whether a run's work is whole and checked, even if its delivery then failed.
func Passed(run *heddlev1.Run) bool { return Succeeded(run) || run.GetPassed() }

// Ended reports whether a task in this state will not change again.
func Ended(state heddlev1.TaskState) bool {
	return state != heddlev1.TaskState_TASK_STATE_WAITING && state != heddlev1.TaskState_TASK_STATE_RUNNING
}

// Get returns a run without its tasks, by its id, a unique prefix or "last".
func Get(ctx context.Context, conn *caller.Conn, name string) (*heddlev1.Run, error) {
	request := &heddlev1.GetRunRequest{Run: caller.Text(name)}
	if here, err := os.Getwd(); name == "last" && err == nil {
		if real, err := filepath.EvalSymlinks(here); err == nil {
			request.Directory = caller.Text(real)
			request.MachineId = host.MachineID()
		}
	}
	reply, err := conn.RunService().GetRun(ctx, request)
	return reply.GetRun(), err
}

// Status returns a run with all its tasks and reservations.
func Status(ctx context.Context, conn *caller.Conn, name string) (*heddlev1.Run, error) {
	run, err := Get(ctx, conn, name)
	if err != nil {
		return nil, err
	}
	if run.Tasks, err = Tasks(ctx, conn, run.GetId()); err != nil {
		return nil, err
	}
	var p *heddlev1.Plan
	if report.NeedsPlan(run) {
		// A plan that is lost must not hide the run; the reservations say so.
		if p, err = WholePlan(ctx, conn, run); caller.CannotLook(ctx, err) {
			return nil, err
		}
	}
	run.Reservations = report.Reservations(run, p)
	return run, nil
}

// Tasks lists a run's tasks in the plan's order.
func Tasks(ctx context.Context, conn *caller.Conn, runID string) ([]*heddlev1.Task, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Task, string, error) {
		page, err := conn.RunService().ListTasks(ctx, &heddlev1.ListTasksRequest{Run: runID, PageToken: token})
		return page.GetTasks(), page.GetNextPageToken(), err
	})
}

// Task returns one task of a run.
func Task(ctx context.Context, conn *caller.Conn, runID, id string) (*heddlev1.Task, error) {
	if id == "" {
		return nil, errcode.TaskNotFound.Wrap(caller.Invalid("name a task"), runID)
	}
	page, err := conn.RunService().ListTasks(ctx, &heddlev1.ListTasksRequest{Run: runID, Task: caller.Text(id)})
	if err != nil {
		return nil, err
	}
	if len(page.GetTasks()) == 0 {
		return nil, caller.NotFound("run %s has no task %q", runID, id)
	}
	return page.GetTasks()[0], nil
}

// TasksNamed returns what a name stands for, as in a plan's `needs`: one task, or
// else those of a for_each. The empty name stands for all.
func TasksNamed(ctx context.Context, conn *caller.Conn, runID, name string) ([]*heddlev1.Task, error) {
	if name == "" {
		return Tasks(ctx, conn, runID)
	}
	task, noSuchTask := Task(ctx, conn, runID, name)
	isGroup := task.GetKind() == heddlev1.TaskKind_TASK_KIND_GROUP
	if !errors.Is(noSuchTask, caller.ErrNotFound) && !isGroup {
		return []*heddlev1.Task{task}, noSuchTask
	}
	tasks, err := Tasks(ctx, conn, runID)
	tasks = slices.DeleteFunc(tasks, func(t *heddlev1.Task) bool { return !plan.InGroup(t.GetId(), name) })
	if isGroup && len(tasks) == 0 {
		tasks = append(tasks, task)
	}
	if err == nil && len(tasks) == 0 {
		err = noSuchTask
	}
	return tasks, err
}

// Filter chooses runs. What is empty matches all.
type Filter struct {
	Name, Owner string
	State       heddlev1.RunState
}

// List lists the newest runs that match, at most limit of them unless that is zero.
func List(ctx context.Context, conn *caller.Conn, filter Filter, limit int) ([]*heddlev1.Run, error) {
	left := limit
	return caller.AllPages(func(token string) ([]*heddlev1.Run, string, error) {
		page, err := conn.RunService().ListRuns(ctx, &heddlev1.ListRunsRequest{
			Name: caller.Text(filter.Name), Owner: caller.Text(filter.Owner), State: filter.State,
			PageSize: uint32(max(left, 0)), PageToken: token,
		})
		if page != nil && filter.Owner != "" { // The first release's controller does not know that filter.
			page.Runs = slices.DeleteFunc(page.Runs, func(run *heddlev1.Run) bool { return run.GetOwner() != filter.Owner })
		}
		left -= len(page.GetRuns())
		if limit > 0 && left <= 0 {
			return page.GetRuns(), "", err
		}
		return page.GetRuns(), page.GetNextPageToken(), err
	})
}

// Retries lists the latest runs that retry, rebase or revise a run, newest first.
func Retries(ctx context.Context, conn *caller.Conn, runID string) ([]*heddlev1.Run, error) {
	const most = 10
	page, err := conn.RunService().ListRuns(ctx, &heddlev1.ListRunsRequest{RetryOf: runID, PageSize: most})
	// A controller that is yet to be upgraded knows no such filter.
	return slices.DeleteFunc(page.GetRuns(), func(run *heddlev1.Run) bool { return run.GetRetryOf() != runID }), err
}

// FindAttempt returns a task's attempt by its number, or the latest for zero.
func FindAttempt(task *heddlev1.Task, number uint32) (*heddlev1.Attempt, error) {
	attempts := task.GetAttempts()
	if len(attempts) == 0 {
		return nil, caller.Conflict("task %s has not started: %s", task.GetId(), task.GetReason())
	}
	latest := attempts[len(attempts)-1]
	if number == 0 {
		return latest, nil
	}
	for _, attempt := range attempts {
		if attempt.GetNumber() == number {
			return attempt, nil
		}
	}
	return nil, caller.NotFound("task %s has no attempt %d; its latest is %d", task.GetId(), number, latest.GetNumber())
}

// FindReceipt returns an attempt's first receipt of a kind, or nil.
func FindReceipt(attempt *heddlev1.Attempt, kind heddlev1.OutputKind) *heddlev1.ArtifactReceipt {
	for _, receipt := range attempt.GetReceipts() {
		if receipt.GetKind() == kind {
			return receipt
		}
	}
	return nil
}

// Plan returns a run's compiled plan.
func Plan(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Plan, error) {
	d, err := digest.Parse(run.GetPlanSha256())
	if err != nil {
		return nil, err
	}
	blobs, err := conn.Blobs().Read(ctx, []digest.Digest{d})
	if err != nil {
		return nil, fmt.Errorf("read the plan of run %s: %w", run.GetId(), err)
	}
	p := new(heddlev1.Plan)
	return p, proto.Unmarshal(blobs[0], p)
}

// WholePlan returns a run's plan with the tasks that its own have added, for reading.
func WholePlan(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Plan, error) {
	p, err := Plan(ctx, conn, run)
	if err != nil {
		return nil, err
	}
	var sums []string
	for _, ref := range run.GetSegments() {
		sums = append(sums, ref.GetSha256())
	}
	digests, err := manifest.ParseDigests(sums...)
	if err != nil {
		return nil, err
	}
	blobs, err := conn.Blobs().Read(ctx, digests)
	if err != nil {
		return nil, fmt.Errorf("read the added tasks of run %s: %w", run.GetId(), err)
	}
	segments := make([]*heddlev1.Segment, len(blobs))
	for n, data := range blobs {
		segments[n] = &heddlev1.Segment{}
		if err := proto.Unmarshal(data, segments[n]); err != nil {
			return nil, err
		}
	}
	return plan.Whole(p, segments)
}

// ShownPlan is WholePlan without what looks secret in its env.
func ShownPlan(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Plan, error) {
	p, err := WholePlan(ctx, conn, run)
	if err != nil {
		return nil, err
	}
	plan.HideSecrets(p)
	return p, nil
}

// GrownPlan returns a run's ShownPlan with every task that the run had when it was read, in the run's order.
func GrownPlan(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Plan, error) {
	p, err := ShownPlan(ctx, conn, run)
	if err != nil || run.GetAdded() == 0 {
		return p, err
	}
	tasks, err := Tasks(ctx, conn, run.GetId())
	tasks = tasks[:min(len(tasks), int(run.GetCounts().GetTotal()))]
	places := make(map[string]int, len(tasks))
	for i, task := range tasks {
		places[task.GetId()] = i
	}
	p.Tasks = append(p.Tasks, plan.AddedTasks(p, tasks)...)
	slices.SortStableFunc(p.Tasks, func(a, b *heddlev1.TaskSpec) int { return places[a.GetId()] - places[b.GetId()] })
	return p, err
}
