package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/api"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file is how a controller becomes, and stays, a node of a cluster.

// What a node keeps in the controller's folder.
const (
	clusterDir = "cluster"
	// nodeFile is written last. With it, the folder is a node's for good.
	nodeFile = "cluster/node.json"
	// joinFile has the certificate with which the node joins, until it votes.
	joinFile = "cluster/join.json"
)

const (
	joinPatience = 15 * time.Second
	joinPause    = 250 * time.Millisecond
	// blobPatience is how long a new leader tries the blob store before it hands over.
	blobPatience = 10 * time.Second
)

// membership is what nodeFile holds.
type membership struct {
	cluster.Peer
	// Blobs is the cluster's blob store.
	Blobs string `json:"blobs"`
}

// readMembership returns nil for a controller that is on its own.
func readMembership(dir string) (*membership, error) {
	data, err := os.ReadFile(filepath.Join(dir, nodeFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	m := &membership{}
	if err == nil {
		err = json.Unmarshal(data, m)
	}
	if err != nil {
		return nil, fmt.Errorf("read which node of its cluster %s belongs to: %w", dir, err)
	}
	return m, nil
}

func (m *membership) save(dir string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, nodeFile), data, 0o600)
}

// ownAddresses leaves out the loopback address that is guessed for members on this host.
func (s *Server) ownAddresses() []string {
	if len(s.config.Advertise) == 0 && s.listeners.Network.Addr().(*net.TCPAddr).IP.IsUnspecified() &&
		len(s.addresses) > 1 {
		return s.addresses[1:]
	}
	return s.addresses
}

// findMembership returns the node that this controller is or is to be, if any.
// To join, it fetches the cluster's authority.
func (s *Server) findMembership(ctx context.Context) (_ *membership, founds bool, err error) {
	m, err := readMembership(s.config.Dir)
	switch {
	case err != nil || m == nil && !s.config.Cluster && s.config.JoinToken == "":
		return nil, false, err
	case s.listeners.Network == nil:
		return nil, false, fmt.Errorf("%w: %s belongs to a node of a cluster; start it with `heddle controller`",
			ErrConfig, s.config.Dir)
	case m != nil && !slices.ContainsFunc(s.addresses, func(address string) bool {
		return slices.Contains(m.Addresses, address)
	}):
		return nil, false, fmt.Errorf("%w: its cluster knows node %s at %s; "+
			"give it that address with --listen and --advertise, "+
			"or take it out with `heddle cluster remove` and join it again with an empty folder",
			ErrConfig, m.Name, strings.Join(m.Addresses, ", "))
	case m != nil:
		return m, false, nil
	case s.config.JoinToken != "":
		m, err = s.enrol(ctx)
		return m, false, err
	case s.config.Blobs == "":
		return nil, false, fmt.Errorf("%w: a cluster needs --blobs s3://BUCKET/PREFIX, "+
			"since raft carries only the records, and the next leader must find the files and logs that they name",
			ErrConfig)
	}
	return &membership{
		Peer: cluster.Peer{Name: cmp.Or(s.config.Name, host.Name()), Addresses: s.ownAddresses()}, Blobs: s.config.Blobs,
	}, true, nil
}

func (s *Server) enrol(ctx context.Context) (*membership, error) {
	if revision, err := s.store.Revision(); err != nil || revision > 0 {
		return nil, cmp.Or(err, fmt.Errorf("%w: %s has a history of its own, which joining would lose; "+
			"use an empty HEDDLE_HOME, or make this the first node with --cluster", ErrConfig, s.config.Dir))
	}
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	m := &membership{Peer: cluster.Peer{Name: cmp.Or(s.config.Name, host.Name()), Addresses: s.ownAddresses()}}
	identity, err := link.Join(ctx, link.JoinRequest{
		Token: s.config.JoinToken, DefaultName: m.Name, Controller: true, File: filepath.Join(s.config.Dir, joinFile),
	})
	if err != nil {
		return nil, err
	}
	conn, err := identity.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	fleet := heddlev1.NewFleetServiceClient(conn)
	nodes, err := fleet.GetCluster(ctx, &heddlev1.GetClusterRequest{})
	if err != nil {
		return nil, err
	}
	for _, node := range nodes.GetMembers() {
		// A node that has lost its disk has forgotten its votes, and must not vote again as itself.
		if node.GetName() == s.config.Name || slices.Equal(node.GetAddresses(), m.Addresses) {
			return nil, fmt.Errorf("%w: the cluster has a node %[2]s at %[3]s already; "+
				"if this replaces it, run `heddle cluster remove %[2]s` first",
				ErrConfig, node.GetName(), node.GetAddress())
		}
		if node.GetName() == m.Name {
			m.Name += "-" + strings.ToLower(rand.Text()[:4])
		}
	}
	shared, err := fleet.GetClusterAuthority(ctx, &heddlev1.GetClusterAuthorityRequest{})
	if err != nil {
		return nil, err
	}
	m.Blobs = shared.GetBlobs()
	if err := disk.WriteFile(filepath.Join(s.config.Dir, authorityFile), shared.GetAuthority(), 0o600); err != nil {
		return nil, err
	}
	return m, m.save(s.config.Dir)
}

func (s *Server) openNode(m *membership, founds bool) (err error) {
	s.node, err = cluster.Open(cluster.Config{
		Dir:       filepath.Join(s.config.Dir, clusterDir),
		Self:      m.Peer,
		Store:     s.store,
		Authority: s.authority,
		Logger:    s.config.Logger,
	})
	if err != nil || !founds {
		return err
	}
	if err := s.node.Found(); err != nil {
		return err
	}
	return m.save(s.config.Dir)
}

func (s *Server) serveAsNode(ctx context.Context) error {
	return s.node.Run(ctx, s.listeners, cluster.Role{
		Lead: func(ctx context.Context, listeners cluster.Listeners) error {
			t, err := s.awaitTerm(ctx)
			if t == nil {
				return err
			}
			return s.serveTerm(ctx, t, listeners, s.node.Term(ctx).Commit)
		},
		StandIn: func(ctx context.Context, listeners cluster.Listeners) error {
			return s.serveListeners(ctx, listeners, &auth.Streams{}, func(options ...grpc.ServerOption) *grpc.Server {
				return api.NewStandIn(s.node, options...)
			})
		},
		Join: s.askForVote,
	})
}

// awaitTerm gives up on a blob store that stays away, since another node may
// reach it. It returns neither a term nor an error once ctx has ended.
func (s *Server) awaitTerm(ctx context.Context) (*term, error) {
	for began := time.Now(); ; {
		t, err := s.newTerm(ctx)
		if ctx.Err() != nil {
			return nil, nil
		}
		if !errors.Is(err, blob.ErrUnavailable) || time.Since(began) > blobPatience {
			return t, err
		}
		s.config.Logger.Warn("cannot lead yet", "error", err)
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(time.Second):
		}
	}
}

// askForVote finishes a join, unless an earlier start has.
func (s *Server) askForVote(ctx context.Context) error {
	file := filepath.Join(s.config.Dir, joinFile)
	identity, err := link.Load(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	conn, err := identity.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	for !s.node.Votes() {
		_, err := heddlev1.NewFleetServiceClient(conn).AddNode(ctx, &heddlev1.AddNodeRequest{
			Name: s.node.Self.Name, Addresses: s.node.Self.Addresses,
		})
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(joinPause):
		}
		if err == nil {
			break
		}
		if status.Code(err) != codes.Unavailable && !s.node.Votes() {
			return s.abandonJoin(err)
		}
	}
	s.config.Logger.Info("joined the cluster", "name", s.node.Self.Name)
	return os.Remove(file)
}

// abandonJoin lets a node that the cluster never took in try again with another
// name or address, and the same token. It keeps no copy of the cluster's key.
func (s *Server) abandonJoin(cause error) error {
	if revision, err := s.store.Revision(); err == nil && revision == 0 {
		cause = errors.Join(cause, os.Remove(filepath.Join(s.config.Dir, nodeFile)),
			os.Remove(filepath.Join(s.config.Dir, authorityFile)))
	}
	return fmt.Errorf("join the cluster: %w", cause)
}

// RecoverCluster makes the stopped node in dir a cluster of one, and returns its
// name. It is for when the majority of the cluster is lost for good: what had not
// reached this node is lost too, and no other node may run again with its present
// folder. It refuses while it can reach one.
func RecoverCluster(ctx context.Context, dir string) (name string, err error) {
	m, err := readMembership(dir)
	if m == nil {
		return "", cmp.Or(err, fmt.Errorf("%w: %s is not the folder of a cluster's node", ErrConfig, dir))
	}
	db, err := store.Open(filepath.Join(dir, databaseFile), "a recovery")
	if err != nil {
		return "", err
	}
	defer db.Close()
	authority, err := pki.OpenAuthority(filepath.Join(dir, authorityFile), time.Now())
	if err != nil {
		return "", err
	}
	node, err := cluster.Open(cluster.Config{
		Dir: filepath.Join(dir, clusterDir), Self: m.Peer, Store: db, Authority: authority, Logger: hclog.NewNullLogger(),
	})
	if err != nil {
		return "", err
	}
	running, err := node.FindRunning(ctx)
	if running != nil {
		err = fmt.Errorf("%w: node %s still runs at %s, and two clusters would collect each other's blobs; "+
			"stop every other node first, or join this one again with an empty folder",
			ErrConfig, running.Name, strings.Join(running.Addresses, ", "))
	} else if err = cmp.Or(err, ctx.Err()); err == nil { // A search that was given up proves nothing.
		err = node.Found()
	}
	return m.Name, errors.Join(err, node.Close())
}
