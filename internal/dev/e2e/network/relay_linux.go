package network

import (
	"io"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const hubAddress = "192.0.2.254"

// Relay lets the hosts reach a server that the test runs on loopback, at the
// address that it returns. No cut stands between a host and that server.
func (n *Network) Relay(server string) string {
	rig.System(n.t, "ip", "-n", n.hub, "address", "replace", hubAddress+"/24", "dev", "switch")
	return RelayInto(n.t, "/run/netns/"+n.hub, hubAddress+":0", server)
}

// RelayInto listens at an address in the network namespace that has this file, and returns the address.
func RelayInto(t testing.TB, namespace, address, server string) string {
	listener, err := listenIn(namespace, address)
	rig.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go splice(near, server)
		}
	}()
	return listener.Addr().String()
}

func listenIn(namespace, address string) (listener net.Listener, err error) {
	file, err := os.Open(namespace)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		if err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = net.Listen("tcp", address)
		}
	}()
	<-done
	return listener, err
}

// splice leaves it to the two ends to notice a failure.
func splice(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}
