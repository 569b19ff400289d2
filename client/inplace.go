package client

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A copy of this program supervises an in-place task's setup and verify. It is
// caught here, and not by a call that main must remember: if that were forgotten,
// the copy would run the whole program again. In any other process this returns at once.
func init() { supervise.Init() }

// InPlaceTask is a task whose role has no tool, and that is the caller's to do.
type InPlaceTask struct {
	// Run and Task are ids.
	Run, Task string
	// Role is the task's, and Model the one that the role asks for, if any.
	Role, Model string
	// Gate says that it needs a verdict.
	Gate bool
	// Lease is empty until the task has been taken.
	Lease string
	// Dir, Prompt and PromptFile are as in [TakenTask], if it was taken on this machine.
	Dir, Prompt, PromptFile string
	// Deadline is when the lease ends.
	Deadline time.Time
}

// InPlaceTasks lists the caller's tasks that can be taken, and then those that
// have been. If run is empty, it lists those of every run.
func (c *Client) InPlaceTasks(ctx context.Context, run string) ([]InPlaceTask, error) {
	if run != "" {
		found, err := runs.Get(ctx, c.conn, run)
		if err != nil {
			return nil, err
		}
		run = found.GetId()
	}
	listed, err := harness.List(ctx, c.conn, run)
	var tasks []InPlaceTask
	for _, task := range listed {
		tasks = append(tasks, InPlaceTask(task))
	}
	return tasks, err
}

// TakeOptions say which task to take.
type TakeOptions struct {
	// Task is its id. The default is the one that has been ready for longest.
	Task string
	// Harness is what this program calls itself, for the record.
	Harness string
	// Wait waits until a task can be taken, so finish first what that may need. If
	// the run stands still because another task than Task is ready, and nobody takes
	// that within a few seconds, the error matches ErrNeedsYou.
	Wait bool
}

// TakenTask is an in-place task under an open lease.
type TakenTask struct {
	// Lease names it to FinishTask and ReleaseTask, and to `heddle task`.
	Lease string
	// Run and Task are ids.
	Run, Task string
	// Dir is the folder to work in. Only edits there count.
	Dir string
	// Prompt is what an agent would be told, and PromptFile holds it too.
	Prompt, PromptFile string
	// Gate says that it needs a verdict.
	Gate bool
	// Deadline is when the lease ends. It needs no heartbeat, and outlives the Client.
	Deadline time.Time
}

// TakeTask leases one of a run's in-place tasks, checks the workspace out under the
// project's .heddle folder, and runs its setup. If no task is ready, the error matches
// ErrNotYet. If none is left, it matches ErrConflict and not ErrNotYet.
//
// Setup and verify get this process's environment. They run under a copy of this
// program, which stops short of main. On Linux that makes this process a child
// subreaper: it inherits what its other children leave behind too.
func (c *Client) TakeTask(ctx context.Context, run string, options TakeOptions) (TakenTask, error) {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return TakenTask{}, err
	}
	chosen := harness.TakeOptions{Task: options.Task, Harness: options.Harness}
	taken, err := harness.Take(ctx, c.conn, found, chosen)
	if options.Wait && errors.Is(err, ErrNotYet) {
		taken, err = harness.Await(ctx, c.conn, found, chosen)
	}
	if err != nil {
		return TakenTask{}, err
	}
	return TakenTask(*taken), nil
}

// Work is what the caller says of a task that it has done.
type Work struct {
	// Answer is what it did or found. Later tasks see this.
	Answer string
	// Verdict is needed for a gate, unless Answer ends with one. On any other task,
	// VERDICT_FAIL gives up.
	Verdict heddlev1.Verdict
	// Model is the id of the model that did the work, if one did.
	Model string
}

// FinishedTask is an in-place task that has been handed in.
type FinishedTask struct {
	// Task is as it then stands. It has not ended if it is to be done again.
	Task *heddlev1.Task
	// Attempt is the one that was handed in.
	Attempt *heddlev1.Attempt
	// Kept is its folder, if that stays because it has edits that did not land.
	Kept string
}

// FinishTask collects the change in a lease's folder, runs the task's verify, and
// lands it. An edit outside the scope, a failing verify or a missing verdict is an
// error that leaves the lease open: put it right, and call again. If the lease is
// not open, the error matches ErrConflict.
func (c *Client) FinishTask(ctx context.Context, lease string, work Work) (FinishedTask, error) {
	done, err := harness.Finish(ctx, c.conn, lease, harness.Work(work))
	if done == nil {
		return FinishedTask{}, err
	}
	return FinishedTask{Task: done.Task, Attempt: done.Attempt, Kept: done.Kept}, err
}

// ReleaseTask gives a task back, to be taken again. Nothing lands, no retry is
// spent, and its folder stays.
func (c *Client) ReleaseTask(ctx context.Context, lease string) error {
	_, err := harness.Release(ctx, c.conn, lease)
	return err
}
