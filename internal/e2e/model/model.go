// Package model is a scripted, OpenAI-compatible model on loopback. It lets tests
// drive real agent tools, and is no part of the product.
package model

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Every reply reports this usage, and so has this price under Server.Config.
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

	mu       sync.Mutex
	requests []Request
}

// Start returns a server that is listening.
func Start(t testing.TB, script Script) *Server {
	s := &Server{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, call *http.Request) {
		r, err := readRequest(call)
		if err != nil {
			// The tools would retry a 500 in silence for over a minute.
			Refuse(http.StatusBadRequest, err.Error()).send(w, r)
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()
		script(call.Context(), r).send(w, r)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(func() {
		server.CloseClientConnections() // Ends the scripts that still wait.
		server.Close()
	})
	s.URL = server.URL
	return s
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
	type object = map[string]any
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

// encode is for this package's own values, which all have a JSON form.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
