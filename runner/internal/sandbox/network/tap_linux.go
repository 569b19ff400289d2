package network

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// tap is a raw socket of one family. It sees each packet with which a task opens or takes a connection, and
// sends packets from any address.
type tap struct {
	file *os.File
	conn syscall.RawConn
	see  func(segment)

	// reading is held from when a packet is read until it has been seen.
	reading sync.Mutex
	packet  [128]byte
	control [64]byte
}

func openTap(ns Namespace, own netip.Addr, see func(segment)) (*tap, error) {
	file, err := openSocket(ns, own, unix.SOCK_RAW, unix.IPPROTO_TCP, func(fd int) error {
		// The filter of IPv4 gets the packet from its IP header, and that of IPv6 from its TCP header.
		findTCP := unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}
		var err error
		if own.Is4() {
			err = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_HDRINCL, 1)
		} else {
			findTCP = unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}
			err = errors.Join(
				unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_HDRINCL, 1),
				unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1),
			)
		}
		unmarkedSYN := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: markOffset},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: 0, Jf: 4},
			findTCP,
			{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsOffset},
			{Code: unix.BPF_JMP | unix.BPF_JSET, K: flagSYN, Jf: 1},
			{Code: unix.BPF_RET, K: 128},
			{Code: unix.BPF_RET, K: 0},
		}
		return errors.Join(
			err,
			attachFilter(fd, unmarkedSYN),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, gatewayMark),
			// A packet that finds no room is sent again only after a second.
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 1<<20),
		)
	})
	if err != nil {
		return nil, err
	}
	conn, err := file.SyscallConn()
	if err != nil {
		file.Close()
		return nil, err
	}
	return &tap{file: file, conn: conn, see: see}, nil
}

// run sees packets until the tap is closed.
func (t *tap) run() {
	for t.conn.Read(t.next) == nil {
	}
}

// catchUp returns once the packets that were sent before it have been seen.
func (t *tap) catchUp() {
	_ = t.conn.Control(func(fd uintptr) {
		// The socket holds fewer, so a task that keeps sending cannot keep the caller here.
		for range 8192 {
			if !t.next(fd) {
				return
			}
		}
	})
}

// next sees one packet, and reports whether there may be more.
func (t *tap) next(fd uintptr) bool {
	t.reading.Lock()
	defer t.reading.Unlock()
	n, controlSize, _, sender, err := unix.Recvmsg(int(fd), t.packet[:], t.control[:], unix.MSG_DONTWAIT)
	if err != nil {
		return !errors.Is(err, unix.EAGAIN)
	}
	var from, to netip.Addr
	tcp := t.packet[:n]
	switch sender := sender.(type) {
	case *unix.SockaddrInet4:
		from = netip.AddrFrom4(sender.Addr)
		to = netip.AddrFrom4([4]byte(t.packet[16:20]))
		tcp = tcp[min(n, int(t.packet[0]&0x0f)*4):]
	case *unix.SockaddrInet6:
		messages, err := unix.ParseSocketControlMessage(t.control[:controlSize])
		if err != nil || len(messages) == 0 || len(messages[0].Data) < 16 {
			return true
		}
		from = netip.AddrFrom16(sender.Addr)
		to = netip.AddrFrom16([16]byte(messages[0].Data))
	}
	if s, ok := parseSegment(from, to, tcp); ok {
		t.see(s)
	}
	return true
}

// send delivers a segment inside. If it is lost, the task's kernel tries again.
func (t *tap) send(s segment) {
	_ = t.conn.Control(func(fd uintptr) {
		_ = unix.Sendto(int(fd), s.packet(), 0, sockaddr(netip.AddrPortFrom(s.to.Addr(), 0)))
	})
}
