// Package api owns the gRPC handlers, and nothing else: one type for each service.
// They check input, hand the work to the package that owns it, and enter the loop
// only to decide.
package api

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/backup"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/errand"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/controlplane/internal/sweep"
	"github.com/heddle-run/heddle/controlplane/internal/trigger"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Parts are what the services are made from. Each keeps only those that it uses.
type Parts struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Blobs
	Logs   logs.Live
	Logger hclog.Logger

	Runs     *query.Runs
	Live     *query.Live
	Admitter *admit.Admitter
	Examiner *evidence.Examiner
	Sweeper  *sweep.Sweeper
	Backups  *backup.Source
	Keeper   *trigger.Keeper
	Errands  *errand.Desk

	Streams *streams.Registry
	// Journals wakes by run id, and Outputs by attempt id.
	Journals, Outputs *wake.Hub

	// Authority is nil, and Addresses empty, when nobody can join.
	Authority *pki.Authority
	Addresses []string
	// Node is nil for a controller on its own.
	Node *cluster.Node
	// BlobLocation is empty for blobs on the local disk.
	BlobLocation        string
	LostAfter           time.Duration
	CertificateLifetime time.Duration
	Page                Page
	Laptop              bool
}

// Services are the handlers of one term. Several servers may share them.
type Services struct {
	run      *runService
	blob     *blobService
	runner   *runnerService
	fleet    *fleetService
	roster   *rosterService
	skill    *skillService
	task     *taskService
	storage  *storageService
	trigger  *triggerService
	spending *spendingService

	limit  *callLimit
	logger hclog.Logger
}

// New returns the handlers.
func New(p Parts) *Services {
	results := admit.Results{Examiner: p.Examiner, Admitter: p.Admitter, Live: p.Live}
	admin := admin{loop: p.Loop, logger: p.Logger}
	uploads := uploads{loop: p.Loop, guard: p.Blobs.Guard}
	addresses := addresses{node: p.Node, own: p.Addresses}
	return &Services{
		run: &runService{
			loop:     p.Loop,
			store:    p.Store,
			runs:     p.Runs,
			admitter: p.Admitter,
			errands:  p.Errands,
			uploads:  uploads,
			blobs:    p.Blobs,
			logs:     p.Logs,
			journals: p.Journals,
			outputs:  p.Outputs,
		},
		blob: &blobService{
			runs:     p.Runs,
			live:     p.Live,
			examiner: p.Examiner,
			uploads:  uploads,
			blobs:    p.Blobs,
			logger:   p.Logger,
		},
		runner: &runnerService{
			results:   results,
			loop:      p.Loop,
			store:     p.Store,
			runs:      p.Runs,
			live:      p.Live,
			examiner:  p.Examiner,
			guard:     p.Blobs.Guard,
			logs:      p.Logs,
			outputs:   p.Outputs,
			streams:   p.Streams,
			addresses: addresses,
			lostAfter: p.LostAfter,
			logger:    p.Logger,
		},
		fleet: &fleetService{
			loop:                p.Loop,
			store:               p.Store,
			admin:               admin,
			streams:             p.Streams,
			enrolments:          auth.NewThrottle(),
			authority:           p.Authority,
			certificateLifetime: p.CertificateLifetime,
			page:                p.Page,
			node:                p.Node,
			addresses:           addresses,
			blobLocation:        p.BlobLocation,
			laptop:              p.Laptop,
			logger:              p.Logger,
		},
		roster: &rosterService{
			loop:  p.Loop,
			admin: admin,
		},
		skill: &skillService{
			loop:    p.Loop,
			admin:   admin,
			live:    p.Live,
			uploads: uploads,
			blobs:   p.Blobs,
		},
		task: &taskService{
			live:    p.Live,
			loop:    p.Loop,
			runs:    p.Runs,
			results: results,
			guard:   p.Blobs.Guard,
		},
		storage: &storageService{
			sweeper: p.Sweeper,
			backups: p.Backups,
		},
		trigger: &triggerService{
			loop:   p.Loop,
			admin:  admin,
			keeper: p.Keeper,
			laptop: p.Laptop,
		},
		spending: &spendingService{
			loop:  p.Loop,
			store: p.Store,
			admin: admin,
		},
		limit:  &callLimit{},
		logger: p.Logger,
	}
}

// NewServer returns a gRPC server with every service on it.
func (s *Services) NewServer(options ...grpc.ServerOption) *grpc.Server {
	unary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		reply, err := next(ctx, req)
		return reply, toStatus(s.logger, err)
	}
	streaming := func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		return toStatus(s.logger, next(server, stream))
	}
	server := grpc.NewServer(append(options,
		grpc.ChainUnaryInterceptor(unary, s.limit.intercept),
		grpc.ChainStreamInterceptor(streaming),
		// The store is closed after the server, and no handler may outlive it.
		grpc.WaitForHandlers(true),
	)...)
	heddlev1.RegisterRunServiceServer(server, s.run)
	heddlev1.RegisterBlobServiceServer(server, s.blob)
	heddlev1.RegisterRunnerServiceServer(server, s.runner)
	heddlev1.RegisterFleetServiceServer(server, s.fleet)
	heddlev1.RegisterRosterServiceServer(server, s.roster)
	heddlev1.RegisterSkillServiceServer(server, s.skill)
	heddlev1.RegisterTaskServiceServer(server, s.task)
	heddlev1.RegisterStorageServiceServer(server, s.storage)
	heddlev1.RegisterTriggerServiceServer(server, s.trigger)
	heddlev1.RegisterSpendingServiceServer(server, s.spending)
	healthv1.RegisterHealthServer(server, health.NewServer())
	reflection.RegisterV1(server)
	return server
}
