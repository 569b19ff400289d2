package runs

import (
	"context"
	"fmt"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Decision is a person's verdict on an approval.
type Decision struct {
	Task string
	// Round is the one whose change they have seen. Zero can decide only the first.
	Round   uint32
	Verdict heddlev1.Verdict
	Comment string
	// Redo names the tasks that a rejection sends back. Without any, they are all that wrote.
	Redo []string
}

// Decide records a decision, and returns the approval as it then stands. It is
// refused if another round waits. Repeating a decision changes nothing.
func Decide(ctx context.Context, conn *caller.Conn, runID string, d Decision) (*heddlev1.Task, error) {
	task, err := Task(ctx, conn, runID, d.Task)
	if err != nil {
		return nil, err
	}
	request := &heddlev1.DecideApprovalRequest{
		Run:     runID,
		Task:    task.GetId(),
		Round:   d.Round,
		Verdict: d.Verdict,
		Comment: caller.Text(d.Comment),
	}
	for _, name := range d.Redo {
		request.Redo = append(request.Redo, caller.Text(name))
	}
	// With its round, a rejection that is sent again after a lost reply is known for the same.
	if d.Round == 0 && task.GetRound() == 1 {
		request.Round = 1
	}
	// A controller that is yet to be upgraded knows a round only by its attempt.
	if task.GetRound() == 0 {
		request.Attempt = max(d.Round, 1)
	}
	if _, err := conn.RunService().DecideApproval(ctx, request); err != nil {
		return nil, err
	}
	if err := ReviveRunner(ctx, conn, runID); err != nil {
		return nil, fmt.Errorf("the decision is on record, but %w", err)
	}
	return Task(ctx, conn, runID, task.GetId())
}
