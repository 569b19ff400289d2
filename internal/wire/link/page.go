package link

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// sessionHeader is on every call of the team's page. It is binary, since it holds what a browser sent.
const sessionHeader = "heddle-session-bin"

type sessionKey struct{}

// WithSession makes the calls of a page's connection those of a person who has signed in.
func WithSession(ctx context.Context, session string) context.Context {
	return context.WithValue(ctx, sessionKey{}, session)
}

// SessionOf returns the session of an incoming call, and reports whether the page made it.
func SessionOf(ctx context.Context) (session string, fromPage bool) {
	values := metadata.ValueFromIncomingContext(ctx, sessionHeader)
	if len(values) == 0 {
		return "", false
	}
	return values[0], true
}

// AsPage marks every call of a connection to the socket as the page's, so that none can have
// the admin's rights by an oversight.
func AsPage() grpc.DialOption { return grpc.WithPerRPCCredentials(pageCredentials{}) }

type pageCredentials struct{}

func (pageCredentials) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	session, _ := ctx.Value(sessionKey{}).(string)
	return map[string]string{sessionHeader: session}, nil
}

func (pageCredentials) RequireTransportSecurity() bool { return false }
