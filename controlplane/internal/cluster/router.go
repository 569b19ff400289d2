package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// electionPatience is how long a caller is kept waiting for a leader, rather
	// than told that there is none.
	electionPatience = 4 * silence
	// redialPause is how often a leader that does not answer is tried meanwhile.
	redialPause = 100 * time.Millisecond
)

// router takes each connection to where it is served. A follower passes it on
// to the leader, so a caller needs only some node that is up. When the leader
// changes those connections are cut, and their callers dial again at once.
type router struct {
	node    *Node
	address net.Addr
	standIn handoverSet

	mu   sync.Mutex
	view view
}

// view is who leads, as far as this node knows.
type view struct {
	leader raft.ServerAddress
	// serving is set while this node serves a term.
	serving handoverSet
	since   time.Time
	// current ends with the view.
	current context.Context
	end     context.CancelFunc
}

func (r *router) start(n *Node, address net.Addr) {
	r.node = n
	r.address = address
	r.standIn = newHandoverSet(address)
	r.change(func(*view) bool { return true })
}

func (r *router) change(edit func(*view) (changed bool)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !edit(&r.view) {
		return false
	}
	if r.view.end != nil {
		r.view.end()
	}
	r.view.since = time.Now()
	r.view.current, r.view.end = context.WithCancel(context.Background())
	return true
}

func (r *router) setLeader(leader raft.ServerAddress) bool {
	return r.change(func(v *view) (changed bool) {
		changed = v.leader != leader
		v.leader = leader
		return changed
	})
}

func (r *router) setServing(h handoverSet) {
	r.change(func(v *view) bool {
		v.serving = h
		return true
	})
}

func (r *router) look() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

// serve returns once ctx has ended, and every connection that it holds with it.
func (r *router) serve(ctx context.Context, listeners Listeners) error {
	var routing sync.WaitGroup
	accept := func(listener net.Listener, handle func(context.Context, net.Conn) (handedOn bool)) {
		defer context.AfterFunc(ctx, func() { listener.Close() })()
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(redialPause) // Such as for lack of file descriptors.
				continue
			}
			routing.Go(func() {
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				if !handle(ctx, conn) {
					conn.Close()
				}
			})
		}
	}
	routing.Go(func() { accept(listeners.Network, r.sort) })
	if listeners.Admin != nil {
		routing.Go(func() {
			accept(listeners.Admin, func(ctx context.Context, conn net.Conn) bool {
				return r.route(ctx, conn, forAdmin, true)
			})
		})
	}
	routing.Wait()
	return nil
}

// sort tells peers from members.
func (r *router) sort(ctx context.Context, conn net.Conn) bool {
	var first [1]byte
	_ = conn.SetDeadline(time.Now().Add(peerPatience)) // Reading reports a connection that is gone.
	if _, err := io.ReadFull(conn, first[:]); err != nil {
		return false
	}
	why := purpose(first[0])
	if why != forMember && why != forAdmin && why != forRaft && why != forStatus {
		return conn.SetDeadline(time.Time{}) == nil && r.route(ctx, &replayed{conn, first[:]}, forMember, true)
	}
	peer := tls.Server(conn, r.node.peers.tls)
	switch {
	case peer.HandshakeContext(ctx) != nil:
	case why == forStatus:
		r.node.sendStatus(peer)
	case conn.SetDeadline(time.Time{}) != nil:
	case why == forRaft:
		return r.node.peers.Give(peer, ctx.Done())
	default:
		// It is not passed on again, so two nodes that each take the other for the leader make no loop.
		return r.route(ctx, peer, why, false)
	}
	return false
}

// replayed gives back the bytes that were read to sort a connection.
type replayed struct {
	net.Conn
	read []byte
}

func (c *replayed) Read(p []byte) (int, error) {
	if len(c.read) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.read)
	c.read = c.read[n:]
	return n, nil
}

// route reports whether a server here has taken conn over.
func (r *router) route(ctx context.Context, conn net.Conn, why purpose, mayPassOn bool) bool {
	for arrived := time.Now(); ctx.Err() == nil; {
		v := r.look()
		switch {
		case v.serving != nil && v.admit(conn, why):
			return true
		case mayPassOn && v.leader != "" && v.leader != r.node.Self.address() && r.passOn(v, conn, why):
			return false
		case v.current.Err() == nil &&
			(time.Since(arrived) > electionPatience || v.leader == "" && time.Since(v.since) > electionPatience):
			return r.standIn[why].Give(conn, ctx.Done())
		}
		select {
		case <-v.current.Done():
		case <-time.After(redialPause):
		}
	}
	return false
}

// admit does not wait for ever, since a term may be unable to start.
func (v view) admit(conn net.Conn, why purpose) bool {
	ctx, cancel := context.WithTimeout(v.current, electionPatience)
	defer cancel()
	return v.serving[why].Give(conn, ctx.Done())
}

// passOn joins conn to the leader for as long as that leads. It reports false,
// with nothing read from conn, if the leader cannot be reached.
func (r *router) passOn(v view, conn net.Conn, why purpose) bool {
	ctx, cancel := context.WithTimeout(v.current, electionPatience)
	defer cancel()
	leader, err := r.node.peers.dial(ctx, peerAt(v.leader), why)
	if err != nil {
		return false
	}
	cut := func() {
		conn.Close()
		// Without TLS's farewell, which would wait for a leader that is frozen.
		leader.(*tls.Conn).NetConn().Close()
	}
	defer context.AfterFunc(v.current, cut)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{leader, conn}, {conn, leader}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // Either end learns of a failure by the cut.
			cut()
		})
	}
	copying.Wait()
	return true
}
