package resolve

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Watcher stands between one attempt's tool and the gateway. The gateway may
// serve a call with another provider than the one named, and says so only in a
// response header that the tools do not report.
type Watcher struct {
	url       string
	server    *http.Server
	transport *http.Transport
	stopped   chan struct{}

	mu     sync.Mutex
	served []string
}

// Watch listens on loopback and passes every call under /v1 on to the gateway.
func Watch(gatewayURL string) (*Watcher, error) {
	root, err := gatewayRoot(gatewayURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the tool's calls to the gateway: %w", err)
	}
	w := &Watcher{
		url:       "http://" + listener.Addr().String() + "/v1",
		transport: http.DefaultTransport.(*http.Transport).Clone(),
		stopped:   make(chan struct{}),
	}
	quiet := log.New(io.Discard, "", 0) // The tool hears of every failure, and reports it.
	routes := http.NewServeMux()
	routes.Handle("/v1/", &httputil.ReverseProxy{
		Rewrite: func(call *httputil.ProxyRequest) {
			call.SetURL(root)
			if password, ok := root.User.Password(); ok {
				call.Out.SetBasicAuth(root.User.Username(), password)
			}
		},
		Transport:      w.transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
		ModifyResponse: w.note,
		ErrorHandler: func(reply http.ResponseWriter, _ *http.Request, err error) {
			http.Error(reply, fmt.Sprintf("the gateway at %s is unreachable: %v", root.Host, err), http.StatusBadGateway)
		},
	})
	w.server = &http.Server{Handler: routes, ErrorLog: quiet, ReadHeaderTimeout: time.Minute}
	go func() {
		defer close(w.stopped)
		_ = w.server.Serve(listener) // It ends with Close; any other end shows as the tool's failed call.
	}()
	return w, nil
}

func (w *Watcher) note(response *http.Response) error {
	provider := response.Header.Get("X-Faigate-Provider")
	if provider == "" || response.StatusCode != http.StatusOK {
		return nil
	}
	if !plainName().MatchString(provider) {
		provider = strconv.QuoteToASCII(provider[:min(len(provider), 100)])
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.served, provider) && len(w.served) < maxCandidates {
		w.served = append(w.served, provider)
	}
	return nil
}

// URL is the base URL for the tool. It ends in "/v1".
func (w *Watcher) URL() string { return w.url }

// Served returns each provider that answered a call, once, in order of appearance.
func (w *Watcher) Served() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.served)
}

// Close stops listening and cuts the calls that are still open.
func (w *Watcher) Close() {
	_ = w.server.Close() // Only a listener that is closed already fails.
	<-w.stopped
	w.transport.CloseIdleConnections()
}
