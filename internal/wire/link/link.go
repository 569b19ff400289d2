// Package link owns how Heddle's parts connect: the settings that both ends of
// a connection must share, and a member's identity.
package link

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const (
	// Protocol is the version of the runner's stream.
	Protocol uint32 = 1
	// InlineLimit is the size up to which a log or an answer travels inside a result.
	InlineLimit = 4096
	// EnclosedLimit is the size up to which all the blobs of a result do.
	EnclosedLimit = 64 << 10

	// maxMessage leaves room for the largest single item: a result with every
	// artifact receipt, or a lease with the longest prompt.
	maxMessage = 32 << 20
	// maxOpenCalls is for one connection. A client's further calls wait on its own side.
	maxOpenCalls = 1024

	// window is how much of a stream may be under way. It is fixed, because gRPC
	// would otherwise measure the link with a ping after nearly every message.
	window = 4 << 20

	// A server hangs up on a client that pings more often than it allows, so
	// the two are set together.
	pingEvery    = 10 * time.Second
	pingAtMost   = 5 * time.Second
	pingPatience = 10 * time.Second
)

// ServerOptions returns the controller's half of the shared settings.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.ForceServerCodecV2(newRequestCodec()),
		grpc.MaxConcurrentStreams(maxOpenCalls),
		// TLS has a buffer already, and a large one here would be paid for each runner.
		grpc.ReadBufferSize(2 << 10),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(2 * window),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingPatience}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAtMost, PermitWithoutStream: true}),
	}
}

func dialOptions(more ...grpc.DialOption) []grpc.DialOption {
	return append(more,
		// The address book decides about a proxy.
		grpc.WithNoProxy(),
		// An open connection is what keeps a laptop's controller alive.
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(2*window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{
			Time: pingEvery, Timeout: pingPatience, PermitWithoutStream: true,
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
	)
}

// DialSocket connects to a controller's Unix socket, whose file permission is
// its only guard.
func DialSocket(path string, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///controller", dialOptions(append(more,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}),
	)...)...)
}

// NewRunID returns a random id. Whoever chooses it before submitting can repeat that call.
func NewRunID() string {
	var id [6]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}
