package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// doors are the gateway's listeners inside. Each takes only the connections that admit lets in.
type doors struct {
	ns Namespace

	mu       sync.Mutex
	open     map[netip.AddrPort]*door
	expected map[flow]chan *net.TCPConn
	running  sync.WaitGroup
}

type door struct {
	listener *net.TCPListener
	holders  int
}

func newDoors(ns Namespace) *doors {
	return &doors{ns: ns, open: map[netip.AddrPort]*door{}, expected: map[flow]chan *net.TCPConn{}}
}

// hold keeps a door open until release. Meanwhile no task can listen on that port of every address.
func (d *doors) hold(at netip.AddrPort) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open[at] == nil {
		listener, err := listenInside(d.ns, at.Addr(), func(fd int) error { return bindDoor(fd, at) })
		if err != nil {
			return err
		}
		d.open[at] = &door{listener: listener}
		d.running.Go(func() { accept(listener, func(conn *net.TCPConn) { d.deliver(at, conn) }) })
	}
	d.open[at].holders++
	return nil
}

func (d *doors) release(at netip.AddrPort) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[at].holders--
	if d.open[at].holders == 0 {
		d.open[at].listener.Close()
		delete(d.open, at)
	}
}

// admit completes the connect that began with syn, and gives the gateway's end of it.
func (d *doors) admit(ctx context.Context, syn segment, send func(segment)) (*net.TCPConn, error) {
	if err := d.hold(syn.to); err != nil {
		return nil, err
	}
	defer d.release(syn.to)
	arrival := make(chan *net.TCPConn, 1)
	d.mu.Lock()
	d.expected[syn.flow] = arrival
	d.mu.Unlock()
	send(syn)
	select {
	case conn := <-arrival:
		return conn, nil
	case <-ctx.Done():
	case <-time.After(2 * time.Second):
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.expected[syn.flow] == arrival {
		delete(d.expected, syn.flow)
	}
	if len(arrival) > 0 {
		return <-arrival, nil
	}
	return nil, errors.New("the task gave up its connect")
}

func (d *doors) deliver(at netip.AddrPort, conn *net.TCPConn) {
	ends := flow{from: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), to: at}
	d.mu.Lock()
	defer d.mu.Unlock()
	arrival, ok := d.expected[ends]
	if endRepair(conn) != nil || !ok {
		abort(conn)
		return
	}
	delete(d.expected, ends)
	arrival <- conn
}

// accept hands on a listener's connections until it is closed.
func accept(listener *net.TCPListener, take func(*net.TCPConn)) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case err == nil:
			take(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond) // The runner is short of descriptors or memory.
		}
	}
}

func bindDoor(fd int, at netip.AddrPort) error {
	// The task's own opening packet is dropped. Only the gateway's copy of it opens a connection.
	noUnmarkedSYN := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_JMP | unix.BPF_JSET, K: flagSYN, Jf: 2},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: markOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: gatewayMark, Jf: 1},
		{Code: unix.BPF_RET, K: 0xffffffff},
		{Code: unix.BPF_RET, K: 0},
	}
	err := errors.Join(
		attachFilter(fd, noUnmarkedSYN),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, gatewayMark),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
	)
	if err != nil {
		return err
	}
	if at.Addr().IsLoopback() {
		return bindAndListen(fd, at)
	}
	level, transparent := unix.IPPROTO_IP, unix.IP_TRANSPARENT
	if at.Addr().Is6() {
		level, transparent = unix.IPPROTO_IPV6, unix.IPV6_TRANSPARENT
	}
	if err := unix.SetsockoptInt(fd, level, transparent, 1); err != nil {
		return err
	}
	if err := bindAndListen(fd, at); !errors.Is(err, unix.EADDRINUSE) {
		return err
	}
	// The task serves the same port on every address. A socket under repair may bind all the same.
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_ON); err != nil {
		return err
	}
	return bindAndListen(fd, at)
}

// endRepair makes an ordinary connection of one that came from a listener under repair.
func endRepair(conn *net.TCPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failed error
	err = raw.Control(func(fd uintptr) {
		if on, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR); on != 0 {
			failed = errors.Join(
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_OFF),
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			)
		}
	})
	return errors.Join(err, failed)
}
