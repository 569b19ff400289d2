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
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxNodeAddresses = 16

var errNoCluster = refusal.New(refusal.ErrState, "this controller is on its own; restart it with --cluster and --blobs to make it a cluster's first node")

// addresses are where members can reach the controller, or any node of its cluster.
func (a *API) addresses() []string {
	if a.Node != nil {
		return a.Node.Addresses()
	}
	return a.Addresses
}

func (a *API) addressesMessage() *heddlev1.AttachResponse {
	return &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Addresses{Addresses: &heddlev1.Addresses{Addresses: a.addresses()}}}
}

// GetCluster implements FleetService.
func (a *API) GetCluster(ctx context.Context, _ *heddlev1.GetClusterRequest) (*heddlev1.GetClusterResponse, error) {
	if a.Node == nil {
		return nil, errNoCluster
	}
	return &heddlev1.GetClusterResponse{Members: a.Node.Describe(ctx)}, nil
}

// GetClusterAuthority implements FleetService.
func (a *API) GetClusterAuthority(context.Context, *heddlev1.GetClusterAuthorityRequest) (*heddlev1.GetClusterAuthorityResponse, error) {
	if a.Node == nil {
		return nil, errNoCluster
	}
	return &heddlev1.GetClusterAuthorityResponse{Authority: a.Authority.PEM(), Blobs: a.BlobLocation}, nil
}

// AddNode implements FleetService.
func (a *API) AddNode(ctx context.Context, req *heddlev1.AddNodeRequest) (*heddlev1.AddNodeResponse, error) {
	malformed := func(address string) bool {
		_, _, err := net.SplitHostPort(address)
		return err != nil || len(address) > maxNameBytes*2 || strings.ContainsAny(address, ",/ ")
	}
	switch addresses := req.GetAddresses(); {
	case a.Node == nil:
		return nil, errNoCluster
	case checkMemberName(req.GetName()) != nil:
		return nil, checkMemberName(req.GetName())
	case len(addresses) == 0 || len(addresses) > maxNodeAddresses || slices.ContainsFunc(addresses, malformed):
		return nil, refusal.Invalid("a node has 1 to %d addresses, each a host and a port", maxNodeAddresses)
	}
	if err := a.Node.Add(ctx, cluster.Peer{Name: req.GetName(), Addresses: req.GetAddresses()}); err != nil {
		return nil, err
	}
	return &heddlev1.AddNodeResponse{}, a.nodesChanged(ctx, heddlev1.ActKind_ACT_KIND_NODE_ADDED, req.GetName()+" at "+strings.Join(req.GetAddresses(), ", "))
}

// RemoveNode implements FleetService.
func (a *API) RemoveNode(ctx context.Context, req *heddlev1.RemoveNodeRequest) (*heddlev1.RemoveNodeResponse, error) {
	if a.Node == nil {
		return nil, errNoCluster
	}
	if err := a.Node.Remove(ctx, req.GetName()); err != nil {
		return nil, err
	}
	return &heddlev1.RemoveNodeResponse{}, a.nodesChanged(ctx, heddlev1.ActKind_ACT_KIND_NODE_REMOVED, req.GetName())
}

func (a *API) nodesChanged(ctx context.Context, kind heddlev1.ActKind, subject string) error {
	caller := auth.CallerOf(ctx)
	return a.Loop.Do(func(l *ledger.Ledger, now time.Time) {
		l.History.Record(now, caller, kind, subject)
		l.Fleet.Broadcast(a.addressesMessage())
		// Its certificate was only for joining, and would let it back in after a removal.
		if caller.Kind == heddlev1.CallerKind_CALLER_KIND_CONTROLLER {
			_, _ = l.Revoke(now, caller, caller.ID, false) // A repeat finds none.
		}
	})
}
