package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/metrics"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/webhook"
	"github.com/heddle-run/heddle/internal/wire/pki"
)

// What a controller keeps in its folder.
const (
	databaseFile  = "ledger.db"
	authorityFile = "authority.pem"
)

// Server is a controller that holds its folder and its addresses. It serves once.
type Server struct {
	config    Config
	store     *store.Store
	blobs     *storage
	listeners cluster.Listeners
	// These are set if it listens on an address.
	authority *pki.Authority
	tls       *tls.Config
	addresses []string

	// node is set in a cluster, and only otherwise.
	node *cluster.Node
	only *term
	// current is the loop of the term that is being served, if any is.
	current atomic.Pointer[loop.Loop]

	scrapes net.Listener
	metrics *metrics.Metrics
	hook    *webhook.Hook
}

// Open takes the folder and starts listening. ctx bounds only the opening, which
// may join a cluster or move blobs into a bucket. The caller must then call
// [Server.Serve] or [Server.Close].
func Open(ctx context.Context, config Config) (*Server, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	dir := s.config.Dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the controller's folder: %w", err)
	}
	if s.store, err = store.Open(filepath.Join(dir, databaseFile), s.describe()); err != nil {
		return err
	}
	if s.config.Listen != "" {
		if err := s.listenTCP(); err != nil {
			return err
		}
	}
	member, founds, err := s.findMembership(ctx)
	if err != nil {
		return err
	}
	if member != nil {
		s.config.Blobs = cmp.Or(s.config.Blobs, member.Blobs)
		if path.Clean(s.config.Blobs) != path.Clean(member.Blobs) {
			return fmt.Errorf("%w: this node's cluster has its blobs in %s; leave out --blobs", ErrConfig, member.Blobs)
		}
	}
	for _, step := range []struct {
		applies bool
		do      func() error
	}{
		{true, func() (err error) {
			s.blobs, err = openStorage(ctx, s.config, s.store, member == nil || founds)
			return err
		}},
		{s.config.Listen != "", s.openAuthority},
		{s.config.Webhook != "", s.openWebhook},
		{s.config.Metrics != "", s.listenForScrapes},
		{member != nil, func() error { return s.openNode(member, founds) }},
		{member == nil, func() (err error) { s.only, err = s.newTerm(context.WithoutCancel(ctx)); return err }},
		{s.config.Socket != "", s.listenSocket},
	} {
		if step.applies {
			if err := step.do(); err != nil {
				return err
			}
		}
	}
	return nil
}

// describe names this process to a second controller that finds the folder taken.
func (s *Server) describe() string {
	host, _ := os.Hostname()
	kind := "the controller"
	if s.config.onLaptop() {
		kind = "the controller that was started for this machine's own runs"
	}
	return fmt.Sprintf("%s (process %d on %s, since %s)", kind, os.Getpid(), host, time.Now().Format(time.RFC3339))
}

func (s *Server) listenTCP() (err error) {
	if s.listeners.Network, err = net.Listen("tcp", withPort(s.config.Listen, defaultPort)); err != nil {
		return fmt.Errorf("%w: %w; choose another address with --listen", ErrConfig, err)
	}
	s.addresses, err = advertised(s.config.Advertise, s.listeners.Network.Addr().(*net.TCPAddr))
	return err
}

func (s *Server) openAuthority() (err error) {
	if s.authority, err = pki.OpenAuthority(filepath.Join(s.config.Dir, authorityFile), time.Now()); err == nil {
		s.tls, err = s.authority.ServerTLS()
	}
	return err
}

func (s *Server) listenSocket() error {
	// The database lock is ours, so a socket that is there is a dead controller's.
	if err := os.Remove(s.config.Socket); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.config.Socket})
	if err != nil {
		return fmt.Errorf("open the admin's socket: %w", err)
	}
	if s.listeners.Admin, err = auth.WithoutTasks(socket); err != nil {
		return errors.Join(err, socket.Close())
	}
	return os.Chmod(s.config.Socket, 0o600)
}

// Addresses returns where runners and clients can reach the controller, with the
// port that it got. There are none without [Config.Listen].
func (s *Server) Addresses() []string { return slices.Clone(s.addresses) }

// Serve runs the controller until ctx ends, and then closes it and returns nil.
// If its disk fails, it closes it too and returns why. Stopping interrupts no
// attempt: runners hold their results and dial again.
func (s *Server) Serve(ctx context.Context) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	group, ctx := errgroup.WithContext(ctx)
	if s.scrapes != nil {
		group.Go(func() error { return s.serveScrapes(ctx) })
	}
	group.Go(func() error {
		defer leave()
		if s.node != nil {
			return s.serveAsNode(ctx)
		}
		return s.serveTerm(ctx, s.only, s.listeners, s.commitAlone)
	})
	return errors.Join(group.Wait(), s.Close())
}

// Close releases the folder and the addresses of a Server that is not serving.
// Closing it again does no harm.
func (s *Server) Close() error {
	for _, listener := range []net.Listener{s.listeners.Network, s.listeners.Admin, s.scrapes} {
		if listener != nil {
			listener.Close()
		}
	}
	var errs []error
	if s.node != nil {
		errs = append(errs, s.node.Close())
	}
	if s.blobs != nil {
		errs = append(errs, s.blobs.Close())
	}
	if s.store != nil {
		errs = append(errs, s.store.Close())
	}
	s.node = nil
	s.blobs = nil
	s.store = nil
	return errors.Join(errs...)
}
