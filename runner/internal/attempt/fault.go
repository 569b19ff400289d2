package attempt

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/disk"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxMessage bounds a failure's message.
	maxMessage = 4 << 10
	// maxExcerpt is how much output follows a failure's first line.
	maxExcerpt = 3 << 10
)

// fault is an error that says how to report it. Any other error is the host's.
type fault struct {
	kind    heddlev1.FailureKind
	message string
	// termination is set if the fault is what ended the attempt's processes.
	termination heddlev1.Termination
	// handBack asks for another lease instead, if nothing has been executed.
	handBack bool
	// retryAfter is how long a provider asked to wait.
	retryAfter time.Duration
	// silence marks the idle timeout, and unstartable a program that would not execute.
	silence, unstartable bool
}

func (f *fault) Error() string { return f.message }

func faultf(kind heddlev1.FailureKind, format string, args ...any) *fault {
	return &fault{kind: kind, message: fmt.Sprintf(format, args...)}
}

// ErrCancelled is the cause with which to end an attempt's context when the
// controller says stop.
var ErrCancelled error = &fault{
	kind: heddlev1.FailureKind_FAILURE_KIND_PROCESS, message: "cancelled", termination: heddlev1.Termination_TERMINATION_CANCELLED,
}

// ErrOutOfTouch is the cause for when Host.Deadline has passed.
var ErrOutOfTouch = Interrupted("the runner did not hear from the controller for too long")

// Interrupted returns the cause for when the runner cannot go on. The attempt is
// lost, or handed back if it has executed nothing.
func Interrupted(reason string) error {
	return &fault{
		kind: heddlev1.FailureKind_FAILURE_KIND_HOST, message: reason, termination: heddlev1.Termination_TERMINATION_LOST, handBack: true,
	}
}

func timedOut(format string, args ...any) *fault {
	f := faultf(heddlev1.FailureKind_FAILURE_KIND_PROCESS, format, args...)
	f.termination = heddlev1.Termination_TERMINATION_TIMED_OUT
	return f
}

func asFault(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	return &fault{kind: heddlev1.FailureKind_FAILURE_KIND_HOST, message: plain(err), handBack: disk.IsFull(err)}
}

// blame gives err a kind, unless it has one or the disk is full.
func blame(kind heddlev1.FailureKind, err error) error {
	if _, known := errors.AsType[*fault](err); known || err == nil || disk.IsFull(err) {
		return err
	}
	return faultf(kind, "%s", err)
}

// plain spells err without gRPC's framing.
func plain(err error) string {
	var remote interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &remote) {
		return err.Error()
	}
	return strings.Replace(err.Error(), remote.GRPCStatus().String(), "the controller says: "+remote.GRPCStatus().Message(), 1)
}

// failure makes a message that can be sent. Secrets go first, since a cut could
// leave half of one.
func (h *Host) failure(kind heddlev1.FailureKind, message string) *heddlev1.Failure {
	message = strings.ToValidUTF8(h.Roster.Secrets().Hide(message), "\uFFFD")
	if len(message) > maxMessage {
		const ellipsis = "…"
		end := maxMessage - len(ellipsis)
		for !utf8.RuneStart(message[end]) {
			end--
		}
		message = message[:end] + ellipsis
	}
	return &heddlev1.Failure{Kind: kind, Message: message}
}

// excerpt returns the last whole lines of masked output, as plain text.
func excerpt(output string) string {
	output = strings.TrimRight(ansi.Strip(strings.ToValidUTF8(output, "\uFFFD")), " \t\r\n")
	if len(output) <= maxExcerpt {
		return output
	}
	output = output[len(output)-maxExcerpt:]
	if _, lines, found := strings.Cut(output, "\n"); found {
		return lines
	}
	return strings.ToValidUTF8(output, "")
}

// withExcerpt puts the end of output on the lines below reason.
func withExcerpt(reason, output string) string {
	return strings.TrimSuffix(reason+"\n"+excerpt(output), "\n")
}
