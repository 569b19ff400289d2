package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Nodes lists the controllers of a cluster.
func Nodes(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Node, error) {
	reply, err := conn.FleetService().GetCluster(ctx, &heddlev1.GetClusterRequest{})
	return reply.GetMembers(), err
}

// RemoveNode takes a controller out of its cluster.
func RemoveNode(ctx context.Context, conn *caller.Conn, name string) error {
	listed := func() (bool, error) {
		nodes, err := Nodes(ctx, conn)
		return slices.ContainsFunc(nodes, func(node *heddlev1.Node) bool { return node.GetName() == name }), err
	}
	before, err := listed()
	if err != nil {
		return err
	}
	// A repeat after a lost reply finds it gone.
	_, err = conn.FleetService().RemoveNode(ctx, &heddlev1.RemoveNodeRequest{Name: name})
	if before && errors.Is(err, caller.ErrInvalid) {
		if still, unknown := listed(); unknown == nil && !still {
			return nil
		}
	}
	return err
}
