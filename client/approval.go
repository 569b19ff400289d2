package client

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Approve passes an approval that waits in its first round, which releases what
// needs it. The caller's name and the comment, which may be empty, go on record.
// After rework the error matches ErrConflict; use [Client.ApproveRound] then.
func (c *Client) Approve(ctx context.Context, run, task, comment string) error {
	return c.ApproveRound(ctx, run, task, 0, comment)
}

// ApproveRound is Approve for the round whose change the caller has seen. That is
// the Round of the task, and of the event that says it waits. If another round
// waits by now, nothing is decided and the error matches ErrConflict.
func (c *Client) ApproveRound(ctx context.Context, run, task string, round uint32, comment string) error {
	const pass = heddlev1.Verdict_VERDICT_PASS
	return c.decide(ctx, run, runs.Decision{Task: task, Round: round, Verdict: pass, Comment: comment})
}

// Reject fails an approval that waits in its first round, which blocks what needs
// it. If it has rework left, the agents that it covers go back to work with the
// comment instead. For a later round use [Client.RejectRound].
func (c *Client) Reject(ctx context.Context, run, task, comment string) error {
	return c.RejectRound(ctx, run, task, 0, comment)
}

// RejectRound is Reject for one round, as [Client.ApproveRound] is Approve. With redo, only
// those tasks go back to work.
func (c *Client) RejectRound(ctx context.Context, run, task string, round uint32, comment string, redo ...string) error {
	const fail = heddlev1.Verdict_VERDICT_FAIL
	return c.decide(ctx, run, runs.Decision{Task: task, Round: round, Verdict: fail, Comment: comment, Redo: redo})
}

func (c *Client) decide(ctx context.Context, run string, decision runs.Decision) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	_, err = runs.Decide(ctx, c.conn, found.GetId(), decision)
	return err
}
