package launch

import (
	"cmp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
)

// Ending is how one of an attempt's commands ended.
type Ending struct {
	supervise.Result
	// Cause is set if it did not end by itself.
	Cause error
	// where follows a script's exit status, and says at which of its commands that came.
	where string
}

// Success returns the ending of work that no single process stands for.
func Success() *Ending { return &Ending{Result: supervise.Result{Ending: supervise.Exited}} }

// Exited reports whether the command ended by itself, with Code.
func (e *Ending) Exited() bool { return e.Ending == supervise.Exited }

// Succeeded reports whether it exited with status 0.
func (e *Ending) Succeeded() bool { return e.Exited() && e.Code == 0 }

// SignalName names the signal that ended a command which did not exit.
func (e *Ending) SignalName() string {
	if e.Cause != nil {
		return "SIGTERM"
	}
	return cmp.Or(unix.SignalName(e.Signal), "SIG"+strconv.Itoa(int(e.Signal)))
}

func (e *Ending) String() string {
	switch {
	case e.Cause != nil:
		return e.Cause.Error()
	case e.Ending == supervise.Abandoned:
		return "it was killed"
	case e.Ending == supervise.Signaled:
		return "killed by " + e.SignalName()
	}
	return "exit status " + strconv.Itoa(e.Code) + e.where
}
