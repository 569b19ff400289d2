package api

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/member"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxNodeAddresses = 16

var errNoCluster = refusal.New(refusal.ErrState,
	"this controller is on its own; restart it with --cluster and --blobs to make it a cluster's first node")

// addresses are where members can reach the controller, or any node of its cluster.
type addresses struct {
	// node is nil for a controller on its own, which has only its own.
	node *cluster.Node
	own  []string
}

func (ad addresses) list() []string {
	if ad.node != nil {
		return ad.node.Addresses()
	}
	return ad.own
}

func (ad addresses) message() *heddlev1.AttachResponse {
	return &heddlev1.AttachResponse{
		Message: &heddlev1.AttachResponse_Addresses{Addresses: &heddlev1.Addresses{Addresses: ad.list()}},
	}
}

// GetCluster implements FleetService.
func (s *fleetService) GetCluster(
	ctx context.Context, _ *heddlev1.GetClusterRequest,
) (*heddlev1.GetClusterResponse, error) {
	if s.node == nil {
		return nil, errNoCluster
	}
	return &heddlev1.GetClusterResponse{Members: s.node.Describe(ctx)}, nil
}

// GetClusterAuthority implements FleetService.
func (s *fleetService) GetClusterAuthority(
	context.Context, *heddlev1.GetClusterAuthorityRequest,
) (*heddlev1.GetClusterAuthorityResponse, error) {
	if s.node == nil {
		return nil, errNoCluster
	}
	return &heddlev1.GetClusterAuthorityResponse{Authority: s.authority.PEM(), Blobs: s.blobLocation}, nil
}

// AddNode implements FleetService.
func (s *fleetService) AddNode(ctx context.Context, req *heddlev1.AddNodeRequest) (*heddlev1.AddNodeResponse, error) {
	malformed := func(address string) bool {
		_, _, err := net.SplitHostPort(address)
		return err != nil || len(address) > member.MaxNameBytes*2 || strings.ContainsAny(address, ",/ ")
	}
	switch addresses := req.GetAddresses(); {
	case s.node == nil:
		return nil, errNoCluster
	case checkMemberName(req.GetName()) != nil:
		return nil, checkMemberName(req.GetName())
	case len(addresses) == 0 || len(addresses) > maxNodeAddresses || slices.ContainsFunc(addresses, malformed):
		return nil, refusal.Invalid("a node has 1 to %d addresses, each a host and a port", maxNodeAddresses)
	}
	if err := s.node.Add(ctx, cluster.Peer{Name: req.GetName(), Addresses: req.GetAddresses()}); err != nil {
		return nil, err
	}
	return &heddlev1.AddNodeResponse{}, s.nodesChanged(ctx, heddlev1.ActKind_ACT_KIND_NODE_ADDED,
		req.GetName()+" at "+strings.Join(req.GetAddresses(), ", "))
}

// RemoveNode implements FleetService.
func (s *fleetService) RemoveNode(
	ctx context.Context, req *heddlev1.RemoveNodeRequest,
) (*heddlev1.RemoveNodeResponse, error) {
	if s.node == nil {
		return nil, errNoCluster
	}
	if err := s.node.Remove(ctx, req.GetName()); err != nil {
		return nil, err
	}
	return &heddlev1.RemoveNodeResponse{}, s.nodesChanged(ctx, heddlev1.ActKind_ACT_KIND_NODE_REMOVED, req.GetName())
}

func (s *fleetService) nodesChanged(ctx context.Context, kind heddlev1.ActKind, subject string) error {
	caller := auth.CallerOf(ctx)
	return s.loop.Do(func(l *ledger.Ledger, now time.Time) {
		l.History.Record(now, caller, kind, subject)
		l.Fleet.Broadcast(s.addresses.message())
		// Its certificate was only for joining, and would let it back in after a removal.
		if caller.Kind == heddlev1.CallerKind_CALLER_KIND_CONTROLLER {
			_, _ = l.Revoke(now, caller, caller.ID, false) // A repeat finds none.
		}
	})
}
