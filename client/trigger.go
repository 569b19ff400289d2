package client

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// AddTrigger makes a deployed controller run a plan of a repository by itself, under the
// caller's name. A runner tries the repository and the plan first, and what it finds
// comes back as the warnings, or as an error that matches ErrInvalid.
func (c *Client) AddTrigger(
	ctx context.Context, spec *heddlev1.TriggerSpec,
) (_ *heddlev1.Trigger, warnings []string, _ error) {
	reply, err := triggers.Add(ctx, c.conn, spec)
	return reply.GetTrigger(), reply.GetWarnings(), err
}

// Triggers lists everybody's triggers, by name.
func (c *Client) Triggers(ctx context.Context) ([]*heddlev1.Trigger, error) {
	return triggers.List(ctx, c.conn)
}

// PullRequests lists the open pull requests that runs have delivered, with their upkeep.
func (c *Client) PullRequests(ctx context.Context) ([]*heddlev1.PullRequest, error) {
	return triggers.PullRequests(ctx, c.conn)
}

// FireTrigger starts a trigger's run now. issue is zero for a cron line, and for a label an
// open issue that has it. While its last run goes on or its pull request is open, the
// error matches ErrConflict.
func (c *Client) FireTrigger(ctx context.Context, name string, issue uint64) (*heddlev1.Run, error) {
	return triggers.Fire(ctx, c.conn, name, issue)
}

// PauseTrigger stops a trigger's firings until [Client.ResumeTrigger].
func (c *Client) PauseTrigger(ctx context.Context, name string) error {
	_, err := triggers.Pause(ctx, c.conn, name, true)
	return err
}

// ResumeTrigger lets a paused trigger fire again. The times that have passed do not fire.
func (c *Client) ResumeTrigger(ctx context.Context, name string) error {
	_, err := triggers.Pause(ctx, c.conn, name, false)
	return err
}

// RemoveTrigger removes a trigger. Its runs, and the upkeep of its pull requests, go on.
func (c *Client) RemoveTrigger(ctx context.Context, name string) error {
	_, err := triggers.Remove(ctx, c.conn, name)
	return err
}
