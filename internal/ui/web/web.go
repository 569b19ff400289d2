// Package web owns the page of `heddle ui`: who may see it, what it shows, and
// how it stays current. It is a client of the controller like any other, and
// keeps no state of its own.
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
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/internal/user/caller"
)

const (
	// keptPlans is how many plans stay laid out.
	keptPlans     = 8
	headerTimeout = 10 * time.Second
	// closingGrace lets a change that is under way finish.
	closingGrace = 2 * time.Second
)

//go:embed static templates
var files embed.FS

// Server serves the page on loopback.
type Server struct {
	listener net.Listener
	token    string
	conn     *caller.Conn
	plans    *lru.Cache[string, *planIndex]
}

// Listen takes a loopback address. With the port 0 it takes a free one. conn
// must be connected by the time of Serve.
func Listen(address string, conn *caller.Conn) (*Server, error) {
	if port, found := strings.CutPrefix(address, "localhost:"); found {
		address = "127.0.0.1:" + port
	}
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, caller.Invalid("the page listens only on loopback, so %.80q will not do; "+
			"give an address like 127.0.0.1:7490, "+
			"and reach it from another machine with `ssh -L`", address)
	}
	plans, err := lru.New[string, *planIndex](keptPlans)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, caller.Invalid("%w; choose another port, or 0 for a free one", err)
	}
	return &Server{listener: listener, token: rand.Text(), conn: conn, plans: plans}, nil
}

// URL leads to a run, or to the list of runs for an empty id. The token is in
// the fragment, which a browser sends to nobody.
func (s *Server) URL(runID string) string {
	address := url.URL{Scheme: "http", Host: s.listener.Addr().String(), Path: "/", Fragment: "token=" + s.token}
	if runID != "" {
		address.Path = runPath(runID)
	}
	return address.String()
}

func (s *Server) port() string { return strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port) }

// Close gives the port back.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{Handler: s.routes(),
		ReadHeaderTimeout: headerTimeout,
		BaseContext: func(net.Listener) context.Context {
			return ctx
		}}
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

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	file := func(pattern, name string) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFileFS(w, r, files, "static/"+name)
		})
	}
	for _, name := range []string{"app.js", "live.js", "graph.js", "app.css", "icon.svg"} {
		file("/static/"+name, name)
	}
	for pattern, show := range map[string]view{
		"/{$}": s.showRuns, "/fleet": s.showFleet, "/runs/{run}": s.showRun, "/runs/{run}/{tab}": s.showRun,
	} {
		file(pattern, "shell.html")
		mux.Handle("GET /live"+pattern, s.private(streaming(show)))
	}
	mux.Handle("GET /live/task/{run}", s.private(streaming(s.showTask)))
	// A script cannot read why a socket was refused, so it asks here first.
	mux.Handle("GET /admitted",
		s.private(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })))
	for name, do := range map[string]action{
		"approve": s.approve, "reject": s.reject, "cancel": s.cancel, "retry": s.retry, "tell": s.tell,
	} {
		mux.Handle("POST /do/"+name, s.private(s.acting(do)))
	}
	return s.guard(mux)
}
