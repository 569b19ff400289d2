package network

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// maxHead bounds the header of a request or a response.
const maxHead = 64 << 10

// proxyCheck stands between a task and a proxy, and passes on only the requests that are allowed.
type proxyCheck struct {
	task, proxy *peer
	// allows decides on a request, and records it. A tunnel may carry anything, and another is one call.
	allows func(to target, tunnel bool) bool
}

// peer is a connection that is read through a buffer, with a limit while a header is read.
type peer struct {
	*bufio.Reader
	conn  *net.TCPConn
	limit io.LimitedReader
}

func newPeer(conn *net.TCPConn) *peer {
	p := &peer{conn: conn, limit: io.LimitedReader{R: conn, N: math.MaxInt64}}
	p.Reader = bufio.NewReader(&p.limit)
	return p
}

// head limits what is read until the function that it gives is called.
func (p *peer) head() func() {
	p.limit.N = maxHead
	return func() { p.limit.N = math.MaxInt64 }
}

// take reads n bytes, or gives nil.
func (p *peer) take(n int) []byte {
	data := make([]byte, n)
	if _, err := io.ReadFull(p, data); err != nil {
		return nil
	}
	return data
}

// takeCounted reads a byte that is a length, and that many more. It gives them all, or nil.
func (p *peer) takeCounted() []byte {
	size, err := p.Peek(1)
	if err != nil {
		return nil
	}
	return p.take(1 + int(size[0]))
}

func (p *peer) send(parts ...[]byte) bool {
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(p.conn)
	return err == nil
}

// checkProxy relays a connection to a proxy. One that it cannot read, as under TLS, goes on only if unread allows.
func checkProxy(task, proxy *net.TCPConn, allows func(to target, tunnel bool) bool, unread func() bool) {
	c := proxyCheck{task: newPeer(task), proxy: newPeer(proxy), allows: allows}
	first, err := c.task.Peek(1)
	if err != nil {
		return
	}
	var tunnel bool
	switch {
	case first[0] == 5:
		tunnel = c.socks5()
	case first[0] >= 'A' && first[0] <= 'Z':
		tunnel = c.http()
	default:
		tunnel = unread()
	}
	if tunnel {
		join(end{task, c.task}, end{proxy, c.proxy})
	}
}

// http relays requests one by one, and reports whether the proxy has made the connection a tunnel. Each is
// written anew, so that the proxy cannot read in it another request than the one that was checked.
func (c proxyCheck) http() bool {
	for {
		// A proxy hangs up on an idle connection, and the task must learn that before it uses it again.
		answering := make(chan struct{})
		go func() {
			defer close(answering)
			if _, err := c.proxy.Peek(1); err != nil {
				c.task.conn.Close()
			}
		}()
		done := c.task.head()
		request, err := http.ReadRequest(c.task.Reader)
		done()
		if err != nil {
			return false
		}
		to, ok := settleTarget(request)
		if !ok || !c.allows(to, request.Method == http.MethodConnect) {
			reason := fmt.Sprintf("Heddle's sandbox does not let this task reach %s\n", request.Host)
			fmt.Fprintf(c.task.conn, "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s",
				len(reason), reason)
			return false
		}
		response, err := c.roundTrip(request, answering)
		if err != nil {
			return false
		}
		connected := request.Method == http.MethodConnect && response.StatusCode/100 == 2
		if connected || response.StatusCode == http.StatusSwitchingProtocols {
			var head strings.Builder
			_ = response.Header.Write(&head) // A Builder never fails.
			return c.task.send(fmt.Appendf(nil, "%s %s\r\n%s\r\n", response.Proto, response.Status, &head))
		}
		if !request.ProtoAtLeast(1, 1) {
			response.TransferEncoding = nil
			response.Close = true
		}
		if response.Write(c.task.conn) != nil || response.Close || request.Close {
			return false
		}
	}
}

// settleTarget gives the server that a request is for, and leaves in it no other that a proxy could choose.
func settleTarget(request *http.Request) (target, bool) {
	isConnect := request.Method == http.MethodConnect
	// A proxy may take the body of a CONNECT for the next request.
	if request.URL.Opaque != "" || isConnect && (request.ContentLength != 0 || request.URL.Path != "") {
		return target{}, false
	}
	request.URL.Host = request.Host // That of an absolute URL, and else the header's.
	if request.URL.Scheme == "" && !isConnect {
		request.URL.Scheme = "http"
	}
	return targetOf(request.URL)
}

// roundTrip gives the proxy's final response. It reads from the proxy only once answering is closed.
func (c proxyCheck) roundTrip(request *http.Request, answering <-chan struct{}) (*http.Response, error) {
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		request.Header.Del("Expect")
		c.task.send([]byte("HTTP/1.1 100 Continue\r\n\r\n"))
	}
	if _, named := request.Header["User-Agent"]; !named {
		request.Header.Set("User-Agent", "") // Or Go would name itself.
	}
	if err := request.WriteProxy(c.proxy.conn); err != nil {
		return nil, err
	}
	<-answering
	defer c.proxy.head()()
	for {
		response, err := http.ReadResponse(c.proxy.Reader, request)
		if err != nil || response.StatusCode >= 200 || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

// socks5 relays the opening of RFC 1928, and reports whether it asked for a connection that is allowed.
func (c proxyCheck) socks5() bool {
	const (
		noLogin, password   = 0, 2
		connect, notAllowed = 1, 2
		ipv4, domain, ipv6  = 1, 3, 4
	)
	version, offered := c.task.take(1), c.task.takeCounted()
	if offered == nil {
		return false
	}
	// Other methods may wrap the request.
	var methods []byte
	for _, method := range offered[1:] {
		if method == noLogin || method == password {
			methods = append(methods, method)
		}
	}
	c.proxy.send(version, []byte{byte(len(methods))}, methods)
	choice := c.proxy.take(2)
	if choice == nil || !c.task.send(choice) || choice[1] != noLogin && choice[1] != password {
		return false
	}
	if choice[1] == password {
		c.proxy.send(c.task.take(1), c.task.takeCounted(), c.task.takeCounted())
		status := c.proxy.take(2)
		if status == nil || !c.task.send(status) || status[1] != 0 {
			return false
		}
	}
	head := c.task.take(4)
	if head == nil {
		return false
	}
	var address []byte
	switch head[3] {
	case ipv4:
		address = c.task.take(4)
	case ipv6:
		address = c.task.take(16)
	case domain:
		address = c.task.takeCounted()
	}
	port := c.task.take(2)
	if address == nil || port == nil {
		return false
	}
	host := string(address[1:])
	if addr, ok := netip.AddrFromSlice(address); ok && head[3] != domain {
		host = addr.String()
	}
	if head[1] != connect || !c.allows(target{canonical(host), binary.BigEndian.Uint16(port)}, true) {
		c.task.send([]byte{5, notAllowed, 0, ipv4, 0, 0, 0, 0, 0, 0})
		return false
	}
	return c.proxy.send(head, address, port)
}
