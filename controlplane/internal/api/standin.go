package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/cluster"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// standIn answers for a node that reaches no leader.
type standIn struct {
	heddlev1.UnimplementedFleetServiceServer
	node *cluster.Node
}

func refusalOf(node *cluster.Node) error {
	return link.ToStatus(codes.Unavailable, whyNotServing(node))
}

func whyNotServing(node *cluster.Node) error {
	switch name := node.Self.Name; {
	case node.Leads():
		return errcode.NodeLoading.Wrap(
			fmt.Errorf("this node cannot serve: %s has been elected, and is still loading its runs", name))
	case node.Removed():
		return errcode.NodeNotAMember.Wrap(fmt.Errorf("this node cannot serve: %s was removed from its cluster "+
			"while it was away, so stop it or join it again with an empty folder", name))
	case !node.Votes():
		return errcode.NodeNotAMember.Wrap(
			fmt.Errorf("this node cannot serve: %s has been removed from its cluster, or has yet to join it", name))
	default:
		return errcode.NoQuorum.Wrap(fmt.Errorf(
			"the cluster has no quorum: %s reaches no majority of the controllers, so nothing can be changed", name))
	}
}

// NewStandIn returns a server that says how the cluster stands, and refuses all
// else. It hangs up soon, so that its callers try the other nodes.
func NewStandIn(node *cluster.Node, options ...grpc.ServerOption) *grpc.Server {
	answered := []string{
		heddlev1.FleetService_GetController_FullMethodName, heddlev1.FleetService_GetCluster_FullMethodName,
	}
	// These come before the guard, whose records may be behind the leader's.
	server := grpc.NewServer(slices.Concat([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(
			func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if slices.Contains(answered, info.FullMethod) {
					if reply, err := next(ctx, req); err == nil {
						return reply, nil
					}
				}
				return nil, refusalOf(node)
			}),
		grpc.ChainStreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
			return refusalOf(node)
		}),
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return refusalOf(node) }),
		grpc.WaitForHandlers(true),
	}, options, []grpc.ServerOption{
		grpc.KeepaliveParams(keepalive.ServerParameters{
			MaxConnectionAge: 500 * time.Millisecond, MaxConnectionAgeGrace: 5 * time.Second,
		}),
	})...)
	heddlev1.RegisterFleetServiceServer(server, standIn{node: node})
	return server
}

func (s standIn) GetController(
	ctx context.Context, _ *heddlev1.GetControllerRequest,
) (*heddlev1.GetControllerResponse, error) {
	caller := auth.CallerOf(ctx)
	// Without addresses, since this node may not know the latest.
	return &heddlev1.GetControllerResponse{
		Features: feature.Supported(),
		Version:  version.String(), Cluster: true, CallerName: caller.Name, CallerKind: caller.Kind,
	}, nil
}

func (s standIn) GetCluster(ctx context.Context, _ *heddlev1.GetClusterRequest) (*heddlev1.GetClusterResponse, error) {
	return &heddlev1.GetClusterResponse{Members: s.node.Describe(ctx)}, nil
}
