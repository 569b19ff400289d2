package link

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// proxyFor returns what HTTPS_PROXY and NO_PROXY say of an address, or nil.
func proxyFor(address string) *url.URL {
	// A variable that makes no sense leaves the direct way.
	proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "https", Host: address})
	if proxy == nil || proxy.Scheme != "http" && proxy.Scheme != "https" {
		return nil
	}
	return proxy
}

// tunnel connects to address through a proxy. gRPC's own way to do so is off for a connection
// that has its own dialer, and could not fall back on the direct one.
func tunnel(ctx context.Context, proxy *url.URL, address string) (conn net.Conn, err error) {
	if proxy.Scheme == "https" {
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	}
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	err = askToConnect(conn, proxy, address)
	if !keep() || err != nil {
		conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return conn, nil
}

func askToConnect(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// In TLS the client speaks first, so the reader takes nothing past the answer.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // Its body is the tunnel.
	if err == nil && response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return err
}
