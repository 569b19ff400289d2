package runs

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Decide gives the verdict of an approval.
func Decide(ctx context.Context, conn *caller.Conn, runID, taskID string, verdict heddlev1.Verdict, comment string) error {
	task, err := Task(ctx, conn, runID, taskID)
	if err != nil {
		return err
	}
	attempt := uint32(len(task.GetAttempts()))
	// For one that has ended, this asks whether its last decision was the same.
	if !Ended(task.GetState()) {
		attempt++
	}
	return DecideAttempt(ctx, conn, runID, task.GetId(), attempt, verdict, comment)
}

// DecideAttempt gives the verdict that is to be an approval's attempt of this
// number. It is refused if a later round waits by now.
func DecideAttempt(ctx context.Context, conn *caller.Conn, runID, taskID string, attempt uint32, verdict heddlev1.Verdict, comment string) error {
	_, err := conn.RunService().DecideApproval(ctx, &heddlev1.DecideApprovalRequest{Run: runID, Task: caller.Text(taskID), Attempt: attempt, Verdict: verdict, Comment: caller.Text(comment)})
	return err
}
