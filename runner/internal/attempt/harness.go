package attempt

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// This file runs an attempt in two halves, with a harness at work in between.
// The Host's folder is then that one lease's, and keeps what the second half needs.

// emptyDir is where such an attempt works when it has no workspace.
const emptyDir = "work"

func (h *Host) newHarnessAttempt(ctx context.Context, lease *heddlev1.Lease) (*attempt, context.Context, func()) {
	a := h.newAttempt(lease)
	a.harness, a.slot = true, h.NewSlot(0)
	ctx, a.abort = context.WithCancelCause(ctx)
	limit := a.task.GetTimeout().AsDuration()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timedOut("timed out after %s", limit))
	return a, ctx, func() {
		cancel()
		a.abort(nil)
		a.slot.Close()
		if a.snapshot != nil {
			a.snapshot.berth.Release()
		}
	}
}

// Prepare readies a lease's folder, and returns it with the prompt. If the
// workspace's setup fails, that is the attempt's result.
func (h *Host) Prepare(ctx context.Context, lease *heddlev1.Lease) (dir, text string, failed *heddlev1.AttemptResult, err error) {
	a, ctx, done := h.newHarnessAttempt(ctx, lease)
	defer done()
	brief, err := a.prepareForHarness(ctx)
	if err != nil && (asFault(err).kind != heddlev1.FailureKind_FAILURE_KIND_SETUP || errors.Is(ctx.Err(), context.Canceled)) {
		return "", "", nil, errors.New(plain(err))
	}
	if a.conclude(err); a.result.GetFailure() != nil {
		return "", "", a.result, nil
	}
	return a.dir, prompt.Build(brief), nil, h.Spool.Finish(a.result)
}

func (a *attempt) prepareForHarness(ctx context.Context) (brief prompt.Input, err error) {
	if err := os.MkdirAll(filepath.Join(a.host.Dir, scratchDir), 0o700); err != nil {
		return brief, err
	}
	if brief, err = a.arrive(ctx); err == nil {
		err = a.furnish(ctx)
	}
	if err == nil {
		brief.Folder, brief.Resumed, brief.Skills = a.dir, a.result.GetResumed(), a.openSkills(ctx)
		a.closeSkills(ctx)
	}
	return brief, err
}

// Work is what a harness says of the task that it has done.
type Work struct {
	// Dir is the folder that Prepare gave it.
	Dir    string
	Answer string
	// Verdict is a gate's. On any other task, a failing one gives up.
	Verdict heddlev1.Verdict
	// Model is the one that really ran, if the harness knows.
	Model string
}

// Deliver collects and verifies what the harness did. An error is
// something that it can put right and deliver again.
func (h *Host) Deliver(ctx context.Context, lease *heddlev1.Lease, work Work) (*heddlev1.AttemptResult, error) {
	a, ctx, done := h.newHarnessAttempt(ctx, lease)
	defer done()
	began := time.Now()
	if err := a.reenter(ctx, work.Dir); err != nil {
		return nil, errors.New(plain(err))
	}
	// There was no process, so its end is that of the harness's own report.
	a.result.Termination, a.result.ExitCode = heddlev1.Termination_TERMINATION_EXITED, new(int32(0))
	answer := a.log(heddlev1.OutputKind_OUTPUT_KIND_ANSWER)
	_, _ = io.WriteString(answer, work.Answer) // Sealing the log reports a failure.
	a.noteModel(work)

	var failure error
	switch {
	case work.Verdict != heddlev1.Verdict_VERDICT_FAIL:
		if err := a.check(ctx); err != nil {
			a.conclude(err)
			return nil, errors.New(a.result.GetFailure().GetMessage())
		}
	case a.task.GetGate():
		a.result.Rework = prompt.Rework(prompt.WithVerdict(h.Roster.Secrets().Hide(work.Answer), work.Verdict))
		failure = faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "%s", withExcerpt("the verdict is fail", answer.end()))
	default:
		failure = faultf(heddlev1.FailureKind_FAILURE_KIND_AGENT, "%s", withExcerpt("the harness gave up", answer.end()))
	}
	if failure != nil {
		_ = a.collect(ctx) // What is in scope is the next attempt's checkpoint.
	}
	if a.task.GetGate() {
		a.result.Verdict = work.Verdict
	}
	a.conclude(failure)
	a.result.Duration = durationpb.New(time.Since(began))
	return a.result, nil
}

// reenter takes up where Prepare left off.
func (a *attempt) reenter(ctx context.Context, dir string) (err error) {
	for _, entry := range a.host.Spool.Entries() {
		if first := entry.Result; first.GetAttempt() == a.lease.GetAttempt() {
			first = proto.CloneOf(first)
			a.started, a.result.Resumed, a.result.Reservations = true, first.GetResumed(), first.GetReservations()
			a.result.Outputs = slices.DeleteFunc(first.GetOutputs(), func(o *heddlev1.Output) bool {
				return o.GetReceipt().GetKind() != heddlev1.OutputKind_OUTPUT_KIND_SETUP
			})
		}
	}
	if a.blobs, err = a.host.Blobs.Borrow(a.lease.GetAttempt()); err != nil {
		return err
	}
	if a.dir = dir; a.mode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return nil
	}
	berth, err := pool.Single(a.host.Dir)
	if err != nil {
		return err
	}
	a.snapshot = &snapshot{berth: berth}
	if a.snapshot.head, err = a.fetchHead(ctx, false); err != nil {
		return err
	}
	a.snapshot.checkout, err = checkout.Open(berth.Dir())
	return err
}

// check is what follows any agent's work. The folder may be delivered again, so
// what verify leaves there must not pass for the harness's edits then.
func (a *attempt) check(ctx context.Context) error {
	if err := a.collect(ctx); err != nil {
		return err
	}
	err := a.verify(ctx)
	if s := a.snapshot; s != nil && a.task.GetVerify() != "" {
		err = cmp.Or(err, s.checkout.Mark(context.WithoutCancel(ctx), s.edited...))
	}
	return cmp.Or(err, a.collectArtifacts())
}

func (a *attempt) noteModel(work Work) {
	secrets := a.host.Roster.Secrets()
	routing, reservations := resolve.InHarness(a.task.GetRoute(), a.lease.GetProfile(), secrets.Hide(work.Model))
	a.result.Routing = routing
	a.reserve(reservations...)
	a.reserve(prompt.Gaps(secrets.Hide(work.Answer))...)
	if short := roster.Shortfall(a.task.GetStrengths(), nil, cmp.Or(routing.GetRan().GetModel(), "the harness's model")); short != nil {
		a.reserve(short)
	}
}
