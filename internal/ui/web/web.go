// Package web owns the page, of `heddle ui` and of `heddle controller --ui`: who may
// see it, what it shows, and how it stays current. It is a client of the controller
// like any other, and keeps no state of its own.
//
// The browser loads an empty shell, which holds nothing secret. Its script then
// opens a stream for the view at its address, and is sent HTML: all of it at
// first, and then the parts that have changed.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/internal/user/caller"
)

const (
	// keptPlans is how many plans stay laid out.
	keptPlans      = 8
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// closingGrace lets a change that is under way finish.
	closingGrace = 2 * time.Second
)

//go:embed static templates
var files embed.FS

// Server serves the page.
type Server struct {
	// Log, if set, gets the HTTP server's own errors.
	Log *log.Logger

	listener net.Listener
	door     door
	// conn makes a call for whom a request's context names. With any other context, the team's page
	// has a viewer's rights.
	conn  *caller.Conn
	plans *lru.Cache[string, *planIndex]
	// followed are the runs that somebody looks at, by id, and drawings the views, by address.
	followed feeds[runState]
	drawings feeds[frame]
	// finished is the run that was last read after its end.
	finished atomic.Pointer[runState]
}

func newServer(listener net.Listener, conn *caller.Conn, d door) *Server {
	plans, _ := lru.New[string, *planIndex](keptPlans) // It fails only for a size below one.
	return &Server{listener: listener, door: d, conn: conn, plans: plans}
}

// Listen takes a loopback address, and with the port 0 a free one. The page's URL has the token
// in its fragment, which a browser sends to nobody. conn must be connected by the time of Serve.
func Listen(address string, conn *caller.Conn) (*Server, *url.URL, error) {
	if port, found := strings.CutPrefix(address, "localhost:"); found {
		address = "127.0.0.1:" + port
	}
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, nil, caller.Invalid("the page listens only on loopback, so %.80q will not do; "+
			"give an address like 127.0.0.1:7490, "+
			"and reach it from another machine with `ssh -L`, or serve it with `heddle controller --ui`", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, caller.Invalid("%w; choose another port, or 0 for a free one", err)
	}
	d := loopbackDoor{
		address: listener.Addr().(*net.TCPAddr),
		token:   rand.Text(),
		user:    func() person { return personOf(conn.Controller()) },
	}
	page := &url.URL{Scheme: "http", Host: d.address.String(), Path: "/", Fragment: "token=" + d.token}
	return newServer(listener, conn, d), page, nil
}

// Close gives the port back.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          s.Log,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingGrace)
	defer cancel()
	_ = server.Shutdown(grace) // What outlasts the grace is closed next.
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return server.Close()
}
