// Package gateway stands in for Faigate 2.7 on loopback, with the habits that make it hard
// to trust: unknown names are no error, a call may be served by another provider than the
// one named, and a stream has its errors inside. It is no part of the product.
package gateway

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Default is the provider that gets every name and mode which the gateway does not know.
const Default = "default-provider"

// Provider is one of the gateway's.
type Provider struct {
	// Model is by default its name with "-model", and Backend "openai-compat".
	Model, Backend     string
	Unhealthy, Keyless bool
}

// Question is one call to /api/route.
type Question struct {
	Model, Mode string
	Messages    []struct{ Content any }
	Tools       []json.RawMessage
}

// Server serves until its test ends.
type Server struct {
	// URL is the value for FAIGATE_BASE_URL.
	URL string

	server   *httptest.Server
	upstream string

	mu sync.Mutex
	// modes and aliases map their names to a provider's, and rules those of the heuristic rules.
	modes, aliases, rules map[string]string
	// providers has nil for one that is not loaded.
	providers  map[string]*Provider
	substitute string
	stalled    bool
	questions  []Question
}

// Start returns a gateway that knows only Default. Chat completions go to upstream, a URL
// without a path, with the serving provider's model. With no upstream they fail.
func Start(t testing.TB, upstream string) *Server {
	s := &Server{
		upstream: upstream, modes: map[string]string{}, aliases: map[string]string{}, rules: map[string]string{},
		providers: map[string]*Provider{},
	}
	s.Load(Default)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/route", s.route)
	routes.HandleFunc("GET /api/providers", s.list)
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

// Add loads a provider, or replaces it.
func (s *Server) Add(name string, p Provider) {
	p.Model = cmp.Or(p.Model, name+"-model")
	p.Backend = cmp.Or(p.Backend, "openai-compat")
	s.locked(func() { s.providers[name] = &p })
}

// Load adds a plain provider.
func (s *Server) Load(name string) { s.Add(name, Provider{}) }

// Answer loads a provider, and makes it the answer for a mode such as "eco", "auto" or "premium".
func (s *Server) Answer(mode, provider string) {
	s.Load(provider)
	s.locked(func() { s.modes[mode] = provider })
}

// The heuristic rules. That for tools outranks every mode, and that for short messages "auto".
const (
	ToolUse      = "tool-use"
	ShortMessage = "short-message"
)

// Rule loads a provider, and has one of those rules choose it.
func (s *Server) Rule(rule, provider string) {
	s.Load(provider)
	s.locked(func() { s.rules[rule] = provider })
}

// Alias adds a static rule for a name. That for "" takes every name.
func (s *Server) Alias(name, provider string) { s.locked(func() { s.aliases[name] = provider }) }

// Unload leaves a provider in the rules, so that choosing it selects null.
func (s *Server) Unload(provider string) { s.locked(func() { s.providers[provider] = nil }) }

// Substitute has this provider serve every chat completion, whatever /api/route says. Empty ends that.
func (s *Server) Substitute(provider string) { s.locked(func() { s.substitute = provider }) }

// Stall has /api/route answer nothing until its caller gives up.
func (s *Server) Stall(stalled bool) { s.locked(func() { s.stalled = stalled }) }

// Questions returns the calls to /api/route, oldest first.
func (s *Server) Questions() (asked []Question) {
	s.locked(func() { asked = slices.Clone(s.questions) })
	return asked
}

func (q Question) isShort() bool {
	text, _ := json.Marshal(q.Messages) // It came from JSON.
	return len(text) < 400
}

func (s *Server) decide(q Question) (provider, layer, rule string) {
	_, isProvider := s.providers[q.Model]
	switch {
	case isProvider:
		return q.Model, "direct", "explicit-model"
	case s.aliases[q.Model] != "":
		return s.aliases[q.Model], "static", "explicit-" + q.Model
	case s.aliases[""] != "":
		return s.aliases[""], "static", "everything"
	case s.rules[ToolUse] != "" && len(q.Tools) > 0:
		return s.rules[ToolUse], "heuristic", ToolUse
	case s.rules[ShortMessage] != "" && q.isShort() && cmp.Or(q.Mode, "auto") == "auto":
		return s.rules[ShortMessage], "heuristic", ShortMessage
	case s.modes[q.Mode] != "":
		return s.modes[q.Mode], "hook", "request-hooks"
	}
	return Default, "heuristic", "general-default"
}

type object = map[string]any

// describe returns nil for a provider that is not loaded.
func (s *Server) describe(name string) object {
	p := s.providers[name]
	if p == nil {
		return nil
	}
	status := "ready"
	if p.Keyless {
		status = "unresolved-key"
	} else if p.Unhealthy {
		status = "endpoint-mismatch"
	}
	return object{
		"name": name, "model": p.Model, "backend": p.Backend, "tier": "mid", "healthy": !p.Unhealthy,
		"request_readiness": object{"ready": status == "ready", "status": status},
	}
}

func (s *Server) describeAll() (all []object) {
	for _, name := range slices.Sorted(maps.Keys(s.providers)) {
		if p := s.describe(name); p != nil {
			all = append(all, p)
		}
	}
	return all
}

func (s *Server) list(w http.ResponseWriter, _ *http.Request) {
	s.locked(func() { send(w, http.StatusOK, object{"providers": s.describeAll()}) })
}

func readQuestion(call *http.Request) (q Question, body []byte, _ error) {
	body, _ = io.ReadAll(call.Body) // A short body is no JSON.
	err := json.Unmarshal(body, &q)
	q.Mode = call.Header.Get("X-faigate-Mode")
	return q, body, err
}

func (s *Server) route(w http.ResponseWriter, call *http.Request) {
	q, _, err := readQuestion(call)
	if err != nil {
		send(w, http.StatusBadRequest, object{"error": err.Error(), "type": "invalid_request"})
		return
	}
	reply := object{"requested_model": q.Model, "resolved_mode": nil}
	var stalled bool
	s.locked(func() {
		s.questions = append(s.questions, q)
		stalled = s.stalled
		provider, layer, rule := s.decide(q)
		reply["decision"] = object{"provider": provider, "layer": layer, "rule": rule, "confidence": 1, "reason": "scripted"}
		reply["selected_provider"] = s.describe(provider)
		reply["attempt_order"] = s.describeAll()
		if s.modes[q.Model] != "" && q.Model != "auto" {
			reply["resolved_mode"] = q.Model
		}
	})
	if stalled {
		<-call.Context().Done()
		return
	}
	send(w, http.StatusOK, reply)
}

func send(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller has left.
}
