package cluster

import (
	"net"
	"sync"
)

// handover is a net.Listener for connections that were accepted elsewhere.
type handover struct {
	address net.Addr
	waiting chan net.Conn
	closed  chan struct{}
	close   func()
}

func newHandover(address net.Addr) *handover {
	l := &handover{address: address, waiting: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handover) Close() error {
	l.close()
	return nil
}

func (l *handover) Addr() net.Addr { return l.address }

// admit reports whether conn was accepted before the listener closed or giveUp did.
func (l *handover) admit(conn net.Conn, giveUp <-chan struct{}) bool {
	select {
	case l.waiting <- conn:
		return true
	case <-l.closed:
	case <-giveUp:
	}
	return false
}

// handoverSet is the two listeners of one server.
type handoverSet map[purpose]*handover

func newHandoverSet(address net.Addr) handoverSet {
	return handoverSet{forMember: newHandover(address), forAdmin: newHandover(address)}
}

func (h handoverSet) listeners() Listeners {
	return Listeners{Network: h[forMember], Admin: h[forAdmin]}
}

func (h handoverSet) close() {
	for _, l := range h {
		l.close()
	}
}
