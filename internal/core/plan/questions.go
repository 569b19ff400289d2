package plan

import (
	"errors"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const defaultAnswerTimeout = 24 * time.Hour

// AnswerTimeout is how long a question of a task's agent waits. It is zero if the task may ask none.
// A gate must come to its own verdict, and a candidate that waited would hold its task's claim.
func AnswerTimeout(t *heddlev1.TaskSpec) time.Duration {
	switch {
	case t.GetPrompt() == "" || t.GetGate() || t.GetContestant() != nil:
		return 0
	case t.GetAnswerTimeout() == nil:
		return defaultAnswerTimeout
	}
	return t.GetAnswerTimeout().AsDuration()
}

func checkAnswerTimeout(t *heddlev1.TaskSpec) error {
	switch limit := t.GetAnswerTimeout(); {
	case limit == nil:
		return nil
	case t.GetPrompt() == "" || t.GetGate():
		return errors.New("is only for an agent that is no gate, since nothing else asks questions")
	case limit.IsValid() && limit.AsDuration() == 0:
		return nil
	default:
		return checkDuration(limit)
	}
}
