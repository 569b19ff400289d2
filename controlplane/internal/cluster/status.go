package cluster

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/version"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what nodes ask each other outside raft: how each of them stands.

// statusPatience is how long a node has to give its word on itself.
const statusPatience = time.Second

func (n *Node) hasLeader() bool {
	_, leader := n.raft.LeaderWithID()
	return leader != ""
}

func (n *Node) sendStatus(w io.Writer) {
	revision, err := n.Store.Revision()
	if err != nil {
		return
	}
	answer := &record.PeerStatus{Revision: revision, Version: version.String(), Leads: n.Leads()}
	if n.hasLeader() {
		for _, server := range n.servers() {
			answer.Nodes = append(answer.Nodes, string(server.ID))
		}
	}
	_, _ = protodelim.MarshalTo(w, answer) // The asker sees the failure.
}

func (n *Node) askStatus(ctx context.Context, peer Peer) (*record.PeerStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	conn, err := n.peers.dial(ctx, peer, forStatus)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	answer := &record.PeerStatus{}
	if err = conn.SetDeadline(deadline); err == nil {
		err = protodelim.UnmarshalFrom(bufio.NewReader(conn), answer)
	}
	return answer, err
}

// Describe asks every node how far it has got.
func (n *Node) Describe(ctx context.Context) []*heddlev1.Node {
	_, leader := n.raft.LeaderWithID()
	// Before the others are asked, so that what is committed meanwhile is no lag.
	latest, _ := n.Store.Revision()
	servers := n.servers()
	nodes := make([]*heddlev1.Node, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			peer := peerAt(server.Address)
			answer := &record.PeerStatus{Revision: latest, Version: version.String()}
			var err error
			if peer.Name != n.Self.Name {
				answer, err = n.askStatus(ctx, peer)
			}
			node := &heddlev1.Node{
				Name:      peer.Name,
				Address:   peer.Addresses[0],
				Addresses: peer.Addresses,
				Voter:     server.Suffrage == raft.Voter,
			}
			if err != nil {
				node.Problem = strings.ReplaceAll(err.Error(), "\n", "; ")
			} else {
				node.Online, node.Version = true, answer.GetVersion()
				node.Revision = answer.GetRevision()
				node.Lag = latest - min(latest, answer.GetRevision())
			}
			// A node that was removed hears from no leader, though there may be one.
			node.Leader = server.ID == leader || leader == "" && err == nil && answer.GetLeads()
			nodes[i] = node
		})
	}
	asking.Wait()
	return nodes
}

// Removed reports whether the others have gone on without this node. Raft tells
// only a node that is up of its removal.
func (n *Node) Removed() bool { return n.removed.Load() }

// watchForRemoval asks the others for as long as this node hears from no leader.
func (n *Node) watchForRemoval(ctx context.Context) {
	for ctx.Err() == nil {
		// The view comes first, so that no change of leader falls between the two.
		changed := n.router.look().current.Done()
		var again <-chan time.Time
		if n.hasLeader() {
			n.removed.Store(false)
		} else {
			again = time.After(statusPatience)
			if n.Votes() && !n.Removed() && n.leftOut(ctx) {
				n.removed.Store(true)
				n.Logger.Error("this node was removed from its cluster while it was away; " +
					"stop it, or join it again with an empty folder")
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-again:
		}
	}
}

// leftOut does not go by a peer that is behind, which may not have heard of this node yet.
func (n *Node) leftOut(ctx context.Context) bool {
	ours, err := n.Store.Revision()
	return err == nil && slices.ContainsFunc(n.Peers(), func(peer Peer) bool {
		if peer.Name == n.Self.Name {
			return false
		}
		answer, err := n.askStatus(ctx, peer)
		return err == nil && answer.GetRevision() > ours && len(answer.GetNodes()) > 0 &&
			!slices.Contains(answer.GetNodes(), n.Self.Name)
	})
}
