package supervise

import (
	"syscall"
	"time"
)

// request goes to a supervisor. One that arrives after its command has ended is
// ignored.
type request struct {
	Start *startOrder
	Stop  bool
	// Deadline, unless zero, is the time that the command has left.
	Deadline time.Duration
	// Background, if set, is answered. Grace goes with it.
	Background backgroundOrder
	Grace      time.Duration
}

type backgroundOrder int

const (
	pauseBackground backgroundOrder = iota + 1
	resumeBackground
	endBackground
)

// startOrder travels with the command's three streams, and then its Entry and its Hold
// if it has them.
type startOrder struct {
	Path, Dir string
	Args, Env []string
	Grace     time.Duration
	Threads   ThreadLimit
	// InBackground is answered at once. In place of a Hold it has the pipe for its status.
	InBackground bool
}

// reply answers each startOrder once.
type reply struct {
	Result Result
	// Unstarted is set in place of Result.
	Unstarted *startError
	// Leaving says that the supervisor takes no further command.
	Leaving bool
}

// startError is why a command could not be started.
type startError struct {
	// Step is what failed.
	Step  string
	Errno syscall.Errno
}

func (e *startError) Error() string {
	if e.Errno == syscall.E2BIG {
		return e.Step + ": " + e.Errno.Error() + "; one variable or argument may hold at most 128 KiB"
	}
	return e.Step + ": " + e.Errno.Error()
}

func (e *startError) Unwrap() error { return e.Errno }
