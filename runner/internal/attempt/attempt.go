package attempt

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/agent/meter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/room"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
	"github.com/heddle-run/heddle/runner/internal/services"
	"github.com/heddle-run/heddle/runner/internal/spool"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// attempt is one lease on its way through the steps.
type attempt struct {
	host  *Host
	slot  *Slot
	lease *heddlev1.Lease
	task  *heddlev1.TaskSpec
	// producers are those that an agent could use on this host.
	producers []*heddlev1.Producer
	variables variables
	// account is told what its agents have used so far.
	account agent.Account
	tally   agent.Tally
	inbox   *Inbox
	// calls is nil unless the run is traced.
	calls *meter.Calls
	// inPlace says that a harness does the work, between two processes of ours.
	inPlace  bool
	sandbox  *sandbox.Attempt
	launcher *launch.Launcher
	services services.Set
	room     room.Waiter

	// These are the outputs that later steps take. blobs is nil for a task that needs none.
	terms     sandbox.Terms
	blobs     *blob.Store
	workspace workspace.Workspace
	folder    workspace.Folder
	brief     prompt.Input
	// out has those that make the result.
	out outputs
}

// newAttempt tells abort if the attempt cannot go on.
func (h *Host) newAttempt(lease *heddlev1.Lease, slot *Slot, abort func(error)) *attempt {
	a := &attempt{host: h, slot: slot, lease: lease, task: lease.GetTask(), sandbox: slot.box.Begin(lease)}
	if isAgent(lease) {
		a.producers = h.Roster.Usable() // Before the logs, which must hide a key that is new.
	}
	a.variables = h.chooseVariables(lease, a.sandbox.Level() != sandbox.None)
	output := &logs.Set{
		Attempt:    lease.GetAttempt(),
		Spool:      h.Spool,
		Controller: heddlev1.NewRunnerServiceClient(h.Controller),
		Secrets:    a.secrets,
		Abort:      abort,
		Room:       &a.room,
	}
	output.Log(logs.Stdout) // These two have a receipt even if nothing runs.
	output.Log(logs.Stderr)
	a.launcher = &launch.Launcher{
		Execute:        a.sandbox.Execute,
		Level:          a.sandbox.Level(),
		ScriptDir:      a.sandbox.ScriptDir(),
		Begin:          func() error { return h.recordStart(lease, slot) },
		Variables:      a.variables.task.Variables,
		SetupVariables: a.variables.setup.Variables,
		Marker:         h.marker(lease.GetAttempt()),
		Deadline:       &h.Deadline,
		Lock:           func() *os.File { return a.folder.Lock },
		Temp:           &launch.TempDirs{Root: filepath.Join(h.Dir, tempDir)},
		Logs:           output,
		IdleTimeout:    a.task.GetIdleTimeout().AsDuration(),
	}
	a.services = services.Set{Specs: a.task.GetServices(), Launcher: a.launcher, Sandbox: a.sandbox}
	return a
}

// secrets are the host's and the plan's, and once the attempt has its folder, those of the included files.
func (a *attempt) secrets() mask.Secrets {
	secrets := a.variables.addSecrets(a.host.Roster.Secrets())
	if len(a.folder.Secrets) == 0 {
		return secrets
	}
	return secrets.Named(a.folder.Secrets...)
}

func isAgent(lease *heddlev1.Lease) bool {
	_, isPrompt := lease.GetTask().GetWork().(*heddlev1.TaskSpec_Prompt)
	return isPrompt
}

func (h *Host) recordStart(lease *heddlev1.Lease, slot *Slot) error {
	// Again, because the checkout may have taken long.
	if err := workspace.CheckClaims(lease); err != nil {
		return err
	}
	return h.Spool.Begin(spool.Start{
		Attempt: lease.GetAttempt(),
		Run:     lease.GetRun(),
		Task:    lease.GetTask().GetId(),
		Slot:    slot.number,
		Machine: host.MachineID(),
		Boot:    host.BootID(),
	})
}

// Run carries out a lease, and returns its result, which is in the outbox if
// anything was executed. To stop it, end ctx with a cause from the package fault.
func (h *Host) Run(
	ctx context.Context, slot *Slot, lease *heddlev1.Lease, account agent.Account, inbox *Inbox,
) *heddlev1.AttemptResult {
	began := time.Now()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	a := h.newAttempt(lease, slot, abort)
	a.account = account
	a.inbox = inbox
	if lease.GetTraceparent() != "" {
		a.calls = &meter.Calls{Began: began}
	}
	a.room.Patient(ctx, began)

	opening, rest := a.opening(), slices.Concat(a.preparing(), a.working(), a.finishing())
	if a.isForRepository() {
		opening, rest = nil, a.exchanging()
	}
	err := a.take(ctx, opening)
	if err == nil {
		timed, cancel := withTimeout(ctx, a.task)
		err = a.take(timed, rest)
		cancel()
	}
	// What was pushed before a stop came is pushed, and must be told.
	if ctx.Err() != nil && !a.launcher.Started() && a.out.exchange.delivered == nil {
		err = context.Cause(ctx) // Not whichever step it happened to interrupt.
	}
	full := diskFull(err, a.folder.Paths.Dir, h.Dir)
	err = a.withSandboxCauses(err)
	a.tidy(a.sandbox.End())
	a.tidy(a.launcher.Temp.RemoveAll())
	switch {
	case full != nil: // Or the runner might never get the attempt that would clean the checkout.
		a.leave(workspace.Discarded)
	case err != nil:
		a.leave(workspace.Failed)
	default:
		a.leave(workspace.Succeeded)
	}

	result := a.conclude(cmp.Or(full, err))
	result.Duration = durationpb.New(time.Since(began))
	if a.calls != nil {
		result.ModelCalls = a.calls.List(a.secrets())
	}
	if full != nil {
		result.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
	}
	level := hclog.Info
	if h.Roster.Sole {
		level = hclog.Debug // A laptop's journal says it all, and its log is small.
	}
	h.Logger.Log(level, "attempt ended", "run", lease.GetRun(), "task", a.task.GetId(), "attempt", lease.GetAttempt(),
		"failure", words.Reason(result.GetFailure().GetMessage()))
	if a.launcher.Started() || a.out.exchange.ending != nil && !result.GetHandedBack() {
		h.record(result)
	}
	return result
}

// declining is the number of a slot in which nothing runs.
const declining = -1

// Decline returns the result of a lease that is not run, for a cause from the package fault.
func (h *Host) Decline(lease *heddlev1.Lease, cause error) *heddlev1.AttemptResult {
	return h.newAttempt(lease, h.NewSlot(declining), func(error) {}).conclude(cause)
}

func withTimeout(ctx context.Context, task *heddlev1.TaskSpec) (context.Context, context.CancelFunc) {
	limit := task.GetTimeout().AsDuration()
	if limit <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, fault.TimedOut("timed out after %s", limit))
}

// diskFull returns the error to report instead of err, if a full disk lies behind it.
// dir is the attempt's folder, if it got one.
func diskFull(err error, dir, stateDir string) error {
	if disk.IsFull(err) {
		return disk.Explain(err, cmp.Or(dir, stateDir))
	}
	if err == nil || dir == "" || fault.Of(err).Termination != heddlev1.Termination_TERMINATION_UNSPECIFIED {
		return nil
	}
	if full := disk.CheckFree(dir, room.Exhausted); disk.IsFull(full) {
		return fmt.Errorf("%w\n%s", full, fault.Plain(err))
	}
	return nil
}

func (a *attempt) leave(ending workspace.Ending) {
	if a.workspace != nil {
		a.tidy(a.workspace.Close(ending))
	}
}

// tidy logs an error that is no failure of the attempt.
func (a *attempt) tidy(err error) {
	if err != nil {
		a.host.Logger.Warn("could not tidy up after a task", "task", a.task.GetId(), "error", err)
	}
}

// conclude seals the logs and returns the result, which is a success if failure is nil.
func (a *attempt) conclude(failure error) *heddlev1.AttemptResult {
	sealed, err := a.launcher.Logs.Seal()
	return a.out.result(a.lease, end{
		failure: cmp.Or(failure, err),
		logs:    sealed,
		started: a.launcher.Started(),
		cleanup: a.launcher.Cleanup(),
		level:   a.sandbox.Level(),
		network: a.sandbox.Network(),
		models:  a.tally.Models(),
	}, a.secrets())
}
