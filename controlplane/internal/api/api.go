// Package api owns the gRPC handlers. They check input and do all slow work
// (blobs, plans, the store's listings) on their own goroutines, and enter the
// loop only to decide.
package api

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Parts are what the handlers work with.
type Parts struct {
	Loop  *loop.Loop
	Store *store.Store
	Blobs BlobStore
	Logs  LiveLogs
	// Authority is nil, and Addresses empty, when nobody can join.
	Authority *pki.Authority
	Addresses []string
	// Node is nil for a controller on its own.
	Node *cluster.Node
	// BlobLocation is empty for blobs on the local disk.
	BlobLocation string
	// Retention is how long finished runs are kept, or zero for ever.
	Retention           time.Duration
	AuthorityFile       string
	LostAfter           time.Duration
	CertificateLifetime time.Duration
	Laptop              bool
	Logger              hclog.Logger
}

// API serves every service.
type API struct {
	heddlev1.UnimplementedRunServiceServer
	heddlev1.UnimplementedBlobServiceServer
	heddlev1.UnimplementedRunnerServiceServer
	heddlev1.UnimplementedFleetServiceServer
	heddlev1.UnimplementedRosterServiceServer
	heddlev1.UnimplementedSkillServiceServer
	heddlev1.UnimplementedTaskServiceServer
	heddlev1.UnimplementedStorageServiceServer
	Parts

	// blobs is Blobs for every handler but those that copy and sweep it.
	blobs guardedBlobs
	guard *gc.Guard

	// Calls are the open streams of all members, and streams those of runners.
	Calls      auth.Streams
	streams    streams.Registry
	enrolments *auth.Throttle
	turns      turns
	// journals wakes by run id, and outputs by attempt id.
	journals, outputs wake.Hub
	// finishedWork has the plans of finished runs that were read lately, by digest.
	finishedWork *lru.Cache[string, *ledger.Work]
	// heads has the trees of running snapshot runs, by run id.
	heads     *lru.Cache[string, *head]
	libraries libraryCache
}

// New returns the handlers.
func New(parts Parts) *API {
	// lru.New fails only for a size below one.
	finishedWork, _ := lru.New[string, *ledger.Work](4)
	heads, _ := lru.New[string, *head](256)
	guard := gc.NewGuard()
	return &API{Parts: parts, guard: guard, blobs: guardedBlobs{parts.Blobs, guard}, enrolments: auth.NewThrottle(), finishedWork: finishedWork, heads: heads}
}

// NewServer returns a gRPC server with every service on it.
func (a *API) NewServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			reply, err := next(ctx, req)
			return reply, a.toStatus(err)
		}, a.turns.intercept),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return a.toStatus(next(server, stream))
		}),
		// The store is closed after the server, and no handler may outlive it.
		grpc.WaitForHandlers(true),
	)...)
	heddlev1.RegisterRunServiceServer(server, a)
	heddlev1.RegisterBlobServiceServer(server, a)
	heddlev1.RegisterRunnerServiceServer(server, a)
	heddlev1.RegisterFleetServiceServer(server, a)
	heddlev1.RegisterRosterServiceServer(server, a)
	heddlev1.RegisterSkillServiceServer(server, a)
	heddlev1.RegisterTaskServiceServer(server, a)
	heddlev1.RegisterStorageServiceServer(server, a)
	healthv1.RegisterHealthServer(server, health.NewServer())
	reflection.RegisterV1(server)
	return server
}

// decide runs a command that may refuse, and returns its answer once that is durable.
func decide[T any](a *API, command func(l *ledger.Ledger, now time.Time) (T, error)) (answer T, err error) {
	if stopped := a.Loop.Do(func(l *ledger.Ledger, now time.Time) { answer, err = command(l, now) }); stopped != nil {
		return answer, stopped
	}
	return answer, err
}

// read returns one answer from the store.
func read[T any](a *API, query func(store.Reader) (T, error)) (answer T, err error) {
	err = a.Store.View(func(r store.Reader) (err error) {
		answer, err = query(r)
		return err
	})
	return answer, err
}

// toStatus gives an error the code that tells a caller what to do about it.
func (a *API) toStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	code := codes.Internal
	switch {
	case errors.Is(err, refusal.ErrNotFound), errors.Is(err, store.ErrNotFound), errors.Is(err, blob.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, refusal.ErrDenied):
		code = codes.PermissionDenied
	case errors.Is(err, refusal.ErrBadToken):
		code = codes.Unauthenticated
	case errors.Is(err, refusal.ErrState):
		code = codes.FailedPrecondition
	case errors.Is(err, refusal.ErrConflict):
		code = codes.Aborted
	case errors.Is(err, loop.ErrStopped), errors.Is(err, blob.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, refusal.ErrExists):
		code = codes.AlreadyExists
	case errors.Is(err, refusal.ErrInvalid), errors.Is(err, blob.ErrTooLarge), errors.Is(err, logs.ErrTooLong):
		code = codes.InvalidArgument
	case errors.Is(err, refusal.ErrLost), errors.Is(err, store.ErrDamaged), errors.Is(err, blob.ErrDamaged):
		code = codes.DataLoss
	case disk.IsFull(err):
		code = codes.ResourceExhausted
	}
	if code == codes.Internal || code == codes.DataLoss || code == codes.ResourceExhausted {
		a.Logger.Error("a call failed", "error", err)
	}
	return status.Error(code, strings.ToValidUTF8(err.Error(), "\uFFFD"))
}
