package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

const (
	shell = "/bin/sh"
	// maxArgumentScript stays below the kernel's 128 KiB for one argument.
	maxArgumentScript = 100 << 10
)

// ending is how one of an attempt's commands ended.
type ending struct {
	supervise.Result
	// cause is set if it did not end by itself.
	cause error
}

func (e ending) succeeded() bool { return e.Ending == supervise.Exited && e.Code == 0 }

func (e ending) signalName() string {
	return cmp.Or(unix.SignalName(e.Signal), "SIG"+strconv.Itoa(int(e.Signal)))
}

func (e ending) String() string {
	switch {
	case e.cause != nil:
		return e.cause.Error()
	case e.Ending == supervise.Signaled:
		return "killed by " + e.signalName()
	}
	return "exit status " + strconv.Itoa(e.Code)
}

// note makes e the attempt's termination.
func (a *attempt) note(e ending) {
	if e.Ending == supervise.Exited {
		a.result.Termination, a.result.ExitCode = heddlev1.Termination_TERMINATION_EXITED, new(int32(e.Code))
		return
	}
	// conclude replaces this if the cause has a termination of its own.
	if e.cause != nil {
		e.Signal = unix.SIGTERM
	}
	a.result.Termination, a.result.Signal = heddlev1.Termination_TERMINATION_SIGNALED, e.signalName()
}

// environment returns the variables of the attempt's processes.
func (a *attempt) environment() []string {
	var own []string
	for _, name := range slices.Sorted(maps.Keys(a.task.GetEnv())) {
		own = append(own, name+"="+a.task.GetEnv()[name])
	}
	if a.coveredDiff != "" {
		own = append(own, "HEDDLE_DIFF="+a.coveredDiff)
	}
	return environ.Merge(a.host.Environment.Variables, a.host.Tools.Variables(), own, []string{
		"PWD=" + a.dir,
		"HEDDLE_RUN=" + a.lease.GetRun(),
		"HEDDLE_TASK=" + a.task.GetId(),
		"HEDDLE_ATTEMPT=" + strconv.Itoa(int(a.lease.GetNumber())),
		"HEDDLE_RUNNER=" + a.host.Name,
		a.host.marker(a.lease.GetAttempt()),
	})
}

func (a *attempt) script(text string) (supervise.Command, error) {
	c := supervise.Command{Path: shell, Args: []string{"sh", "-c", "--", text}, Env: a.environment()}
	if len(text) <= maxArgumentScript {
		return c, nil
	}
	dir, err := a.newScratch()
	if err != nil {
		return c, err
	}
	c.Args = []string{"sh", filepath.Join(dir, "script")}
	return c, os.WriteFile(c.Args[1], []byte(text), 0o600)
}

// launch is the one place where an attempt executes anything. An error means
// that c did not start.
func (a *attempt) launch(ctx context.Context, c supervise.Command) (ending, error) {
	if ctx.Err() != nil {
		return ending{}, context.Cause(ctx)
	}
	if a.host.Deadline.Passed() {
		return ending{}, ErrOutOfTouch
	}
	if err := a.begin(); err != nil {
		return ending{}, err
	}
	c.Dir, c.Deadline = a.dir, &a.host.Deadline
	if a.snapshot != nil {
		c.Hold = a.snapshot.berth.Lock
	}
	result, err := a.slot.supervisor.Run(ctx, c)
	if err != nil {
		if disk.IsFull(err) {
			return ending{}, err
		}
		return ending{}, &fault{kind: heddlev1.FailureKind_FAILURE_KIND_PROCESS, message: err.Error(), unstartable: !errors.Is(err, unix.E2BIG)}
	}
	if !result.Confirmed {
		a.result.Cleanup = heddlev1.Cleanup_CLEANUP_UNCONFIRMED
		supervise.EndMarked(a.host.marker(a.lease.GetAttempt()))
	}
	e := ending{Result: result}
	switch result.Ending {
	case supervise.Stopped:
		e.cause = context.Cause(ctx)
	case supervise.Expired:
		e.cause = ErrOutOfTouch
	case supervise.Abandoned:
		e.cause = cmp.Or(context.Cause(ctx), Interrupted("the task's supervisor was killed"))
	}
	return e, nil
}

func (a *attempt) begin() error {
	if a.started {
		return nil
	}
	// Again, because the checkout may have taken long.
	if err := a.checkPaths(); err != nil {
		return err
	}
	err := a.host.Spool.Begin(spool.Start{
		Attempt: a.lease.GetAttempt(), Run: a.lease.GetRun(), Task: a.task.GetId(),
		Slot: a.slot.number, Machine: host.MachineID(), Boot: host.BootID(),
	})
	a.started = err == nil
	return err
}

// work runs the task's own process. Its output also goes, unmasked, to stdout
// and stderr.
func (a *attempt) work(ctx context.Context, c supervise.Command, stdout, stderr io.Writer) (ending, error) {
	active := io.Discard
	if limit := a.task.GetIdleTimeout().AsDuration(); limit > 0 {
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		idle := timedOut("timed out: no output for %s (idle_timeout)", limit)
		idle.silence = true
		timer := time.AfterFunc(limit, func() { stop(idle) })
		defer timer.Stop()
		active = writerFunc(func([]byte) { timer.Reset(limit) })
	}
	c.Stdout = io.MultiWriter(active, stdout, a.log(heddlev1.OutputKind_OUTPUT_KIND_STDOUT))
	c.Stderr = io.MultiWriter(active, stderr, a.log(heddlev1.OutputKind_OUTPUT_KIND_STDERR))
	e, err := a.launch(ctx, c)
	if err == nil {
		a.note(e)
	}
	return e, err
}

// writerFunc is a writer that cannot fail.
type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func (a *attempt) runCommand(ctx context.Context) error {
	c, err := a.script(a.task.GetRun())
	if err != nil {
		return err
	}
	e, err := a.work(ctx, c, io.Discard, io.Discard)
	if err = cmp.Or(err, e.cause); err != nil {
		return err
	}
	switch {
	case e.succeeded() && a.task.GetGate():
		a.result.Verdict = heddlev1.Verdict_VERDICT_PASS
	case e.Ending == supervise.Exited && a.task.GetGate():
		a.result.Verdict = heddlev1.Verdict_VERDICT_FAIL
		return faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "%s", e)
	case !e.succeeded():
		return faultf(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "%s", e)
	}
	return nil
}

// runCheck runs setup or verify. The end of its output goes into the failure,
// which is all that the next attempt is told.
func (a *attempt) runCheck(ctx context.Context, script string, output heddlev1.OutputKind, kind heddlev1.FailureKind) (ending, error) {
	c, err := a.script(script)
	if err != nil {
		return ending{}, err
	}
	l := a.log(output)
	c.Stdout = l
	e, err := a.launch(ctx, c)
	if err != nil || e.succeeded() {
		return e, err
	}
	f := &fault{kind: kind, message: withExcerpt(fmt.Sprintf("%s failed: %s", spool.Name(output), e), l.end())}
	if cause, ok := errors.AsType[*fault](e.cause); ok && cause.termination == heddlev1.Termination_TERMINATION_TIMED_OUT {
		f.termination = cause.termination
	} else if e.cause != nil {
		return e, e.cause
	}
	return e, f
}

func (a *attempt) verify(ctx context.Context) error {
	if a.task.GetVerify() == "" {
		return nil
	}
	_, err := a.runCheck(ctx, a.task.GetVerify(), heddlev1.OutputKind_OUTPUT_KIND_VERIFY, heddlev1.FailureKind_FAILURE_KIND_VERIFY)
	return err
}
