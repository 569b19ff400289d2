package client

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Submission is a plan, and how to run it.
type Submission struct {
	// File is the plan file, by default heddle.yaml. The plan's workspace path
	// is relative to its folder.
	File string
	// Plan, if not nil, is used in place of the file's content. File then need
	// not exist.
	Plan []byte
	// Vars override the values that the plan declares.
	Vars map[string]string
	// MaxParallel overrides the plan's if it is above zero.
	MaxParallel int
	// Workspace overrides the plan's workspace path.
	Workspace string
	// Repo replaces the plan's workspace with a repository that a runner fetches.
	Repo string
	// Ref overrides the plan's: a branch, tag or commit of that repository, or else of the
	// workspace's own, in place of its working tree.
	Ref string
	// Push overrides deliver.branch, and PullRequest, unless it is unspecified, deliver.pull_request.
	Push        string
	PullRequest heddlev1.PullRequestMode
	// Profile overrides the plan's routing profile. It is "FILE" or "FILE#KEY",
	// from the working directory.
	Profile string
	// Routing overrides the plan's routing mode, unless it is unspecified.
	Routing heddlev1.RoutingMode
	// Timeout fails the run if it has not ended by then. Zero is no limit.
	Timeout time.Duration
	// IdempotencyKey makes this caller's later submissions with the same key
	// return this run.
	IdempotencyKey string
	// InPlace says who does the tasks whose role has no tool. Unspecified, that is
	// whoever did them in the run that is retried, and otherwise the harness: this
	// program, with [Client.TakeTask]. A producer needs the heddle program here.
	InPlace heddlev1.InPlaceMode
	// Sandbox is how this machine confines the tasks, without a deployed controller, whose
	// runners have their own mode. Unspecified, it is HEDDLE_SANDBOX, and otherwise on.
	Sandbox heddlev1.SandboxMode
	// Fresh makes [Client.Retry] start the agents without the changes of their failed attempts.
	Fresh bool
	// Allow makes [Client.Retry] add these paths to the writes of the tasks that it names. An
	// agent that had written there goes on from that work. A Failure's Allow says what it lacked.
	Allow []string
	// ByHand makes it leave those tasks to the caller, who goes on from their work with [Client.TakeTask].
	ByHand bool
}

func (s Submission) request() submit.Request {
	var pullRequest *heddlev1.PullRequestMode
	if s.PullRequest != heddlev1.PullRequestMode_PULL_REQUEST_MODE_UNSPECIFIED {
		pullRequest = &s.PullRequest
	}
	return submit.Request{
		Source: submit.Source{
			Repo:        s.Repo,
			Ref:         s.Ref,
			Push:        s.Push,
			PullRequest: pullRequest,
			File:        s.File,
			Data:        s.Plan,
			Vars:        s.Vars,
			MaxParallel: s.MaxParallel,
			Workspace:   s.Workspace,
			Profile:     s.Profile,
			Routing:     s.Routing,
		},
		InPlace:        s.InPlace,
		Sandbox:        s.Sandbox,
		Timeout:        s.Timeout,
		IdempotencyKey: s.IdempotencyKey,
	}
}

// Submitted is a run that the controller has accepted.
type Submitted struct {
	// Run has no tasks; Status lists them.
	Run *heddlev1.Run
	// Warnings are preflight's and the controller's, for a person to read.
	Warnings []string
	// Repeated says that the idempotency key named an earlier run.
	Repeated bool
	// InPlace has the ids of the tasks whose role has no tool.
	InPlace []string
}

// Submit checks a plan, sends it with a snapshot of its workspace, and starts it.
// The error for a broken plan is a [*PlanError]. A submission whose reply was lost
// is repeated without starting a second run.
func (c *Client) Submit(ctx context.Context, s Submission) (Submitted, error) {
	submitted, err := submit.Start(ctx, c.conn, s.request())
	return Submitted(submitted), withFaults(err)
}

// Retry starts a new run from the snapshot of one that has ended. It keeps what
// succeeded, apart from the tasks in redo and what depends on them. If s has
// neither File nor Plan, the plan stays the same. The workspace always does.
func (c *Client) Retry(ctx context.Context, run string, s Submission, redo ...string) (Submitted, error) {
	request := s.request()
	request.Redo = redo
	request.Fresh = s.Fresh
	request.Allow = s.Allow
	request.ByHand = s.ByHand
	return c.goOn(ctx, run, request)
}

// Rebase starts a new run that brings the work of one that has ended onto its workspace as
// that is now. It keeps each change whose paths are untouched, and runs the checks again.
func (c *Client) Rebase(ctx context.Context, run string, s Submission) (Submitted, error) {
	request := s.request()
	request.Rebase = true
	return c.goOn(ctx, run, request)
}

// Revise starts a new run in which agents go on from the work of one that has ended, with an
// instruction. Without tasks they are all that changed something.
func (c *Client) Revise(ctx context.Context, run, comment string, tasks ...string) (Submitted, error) {
	return c.goOn(ctx, run, submit.Request{Revision: &heddlev1.Revision{Tasks: tasks, Comment: comment}})
}

func (c *Client) goOn(ctx context.Context, run string, request submit.Request) (_ Submitted, err error) {
	if request.RetryOf, err = runs.Get(ctx, c.conn, run); err != nil {
		return Submitted{}, err
	}
	submitted, err := submit.Start(ctx, c.conn, request)
	return Submitted(submitted), withFaults(err)
}

// Forecast is what a valid plan would do if every task succeeded.
type Forecast struct {
	// Plan is the plan as it was compiled.
	Plan *heddlev1.Plan
	// Batches has the ids of the tasks that would run together, in order.
	Batches [][]string
	// Turns are the waits that overlapping scopes would cause.
	Turns []Turn
	// InPlace has the ids of the tasks whose role has no tool.
	InPlace []string
	// Asks are what the plan asks for beyond the default sandbox.
	Asks []Ask
	// Warnings are for a person to read. One is that nobody could take a task now.
	Warnings []string
}

// Turn says that Task would wait for After, because both write Path.
type Turn struct {
	Task, After, Path string
}

// Ask is one thing that a plan asks for beyond the default sandbox. A strict runner takes no such task.
type Ask struct {
	// Key is "sandbox", with the Value "off"; "sandbox.read", "sandbox.write", "sandbox.ports"
	// or "secrets"; "writes", for an absolute path; or "direct", with the workspace's path.
	Key, Value string
	// Setup says that it is for the workspace's setup alone.
	Setup bool
	// Tasks are those that ask. There are none if the workspace does.
	Tasks []string
}

// Check does what `heddle check` does: it checks a plan and plays it forward, and
// starts nothing. The error for a broken plan is a [*PlanError].
func (c *Client) Check(ctx context.Context, s Submission) (Forecast, error) {
	checked, err := submit.Check(ctx, c.conn, s.request().Source)
	if err != nil {
		return Forecast{}, withFaults(err)
	}
	forecast := Forecast{
		Plan:     checked.Plan,
		Batches:  checked.Batches,
		InPlace:  checked.InPlace,
		Warnings: checked.Warnings,
	}
	for _, turn := range checked.Turns {
		forecast.Turns = append(forecast.Turns, Turn(turn))
	}
	for _, ask := range checked.Asks {
		forecast.Asks = append(forecast.Asks, Ask{Key: ask.Key, Value: ask.Value, Setup: ask.Setup, Tasks: ask.Tasks})
	}
	return forecast, nil
}
