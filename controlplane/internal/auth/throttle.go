package auth

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const (
	// An address may fail to join maxFailures times in a row, and then once each failureCost.
	maxFailures = 10
	failureCost = 2 * time.Second
	maxSources  = 1 << 14
)

// Throttle limits how often one address may try to join. A try that succeeds is
// not counted, so a fleet behind one address can join all at once.
type Throttle struct {
	mu sync.Mutex
	// clear is when each source's failures will all have been paid for.
	clear *simplelru.LRU[netip.Prefix, time.Time]
}

// NewThrottle returns one that knows no address.
func NewThrottle() *Throttle {
	clear, _ := simplelru.NewLRU[netip.Prefix, time.Time](maxSources, nil) // It fails only for a size below one.
	return &Throttle{clear: clear}
}

// Admit counts a try, or refuses it with a gRPC status. Call succeeded if it does.
func (t *Throttle) Admit(ctx context.Context, now time.Time) (succeeded func(), err error) {
	source := sourceOf(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	clear, _ := t.clear.Get(source)
	if clear.Before(now) {
		clear = now
	}
	if clear.Sub(now) > (maxFailures-1)*failureCost {
		return nil, status.Errorf(codes.ResourceExhausted,
			"too many tries to join from this address; the rate limit allows the next in %v", failureCost)
	}
	t.clear.Add(source, clear.Add(failureCost))
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		clear, _ := t.clear.Get(source)
		t.clear.Add(source, clear.Add(-failureCost))
	}, nil
}

// sourceOf takes an IPv6 network for one source, since a host can have all of it.
func sourceOf(ctx context.Context) (source netip.Prefix) {
	if p, ok := peer.FromContext(ctx); ok {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			address := tcp.AddrPort().Addr().Unmap().WithZone("")
			source, _ = address.Prefix(min(address.BitLen(), 64))
		}
	}
	return source
}
