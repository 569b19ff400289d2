// Package cluster owns what makes several controllers one: hashicorp/raft in
// front of the store, and the way of every connection to whichever of them leads.
// It knows Changes only as bytes to replicate.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/wire/pki"
)

const (
	// silence is how long a leader may be unheard. An election follows within
	// three times that, which leaves room for failover in five seconds.
	silence = 700 * time.Millisecond
	// peerPatience bounds one exchange with a peer.
	peerPatience = 10 * time.Second
	// trailingLogs is how far a node may fall behind and still do without a snapshot.
	trailingLogs = 4096
	// reloadPause is how long a leader that could not start its term waits to try again.
	reloadPause = time.Second
)

// ErrDeposed means that a Change may or may not have been committed, and that the
// ledger which decided it must be dropped.
var ErrDeposed = errors.New("this controller no longer leads")

// Config is what a node is made from.
type Config struct {
	// Dir holds its log and its snapshots.
	Dir       string
	Self      Peer
	Store     *store.Store
	Authority *pki.Authority
	Logger    hclog.Logger
}

// Node is one controller of a cluster.
type Node struct {
	Config
	logs      *raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore
	fsm       *fsm
	peers     *peerNetwork
	transport *raft.NetworkTransport
	raft      *raft.Raft
	router    router
	removed   atomic.Bool
}

// Open opens a node's files. It speaks to nobody before Run.
func Open(config Config) (_ *Node, err error) {
	n := &Node{Config: config, fsm: newFSM(config.Store)}
	if n.peers, err = newPeerNetwork(config.Authority, config.Self); err != nil {
		return nil, err
	}
	if n.snapshots, err = raft.NewFileSnapshotStoreWithLogger(config.Dir, 1, n.raftLogger()); err != nil {
		return nil, err
	}
	n.logs, err = raftboltdb.New(raftboltdb.Options{
		Path:        filepath.Join(config.Dir, "log.db"),
		BoltOptions: &bolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("open the cluster's log in %s: %w", config.Dir, err)
	}
	n.transport = raft.NewNetworkTransportWithLogger(n.peers, 3, peerPatience, n.raftLogger())
	return n, nil
}

// Close releases the files of a node that is not running.
func (n *Node) Close() error { return errors.Join(n.transport.Close(), n.logs.Close()) }

// raftLogger leaves out raft's account of each failed dial, which `heddle cluster` sums up.
func (n *Node) raftLogger() hclog.Logger {
	if n.Logger.IsDebug() {
		return n.Logger.Named("raft")
	}
	return hclog.NewNullLogger()
}

func (n *Node) settings() *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(n.Self.Name)
	c.Logger = n.raftLogger()
	c.TrailingLogs = trailingLogs
	c.HeartbeatTimeout = silence
	c.ElectionTimeout = silence
	c.LeaderLeaseTimeout = silence
	c.ShutdownOnRemove = false // It goes on to tell its callers that it has no leader.
	return c
}

// Found makes this node a cluster of one, with all that its store and its log
// hold. That becomes a snapshot, so that those who join get the history too.
func (n *Node) Found() error {
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(n.Self.Name), Address: n.Self.address()}}}
	err := raft.BootstrapCluster(n.settings(), n.logs, n.logs, n.snapshots, n.transport, alone)
	if err == nil || errors.Is(err, raft.ErrCantBootstrap) {
		err = raft.RecoverCluster(n.settings(), n.fsm, n.logs, n.logs, n.snapshots, n.transport, alone)
	}
	if err != nil {
		return fmt.Errorf("make %s a cluster of one: %w", n.Self.Name, err)
	}
	return nil
}

// Listeners are where a controller's callers come in.
type Listeners struct {
	// Network is for members, over TLS. Admin is the Unix socket, and may be nil.
	Network, Admin net.Listener
}

// Role is what the node does for the callers who reach it.
type Role struct {
	// Lead serves one term of leadership, until its context ends or it fails.
	Lead func(context.Context, Listeners) error
	// StandIn serves while no leader can be reached, until its context ends.
	StandIn func(context.Context, Listeners) error
	// Join, if set, is called once the node can be reached by its peers.
	Join func(context.Context) error
}

// Run takes part in the cluster until ctx ends, or this node's disk fails.
func (n *Node) Run(ctx context.Context, listeners Listeners, role Role) (err error) {
	cached, err := raft.NewLogCache(256, n.logs)
	if err != nil {
		return err
	}
	if n.raft, err = raft.NewRaft(n.settings(), n.fsm, cached, n.logs, n.snapshots, n.transport); err != nil {
		return fmt.Errorf("start the cluster's log in %s: %w", n.Dir, errors.Join(err, n.fsm.failure()))
	}
	// Raft needs its peers for a little longer than ctx, to hand over.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	group, running := errgroup.WithContext(running)
	n.router.start(n, listeners.Network.Addr())
	group.Go(func() error { return n.router.serve(running, listeners) })
	group.Go(func() error { return role.StandIn(running, n.router.standIn.listeners()) })
	group.Go(func() error { n.followLeaders(running); return nil })
	group.Go(func() error { n.watchForRemoval(running); return nil })
	group.Go(func() error { n.leadWhenElected(running, role.Lead); return nil })
	if role.Join != nil {
		group.Go(func() error { return role.Join(running) })
	}
	select {
	case <-ctx.Done():
		n.handOver()
	case <-n.fsm.failed:
	case <-running.Done():
	}
	stop()
	return errors.Join(n.raft.Shutdown().Error(), group.Wait(), n.fsm.failure())
}

// handOver spares the others an election's wait.
func (n *Node) handOver() {
	if n.Leads() && len(n.Peers()) > 1 {
		_ = n.raft.LeadershipTransfer().Error() // Failing that, they elect one.
	}
}

// followLeaders tells the router whenever the leader changes.
func (n *Node) followLeaders(ctx context.Context) {
	changes := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, changed := o.Data.(raft.LeaderObservation)
		return changed
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	for {
		address, name := n.raft.LeaderWithID()
		if n.router.setLeader(address) {
			n.Logger.Info("the leader has changed", "leader", string(name))
		}
		select {
		case <-ctx.Done():
			return
		case <-changes:
		}
	}
}

// leadWhenElected gives each term a context that ends with it.
func (n *Node) leadWhenElected(ctx context.Context, lead func(context.Context, Listeners) error) {
	for ctx.Err() == nil {
		var ended chan error
		term, depose := context.WithCancel(ctx)
		if n.Leads() {
			ended = make(chan error, 1)
			go func() { ended <- n.leadOneTerm(term, lead) }()
		}
		select {
		case <-ctx.Done():
		case <-n.raft.LeaderCh():
		case err := <-ended:
			ended = nil
			if err != nil && !errors.Is(err, ErrDeposed) {
				// Another node may not have the trouble, such as with the blob store.
				n.Logger.Error("cannot lead", "error", err)
				select {
				case <-ctx.Done():
				case <-time.After(reloadPause):
					n.handOver()
				}
			}
		}
		depose()
		if ended != nil {
			n.Logger.Debug("no longer leading", "error", <-ended)
		}
	}
}

func (n *Node) leadOneTerm(ctx context.Context, lead func(context.Context, Listeners) error) error {
	// The store must hold all that earlier leaders committed.
	if err := await(ctx, n.raft.Barrier(0)); err != nil {
		return fmt.Errorf("%w: %w", ErrDeposed, err)
	}
	serving := newHandoverSet(n.router.address)
	n.router.setServing(serving)
	defer n.router.setServing(nil)
	defer serving.close()
	return lead(ctx, serving.listeners())
}

// await does not outlast ctx, since raft may never answer a future once it has shut down.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Term commits Changes for as long as its context lasts.
type Term struct {
	node *Node
	ctx  context.Context
}

// Term returns what the loop of a term with this context commits to.
func (n *Node) Term(ctx context.Context) Term { return Term{n, ctx} }

// Commit returns nil once a majority has the Change, and this node's store too.
// With a nil Change it only makes sure that this node still leads.
func (t Term) Commit(change *record.Change) error {
	if change == nil {
		if err := await(t.ctx, t.node.raft.VerifyLeader()); err != nil {
			return fmt.Errorf("%w: %w", ErrDeposed, err)
		}
		return nil
	}
	data, err := proto.Marshal(change)
	if err != nil {
		return err
	}
	future := t.node.raft.Apply(data, 0)
	if err = await(t.ctx, future); err == nil {
		err, _ = future.Response().(error)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDeposed, err)
	}
	return nil
}
