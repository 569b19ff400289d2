package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// session is the network of one attempt. relay_linux.go has its connections, and lookup_linux.go its questions.
type session struct {
	doors   *doors
	send    func(segment)
	hasIPv6 bool
	// limit is the most connections that it has at once, and the most questions.
	limit int

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	policy   *policy
	resolver resolver
	names    *names
	record   *record
	// forwards has the addresses of the loopback whose doors it holds.
	forwards  map[netip.AddrPort]bool
	relays    map[opening]*relay
	questions int
}

func newSession(doors *doors, send func(segment), hasIPv6 bool) *session {
	ctx, cancel := context.WithCancel(context.Background())
	return &session{
		doors:    doors,
		send:     send,
		hasIPv6:  hasIPv6,
		limit:    connectionLimit(),
		ctx:      ctx,
		cancel:   cancel,
		names:    newNames(),
		record:   newRecord(),
		forwards: map[netip.AddrPort]bool{},
		relays:   map[opening]*relay{},
	}
}

// connectionLimit keeps a task to a sixth of the runner's descriptors: a connection takes up to three, and a
// question two.
func connectionLimit() int {
	files := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // The usual limit stands if it fails.
	return int(min(512, files.Cur/30))
}

func (s *session) allow(rules Rules, resolver resolver, hosts hostTable) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.policy = newPolicy(rules, resolver.search)
	s.resolver = resolver
	s.names.file = hosts
	for _, r := range s.relays {
		if !r.allowedBy(s.policy) {
			r.cut()
		}
	}
	return s.forward(s.policy.forwards(s.names.addresses))
}

// forward holds the doors of these addresses of the loopback, and no others. The caller holds mu.
func (s *session) forward(wanted map[netip.AddrPort]bool) error {
	for at := range s.forwards {
		if !wanted[at] {
			s.doors.release(at)
			delete(s.forwards, at)
		}
	}
	for at := range wanted {
		if s.forwards[at] || at.Addr().Is6() && !s.hasIPv6 {
			continue
		}
		err := s.doors.hold(at)
		if errors.Is(err, unix.EADDRINUSE) {
			return fmt.Errorf("port %d must lead to the host's loopback, but a server of the task has it: "+
				"give that server another port", at.Port())
		}
		if err != nil {
			return fmt.Errorf("open port %d of the host's loopback to the sandbox: %w", at.Port(), err)
		}
		s.forwards[at] = true
	}
	return nil
}

// isInside reports whether an address is the sandbox's own.
func isInside(addr netip.Addr) bool {
	return addr.IsLoopback() || addr == own4 || addr == own6
}

// see takes a packet with which a task opens or takes a connection.
func (s *session) see(packet segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	port := packet.to.Port()
	switch {
	case s.ctx.Err() != nil:
	case packet.acknowledges():
		s.record.answer(packet.from.Port())
	case s.forwards[packet.to] || !isInside(packet.to.Addr()):
		s.connect(packet)
	case s.forwards[netip.AddrPortFrom(loopback4, port)] || s.forwards[netip.AddrPortFrom(loopback6, port)]:
		// A program tries both addresses of localhost, and the other one is open.
	case packet.to.Addr().IsLoopback():
		s.record.try(port)
	}
}

func (s *session) use() Use {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.use(s.resolver.search, hostPorts)
}

// end returns once nothing of the session is left.
func (s *session) end() {
	s.mu.Lock()
	s.cancel()
	_ = s.forward(nil) // Only opening a door can fail.
	s.mu.Unlock()
	s.running.Wait()
}
