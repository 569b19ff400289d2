// Package relay owns the way from one launch of an agent to its model. The agent gets an
// address on loopback and a stand-in for the key, so the key itself stays in the runner.
package relay

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/lazy"
)

// keyHeader matches the headers in which APIs take a key. Any other might be shown to
// somebody, such as the name of the calling app.
var keyHeader = lazy.Regexp(`(?i)auth|api-?_?key|token|subscription-key`)

// Target is where a Relay leads.
type Target struct {
	// URL is the endpoint's base. A login in it is added to each call.
	URL string
	// Keys are added to a call in place of their stand-ins. Without any, no stand-in is asked for.
	Keys []string
	// Transport makes the calls. Nil is the default one.
	Transport http.RoundTripper
	// Observe, if set, sees each of the endpoint's responses before the agent does, and may
	// wrap its body. It is called from any goroutine.
	Observe func(*http.Response)
}

// Relay serves one launch. It is safe for concurrent use.
type Relay struct {
	target   Target
	base     *url.URL
	standIns []string
	// origin and prefix come before the endpoint's paths in the relay's own URLs.
	origin, prefix string

	proxy   *httputil.ReverseProxy
	server  *http.Server
	stopped chan struct{}

	mu      sync.Mutex
	failure string
}

// Start listens on loopback. Close the relay when the launch has ended.
func Start(target Target) (*Relay, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(target.URL), "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		// The value is not repeated, since it may hold a password.
		return nil, errors.New("the model's base URL is not an http:// or https:// address; correct it")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the agent's calls to its model: %w", err)
	}
	r := &Relay{
		target:  target,
		base:    base,
		origin:  "http://" + listener.Addr().String(),
		stopped: make(chan struct{}),
	}
	for range target.Keys {
		r.standIns = append(r.standIns, "heddle-stand-in-"+rand.Text())
	}
	if base.User != nil && len(target.Keys) == 0 {
		r.prefix = "/" + rand.Text() // Or any process of the host could use that login.
	}
	quiet := log.New(io.Discard, "", 0) // The agent hears of every failure, and reports it.
	r.proxy = &httputil.ReverseProxy{
		Rewrite:        r.rewrite,
		Transport:      target.Transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
		ModifyResponse: r.answer,
		ErrorHandler:   r.unreachable,
	}
	r.server = &http.Server{Handler: http.HandlerFunc(r.serve), ErrorLog: quiet, ReadHeaderTimeout: time.Minute}
	go func() {
		defer close(r.stopped)
		_ = r.server.Serve(listener) // It ends with Close; any other end shows as the agent's failed call.
	}()
	return r, nil
}

// URL takes the place of the Target's, and ends in the same path.
func (r *Relay) URL() string { return r.origin + r.prefix + r.base.EscapedPath() }

// StandIns has one for each of the Target's keys. They are of no use elsewhere, or after Close.
func (r *Relay) StandIns() []string { return slices.Clone(r.standIns) }

// Failure says why the latest call did not reach the endpoint, and is empty if it did.
func (r *Relay) Failure() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

func (r *Relay) setFailure(failure string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = failure
}

// Close stops listening and cuts the calls that are still open.
func (r *Relay) Close() {
	_ = r.server.Close() // Only a listener that is closed already fails.
	<-r.stopped
}

func (r *Relay) serve(w http.ResponseWriter, call *http.Request) {
	switch {
	case !isBelow(call.URL.Path, r.prefix+r.base.Path) || call.Method == http.MethodTrace:
		refuse(w, http.StatusNotFound, "Heddle's relay passes on only the calls to the model's base URL")
	case len(r.standIns) > 0 && !r.swapKeys(call.Header.Clone()):
		refuse(w, http.StatusUnauthorized, "Heddle's relay takes only the key that this launch was given")
	case call.Header.Get("Upgrade") != "":
		// What went through a WebSocket could not be observed. Codex falls back to HTTP on this status.
		refuse(w, http.StatusUpgradeRequired, "Heddle's relay does not pass on WebSockets")
	default:
		// Otherwise an answer that begins early would cut off the rest of the question.
		_ = http.NewResponseController(w).EnableFullDuplex()
		r.proxy.ServeHTTP(w, call)
	}
}

// isBelow reports whether a decoded path stays inside base, however the endpoint reads it.
func isBelow(path, base string) bool {
	rest, found := strings.CutPrefix(path+"/", base+"/")
	return found && !strings.ContainsAny(rest, `%\`) && !strings.Contains("/"+rest, "/..")
}

// swapKeys replaces the stand-ins in header, and reports whether there was one.
func (r *Relay) swapKeys(header http.Header) (found bool) {
	for name, values := range header {
		if !keyHeader().MatchString(name) {
			continue
		}
		for i, value := range values {
			scheme := value[:strings.IndexByte(value, ' ')+1]
			for k, standIn := range r.standIns {
				if subtle.ConstantTimeCompare([]byte(value[len(scheme):]), []byte(standIn)) == 1 {
					values[i] = scheme + r.target.Keys[k]
					found = true
				}
			}
		}
	}
	return found
}

func (r *Relay) rewrite(call *httputil.ProxyRequest) {
	out := call.Out
	out.Host = ""
	out.URL = &url.URL{
		Scheme:   r.base.Scheme,
		Host:     r.base.Host,
		Path:     strings.TrimPrefix(out.URL.Path, r.prefix),
		RawQuery: strings.Trim(r.base.RawQuery+"&"+out.URL.RawQuery, "&"),
	}
	r.swapKeys(out.Header)
	// A gateway's login outranks a tool's made-up key, and a real key outranks a login.
	if password, _ := r.base.User.Password(); r.base.User != nil &&
		(len(r.standIns) == 0 || out.Header.Get("Authorization") == "") {
		out.SetBasicAuth(r.base.User.Username(), password)
	}
	// A key could not be found in a body that is compressed, or comes in parts.
	out.Header.Del("Accept-Encoding")
	out.Header.Del("Range")
}

func (r *Relay) unreachable(w http.ResponseWriter, call *http.Request, err error) {
	if call.Context().Err() != nil {
		return // The agent has hung up.
	}
	failure := r.secrets(false).Hide(fmt.Sprintf("%s is unreachable: %v", r.base.Host, err))
	r.setFailure(failure)
	w.Header().Set(chat.UnreachableHeader, "1")
	refuse(w, http.StatusBadGateway, failure)
}

// refuse answers in a form that the clients of OpenAI's and Anthropic's APIs both show.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	body := map[string]any{"type": "error", "error": map[string]string{"type": "api_error", "message": message}}
	_ = json.NewEncoder(w).Encode(body) // The agent may have hung up.
}
