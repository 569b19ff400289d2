// Package gateway stands in for Faigate on loopback, with the habits that make
// it hard to trust: unknown names are no error, and a call may be served by
// another provider than the one named. It is no part of the product.
package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Default is the provider that gets every name and mode which the gateway does not know.
const Default = "default-provider"

// Question is one call to /api/route.
type Question struct {
	Model, Mode string
	Messages    []json.RawMessage
}

// Server serves until its test ends.
type Server struct {
	// URL is the value for FAIGATE_BASE_URL.
	URL string

	server   *httptest.Server
	upstream *httputil.ReverseProxy

	mu         sync.Mutex
	modes      map[string]string
	loaded     map[string]bool
	substitute string
	stalled    bool
	questions  []Question
}

// Start returns a gateway that knows only Default. Chat completions go to
// upstream, a URL without a path, with the serving provider's name as their
// model. With no upstream they fail.
func Start(t testing.TB, upstream string) *Server {
	s := &Server{modes: map[string]string{}, loaded: map[string]bool{Default: true}}
	if upstream != "" {
		target, err := url.Parse(upstream)
		if err != nil {
			t.Fatal(err)
		}
		s.upstream = &httputil.ReverseProxy{Rewrite: func(call *httputil.ProxyRequest) { call.SetURL(target) }, FlushInterval: -1}
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/route", s.route)
	routes.HandleFunc("POST /v1/chat/completions", s.complete)
	s.server = httptest.NewServer(routes)
	s.URL = s.server.URL + "/v1"
	t.Cleanup(s.Stop)
	return s
}

// Stop takes the gateway down.
func (s *Server) Stop() {
	s.server.CloseClientConnections()
	s.server.Close()
}

func (s *Server) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// Answer loads a provider, and makes it the answer for a mode such as "eco", "auto" or "premium".
func (s *Server) Answer(mode, provider string) {
	s.locked(func() { s.modes[mode], s.loaded[provider] = provider, true })
}

// Load makes a provider known by its name.
func (s *Server) Load(provider string) { s.locked(func() { s.loaded[provider] = true }) }

// Unload leaves a provider in the rules, so that choosing it selects null.
func (s *Server) Unload(provider string) { s.locked(func() { s.loaded[provider] = false }) }

// Substitute has this provider serve every chat completion, whatever /api/route says. Empty ends that.
func (s *Server) Substitute(provider string) { s.locked(func() { s.substitute = provider }) }

// Stall has /api/route answer nothing until its caller gives up.
func (s *Server) Stall(stalled bool) { s.locked(func() { s.stalled = stalled }) }

// Questions returns the calls to /api/route, oldest first.
func (s *Server) Questions() (asked []Question) {
	s.locked(func() { asked = slices.Clone(s.questions) })
	return asked
}

func (s *Server) decide(model, mode string) (provider, layer string) {
	if _, known := s.loaded[model]; known {
		return model, "direct"
	}
	if provider := s.modes[mode]; provider != "" {
		return provider, "profile"
	}
	return Default, "fallback"
}

type object = map[string]any

func (s *Server) route(w http.ResponseWriter, call *http.Request) {
	var q Question
	body, _ := io.ReadAll(call.Body) // A short body is no JSON.
	if err := json.Unmarshal(body, &q); err != nil {
		send(w, http.StatusBadRequest, object{"error": err.Error(), "type": "invalid_request"})
		return
	}
	q.Mode = call.Header.Get("X-faigate-Mode")
	reply, stalled := object{"requested_model": q.Model, "resolved_mode": nil, "selected_provider": nil}, false
	s.locked(func() {
		s.questions, stalled = append(s.questions, q), s.stalled
		provider, layer := s.decide(q.Model, q.Mode)
		reply["decision"] = object{"provider": provider, "layer": layer, "rule": layer, "confidence": 1, "reason": "scripted"}
		reply["attempt_order"] = []string{provider, Default}
		if s.modes[q.Mode] != "" {
			reply["resolved_mode"] = q.Mode
		}
		if s.loaded[provider] {
			reply["selected_provider"] = object{"name": provider, "model": provider + "-model", "backend": "openai-compat", "tier": "mid", "healthy": true}
		}
	})
	if stalled {
		<-call.Context().Done()
		return
	}
	send(w, http.StatusOK, reply)
}

func (s *Server) complete(w http.ResponseWriter, call *http.Request) {
	var body object
	if err := json.NewDecoder(call.Body).Decode(&body); err != nil || body == nil || s.upstream == nil {
		send(w, http.StatusBadGateway, object{"error": object{"message": "all providers failed", "type": "provider_error", "attempts": []string{}}})
		return
	}
	model, _ := body["model"].(string)
	s.locked(func() {
		provider, _ := s.decide(strings.TrimSpace(model), call.Header.Get("X-faigate-Mode"))
		model = cmp.Or(s.substitute, provider)
	})
	body["model"] = model
	forwarded, _ := json.Marshal(body) // It came from JSON.
	call.Body, call.ContentLength = io.NopCloser(bytes.NewReader(forwarded)), int64(len(forwarded))
	w.Header().Set("X-faigate-Provider", model)
	s.upstream.ServeHTTP(w, call)
}

func send(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller has left.
}
