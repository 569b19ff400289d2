// Package port owns the TCP ports of servers that a test stops and starts again.
// A port that the system chose could go to another process in between.
package port

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// The system hands out no port in this range by itself.
const first, count = 10000, 22000

var loopback = [4]byte{127, 0, 0, 1}

var claims struct {
	sync.Mutex
	// held keeps the sockets from being collected, and so closed.
	held []*net.UDPConn
}

// Reserve returns a free port, which no other call gets, in any process, until this
// process ends. The claim is a UDP socket of the same number.
func Reserve() int {
	claims.Lock()
	defer claims.Unlock()
	for _, offset := range rand.Perm(count) {
		number := first + offset
		claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback[:], Port: number})
		if err != nil {
			continue
		}
		claims.held = append(claims.held, claim)
		if isUnused(number) {
			return number
		}
	}
	panic("no port of the loopback address is free")
}

// isUnused binds the port and does not listen on it. A child that is being started
// holds a copy of every socket for a moment, and a listening one would be in the way.
func isUnused(number int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	syscall.CloseOnExec(socket)
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: loopback, Port: number}) == nil
}

// Loopback returns an address of 127.0.0.1 with a reserved port.
func Loopback() string { return "127.0.0.1:" + strconv.Itoa(Reserve()) }

// AwaitClosed returns once nothing listens on a reserved address. A listener that
// this process has closed lives on in a child that is being started, and resets
// the connections that it never accepted when that copy goes too.
func AwaitClosed(address string) {
	if conn, err := net.Dial("tcp", address); err == nil {
		defer conn.Close()
		_, _ = io.Copy(io.Discard, conn)
	}
}
