package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// This file is what a task's services need of its sandbox.

// portPatience is the pause between two tries at a port that another task has.
const portPatience = 50 * time.Millisecond

// ownNetwork is a confiner that gives a task a loopback of its own.
type ownNetwork interface {
	listening(port uint32) bool
}

func (a *Attempt) ownNetwork() (ownNetwork, bool) {
	network, ok := a.box.confiner.(ownNetwork)
	return network, ok && a.level != None
}

// ClaimPorts has tasks that share the host's loopback take turns, or one would test another's server.
func (a *Attempt) ClaimPorts(ctx context.Context, ports []uint32) error {
	if _, own := a.ownNetwork(); own {
		return nil
	}
	dir := a.box.machine.config.PortDir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, port := range slices.Sorted(slices.Values(ports)) {
		lock := flock.New(filepath.Join(dir, fmt.Sprint(port)))
		if _, err := lock.TryLockContext(ctx, portPatience); ctx.Err() != nil {
			_ = lock.Unlock()
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("claim the port %d: %w", port, err)
		}
		a.ports = append(a.ports, lock)
	}
	return nil
}

// Listening reports whether a server takes connections on a port of the task's loopback.
func (a *Attempt) Listening(port uint32) bool {
	if network, own := a.ownNetwork(); own {
		return network.listening(port)
	}
	return slices.ContainsFunc([]string{"127.0.0.1", "::1"}, func(host string) bool {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, fmt.Sprint(port)), time.Second)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

// ServicesAreStale reports whether commands beside the services would miss what an agent has done to the host's files.
func (a *Attempt) ServicesAreStale() bool { return a.stale }

// ServicesEnded lets the sandbox take down what it kept up for them.
func (a *Attempt) ServicesEnded() {
	a.serving = false
	if a.level != None {
		a.box.confiner.rest(a)
	}
}
