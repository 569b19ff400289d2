// Package handover owns the way in which a server is given connections that were accepted elsewhere.
package handover

import (
	"net"
	"sync"
)

// Listener accepts what Give is called with.
type Listener struct {
	address net.Addr
	waiting chan net.Conn
	closed  chan struct{}
	close   func()
}

// NewListener returns one that claims to listen on an address.
func NewListener(address net.Addr) *Listener {
	l := &Listener{address: address, waiting: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// Give reports whether conn was accepted before the listener closed or giveUp did, which may be nil.
func (l *Listener) Give(conn net.Conn, giveUp <-chan struct{}) bool {
	select {
	case l.waiting <- conn:
		return true
	case <-l.closed:
	case <-giveUp:
	}
	return false
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.close()
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.address }
