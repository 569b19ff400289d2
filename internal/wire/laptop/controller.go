package laptop

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/wake"
)

const (
	// firstVisit is how long a laptop's controller waits for the command that started it.
	firstVisit = 5 * time.Second
	// linger lets a script's next command find the controller still there. It
	// is shorter than the time that a successor waits for the database.
	linger = 400 * time.Millisecond
)

// Controller counts the connections of a controller that was started on demand, so
// that it can leave. Each run of such a controller brings its own runner.
type Controller struct {
	changed     chan struct{}
	runnerAlive func() bool

	mu      sync.Mutex
	open    int
	leaving bool
}

// NewController returns one that has had no connection yet. It stays while runnerAlive says
// that a runner is alive: one whose run ended while it was starting has yet to be told so.
func NewController(runnerAlive func() bool) *Controller {
	return &Controller{changed: make(chan struct{}, 1), runnerAlive: runnerAlive}
}

// Reconsider tells AwaitQuiet that the controller may have become idle.
func (c *Controller) Reconsider() { wake.Signal(c.changed) }

// AwaitQuiet returns when ctx ends, or once there is no connection and idle
// says yes. From then on no connection is let in.
func (c *Controller) AwaitQuiet(ctx context.Context, idle func() bool) {
	quiet := time.NewTimer(firstVisit)
	defer quiet.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.changed:
			quiet.Reset(linger)
		case <-quiet.C:
			if c.leave(idle) {
				return
			}
		}
	}
}

func (c *Controller) leave(idle func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open > 0 || !idle() {
		return false
	}
	if c.runnerAlive() {
		c.Reconsider() // It may end without ever having connected.
		return false
	}
	c.leaving = true
	return true
}

// Count returns a listener whose connections keep the controller from leaving.
func (c *Controller) Count(listener net.Listener) net.Listener { return countingListener{listener, c} }

func (c *Controller) connectionOpened() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.leaving {
		c.open++
	}
	return !c.leaving
}

func (c *Controller) connectionClosed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.Reconsider()
}

type countingListener struct {
	net.Listener
	controller *Controller
}

func (l countingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.controller.connectionOpened() {
			return countedConn{conn, sync.OnceFunc(l.controller.connectionClosed)}, nil
		}
		conn.Close()
	}
}

type countedConn struct {
	net.Conn
	onClose func()
}

func (c countedConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}
