package attempt

import (
	"context"
	"errors"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/services"
)

// This file has the steps that start and stop a task's services.

// withServices has the services up before work. One that the task's files keep from starting is
// a failure of that work, so that a gate sends it back.
func (a *attempt) withServices(work func(context.Context) (agent.Outcome, error)) func(context.Context) (agent.Outcome, error) {
	return func(ctx context.Context) (agent.Outcome, error) {
		err := a.services.Start(ctx, a.folder.Paths, a.task.GetVerify() != "")
		failed, ok := errors.AsType[*services.Failed](err)
		switch {
		case err == nil:
			return work(ctx)
		case !ok:
			return agent.Outcome{}, err
		case a.task.GetGate() && !isAgent(a.lease):
			out := agent.Outcome{Ending: failed.Ending, Verdict: heddlev1.Verdict_VERDICT_FAIL}
			return out, fault.WithExcerpt(fault.Gate, failed.Error(), failed.Output)
		}
		return agent.Outcome{}, fault.WithExcerpt(fault.Process, failed.Error(), failed.Output)
	}
}

func (a *attempt) pauseServices(context.Context) error { return a.services.Pause() }

// verifyWithServices has the services run for as long as verify does.
func (a *attempt) verifyWithServices(ctx context.Context, verify func() error) error {
	// Only in a snapshot is it known what the work has changed.
	changed := a.out.change.isWork || a.lease.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
	if a.sandbox.ServicesAreStale() {
		a.services.Outdate("the agent has changed a file outside the workspace")
	}
	err := a.services.Renew(ctx, a.folder.Paths, changed)
	if failed, ok := errors.AsType[*services.Failed](err); ok {
		return fault.WithExcerpt(fault.Verify, "on the task's change, "+failed.Error(), failed.Output)
	}
	if err == nil {
		err = verify()
	}
	if paused := a.services.Pause(); err == nil {
		return paused
	}
	return err
}

// endServices has a reservation for each that did not last.
func (a *attempt) endServices(context.Context) (doubts []*heddlev1.Reservation, _ error) {
	for _, early := range a.services.End() {
		doubts = append(doubts, &heddlev1.Reservation{
			Concern:    a.secrets().Hide(early),
			Suggestion: "read the log `services`; what ran after that did not have it",
		})
	}
	return doubts, nil
}
