package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// hearingTime is how long Tell waits to learn whether a running agent has got its message.
const hearingTime = 15 * time.Second

// Asks reports whether a task waits for the answer to its agent's question.
func Asks(task *heddlev1.Task) bool { return task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_ANSWER }

// Telling is something to say to a task's agent.
type Telling struct {
	Task, Text string
	// Answers is the number of the attempt whose question the speaker has seen. With zero, it
	// answers the one that waits, if any does.
	Answers uint32
	// Key, if set, makes it safe to repeat.
	Key string
}

// Tell answers an agent's question, or leaves it a message. If the agent is running, it waits a
// little for that to arrive. One that came too late is an error.
func Tell(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, t Telling) (*heddlev1.Message, error) {
	task, err := Task(ctx, conn, run.GetId(), t.Task)
	if err != nil {
		return nil, err
	}
	if t.Answers == 0 && Asks(task) {
		t.Answers = report.LastAttempt(task).GetNumber()
	}
	reply, err := conn.RunService().Tell(ctx, &heddlev1.TellRequest{
		Run:       run.GetId(),
		Task:      task.GetId(),
		Text:      caller.Text(t.Text),
		Answers:   t.Answers,
		RequestId: cmp.Or(t.Key, rand.Text()),
	})
	if err != nil {
		return nil, err
	}
	// A laptop may have been restarted since the question was asked.
	if err := ReviveRunner(ctx, conn, run.GetId()); err != nil {
		return nil, fmt.Errorf("the message is kept, but %w", err)
	}
	message := reply.GetMessage()
	if task.GetState() == heddlev1.TaskState_TASK_STATE_RUNNING {
		message = awaitHearing(ctx, conn, run, task.GetId(), message)
	}
	if message.GetTooLate() {
		return nil, errcode.TooLateToTell.Wrap(
			caller.Conflict("the message came too late: %s ended before its agent got it", task.GetId()),
			run.GetId(), task.GetId())
	}
	return message, nil
}

// awaitHearing returns a message as it stands by then. It is safely left, so nothing here is an error.
func awaitHearing(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, taskID string, message *heddlev1.Message,
) *heddlev1.Message {
	if message.GetHeardAt() != nil || message.GetTooLate() {
		return message
	}
	waiting, cancel := context.WithTimeout(ctx, hearingTime)
	defer cancel()
	for event, err := range Watch(waiting, conn, run, run.GetLastSeq()) {
		settled := event.GetTask() == taskID && event.GetMessage() == message.GetNumber() &&
			event.GetKind() != heddlev1.EventKind_EVENT_KIND_MESSAGE_LEFT
		if err != nil || settled {
			break
		}
	}
	task, err := Task(ctx, conn, run.GetId(), taskID)
	if err != nil || len(task.GetMessages()) < int(message.GetNumber()) {
		return message
	}
	return task.GetMessages()[message.GetNumber()-1]
}

// DescribeTold says what has become of a message that Tell returned.
func DescribeTold(task string, message *heddlev1.Message) string {
	switch {
	case message.GetQuestion() != "":
		return fmt.Sprintf("Task %s has its answer, and goes on.", task)
	case message.GetHeardAt() != nil:
		return fmt.Sprintf("The agent of %s has got the message.", task)
	}
	return fmt.Sprintf("The message is kept. The agent of %s gets it when it is next at work.", task)
}
