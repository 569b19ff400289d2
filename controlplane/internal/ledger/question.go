package ledger

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds an agent's question. Its task is paused as between two tries, so it has no
// slot and no claim. An answer ends the pause early, and its running out fails the task.

// answerTimeout is zero for a task that may ask nothing. A harness has its own user to ask.
func (r *run) answerTimeout(i int) time.Duration {
	if r.demandOf(i).Harness {
		return 0
	}
	return plan.AnswerTimeout(r.spec(i))
}

func (r *run) asks(held *lease, result *heddlev1.AttemptResult) bool {
	return held.record.GetAttempt().GetFailure().GetKind() == heddlev1.FailureKind_FAILURE_KIND_QUESTION &&
		result.GetQuestion() != "" && r.answerTimeout(held.task) > 0
}

// afterQuestion spends no retry, since the agent has done nothing wrong.
func (r *run) afterQuestion(i int, question string) nextStep {
	rec := r.recordOf(i)
	rec.Status.Question = question
	rec.LastFailure = ""
	rec.Conflicted = false // It gives up its claim on the shared files too, and may well meet another change.
	r.record.Status.Asked = true
	return nextStep{
		state:  heddlev1.TaskState_TASK_STATE_WAITING,
		wait:   heddlev1.WaitKind_WAIT_KIND_ANSWER,
		pause:  r.answerTimeout(i),
		reason: fmt.Sprintf("waits for `heddle tell %s %s ANSWER`: %.500s", r.id(), r.taskID(i), plain.Line(question)),
	}
}

// announceQuestion follows the journal's entry of the wait.
func (r *run) announceQuestion(i int, now time.Time) {
	question := r.recordOf(i).GetStatus().GetQuestion()
	r.notify(now, &record.Notice{Task: r.taskID(i), Question: question, FromAgent: true})
}

// closeQuestion offers a task again whose question has been answered.
func (r *run) closeQuestion(i int) {
	r.recordOf(i).Status.Question = ""
	r.resume(i)
}

func (r *run) failUnanswered(i int, now time.Time) {
	rec := r.recordOf(i)
	unanswered := fmt.Sprintf("nobody answered within %s: ", plain.Duration(r.answerTimeout(i)))
	rec.LastFailure = unanswered + rec.GetStatus().GetQuestion()
	r.endTask(i, now, heddlev1.TaskState_TASK_STATE_FAILED, unanswered+plain.Line(rec.GetStatus().GetQuestion()))
}
