package caller

import (
	"context"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Decide gives the verdict of an approval.
func (c *Conn) Decide(ctx context.Context, runID, taskID string, verdict heddlev1.Verdict, comment string) error {
	task, err := c.Task(ctx, runID, taskID)
	if err != nil {
		return err
	}
	attempt := uint32(len(task.GetAttempts()))
	// For one that has ended, this asks whether its last decision was the same.
	if !Ended(task.GetState()) {
		attempt++
	}
	return c.DecideAttempt(ctx, runID, task.GetId(), attempt, verdict, comment)
}

// DecideAttempt gives the verdict that is to be an approval's attempt of this
// number. It is refused if a later round waits by now.
func (c *Conn) DecideAttempt(ctx context.Context, runID, taskID string, attempt uint32, verdict heddlev1.Verdict, comment string) error {
	_, err := c.runs().DecideApproval(ctx, &heddlev1.DecideApprovalRequest{Run: runID, Task: text(taskID), Attempt: attempt, Verdict: verdict, Comment: text(comment)})
	return err
}
