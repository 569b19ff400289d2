package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/login"
	"github.com/heddle-run/heddle/internal/agent/relay"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/producers"
)

// keyring owns what gets one launch of a tool to its model while the keys stay outside: its
// relays, and the copies of its login. It is the launch's adapter.Keyring.
type keyring struct {
	withheld []string
	roster   *producers.Roster
	// observe, if set, sees every response that passes a relay.
	observe func(*http.Response)

	// metered, if set, is what the relays make their calls with. It leads back to RoundTrip.
	metered http.RoundTripper

	// transport is made once the launch's variables are known, which is before its first call.
	transport atomic.Pointer[http.Transport]

	relays []*relay.Relay
	broker *login.Broker
	// listener, at listenerURL, hears from the tool of the calls that pass no relay.
	listener    *http.Server
	listenerURL string
	copies      login.Copies
	// unsaved is why a refreshed login did not reach the host.
	unsaved error
}

func (a *Agent) newKeyring() *keyring { return &keyring{withheld: a.Withheld, roster: a.Roster} }

func (k *keyring) Withheld(name string) string { return environ.Lookup(k.withheld, name) }

func (k *keyring) IsProducers(name string) bool { return k.roster.IsKey(name, k.Withheld(name)) }

func (k *keyring) Relay(url string, keys ...string) (string, []string, error) {
	transport := cmp.Or[http.RoundTripper](k.metered, k)
	r, err := relay.Start(relay.Target{URL: url, Keys: keys, Transport: transport, Observe: k.observe})
	if err != nil {
		return "", nil, err
	}
	k.relays = append(k.relays, r)
	return r.URL(), r.StandIns(), nil
}

func (k *keyring) Broker(file login.File, tokenURL string) (_ string, err error) {
	k.broker, err = login.StartBroker(file, tokenURL, k)
	if k.broker == nil {
		return "", err
	}
	return k.broker.URL(), nil
}

func (k *keyring) Listen(handler http.Handler) (string, error) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("listen for the tool's count of its calls: %w", err)
	}
	path := "/" + rand.Text() // Or any process of the host could use the budget up.
	routes := http.NewServeMux()
	routes.Handle("POST "+path, handler)
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(socket) }() // It ends with close.
	k.listener = server
	k.listenerURL = "http://" + socket.Addr().String() + path
	return k.listenerURL, nil
}

func (k *keyring) Failure() string {
	for _, r := range k.relays {
		if failure := r.Failure(); failure != "" {
			return failure
		}
	}
	return ""
}

// RoundTrip makes the calls of the relays and the broker.
func (k *keyring) RoundTrip(call *http.Request) (*http.Response, error) {
	if transport := k.transport.Load(); transport != nil {
		return transport.RoundTrip(call)
	}
	return nil, errors.New("the tool has not been started")
}

// equip lets a command, whose Env is whole, reach the relays and its own endpoints, and gives it its login.
func (k *keyring) equip(c *launch.Command, access adapter.Access) {
	var own []string
	for _, r := range k.relays {
		own = append(own, r.URL())
	}
	if k.broker != nil {
		own = append(own, k.broker.URL())
	}
	if k.listener != nil {
		own = append(own, k.listenerURL)
	}
	if len(own) > 0 {
		k.transport.Store(relay.Transport(c.Env))
		c.Env = environ.Merge(c.Env, bypassProxy(c.Env))
	}
	c.Paths.Endpoints = slices.Concat(own, access.Endpoints)
	for _, file := range access.Files {
		c.Paths.Private = append(c.Paths.Private, file.Path)
	}
	c.Furnish = func(ctx context.Context, home launch.Home) (func(), error) {
		if err := k.copies.Furnish(ctx, home, access.Files); err != nil {
			return nil, cmp.Or(context.Cause(ctx), fault.Blame(fault.Host, err))
		}
		return func() { k.unsaved = k.copies.Close() }, nil
	}
}

// bypassProxy returns the variables that keep a tool from asking its proxy for the runner's loopback.
func bypassProxy(env []string) []string {
	const loopback = "127.0.0.1"
	if !slices.ContainsFunc(environ.Names(env), func(name string) bool {
		return slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy"}, strings.ToLower(name))
	}) {
		return nil
	}
	var hosts []string
	for _, list := range []string{environ.Lookup(env, "no_proxy"), environ.Lookup(env, "NO_PROXY"), loopback} {
		for host := range strings.SplitSeq(list, ",") {
			if host = strings.TrimSpace(host); host == "*" {
				return nil
			} else if host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return []string{"no_proxy=" + strings.Join(hosts, ","), "NO_PROXY=" + strings.Join(hosts, ",")}
}

// reservations tell of a login that may have been lost.
func (k *keyring) reservations() []*heddlev1.Reservation {
	if k.unsaved == nil {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    fault.Plain(k.unsaved),
		Suggestion: "let the runner write that file, and log the tool in again there",
	}}
}

func (k *keyring) close() {
	for _, r := range k.relays {
		r.Close()
	}
	if k.broker != nil {
		k.broker.Close()
	}
	if k.listener != nil {
		_ = k.listener.Close() // Only a listener that is closed already fails.
	}
	if transport := k.transport.Load(); transport != nil {
		transport.CloseIdleConnections()
	}
}
