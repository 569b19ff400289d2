package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what people say to an agent. A message is in its task's record before any
// runner hears of it, and every lease of the task has them all. So it cannot be lost, and the
// runner tells by its number whether the agent has had it.

// The most that is said to one task, since all of it is in each prompt that starts afresh.
const (
	maxMessages     = 100
	maxMessageBytes = 64 << 10
)

// Tell takes a message for a task's agent, which is the answer if a question of its waits.
func (rs *Runs) Tell(now time.Time, caller Caller, req *heddlev1.TellRequest) (*heddlev1.Message, error) {
	r := rs.byID[req.GetRun()]
	if r == nil {
		return nil, tooLate(req, "its run has ended")
	}
	i, ok := r.work.Graph.Index(req.GetTask())
	if !ok {
		return nil, NoTask(req.GetRun(), req.GetTask())
	}
	if earlier := Repeated(req, r.tasks[i].record.GetStatus()); earlier != nil {
		return proto.CloneOf(earlier), nil
	}
	if err := r.checkListener(i, req); err != nil {
		return nil, err
	}
	if err := r.checkSpeaker(i, caller, req); err != nil {
		return nil, err
	}

	status := r.recordOf(i).GetStatus()
	message := &heddlev1.Message{
		Number:    uint32(len(status.GetMessages()) + 1),
		From:      caller.Name,
		Text:      req.GetText(),
		Question:  status.GetQuestion(),
		SaidAt:    timestamppb.New(now),
		RequestId: req.GetRequestId(),
	}
	all := append(slices.Clip(status.GetMessages()), message)
	if len(all) > maxMessages || proto.Size(&heddlev1.Task{Messages: all}) > maxMessageBytes {
		return nil, refusal.Invalid("a task takes at most %d messages, of %d KiB in all; "+
			"cancel it, and put the rest into its prompt", maxMessages, maxMessageBytes>>10)
	}
	status.Messages = all
	if status.GetQuestion() != "" {
		r.closeQuestion(i)
	}
	r.writeTask(i, r.tasks[i].state)
	r.journalMessage(i, now, heddlev1.EventKind_EVENT_KIND_MESSAGE_LEFT, message)
	if held := r.tasks[i].lease; held != nil {
		rs.leases.sendMessages(held)
	}
	return proto.CloneOf(message), nil
}

// Repeated returns the message of a task that req has left before, or nil.
func Repeated(req *heddlev1.TellRequest, task *heddlev1.Task) *heddlev1.Message {
	for _, message := range task.GetMessages() {
		if req.GetRequestId() != "" && message.GetRequestId() == req.GetRequestId() {
			return message
		}
	}
	return nil
}

func tooLate(req *heddlev1.TellRequest, since string) error {
	return errcode.TooLateToTell.Wrap(
		refusal.New(refusal.ErrState, "it is too late to tell %.80s anything, since %s", req.GetTask(), since),
		req.GetRun(), req.GetTask())
}

// checkListener refuses a message that no agent would get, or should.
func (r *run) checkListener(i int, req *heddlev1.TellRequest) error {
	id, spec, t := r.taskID(i), r.spec(i), &r.tasks[i]
	switch {
	case plan.IsGroup(spec):
		return refusal.Invalid("task %s stands for a list; tell one of its items", id)
	case !isAgent(spec):
		return refusal.Invalid("task %s is no agent, so there is nobody to tell", id)
	case spec.GetGate() || plan.IsJudge(spec):
		return refusal.Invalid("task %s judges the work of others, and nothing may steer its verdict", id)
	case r.work.demands[r.work.Graph.Node(i).Class].Harness:
		return refusal.Invalid("task %s is done in place; tell whoever takes it", id)
	case t.decided || t.lease != nil && t.lease.stopping():
		return tooLate(req, "it has ended")
	case t.record.GetTurn() != nil:
		return tooLate(req, "its agent is done, and only a merge is left")
	case t.hasContest() || r.opensContest(i):
		return refusal.Invalid("task %s has candidates; tell one of those once it is there, as %s:1", id, id)
	}
	return nil
}

// checkSpeaker lets anyone answer the question that they have seen, and only the owner instruct.
func (r *run) checkSpeaker(i int, caller Caller, req *heddlev1.TellRequest) error {
	rec := r.tasks[i].record
	waits := rec.GetStatus().GetQuestion() != ""
	switch {
	case req.GetAnswers() != 0 && (!waits || req.GetAnswers() != rec.GetAttempts()):
		return errcode.AlreadyEnded.Wrap(
			refusal.New(refusal.ErrState, "that question of %s no longer waits for an answer", r.taskID(i)), r.id())
	case !waits && !caller.Owns(r.record.GetOwner()):
		return refusal.New(refusal.ErrDenied, "%s has asked nothing, and its run belongs to %s; ask them or an admin to tell it",
			r.taskID(i), r.record.GetStatus().GetOwner())
	}
	return nil
}

func (r *run) journalMessage(i int, now time.Time, kind heddlev1.EventKind, message *heddlev1.Message) {
	r.journal(now, &heddlev1.Event{
		Kind:      kind,
		Task:      r.taskID(i),
		TaskState: r.tasks[i].state,
		Attempt:   message.GetAttempt(),
		Message:   message.GetNumber(),
		Actor:     message.GetFrom(),
		Reason:    fmt.Sprintf("%.200s", plain.Line(message.GetText())),
	})
}

func unheard(message *heddlev1.Message) bool {
	return message.GetHeardAt() == nil && !message.GetTooLate()
}

// messagesFor returns copies, since a message to a runner leaves the loop.
func messagesFor(rec *record.Task) (messages []*heddlev1.Message) {
	for _, message := range rec.GetStatus().GetMessages() {
		if !message.GetTooLate() {
			messages = append(messages, proto.CloneOf(message))
		}
	}
	return messages
}

// sendMessages does nothing while a lease's runner is away, since Attach calls it again.
func (ls *Leases) sendMessages(held *lease) {
	rec := held.run.tasks[held.task].record
	if held.host.connected() && !held.cancelled() && slices.ContainsFunc(rec.GetStatus().GetMessages(), unheard) {
		told := &heddlev1.Told{Attempt: held.id(), Messages: messagesFor(rec)}
		ls.out.send(held.host.stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Told{Told: told}})
	}
}

// Heard records that a running agent has been given messages.
func (ls *Leases) Heard(now time.Time, runnerKey string, heard *heddlev1.Heard) {
	held := ls.heldBy(runnerKey, heard.GetAttempt())
	if held != nil && held.noteHeard(now, heard.GetNumber()) {
		held.run.writeTask(held.task, heddlev1.TaskState_TASK_STATE_RUNNING)
	}
}

// noteHeard reports whether that was news. The caller then stores the task.
func (h *lease) noteHeard(now time.Time, upTo uint32) (news bool) {
	for _, message := range h.run.tasks[h.task].record.GetStatus().GetMessages() {
		if unheard(message) && message.GetNumber() <= upTo {
			message.HeardAt = timestamppb.New(now)
			message.Attempt = h.record.GetAttempt().GetNumber()
			h.run.journalMessage(h.task, now, heddlev1.EventKind_EVENT_KIND_MESSAGE_HEARD, message)
			news = true
		}
	}
	return news
}

// noteTooLate is for a task that is about to end. A run that succeeds has then not done all that was asked of it.
func (r *run) noteTooLate(i int, now time.Time, state heddlev1.TaskState) {
	status := r.recordOf(i).GetStatus()
	for _, message := range status.GetMessages() {
		if !unheard(message) {
			continue
		}
		message.TooLate = true
		r.journalMessage(i, now, heddlev1.EventKind_EVENT_KIND_MESSAGE_TOO_LATE, message)
		if state == heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			addReservation(status, &heddlev1.Reservation{
				Concern: fmt.Sprintf("a message of %s came too late for its agent: %.200s",
					message.GetFrom(), plain.Line(message.GetText())),
				Suggestion: "say it again with `heddle revise`",
			})
		}
	}
}
