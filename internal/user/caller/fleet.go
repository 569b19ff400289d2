package caller

import (
	"context"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Runners lists every runner.
func (c *Conn) Runners(ctx context.Context) ([]*heddlev1.Runner, error) {
	return allPages(func(token string) ([]*heddlev1.Runner, string, error) {
		page, err := c.fleet().ListRunners(ctx, &heddlev1.ListRunnersRequest{PageToken: token})
		return page.GetRunners(), page.GetNextPageToken(), err
	})
}

// Claims lists every claim.
func (c *Conn) Claims(ctx context.Context) ([]*heddlev1.Claim, error) {
	return allPages(func(token string) ([]*heddlev1.Claim, string, error) {
		page, err := c.fleet().ListClaims(ctx, &heddlev1.ListClaimsRequest{PageToken: token})
		return page.GetClaims(), page.GetNextPageToken(), err
	})
}

// ReleaseClaim frees a quarantined claim.
func (c *Conn) ReleaseClaim(ctx context.Context, id string) (*heddlev1.Claim, error) {
	reply, err := c.fleet().ReleaseClaim(ctx, &heddlev1.ReleaseClaimRequest{Id: id})
	return reply.GetClaim(), err
}

// Drain stops giving a runner work, or with false starts again.
func (c *Conn) Drain(ctx context.Context, name string, drained bool) (*heddlev1.Runner, error) {
	reply, err := c.fleet().DrainRunner(ctx, &heddlev1.DrainRunnerRequest{Name: name, Undrain: !drained})
	return reply.GetRunner(), err
}
