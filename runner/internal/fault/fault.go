// Package fault owns the errors that say how an attempt's failure is reported, and
// the wording of such a report.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/mask"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxMessage bounds a failure's message.
	MaxMessage = 4 << 10
	// MaxExcerpt is how much output follows a failure's first line.
	MaxExcerpt = 3 << 10
)

// The kinds of failure.
const (
	Agent    = heddlev1.FailureKind_FAILURE_KIND_AGENT
	Artifact = heddlev1.FailureKind_FAILURE_KIND_ARTIFACT
	Conflict = heddlev1.FailureKind_FAILURE_KIND_CONFLICT
	Endpoint = heddlev1.FailureKind_FAILURE_KIND_ENDPOINT
	Gate     = heddlev1.FailureKind_FAILURE_KIND_GATE
	Host     = heddlev1.FailureKind_FAILURE_KIND_HOST
	Model    = heddlev1.FailureKind_FAILURE_KIND_MODEL
	Plan     = heddlev1.FailureKind_FAILURE_KIND_PLAN
	Process  = heddlev1.FailureKind_FAILURE_KIND_PROCESS
	Question = heddlev1.FailureKind_FAILURE_KIND_QUESTION
	Quota    = heddlev1.FailureKind_FAILURE_KIND_QUOTA
	Refused  = heddlev1.FailureKind_FAILURE_KIND_REFUSED
	Scope    = heddlev1.FailureKind_FAILURE_KIND_SCOPE
	Setup    = heddlev1.FailureKind_FAILURE_KIND_SETUP
	Tool     = heddlev1.FailureKind_FAILURE_KIND_TOOL
	Verify   = heddlev1.FailureKind_FAILURE_KIND_VERIFY
)

// Fault is an error that says how to report it. Any other error is the host's.
type Fault struct {
	Kind    heddlev1.FailureKind
	Message string
	// Termination is set if the fault is what ended the attempt's processes.
	Termination heddlev1.Termination
	// HandBack asks for another lease instead, if nothing has been executed.
	HandBack bool
	// RetryAfter is how long a provider asked to wait.
	RetryAfter time.Duration
	// KeyRefused says that a producer will not take this runner's key.
	KeyRefused bool
	// Allow are the entries that the task's writes lack.
	Allow []string
	// Idle marks the idle timeout, and Unstartable a program that would not execute.
	Idle, Unstartable bool
}

func (f *Fault) Error() string { return f.Message }

// New returns a fault of a kind.
func New(kind heddlev1.FailureKind, format string, args ...any) *Fault {
	return &Fault{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// ErrCancelled is the cause with which to end an attempt's context when the
// controller says stop.
var ErrCancelled error = &Fault{
	Kind:        Process,
	Message:     "cancelled",
	Termination: heddlev1.Termination_TERMINATION_CANCELLED,
}

// ErrOutOfTouch is the cause for when the runner's deadline has passed.
var ErrOutOfTouch = Interrupted("the runner did not hear from the controller for too long")

// Interrupted returns the cause for when the runner cannot go on. The attempt is
// lost, or handed back if it has executed nothing.
func Interrupted(reason string) error {
	return &Fault{Kind: Host, Message: reason, Termination: heddlev1.Termination_TERMINATION_LOST, HandBack: true}
}

// TimedOut returns the cause for when a limit of time is reached.
func TimedOut(format string, args ...any) *Fault {
	f := New(Process, format, args...)
	f.Termination = heddlev1.Termination_TERMINATION_TIMED_OUT
	return f
}

// Of returns the fault in err, or else err as one of the host.
func Of(err error) *Fault {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f
	}
	return &Fault{Kind: Host, Message: Plain(err), HandBack: disk.IsFull(err)}
}

// Blame gives err a kind, unless it has one or the disk is full.
func Blame(kind heddlev1.FailureKind, err error) error {
	if _, known := errors.AsType[*Fault](err); known || err == nil || disk.IsFull(err) {
		return err
	}
	return New(kind, "%s", err)
}

// Plain spells err without gRPC's framing.
func Plain(err error) string {
	var remote interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &remote) {
		return err.Error()
	}
	answer := remote.GRPCStatus()
	return strings.Replace(err.Error(), answer.String(), "the controller says: "+answer.Message(), 1)
}

// Failure returns f as it can be sent. Secrets go first, since a cut could leave half of one.
func (f *Fault) Failure(secrets mask.Secrets) *heddlev1.Failure {
	message := strings.ToValidUTF8(secrets.Hide(f.Message), "\uFFFD")
	if len(message) > MaxMessage {
		const ellipsis = "…"
		end := MaxMessage - len(ellipsis)
		for !utf8.RuneStart(message[end]) {
			end--
		}
		message = message[:end] + ellipsis
	}
	failure := &heddlev1.Failure{Kind: f.Kind, Message: message}
	unfit := func(entry string) bool { return !utf8.ValidString(entry) || secrets.Hide(entry) != entry }
	if !slices.ContainsFunc(f.Allow, unfit) {
		failure.Allow = f.Allow
	}
	return failure
}

// Excerpt returns the last whole lines of masked output, as plain text.
func Excerpt(output string) string {
	output = strings.TrimRight(ansi.Strip(strings.ToValidUTF8(output, "\uFFFD")), " \t\r\n")
	if len(output) <= MaxExcerpt {
		return output
	}
	output = output[len(output)-MaxExcerpt:]
	if _, lines, found := strings.Cut(output, "\n"); found {
		return lines
	}
	return strings.ToValidUTF8(output, "")
}

// WithExcerpt returns a fault that has the end of output on the lines below its reason.
func WithExcerpt(kind heddlev1.FailureKind, reason, output string) *Fault {
	return &Fault{Kind: kind, Message: strings.TrimSuffix(reason+"\n"+Excerpt(output), "\n")}
}
