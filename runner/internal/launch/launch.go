// Package launch owns the one place where an attempt executes anything, and the
// list of paths and sockets that each of its processes gets.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/shell"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// Command is one process tree of an attempt.
type Command struct {
	Paths Paths
	// Args starts with the program's name.
	Args []string
	// Env overrides the Launcher's variables, unless ExactEnv says that it is all.
	Env      []string
	ExactEnv bool
	Stdin    []byte
	// Without Stderr both streams go to Stdout.
	Stdout, Stderr io.Writer
	// Role decides which home it has, and which of the plan's rules hold for it.
	Role Role
	// ReadOnly keeps it from changing the user's own files, in a direct workspace or at real paths.
	ReadOnly bool
	// Frozen keeps it from changing its working folder, even if that is a checkout.
	Frozen bool
	// Furnish, if set, is called just before a confined process starts, and what it returns
	// once all the processes are gone. It may put files into the process's own home.
	Furnish func(context.Context, Home) (done func(), _ error)
	// AskToStop, if set, is called first when the command is to be stopped. TERM waits briefly for its channel.
	AskToStop func() <-chan struct{}

	// explain, if set, says where the command failed.
	explain func() string
	// ended is set for a command in the background.
	ended func(supervise.Result)
}

// Role is what a command is to its attempt.
type Role int

const (
	// AsCommand is a task's own script, its verify, or a service.
	AsCommand Role = iota
	// AsSetup is the workspace's setup.
	AsSetup
	// AsAgent is an agent's tool. Nothing that it writes to its home outlasts it.
	AsAgent
)

// Home is what a confined process has in place of the user's home, and of the tools'
// folders outside that.
type Home interface {
	// Open returns the process's own version of a folder of the host, and makes it if need
	// be. That is the host's own only if the plan says so. The process can change it at any time.
	Open(dir string) (*os.Root, error)
}

// Executor runs c as process, to which it adds the program and the folder, and returns once
// all its processes are gone. An error means that nothing was started.
type Executor func(ctx context.Context, c Command, process supervise.Command) (supervise.Result, error)

// Launcher runs the commands of one attempt, one at a time.
type Launcher struct {
	Execute Executor
	// Level is how the task's work is confined.
	Level heddlev1.SandboxLevel
	// Begin makes the attempt's start durable. Nothing is executed until it has succeeded.
	Begin func() error
	// Variables are those of every process, as NAME=VALUE.
	Variables []string
	// SetupVariables take their place for the workspace's setup.
	SetupVariables []string
	// Marker is a variable by which the processes can be found if their supervisor is lost.
	Marker   string
	Deadline *supervise.Deadline
	// Lock returns a file to keep open for as long as any process lives, or nil.
	Lock func() *os.File
	Temp *TempDirs
	// ScriptDir is a folder for the files of scripts.
	ScriptDir string
	Logs      *logs.Set
	// IdleTimeout, if set, is how long Work may be silent.
	IdleTimeout time.Duration

	// Background has the commands that go on beside the others.
	Background supervise.Background

	started, unconfirmed bool
	// idle runs while Work does, under an IdleTimeout.
	idle atomic.Pointer[time.Timer]
}

// Touch says that the work is not idle, although it may be silent. Any goroutine may call it.
func (l *Launcher) Touch() {
	if timer := l.idle.Load(); timer != nil {
		timer.Reset(l.IdleTimeout)
	}
}

// Started reports whether the attempt's start is on record.
func (l *Launcher) Started() bool { return l.started }

// Cleanup says whether every process that was started is known to be gone.
func (l *Launcher) Cleanup() heddlev1.Cleanup {
	if l.unconfirmed {
		return heddlev1.Cleanup_CLEANUP_UNCONFIRMED
	}
	return heddlev1.Cleanup_CLEANUP_CONFIRMED
}

// Environment returns the variables of a process that has a role and paths.
func (l *Launcher) Environment(role Role, paths Paths) []string {
	own := []string{"PWD=" + paths.Inside(paths.Dir), l.Marker}
	if paths.Diff != "" {
		own = append(own, "HEDDLE_DIFF="+paths.Inside(paths.Diff))
	}
	if role == AsSetup {
		return environ.Merge(l.SetupVariables, own)
	}
	if paths.Plan != "" {
		own = append(own, "HEDDLE_PLAN="+paths.Plan)
	}
	return environ.Merge(l.Variables, own)
}

// Run executes c. An error means that it did not start.
func (l *Launcher) Run(ctx context.Context, c Command) (*Ending, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if l.Deadline.Passed() {
		return nil, fault.ErrOutOfTouch
	}
	if !l.started {
		if err := l.Begin(); err != nil {
			return nil, err
		}
		l.started = true
	}
	if !c.ExactEnv {
		c.Env = environ.Merge(l.Environment(c.Role, c.Paths), c.Env)
	}
	if c.Paths.Temp != "" {
		c.Env = environ.Merge(c.Env, []string{"TMPDIR=" + c.Paths.Temp})
	}
	process := supervise.Command{Args: c.Args, Env: c.Env, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr}
	if c.ended != nil {
		process.Background = &l.Background
		process.Ended = c.ended
	} else {
		process.Deadline = l.Deadline
		process.Hold = l.Lock()
		defer c.removeFiles()
	}
	if c.AskToStop != nil {
		var release func()
		ctx, release = askFirst(ctx, c.AskToStop)
		defer release()
	}
	result, err := l.Execute(ctx, c, process)
	if _, explained := errors.AsType[*fault.Fault](err); explained || disk.IsFull(err) {
		return nil, err
	}
	if err != nil {
		return nil, &fault.Fault{Kind: fault.Process, Message: err.Error(), Unstartable: !errors.Is(err, unix.E2BIG)}
	}
	if !result.Confirmed {
		l.doubtCleanup()
	}
	return c.ending(result, causeOf(ctx, result.Ending)), nil
}

func (l *Launcher) doubtCleanup() {
	l.unconfirmed = true
	// That would end the services too. Without subreapers, every command is in doubt.
	if !l.Background.IsRunning() {
		supervise.EndMarked(l.Marker)
	}
}

func (c Command) ending(result supervise.Result, cause error) *Ending {
	ending := &Ending{Result: result, Cause: cause}
	if c.explain != nil && ending.Exited() && !ending.Succeeded() {
		ending.where = c.explain()
	}
	return ending
}

func causeOf(ctx context.Context, ending supervise.Ending) error {
	switch ending {
	case supervise.Stopped:
		return context.Cause(ctx)
	case supervise.Expired:
		return fault.ErrOutOfTouch
	case supervise.Overgrown:
		return fault.New(fault.Process, "it was killed for having a third of the processes and threads that its runner "+
			"may start; start fewer, or raise the runner's `ulimit -u`")
	case supervise.Abandoned:
		return cmp.Or(context.Cause(ctx), fault.Interrupted("the task's supervisor was killed"))
	}
	return nil
}

// Work is Run for the task's own process, whose output is logged. It also goes,
// unmasked, to the writers of c.
func (l *Launcher) Work(ctx context.Context, c Command) (*Ending, error) {
	activity := io.Discard
	if l.IdleTimeout > 0 {
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		idle := fault.TimedOut("timed out: no output for %s (idle_timeout)", l.IdleTimeout)
		idle.Idle = true
		timer := time.AfterFunc(l.IdleTimeout, func() { stop(idle) })
		defer timer.Stop()
		l.idle.Store(timer)
		defer l.idle.Store(nil)
		activity = logs.WriterFunc(func([]byte) { l.Touch() })
	}
	c.Stdout = io.MultiWriter(activity, cmp.Or(c.Stdout, io.Discard), l.Logs.Log(logs.Stdout))
	c.Stderr = io.MultiWriter(activity, cmp.Or(c.Stderr, io.Discard), l.Logs.Log(logs.Stderr))
	return l.Run(ctx, c)
}

// Check runs the script name, which is setup or verify, into a log. The end of that
// goes into the failure, which is all that the next attempt is told.
func (l *Launcher) Check(
	ctx context.Context, role Role, paths Paths, name string, script shell.Script,
	output heddlev1.OutputKind, kind heddlev1.FailureKind,
) (*Ending, error) {
	c, err := l.Script(paths, script)
	if err != nil {
		return nil, fault.Blame(kind, fmt.Errorf("%s: %w", name, err))
	}
	log := l.Logs.Log(output)
	// The log of verify may begin with a run of setup, which is no part of this failure.
	tail := logs.NewTail(l.Logs.Secrets())
	c.Stdout = io.MultiWriter(log, tail)
	c.Role = role
	ending, err := l.Run(ctx, c)
	if err == nil && ending.LeftRunning && role == AsSetup {
		fmt.Fprintln(log, "heddle: setup left processes running, and they were ended; "+
			"a server that the task needs belongs in its `services`")
	}
	if err != nil || ending.Succeeded() {
		return ending, err
	}
	f := fault.WithExcerpt(kind, fmt.Sprintf("%s failed: %s", name, ending), tail.End())
	if ending.Cause == nil {
		return ending, f
	}
	f.Termination = fault.Of(ending.Cause).Termination
	if f.Termination == heddlev1.Termination_TERMINATION_TIMED_OUT {
		return ending, f
	}
	return ending, ending.Cause
}
