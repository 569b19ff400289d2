package mcp

import (
	"context"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// unclaimedFor is how long a result waits for its call to be repeated. After
// that, the same call is meant as a new one.
const unclaimedFor = 10 * time.Minute

// slowCalls are the calls that are at work, or whose results nobody has picked up.
type slowCalls struct {
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup

	mu    sync.Mutex
	calls []*slowCall
}

type slowCall struct {
	key string
	// waiting counts the requests that wait for it now.
	waiting int

	done   chan struct{}
	result *sdk.CallToolResult
	err    error
}

func newSlowCalls(ctx context.Context) *slowCalls {
	s := &slowCalls{}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

func (s *slowCalls) close() {
	s.cancel()
	s.working.Wait()
}

// join starts work unless that of the same key is under way, and waits for it.
// Without share, it passes over work for which another request is waiting. It
// returns neither a result nor an error if the work takes longer than limit.
func (s *slowCalls) join(
	ctx context.Context, key string, share bool, limit time.Duration,
	work func(context.Context) (*sdk.CallToolResult, error),
) (*sdk.CallToolResult, error) {
	s.mu.Lock()
	c := &slowCall{key: key, done: make(chan struct{})}
	if i := slices.IndexFunc(s.calls, func(c *slowCall) bool { return c.key == key && (share || c.waiting == 0) }); i >= 0 {
		c = s.calls[i]
	} else {
		s.calls = append(s.calls, c)
		s.working.Go(func() {
			c.result, c.err = work(s.ctx)
			close(c.done)
			time.AfterFunc(unclaimedFor, func() { s.forget(c) })
		})
	}
	c.waiting++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.waiting--
	}()
	select {
	case <-c.done:
		s.forget(c)
		return c.result, c.err
	case <-time.After(limit):
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *slowCalls) forget(c *slowCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = slices.DeleteFunc(s.calls, func(other *slowCall) bool { return other == c })
}
