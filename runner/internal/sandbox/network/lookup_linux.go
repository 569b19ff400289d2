package network

import (
	"context"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// answerPacket answers a question that came by UDP. With too many open it is dropped, and the task asks again.
func (s *session) answerPacket(data []byte, send func([]byte)) {
	q, ok := parseQuery(data)
	if ok {
		s.startQuestion(func() { send(q.reply(s.lookUp(q), q.room)) })
	}
}

// answerStream takes over a connection to the name server, and reports whether it had room for it.
func (s *session) answerStream(conn *net.TCPConn) bool {
	return s.startQuestion(func() {
		defer conn.Close()
		defer context.AfterFunc(s.ctx, func() { abort(conn) })()
		for conn.SetDeadline(time.Now().Add(30*time.Second)) == nil {
			data, err := readFramed(conn)
			if err != nil || len(data) > largeSize {
				return
			}
			q, ok := parseQuery(data)
			if !ok {
				return
			}
			if _, err := conn.Write(framed(q.reply(s.lookUp(q), math.MaxUint16))); err != nil {
				return
			}
		}
	})
}

func (s *session) startQuestion(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil || s.questions >= s.limit {
		return false
	}
	s.questions++
	s.running.Go(func() {
		work()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.questions--
	})
	return true
}

// lookUp checks a name before it asks for it, since the question alone could carry data out.
func (s *session) lookUp(q query) dnsmessage.Message {
	s.mu.Lock()
	name, allowed := s.policy.question(q.name())
	resolver := s.resolver
	// Many programs ask for the name of an address in passing, and do without it.
	if !allowed && name != "" && !strings.HasSuffix(name, ".arpa") {
		s.record.refuse(target{host: name}, Unlisted)
	}
	s.mu.Unlock()
	if !allowed {
		return failure(dnsmessage.RCodeNameError) // So a resolver goes on to its next search domain.
	}
	answer := q.ask(s.ctx, resolver)
	addrs := addressesIn(answer)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names.learn(name, addrs)
	toLoopback := slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return guarded(addr) == HostLoopback })
	if toLoopback && s.ctx.Err() == nil {
		// The name may be an endpoint's. If the task's own server has that port, the task reaches that one.
		_ = s.forward(s.policy.forwards(s.names.addresses))
	}
	return answer
}
