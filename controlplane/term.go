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

	"github.com/heddle-run/heddle/controlplane/internal/api"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// term is a ledger and the handlers around it. A controller on its own has one
// for as long as it runs, and a node of a cluster one for each time that it leads.
type term struct {
	ledger *ledger.Ledger
	api    *api.API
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
	stored, err := api.LoadLedger(s.store, blobs)
	if err != nil {
		return nil, err
	}
	joined := func(r *record.Runner) bool { return r.GetHello().GetOnlyRun() == "" }
	if s.config.onLaptop() && len(stored.Runs) > 0 && slices.ContainsFunc(stored.Fleet.Runners, joined) {
		// Its runners could not reach us, and their attempts would be called lost.
		return nil, fmt.Errorf("%s belongs to a deployed controller with unfinished runs; start it with `heddle controller`", s.config.Dir)
	}
	return &term{
		endRequests: endRequests,
		ledger:      ledger.New(ledger.Config{LostAfter: s.config.LostAfter, Laptop: s.config.onLaptop(), Notify: s.hook != nil, NewAttemptID: newAttemptID}, stored, time.Now()),
		api: api.New(api.Parts{
			Loop: itsLoop, Store: s.store, Blobs: blobs, Logs: liveLogs,
			Authority: s.authority, Addresses: s.addresses, Node: s.node, BlobLocation: s.config.Blobs,
			AuthorityFile: filepath.Join(s.config.Dir, authorityFile), Retention: s.retention(),
			CertificateLifetime: s.config.CertificateLifetime, LostAfter: s.config.LostAfter, Laptop: s.config.onLaptop(), Logger: s.config.Logger,
		}),
	}, nil
}

// serveTerm returns when ctx ends or a commit fails.
func (s *Server) serveTerm(ctx context.Context, t *term, doors cluster.Doors, commit loop.Commit) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, t.endRequests)
	s.current.Store(t.api.Loop)
	defer s.current.Store(nil)
	noticed := make(chan struct{}, 1)
	group.Go(func() error {
		return t.api.Loop.Run(ctx, t.ledger, s.timed(commit), func(output ledger.Output) {
			t.api.Publish(output)
			s.metrics.Observe(output)
			if len(output.Finished) > 0 && s.config.onLaptop() {
				s.config.Laptop.Reconsider()
			}
			if output.Noticed {
				wake.Signal(noticed)
			}
		})
	})
	group.Go(func() error { return s.serveDoors(ctx, doors, &t.api.Calls, t.api.NewServer) })
	if s.hook != nil {
		group.Go(func() error {
			s.hook.Run(ctx, t.api, noticed, s.config.Logger, s.metrics.Undelivered)
			return nil
		})
	}
	group.Go(func() error {
		s.keepHouse(ctx, t.api)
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

// serveDoors gives each door a server that knows who comes in there, until ctx ends.
func (s *Server) serveDoors(ctx context.Context, doors cluster.Doors, calls *auth.Streams, newServer func(...grpc.ServerOption) *grpc.Server) error {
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
	if doors.Network != nil {
		serve(doors.Network, auth.ByCertificate(s.store), grpc.Creds(credentials.NewTLS(s.tls)))
	}
	if doors.Admin != nil {
		name := "admin"
		if owner, err := user.Current(); err == nil {
			name = owner.Username
		}
		serve(doors.Admin, auth.AsAdmin(name))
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
