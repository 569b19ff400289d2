package controlplane

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/wake"
)

const (
	// firstVisit is how long a laptop's controller waits for the command that started it.
	firstVisit = 5 * time.Second
	// linger lets a script's next command find the controller still there. It
	// is shorter than the time that a successor waits for the database.
	linger = 400 * time.Millisecond
)

// visitors counts a laptop controller's connections, so that it can leave.
type visitors struct {
	changed chan struct{}

	mu      sync.Mutex
	open    int
	leaving bool
}

func newVisitors() *visitors { return &visitors{changed: make(chan struct{}, 1)} }

// awaitQuiet returns when ctx ends, or once there is no connection and idle
// says yes. From then on no connection is let in.
func (v *visitors) awaitQuiet(ctx context.Context, idle func() bool) {
	quiet := time.NewTimer(firstVisit)
	defer quiet.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-v.changed:
			quiet.Reset(linger)
		case <-quiet.C:
			v.mu.Lock()
			v.leaving = v.open == 0 && idle()
			leaving := v.leaving
			v.mu.Unlock()
			if leaving {
				return
			}
		}
	}
}

func (v *visitors) count(listener net.Listener) net.Listener { return door{listener, v} }

func (v *visitors) arrive() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.leaving {
		v.open++
	}
	return !v.leaving
}

func (v *visitors) depart() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.open--
	wake.Signal(v.changed)
}

type door struct {
	net.Listener
	visitors *visitors
}

func (d door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if d.visitors.arrive() {
			return visit{conn, sync.OnceFunc(d.visitors.depart)}, nil
		}
		conn.Close()
	}
}

type visit struct {
	net.Conn
	depart func()
}

func (v visit) Close() error {
	v.depart()
	return v.Conn.Close()
}
