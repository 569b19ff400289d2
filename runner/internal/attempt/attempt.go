package attempt

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/realpath"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// exhausted is the free space below which a task's failure is put down to the disk.
const exhausted = 1 << 20

type attempt struct {
	host  *Host
	slot  *Slot
	lease *heddlev1.Lease
	task  *heddlev1.TaskSpec

	// producers are those that an agent could use on this host.
	producers []*heddlev1.Producer

	// blobs is the store that it has borrowed, if it needs one.
	blobs *blob.Store

	result *heddlev1.AttemptResult
	// withheld says which outputs hold a secret.
	withheld []*fault
	// abort stops the attempt's processes with a cause.
	abort context.CancelCauseFunc
	// used is told what its agents have used so far.
	used func(*heddlev1.Usage)
	// started says that the start is on record.
	started bool
	// harness says that the work is done in place, by no process of ours.
	harness bool

	// dir is where its processes run. snapshot is set if that is a checkout, and
	// vacant if it started empty.
	dir      string
	snapshot *snapshot
	vacant   *vacant
	// coveredDiff is the file with the change that a gate judges.
	coveredDiff string
	skills      skillSupply
	// scratch are the paths to remove at the end.
	scratch []string
	logs    []*log
}

// Run carries out a lease, and returns its result, which is in the outbox if
// anything was executed. To stop it, end ctx with a cause from this package.
// used is told an agent's usage so far, and must not block.
func (h *Host) Run(ctx context.Context, slot *Slot, lease *heddlev1.Lease, used func(*heddlev1.Usage)) *heddlev1.AttemptResult {
	began := time.Now()
	a := h.newAttempt(lease)
	a.slot, a.used = slot, used
	ctx, a.abort = context.WithCancelCause(ctx)
	defer a.abort(nil)

	err := a.execute(ctx)
	if ctx.Err() != nil && !a.started {
		err = context.Cause(ctx) // Not whichever step it happened to interrupt.
	}
	full := a.diskFull(err)
	if full != nil {
		err, a.result.Verdict = full, heddlev1.Verdict_VERDICT_UNSPECIFIED
	}
	a.leave(full != nil)
	a.conclude(err)
	a.result.Duration = durationpb.New(time.Since(began))
	level := hclog.Info
	if h.Roster.Sole {
		level = hclog.Debug // A laptop's journal says it all, and its log is small.
	}
	h.Logger.Log(level, "attempt ended", "run", lease.GetRun(), "task", a.task.GetId(), "attempt", lease.GetAttempt(), "failure", words.Reason(a.result.GetFailure().GetMessage()))
	if a.started {
		h.record(a.result)
	}
	return a.result
}

// Decline returns the result of a lease that is not run, for a cause from this
// package.
func (h *Host) Decline(lease *heddlev1.Lease, cause error) *heddlev1.AttemptResult {
	a := h.newAttempt(lease)
	a.conclude(cause)
	return a.result
}

func (h *Host) newAttempt(lease *heddlev1.Lease) *attempt {
	a := &attempt{host: h, lease: lease, task: lease.GetTask(), result: &heddlev1.AttemptResult{
		Attempt:     lease.GetAttempt(),
		Run:         lease.GetRun(),
		Task:        lease.GetTask().GetId(),
		Termination: heddlev1.Termination_TERMINATION_NOT_STARTED,
		Cleanup:     heddlev1.Cleanup_CLEANUP_CONFIRMED,
		Routing:     plannedRouting(lease),
	}}
	if a.isAgent() {
		a.producers = h.Roster.Usable() // Before the logs, which must hide a key that is new.
	}
	a.log(heddlev1.OutputKind_OUTPUT_KIND_STDOUT)
	a.log(heddlev1.OutputKind_OUTPUT_KIND_STDERR)
	return a
}

// record reports whether the result is durable. If not, it is sent all the same.
func (h *Host) record(result *heddlev1.AttemptResult) bool {
	err := h.Spool.Finish(result)
	if err != nil {
		h.Logger.Error("a result is held only in memory", "run", result.GetRun(), "task", result.GetTask(), "attempt", result.GetAttempt(), "error", err)
	}
	return err == nil
}

// arrive provides the folder, and what an agent is told.
func (a *attempt) arrive(ctx context.Context) (prompt.Input, error) {
	err := a.checkPaths()
	if err == nil && a.needsBlobs() {
		a.blobs, err = a.host.Blobs.Borrow(a.lease.GetAttempt())
	}
	if err == nil {
		err = a.enter(ctx)
	}
	if err == nil {
		err = a.writeCoveredDiff(ctx)
	}
	if err != nil {
		return prompt.Input{}, err
	}
	return a.fetchBrief(ctx)
}

// needsBlobs is false for a command that neither gets files nor gives any.
func (a *attempt) needsBlobs() bool {
	return a.mode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT || a.isAgent() || len(a.task.GetArtifacts()) > 0
}

// furnish makes the folder ready for the work.
func (a *attempt) furnish(ctx context.Context) error {
	if err := a.setUp(ctx); err != nil {
		return err
	}
	return a.stage()
}

// execute returns the first thing that went wrong.
func (a *attempt) execute(ctx context.Context) error {
	_ = a.slot.supervisor.Prepare() // launch tries again, and reports a failure.
	brief, err := a.arrive(ctx)
	if err != nil {
		return err
	}
	if limit := a.task.GetTimeout().AsDuration(); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, timedOut("timed out after %s", limit))
		defer cancel()
	}
	if err := a.furnish(ctx); err != nil {
		return err
	}

	if a.isAgent() {
		err = a.runAgent(ctx, brief)
	} else {
		err = a.runCommand(ctx)
	}
	if a.result.GetTermination() == heddlev1.Termination_TERMINATION_NOT_STARTED {
		return err
	}
	// What was done is kept, even of an attempt that was stopped.
	if err = cmp.Or(err, a.collect(context.WithoutCancel(ctx))); err == nil {
		err = a.verify(ctx)
	}
	return cmp.Or(err, a.collectArtifacts())
}

func (a *attempt) isAgent() bool {
	_, isPrompt := a.task.GetWork().(*heddlev1.TaskSpec_Prompt)
	return isPrompt
}

func (a *attempt) mode() heddlev1.WorkspaceMode { return a.lease.GetWorkspace().GetMode() }

// checkPaths hands the lease back if its claims no longer cover what it would write.
func (a *attempt) checkPaths() error {
	if a.mode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
		if err := realpath.CheckFolder(a.lease.GetWorkspace().GetPath()); err != nil {
			return Interrupted(err.Error())
		}
	}
	for _, claimed := range a.lease.GetRealPaths() {
		now, err := realpath.Resolve(claimed.GetAsked())
		if err != nil {
			return Interrupted(err.Error())
		}
		if now != claimed.GetResolved() {
			return Interrupted(fmt.Sprintf("%s now leads to %s, and was claimed as %s", claimed.GetAsked(), now, claimed.GetResolved()))
		}
	}
	return nil
}

// enter provides the folder to work in.
func (a *attempt) enter(ctx context.Context) (err error) {
	switch a.mode() {
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT:
		return a.checkOut(ctx)
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		a.dir, err = filepath.EvalSymlinks(a.lease.GetWorkspace().GetPath())
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE:
		if !a.harness {
			return a.enterVacant()
		}
		a.dir = filepath.Join(a.host.Dir, emptyDir)
		err = os.Mkdir(a.dir, 0o700)
	default:
		err = fmt.Errorf("this runner does not know the workspace mode %s; upgrade it", a.mode())
	}
	return err
}

func (a *attempt) newScratch() (string, error) {
	dir, err := os.MkdirTemp(filepath.Join(a.host.Dir, scratchDir), "")
	if err != nil {
		return "", fmt.Errorf("make a folder for the task: %w", disk.Explain(err, a.host.Dir))
	}
	a.scratch = append(a.scratch, dir)
	return dir, nil
}

// diskFull returns the error to report instead of err, if a full disk lies behind it.
func (a *attempt) diskFull(err error) error {
	if disk.IsFull(err) {
		return disk.Explain(err, cmp.Or(a.dir, a.host.Dir))
	}
	if err == nil || a.dir == "" || asFault(err).termination != heddlev1.Termination_TERMINATION_UNSPECIFIED {
		return nil
	}
	if full := disk.CheckFree(a.dir, exhausted); disk.IsFull(full) {
		return fmt.Errorf("%w\n%s", full, plain(err))
	}
	return nil
}

// leave gives up the attempt's folders. On a full disk the checkout goes too, or
// the runner might never get the attempt that would clean it.
func (a *attempt) leave(diskFull bool) {
	for _, dir := range a.scratch {
		if !a.passOn(dir) {
			a.warn(disk.RemoveAll(dir))
		}
	}
	if a.snapshot != nil {
		if diskFull {
			a.warn(a.snapshot.berth.Empty())
		}
		a.snapshot.berth.Release()
	}
}

func (a *attempt) warn(err error) {
	if err != nil {
		a.host.Logger.Warn("could not tidy up after a task", "task", a.task.GetId(), "error", err)
	}
}

// conclude completes the result, as a success if err is nil.
func (a *attempt) conclude(err error) {
	if err = cmp.Or(err, a.sealLogs()); err == nil {
		return
	}
	f := asFault(err)
	a.result.Failure = a.host.failure(f.kind, a.explain(f))
	if f.kind == heddlev1.FailureKind_FAILURE_KIND_QUOTA && f.retryAfter > 0 {
		a.result.RetryAfter = durationpb.New(f.retryAfter)
	}
	if a.result.GetVerdict() == heddlev1.Verdict_VERDICT_PASS {
		a.result.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
	}
	switch {
	case f.handBack && !a.started:
		a.result.HandedBack, a.result.Outputs = true, nil
	case f.termination != heddlev1.Termination_TERMINATION_UNSPECIFIED:
		a.result.Termination, a.result.ExitCode, a.result.Signal = f.termination, nil, ""
	}
}
