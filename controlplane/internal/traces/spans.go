package traces

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/tracing"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file makes spans, without I/O. It takes names, numbers and kinds, and never a reason, a
// message or a comment, since those may quote a prompt, an answer or a command's output.

// The flags of a span, as OTLP has them.
const (
	sampled      = 0x01 | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK)
	remoteParent = uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
)

// facts are one entry of a journal, and what it tells of.
type facts struct {
	run   *heddlev1.Run
	event *heddlev1.Event
	// task and attempts are set for the end of an attempt, a task or a round.
	task     *heddlev1.Task
	attempts []*record.Attempt
	// earlier is set for the end of a run that goes on from another.
	earlier *heddlev1.Run
}

// spans returns those that end with the entry.
func (f facts) spans() (spans []*tracepb.Span) {
	for n, wait := range f.event.GetWaits() {
		if wait.GetEndedAt().AsTime().After(wait.GetBeganAt().AsTime()) {
			spans = append(spans, f.waitSpan(n, wait))
		}
	}
	switch f.event.GetKind() {
	case heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED:
		n := slices.IndexFunc(f.attempts, func(a *record.Attempt) bool {
			return a.GetStatus().GetNumber() == f.event.GetAttempt()
		})
		if n >= 0 && f.task.GetKind() != heddlev1.TaskKind_TASK_KIND_APPROVAL {
			spans = append(spans, f.attemptSpan(f.attempts[n]))
			spans = append(spans, f.callSpans(f.attempts[n])...)
		}
	case heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
		spans = append(spans, f.taskSpan(words.Of(f.event.GetTaskState())))
	case heddlev1.EventKind_EVENT_KIND_ROUND_STARTED:
		// A round that has taken no time has nothing below it, and would have the id of the next.
		if since := f.event.GetTaskSince(); since != nil && since.AsTime().Before(f.event.GetTime().AsTime()) {
			spans = append(spans, f.taskSpan("reworked"))
		}
	case heddlev1.EventKind_EVENT_KIND_RUN_FINISHED:
		spans = append(spans, f.runSpan())
	}
	return spans
}

// span is one that is being made.
type span struct {
	attributes
	name       string
	id, parent []byte
	from, to   time.Time
	// failure is the kind of its error, if it has one.
	failure string
}

func (f facts) finish(s span) *tracepb.Span {
	s.text("heddle.run.id", f.run.GetId())
	s.text("heddle.task.id", f.event.GetTask())
	s.text("error.type", s.failure)
	made := &tracepb.Span{
		TraceId:           fromHex(f.run.GetTraceId()),
		SpanId:            s.id,
		ParentSpanId:      s.parent,
		Flags:             sampled,
		Name:              strings.TrimSpace(s.name),
		Kind:              tracepb.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(s.from.UnixNano()),
		EndTimeUnixNano:   uint64(max(s.from.UnixNano(), s.to.UnixNano())),
		Attributes:        s.attributes,
	}
	if s.failure != "" {
		made.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}
	}
	return made
}

func fromHex(id string) []byte {
	raw, _ := hex.DecodeString(id) // The controller has written it.
	return raw
}

func (f facts) runSpan() *tracepb.Span {
	run := f.run
	s := span{
		name:   "run " + run.GetName(),
		id:     tracing.SpanID(run.GetId()),
		parent: fromHex(run.GetParentSpanId()),
		from:   run.GetSubmittedAt().AsTime(),
		to:     f.event.GetTime().AsTime(),
	}
	s.text("heddle.run.name", run.GetName())
	s.text("heddle.run.state", words.Of(run.GetState()))
	s.text("heddle.run.owner", run.GetOwner())
	s.text("heddle.run.trigger", run.GetTrigger())
	s.text("heddle.run.retry_of", run.GetRetryOf())
	s.number("heddle.run.tasks", int64(run.GetCounts().GetTotal()))
	s.usage(spentBelow, run.GetUsage())
	if run.GetState() == heddlev1.RunState_RUN_STATE_FAILED {
		s.failure = "failed"
	}
	made := f.finish(s)
	if len(s.parent) > 0 {
		made.Flags |= remoteParent
	}
	if id := f.earlier.GetTraceId(); id != "" {
		made.Links = []*tracepb.Span_Link{{TraceId: fromHex(id), SpanId: tracing.SpanID(f.earlier.GetId())}}
	}
	return made
}

// taskSpanID tells the rounds of a task apart by when they began.
func (f facts) taskSpanID() []byte {
	began := fmt.Sprint(f.event.GetTaskSince().AsTime().UnixNano())
	return tracing.SpanID(f.run.GetId(), "task", f.event.GetTask(), began)
}

func (f facts) taskSpan(state string) *tracepb.Span {
	s := span{
		name:   "task " + f.event.GetTask(),
		id:     f.taskSpanID(),
		parent: tracing.SpanID(f.run.GetId()),
		from:   f.event.GetTaskSince().AsTime(),
		to:     f.event.GetTime().AsTime(),
	}
	var used *heddlev1.Usage
	for _, stored := range f.attempts {
		attempt := stored.GetStatus()
		if ended := attempt.GetFinishedAt().AsTime(); ended.After(s.from) && !ended.After(s.to) {
			used = usage.Sum(used, attempt.GetUsage())
			s.failure = words.Of(attempt.GetFailure().GetKind())
		}
	}
	if f.event.GetTaskState() != heddlev1.TaskState_TASK_STATE_FAILED {
		s.failure = ""
	} else if s.failure == "" || s.failure == words.Of(heddlev1.FailureKind_FAILURE_KIND_UNSPECIFIED) {
		s.failure = "failed"
	}
	s.text("heddle.task.state", state)
	s.text("heddle.task.kind", words.Of(f.task.GetKind()))
	s.text("heddle.task.tool", f.task.GetTool())
	s.text("heddle.task.role", f.task.GetRole())
	s.text("heddle.task.parent", f.task.GetParent())
	s.text("heddle.task.kept_from", f.task.GetKeptFrom())
	s.usage(spentBelow, used)
	return f.finish(s)
}

func (f facts) waitSpan(n int, wait *heddlev1.Wait) *tracepb.Span {
	kind := words.Of(wait.GetKind())
	if wait.GetKind() == heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED {
		kind = "queued"
	}
	s := span{
		name:   "wait " + kind,
		id:     tracing.SpanID(f.run.GetId(), "wait", fmt.Sprint(f.event.GetSeq(), n)),
		parent: f.taskSpanID(),
		from:   wait.GetBeganAt().AsTime(),
		to:     wait.GetEndedAt().AsTime(),
	}
	s.text("heddle.wait.kind", kind)
	s.text("heddle.wait.on", wait.GetOn())
	if wait.GetKind() == heddlev1.WaitKind_WAIT_KIND_APPROVAL {
		s.text("heddle.wait.decided_by", f.event.GetActor())
	}
	return f.finish(s)
}

func (f facts) attemptSpan(stored *record.Attempt) *tracepb.Span {
	attempt := stored.GetStatus()
	s := span{
		name:   "attempt " + f.event.GetTask(),
		id:     tracing.AttemptSpanID(f.run.GetId(), attempt.GetId()),
		parent: f.taskSpanID(),
		from:   attempt.GetStartedAt().AsTime(),
		to:     attempt.GetFinishedAt().AsTime(),
	}
	s.number("heddle.attempt.number", int64(attempt.GetNumber()))
	s.number("heddle.attempt.round", int64(attempt.GetRound()))
	s.text("heddle.attempt.runner", attempt.GetRunner())
	s.text("heddle.attempt.termination", words.Of(attempt.GetTermination()))
	s.text("heddle.attempt.producer", attempt.GetProducer())
	s.flag("heddle.attempt.merges", attempt.GetMerges())
	if attempt.ExitCode != nil {
		s.number("process.exit.code", int64(attempt.GetExitCode()))
	}
	if failure := attempt.GetFailure(); failure != nil && !isPause(failure) {
		s.failure = words.Of(failure.GetKind())
	}
	if routing := attempt.GetRouting(); routing != nil && !attempt.GetMerges() {
		s.name = "invoke_agent " + f.event.GetTask()
		s.text("gen_ai.operation.name", "invoke_agent")
		s.text("gen_ai.agent.name", f.event.GetTask())
		s.text("gen_ai.request.model", cmp.Or(routing.GetResolved().GetModel(), routing.GetRan().GetModel()))
	}
	if len(stored.GetModelCalls()) == 0 { // Its tool has called its provider itself, or its runner was lost.
		s.usage(spentHere, attempt.GetUsage())
	} else {
		s.usage(spentBelow, attempt.GetUsage())
	}
	return f.finish(s)
}

// isPause reports that an attempt has ended only so that its task can wait.
func isPause(failure *heddlev1.Failure) bool {
	kind := failure.GetKind()
	return kind == heddlev1.FailureKind_FAILURE_KIND_QUESTION || kind == heddlev1.FailureKind_FAILURE_KIND_LIMIT
}

func (f facts) callSpans(stored *record.Attempt) (spans []*tracepb.Span) {
	attempt := stored.GetStatus()
	for n, call := range stored.GetModelCalls() {
		from := attempt.GetStartedAt().AsTime().Add(call.GetOffset().AsDuration())
		s := span{
			name:    call.GetOperation() + " " + call.GetRequestedModel(),
			id:      tracing.SpanID(f.run.GetId(), "call", attempt.GetId(), fmt.Sprint(n)),
			parent:  tracing.AttemptSpanID(f.run.GetId(), attempt.GetId()),
			from:    from,
			to:      from.Add(call.GetDuration().AsDuration()),
			failure: call.GetError(),
		}
		s.text("gen_ai.operation.name", call.GetOperation())
		s.text("gen_ai.provider.name", call.GetProvider())
		s.text("gen_ai.request.model", call.GetRequestedModel())
		s.text("gen_ai.response.model", call.GetResponseModel())
		s.text("server.address", call.GetHost())
		s.count("server.port", int64(call.GetPort()))
		s.usage(spentHere, call.GetUsage())
		made := f.finish(s)
		made.Kind = tracepb.Span_SPAN_KIND_CLIENT
		spans = append(spans, made)
	}
	return spans
}
