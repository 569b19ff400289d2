package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxNodes     = 7
	catchUpPause = 50 * time.Millisecond
)

func (n *Node) servers() []raft.Server { return n.raft.GetConfiguration().Configuration().Servers }

// Peers lists the nodes that vote.
func (n *Node) Peers() (peers []Peer) {
	for _, server := range n.servers() {
		if server.Suffrage == raft.Voter {
			peers = append(peers, peerAt(server.Address))
		}
	}
	return peers
}

// Votes reports whether this node has finished joining.
func (n *Node) Votes() bool {
	return slices.ContainsFunc(n.Peers(), func(p Peer) bool { return p.Name == n.Self.Name })
}

// Leads reports whether this node has been elected. It may not serve yet.
func (n *Node) Leads() bool { return n.raft.State() == raft.Leader }

// Addresses lists where callers can reach the cluster.
func (n *Node) Addresses() (addresses []string) {
	for _, peer := range n.Peers() {
		addresses = append(addresses, peer.Addresses...)
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// Add takes a running node in. It gets a vote only once it has caught up, so one
// that cannot be reached never costs the cluster its majority. Errors are gRPC statuses.
func (n *Node) Add(ctx context.Context, peer Peer) error {
	id, servers := raft.ServerID(peer.Name), n.servers()
	switch i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.ID == id }); {
	case i >= 0 && servers[i].Address != peer.address():
		return link.ToStatus(codes.FailedPrecondition,
			errcode.NodeExists.Wrap(fmt.Errorf("the cluster has another node named %s", peer.Name), peer.Name))
	case i < 0 && len(servers) >= maxNodes:
		return status.Errorf(codes.FailedPrecondition, "the cluster is at its limit of %d nodes; three or five are best",
			maxNodes)
	}
	if _, err := n.askStatus(ctx, peer); err != nil {
		return status.Errorf(codes.FailedPrecondition,
			"the leader cannot reach this node at %s (%v); open that port, or name another address with --advertise",
			strings.Join(peer.Addresses, ", "), err)
	}
	// The newcomer starts from the latest snapshot, so a fresh one spares it most of the log.
	_ = await(ctx, n.raft.Snapshot())
	err := await(ctx, n.raft.AddNonvoter(id, peer.address(), 0, 0))
	if err == nil {
		err = n.awaitCatchUp(ctx, peer)
	}
	if err == nil {
		err = await(ctx, n.raft.AddVoter(id, peer.address(), 0, 0))
	}
	return unsettled(err)
}

func (n *Node) awaitCatchUp(ctx context.Context, peer Peer) error {
	goal, err := n.Store.Revision()
	for err == nil {
		var answer *record.PeerStatus
		if answer, err = n.askStatus(ctx, peer); answer.GetRevision() >= goal {
			break
		}
		time.Sleep(catchUpPause)
	}
	return err
}

// Remove takes a node out, unless that would leave no majority that is up.
// Errors are gRPC statuses.
func (n *Node) Remove(ctx context.Context, name string) error {
	nodes := n.Describe(ctx)
	if !slices.ContainsFunc(nodes, func(node *heddlev1.Node) bool { return node.GetName() == name }) {
		return link.ToStatus(codes.NotFound,
			errcode.NodeNotFound.Wrap(fmt.Errorf("the cluster has no node %.140q", name)))
	}
	voters, up := 0, 0
	for _, node := range nodes {
		if node.GetName() != name && node.GetVoter() {
			voters++
			if node.GetOnline() {
				up++
			}
		}
	}
	switch {
	case voters == 0:
		return status.Errorf(codes.FailedPrecondition, "%s is the only node, and cannot be removed", name)
	case 2*up <= voters:
		return status.Errorf(codes.FailedPrecondition,
			"without %s only %d of %d nodes would be up, which is no majority; remove those that are down first",
			name, up, voters)
	case name == n.Self.Name:
		// Its successor can see the removal through, and answer for it.
		n.handOver()
		return unsettled(ErrDeposed)
	}
	return unsettled(await(ctx, n.raft.RemoveServer(raft.ServerID(name), 0, 0)))
}

// FindRunning returns another node that answers, if any does. It is for a node
// that is not running itself.
func (n *Node) FindRunning(ctx context.Context) (*Peer, error) {
	members, err := raft.GetConfiguration(n.settings(), n.fsm, n.logs, n.logs, n.snapshots, n.transport)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's members in %s: %w", n.Dir, err)
	}
	for _, server := range members.Servers {
		if peer := peerAt(server.Address); peer.Name != n.Self.Name {
			if _, err := n.askStatus(ctx, peer); err == nil {
				return &peer, nil
			}
		}
	}
	return nil, nil
}

// unsettled tells a caller to ask again.
func unsettled(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Unavailable, fmt.Sprint("the cluster's members are not settled yet: ", err))
}
