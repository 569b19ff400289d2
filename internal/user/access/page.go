package access

import (
	"context"
	"crypto/rand"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// askAgainAfter is the pause between two looks at a session, once a watch on it has broken.
const askAgainAfter = 100 * time.Millisecond

// CreateLink makes a link to the team's page: for the caller, or for the member that an admin names.
// With a kind, that is somebody who has not joined.
func CreateLink(
	ctx context.Context, conn *caller.Conn, member string, kind heddlev1.CallerKind,
) (*heddlev1.CreateLinkResponse, error) {
	return conn.FleetService().CreateLink(ctx, &heddlev1.CreateLinkRequest{
		Secret: rand.Text(), Member: caller.Text(member), Kind: kind,
	})
}

// AwaitSignOut returns once the session that ctx carries has ended, or ctx has.
func AwaitSignOut(ctx context.Context, conn *caller.Conn) {
	for ctx.Err() == nil {
		controller, err := conn.FleetService().GetController(ctx, &heddlev1.GetControllerRequest{})
		if errcode.Of(err) == errcode.SignedOut {
			return
		}
		if err == nil && awaitCut(ctx, conn, controller.GetSessionLeft().AsDuration()) {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(askAgainAfter):
		}
	}
}

// awaitCut holds a stream open, since the controller cuts those of a session that it ends.
// It reports whether the stream had opened.
func awaitCut(ctx context.Context, conn *caller.Conn, limit time.Duration) (opened bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stream, err := healthv1.NewHealthClient(conn.BareWire()).Watch(ctx, &healthv1.HealthCheckRequest{})
	for err == nil {
		_, err = stream.Recv()
		opened = opened || err == nil
	}
	return opened
}
