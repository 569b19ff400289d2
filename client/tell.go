package client

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Tell answers the Question of a task, which any user may. If none waits, it sends the task's
// agent a message, which only the run's owner or an admin may. It waits a few seconds for a
// running agent to get that; HeardAt then says whether it has. If the task ended first, the
// error matches ErrConflict.
func (c *Client) Tell(ctx context.Context, run, task, text string) (*heddlev1.Message, error) {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return nil, err
	}
	return runs.Tell(ctx, c.conn, found, runs.Telling{Task: task, Text: text})
}
