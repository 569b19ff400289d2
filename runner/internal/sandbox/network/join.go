package network

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// buffers are used instead of splice, whose pipes would triple the descriptors of a connection.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// end is one side of a relayed connection. Its reader may hold bytes that were read ahead.
type end struct {
	conn   *net.TCPConn
	reader io.Reader
}

// join copies bytes both ways until both have ended. A half-close and a reset are passed on as such.
func join(a, b end) {
	var broken atomic.Bool
	pass := func(from, to end) {
		buffer := buffers.Get().(*[64 << 10]byte)
		defer buffers.Put(buffer)
		for {
			n, err := from.reader.Read(buffer[:])
			if n > 0 {
				if _, err := to.conn.Write(buffer[:n]); err != nil {
					// A server that breaks off an upload has often said why. The other direction passes that on.
					broken.Store(true)
					_ = from.conn.SetWriteDeadline(time.Now().Add(time.Second))
					return
				}
			}
			if errors.Is(err, io.EOF) && !broken.Load() {
				_ = to.conn.CloseWrite()
				return
			}
			if err != nil {
				abort(from.conn, to.conn)
				return
			}
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(b, a) })
	pass(a, b)
	back.Wait()
	if broken.Load() {
		abort(a.conn, b.conn)
	}
}

// abort closes connections with a reset.
func abort(conns ...*net.TCPConn) {
	for _, conn := range conns {
		_ = conn.SetLinger(0)
	}
	for _, conn := range conns {
		conn.Close()
	}
}
