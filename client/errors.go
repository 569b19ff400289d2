package client

import (
	"errors"
	"strings"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/runs"
)

// The kinds of error, for errors.Is. A run that fails is no error; read its state.
//
// ErrNotFound and ErrConflict narrow ErrInvalid down, so ask for them first. What
// matches ErrInvalid and neither of them is bad input, which no later call will mend.
var (
	// ErrInvalid is a broken plan, an unknown run or task, or a request that does
	// not fit the run's state. The heddle command's exit status 2 stands for it.
	ErrInvalid = caller.ErrInvalid
	// ErrNotFound is an unknown run, task, attempt or plan file. It also matches ErrInvalid.
	ErrNotFound = caller.ErrNotFound
	// ErrConflict is a request that does not fit the present state, such as a
	// decision on a round that is over, or a retry of a run that goes on. It also
	// matches ErrInvalid, apart from a [*ConflictError], ErrNotYet, and an in-place
	// task that is no longer there to take or to finish.
	ErrConflict = caller.ErrConflict
	// ErrUnreachable is a controller that does not answer or cannot be started.
	// The exit status 3 stands for it.
	ErrUnreachable = caller.ErrUnreachable
	// ErrDenied is a wrong, used or expired token, or a call that its kind may not
	// make. The exit status 4 stands for it.
	ErrDenied = caller.ErrDenied
	// ErrNeedsYou ends a wait because the run itself waits for the caller to do an
	// in-place task, or to answer a question. The run goes on. The exit status 6 stands for it.
	ErrNeedsYou = runs.ErrNeedsYou
	// ErrNotYet is an in-place task that cannot be taken now, and may be later.
	ErrNotYet = harness.ErrNotYet
)

// Reason returns the code of err, such as "TASK_NOT_FOUND", or "" if it has none.
// It is finer than the kinds, and docs/reference/errors.md lists them all.
func Reason(err error) string {
	if code := errcode.Of(err); code != nil {
		return code.Reason
	}
	return ""
}

// Fault is one thing that is wrong with a plan or its profile.
type Fault struct {
	// File is empty for a fault that is in no file.
	File string
	// Line counts from 1. It is zero for a fault of the whole file.
	Line int
	// Message says what is wrong, without the file and the line.
	Message string
}

// String reads as a compiler's message does.
func (f Fault) String() string { return textfile.Fault(f).Error() }

// PlanError is a broken plan, from Check, Submit or Retry. It matches ErrInvalid.
type PlanError struct {
	// Faults has at least one.
	Faults []Fault
}

// Error has every fault on a line of its own.
func (e *PlanError) Error() string {
	lines := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		lines[i] = fault.String()
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns ErrInvalid.
func (e *PlanError) Unwrap() error { return ErrInvalid }

// withFaults gives a broken plan's error the type that a program can name.
func withFaults(err error) error {
	faults, ok := errors.AsType[textfile.Faults](err)
	if !ok {
		return err
	}
	broken := &PlanError{}
	for _, fault := range faults {
		broken.Faults = append(broken.Faults, Fault(fault))
	}
	return broken
}
