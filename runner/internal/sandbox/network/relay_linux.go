package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"
)

// dialPatience bounds one dial. A task that waits longer sends its opening packet again, which starts another.
const dialPatience = 20 * time.Second

// opening tells a new connect from a packet that was sent again.
type opening struct {
	flow
	sequence uint32
}

// relay is one connection to the outside. The session's lock guards it.
type relay struct {
	to    netip.AddrPort
	names []string
	cut   context.CancelFunc
	// proxy is set if its requests are checked. Then request is the last one, or unread is set.
	proxy   bool
	request *request
	unread  bool
}

// request is what a proxy was asked for, with the names that had given it if it is an address.
type request struct {
	to    target
	names []string
}

func (r *relay) allowedBy(p *policy) bool {
	v := p.connection(r.to, r.names)
	switch {
	case v.refused != 0:
		return false
	case !v.proxy:
		return true
	case !r.proxy || r.unread:
		return p.lists(v.to.host)
	default:
		return r.request == nil || p.request(r.request.to, r.request.names).refused == 0
	}
}

// connect decides on a task's connect, and starts its relay. The caller holds mu.
func (s *session) connect(syn segment) {
	key := opening{syn.flow, syn.sequence()}
	if s.relays[key] != nil {
		return
	}
	names := s.names.of(syn.to.Addr())
	v := s.policy.connection(syn.to, names)
	if v.refused != 0 {
		s.record.refuse(v.to, v.refused)
		s.send(syn.reset())
		return
	}
	if len(s.relays) >= s.limit {
		return // It waits, as for a server whose queue is full.
	}
	ctx, cut := context.WithCancel(s.ctx)
	r := &relay{to: syn.to, names: names, cut: cut, proxy: v.proxy}
	s.relays[key] = r
	s.running.Go(func() {
		defer cut()
		s.carry(ctx, r, syn, v.to)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.relays, key)
	})
}

// carry makes both halves of a connection, and returns when it has ended.
func (s *session) carry(ctx context.Context, r *relay, syn segment, to target) {
	dialer := net.Dialer{Timeout: dialPatience}
	outside, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, syn.to)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	if err != nil {
		s.send(syn.reset())
		return
	}
	defer outside.Close()
	s.mu.Lock()
	s.record.reach(to)
	s.mu.Unlock()
	inside, err := s.doors.admit(ctx, syn, s.send)
	if err != nil {
		s.send(syn.reset())
		return
	}
	defer inside.Close()
	defer context.AfterFunc(ctx, func() { abort(inside, outside) })()
	if !r.proxy {
		join(end{inside, inside}, end{outside, outside})
		return
	}
	checkProxy(inside, outside,
		func(t target, tunnel bool) bool { return s.allowsRequest(r, t, tunnel) },
		func() bool { return s.allowsUnread(r, to) })
}

func (s *session) allowsRequest(r *relay, to target, tunnel bool) bool {
	if !isPlain(to.host) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.request = &request{to: to}
	if addr, err := netip.ParseAddr(to.host); err == nil {
		r.request.names = s.names.of(addr)
	}
	v := s.policy.request(to, r.request.names)
	if !tunnel && slices.Contains(s.policy.endpoints, to) { // One server may be both the proxy and the model.
		v = verdict{to: to}
	}
	if v.refused != 0 {
		s.record.refuse(v.to, v.refused)
		return false
	}
	s.record.reach(v.to)
	return true
}

// allowsUnread decides on a connection to a proxy whose requests cannot be read. It could lead anywhere, so a
// host list must name the proxy.
func (s *session) allowsUnread(r *relay, proxy target) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.unread = true
	allowed := r.allowedBy(s.policy)
	if !allowed {
		s.record.refuse(proxy, Unlisted)
	}
	return allowed
}
