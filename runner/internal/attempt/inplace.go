package attempt

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// This file takes an attempt's steps in two halves, with a harness at work in between.
// The Host's folder is then that one lease's, and keeps what the second half needs.

// inPlace calls half with a new attempt, and a context that ends at the task's timeout.
func (h *Host) inPlace(ctx context.Context, lease *heddlev1.Lease, half func(context.Context, *attempt) error) error {
	if err := os.MkdirAll(filepath.Join(h.Dir, tempDir), 0o700); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	ctx, cancel := withTimeout(ctx, lease.GetTask())
	defer cancel()
	slot := h.NewSlot(0)
	a := h.newAttempt(lease, slot, abort)
	a.inPlace = true
	defer a.leave(workspace.Failed)
	defer slot.Close()
	return half(ctx, a)
}

// Brief is what a harness starts from.
type Brief struct {
	// Dir is the folder to work in.
	Dir    string
	Prompt string
	// Failed is set instead if the workspace's setup failed. It is the attempt's result.
	Failed *heddlev1.AttemptResult
}

// Prepare readies a lease's folder.
func (h *Host) Prepare(ctx context.Context, lease *heddlev1.Lease) (b Brief, _ error) {
	err := h.inPlace(ctx, lease, func(ctx context.Context, a *attempt) error {
		var text string
		build := func(brief prompt.Input, paths launch.Paths) (agent.Outcome, error) {
			brief.Folder = paths.Dir
			text = prompt.Build(brief)
			return agent.Outcome{}, nil
		}
		writePrompt := func(ctx context.Context) (agent.Outcome, error) {
			return a.withSkills(ctx, adapter.SkillsInPrompt, build)
		}
		err := a.take(ctx, a.opening(), a.preparing(), []step{{unlessFailed, into(&a.out.work, writePrompt)}})
		result := a.conclude(err)
		switch {
		case err != nil && (fault.Of(err).Kind != fault.Setup || errors.Is(ctx.Err(), context.Canceled)):
			return errors.New(fault.Plain(err))
		case result.GetFailure() != nil:
			b.Failed = result
			return nil
		}
		b = Brief{Dir: a.folder.Paths.Dir, Prompt: text}
		return h.Spool.Finish(result)
	})
	return b, err
}

// Deliver collects and verifies what a harness did in dir. An error is something
// that it can put right and deliver again.
func (h *Host) Deliver(
	ctx context.Context, lease *heddlev1.Lease, dir string, report agent.Report,
) (result *heddlev1.AttemptResult, _ error) {
	began := time.Now()
	err := h.inPlace(ctx, lease, func(ctx context.Context, a *attempt) error {
		a.out.earlier = h.recorded(lease.GetAttempt())
		if a.out.earlier != nil {
			a.launcher.Begin = func() error { return nil } // A second start would replace that record.
		}
		reenter := func(ctx context.Context) (workspace.Folder, error) {
			folder, err := a.workspace.Reenter(ctx, dir)
			if err == nil {
				folder.Paths.Plan, err = a.planFile()
			}
			return withClaims(folder, lease), err
		}
		takeReport := func(context.Context) (agent.Outcome, error) {
			return report.Outcome(lease, a.secrets(), a.launcher.Logs.Log(logs.Answer))
		}
		err := a.take(ctx, []step{
			{unlessFailed, into(&a.terms, a.openSandbox)},
			{unlessFailed, into(&a.blobs, a.borrowBlobs)},
			{unlessFailed, into(&a.workspace, a.chooseWorkspace)},
			{unlessFailed, into(&a.folder, reenter)},
			{unlessFailed, into(&a.out.work, takeReport)},
		}, a.finishing())
		result = a.conclude(err)
		// Only the harness's own word makes the attempt fail.
		gaveUp := a.out.work.Ending != nil && report.Verdict == heddlev1.Verdict_VERDICT_FAIL
		if err != nil && !gaveUp {
			return errors.New(result.GetFailure().GetMessage())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	result.Duration = durationpb.New(time.Since(began))
	return result, nil
}

// recorded returns the result that Prepare left in the spool.
func (h *Host) recorded(attempt string) *heddlev1.AttemptResult {
	for _, entry := range h.Spool.Entries() {
		if entry.Result.GetAttempt() == attempt {
			return proto.CloneOf(entry.Result)
		}
	}
	return nil
}
