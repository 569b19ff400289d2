package mcp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type runInput struct {
	Run string `json:"run,omitempty" jsonschema:"The run's id. The default is the latest run in this project."`
}

func (in runInput) name() string { return cmp.Or(in.Run, "last") }

func (in runInput) find(ctx context.Context, c call) (*heddlev1.Run, error) {
	if err := c.conn.Connect(ctx); err != nil {
		return nil, err
	}
	return runs.Get(ctx, c.conn, in.name())
}

type taskInput struct {
	runInput
	Task string `json:"task,omitempty" jsonschema:"One task's id, in place of the whole run."`
}

type waitInput struct {
	runInput
	TimeoutSeconds int `json:"timeout_seconds,omitempty" jsonschema:"How long to wait at most. The default, and the limit, is 40."`
}

// cancelInput has no default, since a slip must not stop somebody's work.
type cancelInput struct {
	Run  string `json:"run" jsonschema:"The run's id."`
	Task string `json:"task,omitempty" jsonschema:"One task's id, in place of the whole run."`
}

type tellInput struct {
	Run  string `json:"run" jsonschema:"The run's id."`
	Task string `json:"task" jsonschema:"The task's id."`
	Text string `json:"text" jsonschema:"The answer or the message."`
}

func (s *server) addRunTools() {
	add(s, "tell_task", mutating, "Answer the question of a task's agent, or send that agent a message. "+
		"A running one is stopped and goes on with it. It goes on record under the user's name.", tellTask)
	add(s, "run_status", readOnly, "Show a run now: each task's state, answer, failure reason and reservations, "+
		"and what to do next. With task, show that one with much more of its answer.", runStatus)
	add(s, "wait_run", readOnly, "Wait until a run has ended, has a task for you or can go on only with an answer, "+
		"for up to 40 seconds, and return its status. "+
		"While its state is running and it has nothing for you, call this again.", waitRun)
	add(s, "cancel_run", mutating, "Stop a run, or one of its tasks. Nothing more of it lands.", cancelRun)
}

func tellTask(ctx context.Context, c call, in tellInput) (*status, error) {
	if in.Run == "" {
		return nil, caller.Invalid("name the run whose task is to be told")
	}
	run, err := runInput{in.Run}.find(ctx, c)
	if err != nil {
		return nil, err
	}
	if _, err := runs.Tell(ctx, c.conn, run, runs.Telling{Task: in.Task, Text: in.Text}); err != nil {
		return nil, err
	}
	return statusOf(ctx, c.conn, run.GetId(), in.Task)
}

func runStatus(ctx context.Context, c call, in taskInput) (*status, error) {
	if err := c.conn.Connect(ctx); err != nil {
		return nil, err
	}
	return statusOf(ctx, c.conn, in.name(), in.Task)
}

func cancelRun(ctx context.Context, c call, in cancelInput) (*status, error) {
	if in.Run == "" {
		return nil, caller.Invalid("name the run to cancel")
	}
	run, err := runInput{in.Run}.find(ctx, c)
	if err != nil {
		return nil, err
	}
	if _, err := runs.CancelAndWait(ctx, c.conn, run, in.Task); err != nil {
		return nil, err
	}
	return statusOf(ctx, c.conn, run.GetId(), in.Task)
}

func waitRun(ctx context.Context, c call, in waitInput) (*status, error) {
	limit := maxWait
	if in.TimeoutSeconds > 0 && float64(in.TimeoutSeconds) < limit.Seconds() {
		limit = time.Duration(in.TimeoutSeconds) * time.Second
	}
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run, err := in.find(ctx, c)
	if err != nil {
		return nil, err
	}
	_, err = runs.Wait(waiting, c.conn, run)
	// The status tells of a task for the caller, and of a run that goes on.
	if err != nil && !errors.Is(err, runs.ErrNeedsYou) && waiting.Err() == nil {
		return nil, err
	}
	return statusOf(ctx, c.conn, run.GetId(), "")
}
