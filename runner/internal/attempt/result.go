package attempt

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// outputs are what the steps have made for the result. That of a step which was not
// taken is zero.
type outputs struct {
	// earlier is what the first half of an in-place attempt recorded.
	earlier *heddlev1.AttemptResult
	// failedSetup is how setup ended, if that was the end of the attempt.
	failedSetup *launch.Ending
	resumed     bool
	work        agent.Outcome
	change      collected
	planned     planned
	// heard is the number of the last message that the agent was given, and question what it has asked.
	heard    uint32
	question string
	// mending is what the agent was told to put right, if it was.
	mending   *prompt.Mending
	artifacts collected
	exchange  exchanged
	pick      uint32
	// thread goes through every launch of an agent, and conversation is the receipt of what comes of it.
	thread       *agent.Thread
	conversation []*heddlev1.Output

	gateDoubts, verifyDoubts, serviceDoubts, sandboxDoubts, finishDoubts []*heddlev1.Reservation
}

func (out outputs) leftNothing() bool { return !out.change.isWork }

// unchanged returns the reason that an agent gave for leaving nothing, if it did both.
func (out outputs) unchanged() string {
	if !out.leftNothing() {
		return ""
	}
	return prompt.Unchanged(out.work.Answer)
}

// collected is files that an attempt hands over.
type collected struct {
	receipts []*heddlev1.Output
	// files is the change inside the task's scope.
	files manifest.Changeset
	// isWork says that the task itself changed a file or made an artifact.
	isWork bool
	// work is all that it did to the workspace, whether or not that is handed over.
	work conversation.Work
	// withheld says which of them hold a secret. It is told even if another failure came first.
	withheld error
	// violation is why the change may not land. strays is the part of that which an agent can put right.
	violation, strays error
	// discarded is what a task without writes has changed.
	discarded *heddlev1.PathSample
	// leftOut is the rest of what does not land.
	leftOut       *heddlev1.PathSample
	altered       workspace.Altered
	commitMessage string
	reservations  []*heddlev1.Reservation
}

// end is what is known once the last step is over.
type end struct {
	failure error
	logs    []*heddlev1.Output
	// started says that something may have been executed.
	started bool
	cleanup heddlev1.Cleanup
	level   heddlev1.SandboxLevel
	network *heddlev1.NetworkUse
	models  []*heddlev1.ModelUsage
}

// result is the one place where an attempt's result is made.
func (out outputs) result(lease *heddlev1.Lease, e end, secrets mask.Secrets) *heddlev1.AttemptResult {
	task := lease.GetTask()
	setupLog := slices.DeleteFunc(slices.Clone(out.earlier.GetOutputs()), func(o *heddlev1.Output) bool {
		return o.GetReceipt().GetKind() != logs.Setup
	})
	r := &heddlev1.AttemptResult{
		Attempt:  lease.GetAttempt(),
		Run:      lease.GetRun(),
		Task:     task.GetId(),
		Cleanup:  e.cleanup,
		Resumed:  out.resumed || out.earlier.GetResumed(),
		Verdict:  out.work.Verdict,
		Rework:   out.work.Rework,
		Pick:     out.pick,
		Heard:    out.heard,
		Question: out.question,
		Routing:  cmp.Or(out.work.Routing, proto.CloneOf(task.GetRoute().GetRecord())),
		Producer: out.work.Producer,
		Usage:    out.work.Usage,
		Models:   e.models,
		Votes:    out.work.Votes,
		Reservations: slices.Concat(out.earlier.GetReservations(), out.work.Reservations, out.exchange.reservations,
			out.change.reservations, out.gateDoubts, out.verifyDoubts, out.serviceDoubts, out.sandboxDoubts, out.finishDoubts),
		Discarded: out.change.discarded,
		LeftOut:   out.change.leftOut,
		Unchanged: out.unchanged(),
		Outputs: slices.Concat(e.logs, setupLog, out.change.receipts, out.planned.receipts, out.conversation,
			out.artifacts.receipts),

		Fetched:       out.exchange.fetched,
		Delivered:     out.exchange.delivered,
		CommitMessage: out.change.commitMessage,
	}
	if t := out.thread; t != nil {
		r.Continued = t.Continued
		r.NotContinued = t.NotContinued
	}
	if m := out.mending; m != nil {
		r.SecondChance = strings.TrimSpace(m.Strays + "\n" + m.PlanFaults)
	}
	if e.started {
		r.Sandbox = e.level
		r.Network = e.network
	}
	for _, reservation := range r.GetReservations() {
		reservation.Task = task.GetId()
	}
	switch ending := cmp.Or(out.work.Ending, out.failedSetup, out.exchange.ending); {
	case ending == nil:
		r.Termination = heddlev1.Termination_TERMINATION_NOT_STARTED
	case ending.Exited():
		r.Termination = heddlev1.Termination_TERMINATION_EXITED
		r.ExitCode = new(int32(ending.Code))
	default:
		r.Termination = heddlev1.Termination_TERMINATION_SIGNALED
		r.Signal = ending.SignalName()
	}
	if e.failure == nil {
		return r
	}

	f := withWithheld(e.failure, out.change.withheld, out.artifacts.withheld)
	r.Failure = f.Failure(secrets)
	r.KeyRefused = f.KeyRefused
	if f.Kind == fault.Quota && f.RetryAfter > 0 {
		r.RetryAfter = durationpb.New(f.RetryAfter)
	}
	if r.GetVerdict() == heddlev1.Verdict_VERDICT_PASS {
		r.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
		// The change needs work, such as the formatting that the gate did to it.
		if f.Kind == fault.Gate {
			r.Verdict = heddlev1.Verdict_VERDICT_FAIL
		}
	}
	switch {
	case f.HandBack && !e.started && out.earlier == nil:
		r.HandedBack = true
		r.Outputs = nil
	case f.Termination != heddlev1.Termination_TERMINATION_UNSPECIFIED:
		r.Termination = f.Termination
		r.ExitCode = nil
		r.Signal = ""
	}
	return r
}

// withWithheld returns the fault in failure, with what was withheld below its first line.
func withWithheld(failure error, withheld ...error) fault.Fault {
	f := *fault.Of(failure)
	lines := strings.SplitN(f.Message, "\n", 2)
	for _, other := range slices.Backward(withheld) {
		if other != nil && !errors.Is(failure, other) {
			lines = slices.Insert(lines, 1, other.Error())
		}
	}
	f.Message = strings.Join(lines, "\n")
	return f
}
