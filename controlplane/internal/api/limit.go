package api

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
)

// maxCallsAtOnce is a small part of what one commit can take.
const maxCallsAtOnce = 64

// callLimit makes the calls of one member queue behind each other, and not in the
// loop ahead of everyone else's. Streams do not count. The zero value is ready.
type callLimit struct {
	mu       sync.Mutex
	byMember map[string]*semaphore.Weighted
}

func (c *callLimit) of(member string) *semaphore.Weighted {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byMember == nil {
		c.byMember = map[string]*semaphore.Weighted{}
	}
	if c.byMember[member] == nil {
		c.byMember[member] = semaphore.NewWeighted(maxCallsAtOnce)
	}
	return c.byMember[member]
}

func (c *callLimit) intercept(
	ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler,
) (any, error) {
	calls := c.of(auth.CallerOf(ctx).ID)
	if err := calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer calls.Release(1)
	return next(ctx, req)
}
