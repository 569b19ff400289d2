package caller

import (
	"context"
	"errors"
	"slices"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Nodes lists the controllers of a cluster.
func (c *Conn) Nodes(ctx context.Context) ([]*heddlev1.Node, error) {
	reply, err := c.fleet().GetCluster(ctx, &heddlev1.GetClusterRequest{})
	return reply.GetMembers(), err
}

// RemoveNode takes a controller out of its cluster.
func (c *Conn) RemoveNode(ctx context.Context, name string) error {
	listed := func() (bool, error) {
		nodes, err := c.Nodes(ctx)
		return slices.ContainsFunc(nodes, func(node *heddlev1.Node) bool { return node.GetName() == name }), err
	}
	before, err := listed()
	if err != nil {
		return err
	}
	// A repeat after a lost reply finds it gone.
	if _, err = c.fleet().RemoveNode(ctx, &heddlev1.RemoveNodeRequest{Name: name}); before && errors.Is(err, ErrInvalid) {
		if still, unknown := listed(); unknown == nil && !still {
			return nil
		}
	}
	return err
}
