package client

import (
	"cmp"
	"context"
	"time"

	"github.com/heddle-run/heddle/internal/user/caller"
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
}

func (s Submission) source() submit.Source {
	return submit.Source{
		File: cmp.Or(s.File, submit.DefaultPlan), Data: s.Plan, Vars: s.Vars, MaxParallel: s.MaxParallel, Workspace: s.Workspace,
		Profile: s.Profile, Routing: s.Routing,
	}
}

func (s Submission) terms() submit.Terms {
	return submit.Terms{Timeout: s.Timeout, IdempotencyKey: s.IdempotencyKey}
}

// Submitted is a run that the controller has accepted.
type Submitted struct {
	// Run has no tasks; Status lists them.
	Run *heddlev1.Run
	// Warnings are preflight's and the controller's, for a person to read.
	Warnings []string
	// Repeated says that the idempotency key named an earlier run.
	Repeated bool
}

// Submit checks a plan, sends it with a snapshot of its workspace, and starts
// it. A broken plan matches ErrInvalid, with every fault on a line of its own.
// A submission whose reply was lost is repeated without starting a second run.
func (c *Client) Submit(ctx context.Context, s Submission) (Submitted, error) {
	p, err := submit.Prepare(ctx, c.conn, s.source())
	if err != nil {
		return Submitted{}, err
	}
	submitted, err := submit.Submit(ctx, c.conn, p, s.terms())
	return Submitted(submitted), err
}

// Retry starts a new run from the snapshot of one that has ended. It keeps what
// succeeded, apart from the tasks in redo and what depends on them. If s has
// neither File nor Plan, the plan stays the same. The workspace always does.
func (c *Client) Retry(ctx context.Context, run string, s Submission, redo ...string) (Submitted, error) {
	if s.Workspace != "" {
		return Submitted{}, caller.Invalid("a retry keeps the workspace of the run it retries; submit a new run to use another")
	}
	earlier, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return Submitted{}, err
	}
	source := s.source()
	if s.Plan == nil {
		source.File = s.File
	}
	p, err := submit.PrepareRetry(ctx, c.conn, earlier, source)
	if err != nil {
		return Submitted{}, err
	}
	submitted, err := submit.Retry(ctx, c.conn, earlier, p, redo, s.terms())
	return Submitted(submitted), err
}
