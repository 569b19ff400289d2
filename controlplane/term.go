package controlplane

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/api"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/backup"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/errand"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/controlplane/internal/sweep"
	"github.com/heddle-run/heddle/controlplane/internal/takeback"
	"github.com/heddle-run/heddle/controlplane/internal/traces"
	"github.com/heddle-run/heddle/controlplane/internal/trigger"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// term is a ledger and the handlers around it. A controller on its own has one
// for as long as it runs, and a node of a cluster one for each time that it leads.
type term struct {
	ledger    *ledger.Ledger
	loop      *loop.Loop
	services  *api.Services
	sweeper   *sweep.Sweeper
	takeBacks *takeback.Worker
	keeper    *trigger.Keeper
	notices   noticeOutbox
	publisher *publisher
	traces    *traces.Exporter
	// endRequests ends those to the bucket, which would keep handlers from returning.
	endRequests context.CancelFunc
}

// newTerm returns one whose requests to the bucket last no longer than ctx.
func (s *Server) newTerm(ctx context.Context) (_ *term, err error) {
	requests, endRequests := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			endRequests()
		}
	}()
	itsLoop := loop.New()
	blobs, liveLogs, err := s.blobs.forTerm(requests, itsLoop)
	if err != nil {
		return nil, err
	}
	stored, err := admit.LoadLedger(s.store, blobs)
	if err != nil {
		return nil, err
	}
	joined := func(r *record.Runner) bool { return r.GetHello().GetOnlyRun() == "" }
	if s.config.onLaptop() && len(stored.Runs) > 0 && slices.ContainsFunc(stored.Fleet.Runners, joined) {
		// Its runners could not reach us, and their attempts would be called lost.
		return nil, fmt.Errorf("%s belongs to a deployed controller with unfinished runs; "+
			"start it with `heddle controller`", s.config.Dir)
	}
	config := ledger.Config{
		LostAfter:    s.config.LostAfter,
		Laptop:       s.config.onLaptop(),
		MachineSlots: host.DefaultSlots(),
		Notify:       s.hook != nil,
		NewAttemptID: newAttemptID,
	}
	parts := s.partsAround(itsLoop, blobs, liveLogs)
	exporter := &traces.Exporter{Loop: itsLoop, Store: s.store, Runs: parts.Runs, Logger: parts.Logger}
	if s.config.onLaptop() {
		exporter.Rested = s.config.Laptop.Reconsider
	}
	parts.Admitter.Trace = exporter.Begin
	return &term{
		traces:    exporter,
		ledger:    ledger.New(config, stored, time.Now()),
		loop:      itsLoop,
		services:  api.New(parts),
		sweeper:   parts.Sweeper,
		keeper:    parts.Keeper,
		notices:   noticeOutbox{loop: itsLoop, store: s.store, runs: parts.Runs},
		takeBacks: &takeback.Worker{Loop: itsLoop, Store: s.store, Blobs: parts.Blobs, Logger: parts.Logger},
		publisher: &publisher{
			live:     parts.Live,
			streams:  parts.Streams,
			calls:    &auth.Streams{},
			journals: parts.Journals,
			outputs:  parts.Outputs,
			guard:    parts.Blobs.Guard,
			logs:     liveLogs,
			examiner: parts.Examiner,
			laptop:   parts.Laptop,
			logger:   parts.Logger,
		},
		endRequests: endRequests,
	}, nil
}

// partsAround builds what works beside a term's loop.
func (s *Server) partsAround(itsLoop *loop.Loop, blobs content.Store, liveLogs logs.Live) api.Parts {
	logger := s.config.Logger
	guarded := content.Blobs{Store: blobs, Guard: gc.NewGuard()}
	live := query.NewLive(itsLoop)
	runs := query.NewRuns(itsLoop, s.store, live, guarded)
	admitter := &admit.Admitter{
		Loop: itsLoop, Store: s.store, Blobs: guarded, Runs: runs, Logger: logger, Laptop: s.config.onLaptop(),
	}
	open := &streams.Registry{}
	errands := errand.NewDesk(itsLoop, open)
	return api.Parts{
		Loop:   itsLoop,
		Store:  s.store,
		Blobs:  guarded,
		Logs:   liveLogs,
		Logger: logger,

		Runs:     runs,
		Live:     live,
		Admitter: admitter,
		Examiner: evidence.New(s.store, live, guarded, logger),
		Sweeper: &sweep.Sweeper{
			Loop: itsLoop, Store: s.store, Blobs: blobs, Guard: guarded.Guard, Logs: liveLogs, Logger: logger,
			Retention: s.retention(), CertificateLifetime: s.config.CertificateLifetime, Laptop: s.config.onLaptop(),
		},
		Backups: &backup.Source{
			Loop: itsLoop, Store: s.store, Blobs: blobs, Guard: guarded.Guard, Logs: liveLogs, Logger: logger,
			AuthorityFile: filepath.Join(s.config.Dir, authorityFile), HasAuthority: s.authority != nil,
		},
		Keeper: trigger.NewKeeper(trigger.Parts{
			Loop: itsLoop, Admitter: admitter, Runs: runs, Errands: errands,
			Poll: s.config.Poll, Logger: logger,
		}),
		Errands: errands,

		Streams:  open,
		Journals: &wake.Hub{},
		Outputs:  &wake.Hub{},

		Authority:           s.authority,
		Addresses:           s.addresses,
		Node:                s.node,
		BlobLocation:        s.config.Blobs,
		LostAfter:           s.config.LostAfter,
		CertificateLifetime: s.config.CertificateLifetime,
		Page:                api.Page{URL: s.config.PageURL, SessionLifetime: s.config.SessionLifetime},
		Laptop:              s.config.onLaptop(),
	}
}

// serveTerm returns when ctx ends or a commit fails.
func (s *Server) serveTerm(ctx context.Context, t *term, listeners cluster.Listeners, commit loop.Commit) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, t.endRequests)
	s.current.Store(t.loop)
	defer s.current.Store(nil)
	t.traces.Start(ctx)
	defer t.traces.Wait()
	noticed := make(chan struct{}, 1)
	group.Go(func() error {
		return t.loop.Run(ctx, t.ledger, s.timed(commit), func(output ledger.Output) {
			t.publisher.publish(output)
			s.metrics.Observe(output)
			t.traces.Notify(output)
			for _, request := range output.TakeBacks {
				group.Go(func() error {
					t.takeBacks.Answer(ctx, request)
					return nil
				})
			}
			if len(output.Finished) > 0 && s.config.onLaptop() {
				s.config.Laptop.Reconsider()
			}
			if output.Noticed {
				wake.Signal(noticed)
			}
		})
	})
	group.Go(func() error { return s.serveListeners(ctx, listeners, t.publisher.calls, t.services.NewServer) })
	if s.hook != nil {
		group.Go(func() error {
			s.hook.Run(ctx, t.notices, noticed, s.config.Logger, s.metrics.Undelivered)
			return nil
		})
	}
	if !s.config.onLaptop() {
		group.Go(func() error {
			t.keeper.Run(ctx)
			return nil
		})
	}
	group.Go(func() error {
		s.applyRetention(ctx, t)
		leave()
		return nil
	})
	return group.Wait()
}

func (s *Server) timed(commit loop.Commit) loop.Commit {
	return func(change *record.Change) error {
		began := time.Now()
		err := commit(change)
		if change != nil && err == nil {
			s.metrics.Committed(time.Since(began))
		}
		return err
	}
}

// serveListeners gives each listener a server that knows who comes in there, until ctx ends.
func (s *Server) serveListeners(
	ctx context.Context,
	listeners cluster.Listeners,
	calls *auth.Streams,
	newServer func(...grpc.ServerOption) *grpc.Server,
) error {
	group, ctx := errgroup.WithContext(ctx)
	serve := func(listener net.Listener, identify auth.Identify, options ...grpc.ServerOption) {
		server := newServer(slices.Concat(options, link.ServerOptions(), auth.Guard(identify, calls))...)
		if s.config.onLaptop() {
			listener = s.config.Laptop.Count(listener)
		}
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
		group.Go(func() error {
			<-ctx.Done()
			server.Stop()
			return nil
		})
	}
	if listeners.Network != nil {
		serve(listeners.Network, auth.ByCertificate(s.store), grpc.Creds(credentials.NewTLS(s.tls)))
	}
	if listeners.Admin != nil {
		name := "admin"
		if owner, err := user.Current(); err == nil {
			name = owner.Username
		}
		serve(listeners.Admin, auth.BySocket(s.store, name))
	}
	return group.Wait()
}

// commitAlone is the loop's Commit where nobody else could be in charge.
func (s *Server) commitAlone(change *record.Change) error {
	if change == nil {
		return nil
	}
	return s.store.Commit(change)
}

func newAttemptID() string {
	var id [10]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}
