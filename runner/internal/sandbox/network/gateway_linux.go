package network

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Gateway is the runner's side of one namespace, which attempts use one after the other. It is safe for
// concurrent use.
type Gateway struct {
	ns    Namespace
	doors *doors
	// taps has one for IPv4, and one for IPv6 if the kernel has that.
	taps    []*tap
	dnsUDP  *net.UDPConn
	dnsTCP  *net.TCPListener
	running sync.WaitGroup

	// session is nil between attempts.
	session atomic.Pointer[session]

	// changing is held by Allow and Reset, and guards the files.
	changing sync.Mutex
	resolver parsedFile[resolver]
	hosts    parsedFile[hostTable]
}

// Open starts to serve a namespace. Nothing gets out until Allow.
func Open(ns Namespace) (*Gateway, error) {
	g := &Gateway{
		ns:       ns,
		doors:    newDoors(ns),
		resolver: parsedFile[resolver]{path: resolvConf, parse: parseResolver},
		hosts:    parsedFile[hostTable]{path: hostsFile, parse: parseHosts},
	}
	if err := g.openSockets(); err != nil {
		g.Close()
		return nil, err
	}
	for _, tap := range g.taps {
		g.running.Go(tap.run)
	}
	g.running.Go(g.serveDNS)
	g.running.Go(func() {
		accept(g.dnsTCP, func(conn *net.TCPConn) {
			if s := g.session.Load(); s == nil || !s.answerStream(conn) {
				abort(conn)
			}
		})
	})
	return g, nil
}

func (g *Gateway) openSockets() error {
	owns := []netip.Addr{own4}
	bind6 := func(fd int) error { return unix.Bind(fd, sockaddr(netip.AddrPortFrom(own6, 0))) }
	if file, err := openSocket(g.ns, own6, unix.SOCK_DGRAM, 0, bind6); err == nil {
		file.Close()
		owns = append(owns, own6)
	}
	for _, own := range owns {
		tap, err := openTap(g.ns, own, g.see)
		if err != nil {
			return fmt.Errorf("open a raw socket in the sandbox: %w", err)
		}
		g.taps = append(g.taps, tap)
	}
	var err error
	g.dnsTCP, err = listenInside(g.ns, nameServer.Addr(), func(fd int) error { return bindAndListen(fd, nameServer) })
	if err != nil {
		return fmt.Errorf("serve names in the sandbox: %w", err)
	}
	bind := func(fd int) error { return unix.Bind(fd, sockaddr(nameServer)) }
	file, err := openSocket(g.ns, nameServer.Addr(), unix.SOCK_DGRAM, 0, bind)
	if err != nil {
		return fmt.Errorf("serve names in the sandbox: %w", err)
	}
	defer file.Close()
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return fmt.Errorf("serve names in the sandbox: %w", err)
	}
	g.dnsUDP = conn.(*net.UDPConn)
	return nil
}

func (g *Gateway) hasIPv6() bool {
	return len(g.taps) == 2
}

func (g *Gateway) see(packet segment) {
	if s := g.session.Load(); s != nil {
		s.see(packet)
	} else if !packet.acknowledges() && !isInside(packet.to.Addr()) {
		g.send(packet.reset())
	}
}

func (g *Gateway) send(packet segment) {
	if packet.to.Addr().Is4() {
		g.taps[0].send(packet)
	} else {
		g.taps[1].send(packet)
	}
}

func (g *Gateway) catchUp() {
	for _, tap := range g.taps {
		tap.catchUp()
	}
}

func (g *Gateway) serveDNS() {
	buffer := make([]byte, largeSize)
	for {
		n, from, err := g.dnsUDP.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if s := g.session.Load(); s != nil {
			s.answerPacket(slices.Clone(buffer[:n]), func(reply []byte) {
				_, _ = g.dnsUDP.WriteToUDPAddrPort(reply, from)
			})
		}
	}
}

// Allow makes rules hold from now on, and cuts the connections that they do not allow.
func (g *Gateway) Allow(ctx context.Context, rules Rules) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, port := range rules.Ports {
		if port == 0 || port > math.MaxUint16 {
			return fmt.Errorf("sandbox.ports has %d: a port is from 1 to 65535", port)
		}
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	g.catchUp()
	s := g.session.Load()
	if s == nil {
		s = newSession(g.doors, g.send, g.hasIPv6())
	}
	err := s.allow(rules, g.resolver.get(), g.hosts.get())
	g.session.Store(s)
	return err
}

// Listening reports whether a server inside takes connections on a port of the loopback.
func (g *Gateway) Listening(port int) bool {
	if port < 1 || port > math.MaxUint16 {
		return false
	}
	return slices.ContainsFunc([]netip.Addr{loopback4, loopback6}, func(addr netip.Addr) bool {
		return probe(g.ns, netip.AddrPortFrom(addr, uint16(port)))
	})
}

// Use gives what was reached and refused since the last Reset.
func (g *Gateway) Use() Use {
	g.catchUp()
	if s := g.session.Load(); s != nil {
		return s.use()
	}
	return Use{}
}

// Reset ends an attempt: it cuts every connection, and forgets the rules, the names and the Use.
func (g *Gateway) Reset() {
	g.changing.Lock()
	defer g.changing.Unlock()
	if s := g.session.Swap(nil); s != nil {
		s.end()
	}
}

// Close resets the gateway and gives up its sockets, which keep the namespace alive.
func (g *Gateway) Close() {
	g.Reset()
	for _, tap := range g.taps {
		tap.file.Close()
	}
	if g.dnsTCP != nil {
		g.dnsTCP.Close()
	}
	if g.dnsUDP != nil {
		g.dnsUDP.Close()
	}
	g.running.Wait()
	g.doors.running.Wait()
}
