package network

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"reflect"

	"golang.org/x/sys/unix"
)

// Marks tell the runner's packets from a task's, which cannot set one.
const (
	gatewayMark = 1
	probeMark   = 2
)

// markOffset is where a socket filter finds a packet's mark: SKF_AD_OFF + SKF_AD_MARK.
const markOffset = 0xfffff000 + 20

func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// openSocket makes a socket inside, in the family of addr, and has prepare set it up.
func openSocket(ns Namespace, addr netip.Addr, typ, protocol int, prepare func(fd int) error) (*os.File, error) {
	fd, err := ns.Socket(familyOf(addr), typ, protocol)
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(fd)
	if err := errors.Join(unix.SetNonblock(fd, true), prepare(fd)); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "sandbox"), nil
}

// listenInside makes a TCP listener inside. bind gives it its address, and makes it listen.
func listenInside(ns Namespace, addr netip.Addr, bind func(fd int) error) (*net.TCPListener, error) {
	file, err := openSocket(ns, addr, unix.SOCK_STREAM, 0, bind)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func bindAndListen(fd int, at netip.AddrPort) error {
	if err := unix.Bind(fd, sockaddr(at)); err != nil {
		return err
	}
	return unix.Listen(fd, unix.SOMAXCONN)
}

func attachFilter(fd int, program []unix.SockFilter) error {
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter)
}

// probe reports whether something inside takes a connection at a loopback address.
func probe(ns Namespace, at netip.AddrPort) bool {
	fd, err := ns.Socket(familyOf(at.Addr()), unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	// Only a server whose queue is full makes a connect wait.
	patience := unix.Timeval{Usec: 200_000}
	err = errors.Join(
		unix.SetNonblock(fd, false),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, probeMark),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &patience),
	)
	if err != nil {
		return false
	}
	err = unix.Connect(fd, sockaddr(at))
	for errors.Is(err, unix.EINTR) {
		err = unix.Connect(fd, sockaddr(at))
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return false
	}
	// A socket that happens to be given the same port connects to itself.
	own, _ := unix.Getsockname(fd)
	return !reflect.DeepEqual(own, sockaddr(at))
}
