package client

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Approve passes an approval that is waiting, which releases what needs it. The
// caller's name and the comment, which may be empty, go on record.
func (c *Client) Approve(ctx context.Context, run, task, comment string) error {
	return c.decide(ctx, run, task, heddlev1.Verdict_VERDICT_PASS, comment)
}

// Reject fails an approval that is waiting, which blocks what needs it. If it has
// rework left, the agents that it covers go back to work with the comment instead.
func (c *Client) Reject(ctx context.Context, run, task, comment string) error {
	return c.decide(ctx, run, task, heddlev1.Verdict_VERDICT_FAIL, comment)
}

func (c *Client) decide(ctx context.Context, run, task string, verdict heddlev1.Verdict, comment string) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	return runs.Decide(ctx, c.conn, found.GetId(), task, verdict, comment)
}
