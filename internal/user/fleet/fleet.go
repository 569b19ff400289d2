// Package fleet owns a user's calls about machines: runners, their claims on real
// paths, and the nodes of a cluster.
package fleet

import (
	"context"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Runners lists every runner.
func Runners(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Runner, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Runner, string, error) {
		page, err := conn.FleetService().ListRunners(ctx, &heddlev1.ListRunnersRequest{PageToken: token})
		return page.GetRunners(), page.GetNextPageToken(), err
	})
}

// Claims lists every claim.
func Claims(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Claim, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Claim, string, error) {
		page, err := conn.FleetService().ListClaims(ctx, &heddlev1.ListClaimsRequest{PageToken: token})
		return page.GetClaims(), page.GetNextPageToken(), err
	})
}

// ReleaseClaim frees a quarantined claim.
func ReleaseClaim(ctx context.Context, conn *caller.Conn, id string) (*heddlev1.Claim, error) {
	reply, err := conn.FleetService().ReleaseClaim(ctx, &heddlev1.ReleaseClaimRequest{Id: id})
	return reply.GetClaim(), err
}

// Drain stops giving a runner work, or with false starts again.
func Drain(ctx context.Context, conn *caller.Conn, name string, drained bool) (*heddlev1.Runner, error) {
	reply, err := conn.FleetService().DrainRunner(ctx, &heddlev1.DrainRunnerRequest{Name: name, Undrain: !drained})
	return reply.GetRunner(), err
}
