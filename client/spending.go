package client

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/internal/user/spending"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Usage adds up what agents have spent, also in runs that have been removed. All of since's day
// in UTC counts, and the zero time stands for the start of this month. Without any group, the
// answer has only the total.
func (c *Client) Usage(ctx context.Context, since time.Time, by ...heddlev1.UsageGroup) (*heddlev1.GetUsageResponse, error) {
	return spending.Usage(ctx, c.conn, since, by...)
}

// Limits lists the limits on spending, with how much of each is spent.
func (c *Client) Limits(ctx context.Context) ([]*heddlev1.Limit, error) {
	return spending.Limits(ctx, c.conn)
}

// SetLimit adds a limit, or changes the amounts that limit has. Only an admin may. For a
// member's name that no token has fixed, the error matches ErrNotFound.
func (c *Client) SetLimit(ctx context.Context, limit *heddlev1.Limit) (_ *heddlev1.Limit, warnings []string, _ error) {
	reply, err := spending.SetLimit(ctx, c.conn, limit)
	return reply.GetLimit(), reply.GetWarnings(), err
}

// RemoveLimit removes a member's limit, or with an empty name the fleet's. Only an admin may.
func (c *Client) RemoveLimit(ctx context.Context, member string, per heddlev1.LimitPeriod) error {
	_, err := spending.RemoveLimit(ctx, c.conn, &heddlev1.RemoveLimitRequest{Member: member, Per: per})
	return err
}
