// Package model is a scripted model on loopback, with OpenAI's and Anthropic's APIs.
// It lets tests drive real agent tools, and is no part of the product.
package model

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// A reply that states no other reports this usage, and so has this price under Server.Config.
const (
	InputTokens  = 1000
	OutputTokens = 50
	CostUSD      = (InputTokens*inputPrice + OutputTokens*outputPrice) / 1e6

	// In dollars for a million tokens.
	inputPrice, outputPrice = 3, 15
)

// Provider is the name under which Server.Config offers the models.
const Provider = "scripted"

// Script answers one request. It may block until ctx ends, and is called for
// several requests at once.
type Script func(ctx context.Context, r Request) Reply

// Steps is the script that gives each reply once the calls before it have returned.
func Steps(replies ...Reply) Script {
	return func(_ context.Context, r Request) Reply {
		if len(r.Results) >= len(replies) {
			return Refuse(http.StatusBadRequest, fmt.Sprintf("the script has no step %d", len(r.Results)+1))
		}
		return replies[len(r.Results)]
	}
}

// Server serves a script until its test ends.
type Server struct {
	// URL has no path.
	URL string

	routes *http.ServeMux
	// service is nil for a server that takes any request.
	service *Service
	// loaded says that Ollama has its model in memory.
	loaded atomic.Bool

	mu       sync.Mutex
	requests []Request
	billed   []Usage
	refusals []string
	// cached has the digests of the prefixes in the service's cache.
	cached map[string]bool
}

// Start returns a server that is listening.
func Start(t testing.TB, script Script) *Server { return start(t, &Server{}, script) }

func start(t testing.TB, s *Server, script Script) *Server {
	s.routes = http.NewServeMux()
	s.cached = map[string]bool{}
	base := "/v1"
	if s.service != nil {
		base = s.service.Base
		s.serveListings()
	}
	for _, p := range protocols {
		if s.service == nil || p.path == "/chat/completions" || p.path == "/"+s.service.API {
			s.routes.HandleFunc("POST "+base+p.path, func(w http.ResponseWriter, call *http.Request) { s.serve(w, call, p, script) })
		}
	}
	server := httptest.NewServer(s.routes)
	t.Cleanup(func() {
		server.CloseClientConnections() // Ends the scripts that still wait.
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) serve(w http.ResponseWriter, call *http.Request, p protocol, script Script) {
	body, _ := io.ReadAll(call.Body) // A part of one is no JSON.
	r, err := readRequest(call, body)
	if err != nil {
		// The tools would retry a 500 in silence for over a minute.
		Refuse(http.StatusBadRequest, err.Error()).refuse(w, s.service)
		return
	}
	r.service = s.service
	if s.service != nil {
		if refusal := s.admit(call, &r, body); refusal.status != 0 {
			refusal.refuse(w, s.service)
			return
		}
	}
	kept := r
	kept.prompt = nil // Those of a long task would take much memory.
	s.mu.Lock()
	s.requests = append(s.requests, kept)
	s.mu.Unlock()
	reply := script(call.Context(), r)
	if call.Context().Err() == nil {
		s.answer(w, call, r, reply, p)
	}
}

// Requests returns what was asked so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Config returns a user's config for opencode or kilo that knows only this
// server. The first model is the default.
func (s *Server) Config(key string, models ...string) string {
	priced := object{}
	for _, name := range models {
		priced[name] = object{"cost": object{"input": inputPrice, "output": outputPrice}}
	}
	return encode(object{
		"model":             Provider + "/" + models[0],
		"enabled_providers": []string{Provider},
		"provider": object{Provider: object{
			"npm":     "@ai-sdk/openai-compatible",
			"options": object{"baseURL": s.URL + "/v1", "apiKey": key},
			"models":  priced,
		}},
	})
}

// ClaudeSettings is Config for Claude Code.
func (s *Server) ClaudeSettings(key string) string {
	return encode(object{"env": object{"ANTHROPIC_BASE_URL": s.URL, "ANTHROPIC_API_KEY": key}})
}

// CodexConfig is Config for Codex.
func (s *Server) CodexConfig(key, model string) string {
	return fmt.Sprintf(`model = %q
model_provider = %q
analytics.enabled = false

[model_providers.%[2]s]
name = %[2]q
base_url = "%s/v1"
wire_api = "responses"
experimental_bearer_token = %q
`, model, Provider, s.URL, key)
}

// encode is for this package's own values, which all have a JSON form.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
