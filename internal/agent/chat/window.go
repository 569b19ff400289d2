package chat

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/roster"
)

// loadTimeout leaves Ollama time to read a large model from its disk.
const loadTimeout = 2 * time.Minute

// Window is the context that a local server has given a model, which is often far
// less than the model could have.
type Window struct {
	// Tokens is zero if the server does not say.
	Tokens int
	// Setting is what changes it, and is empty if the server is not a known one.
	Setting string
}

// Small reports whether the window is known to have room for little more than one long file.
func (w Window) Small() bool { return w.Tokens > 0 && w.Tokens < 16_000 }

// AskWindow asks Ollama, LM Studio, llama.cpp or vLLM. Ollama knows only once the model
// is in memory, and with load it is told to put it there. An endpoint behind TLS is
// taken to be a hosted one, and is not asked. Neither is a failure reported: the
// first request for a turn will meet it too.
func AskWindow(ctx context.Context, e Endpoint, load bool) Window {
	if !strings.HasPrefix(e.BaseURL, "http://") {
		return Window{}
	}
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	models, _ := e.list(limited)
	if len(models) == 0 {
		return Window{}
	}
	// llama.cpp answers to any name.
	model := models[max(0, slices.IndexFunc(models, func(m listed) bool { return e.isModel(m.ID) }))]
	root := e
	root.BaseURL = strings.TrimSuffix(strings.TrimRight(e.BaseURL, "/"), "/v1")
	switch {
	case model.MaxLength > 0:
		return Window{model.MaxLength, "the server's --max-model-len"}
	case model.Owner == "llamacpp":
		return Window{root.llamaWindow(limited), "llama.cpp's --ctx-size"}
	case model.Owner == "organization_owner":
		return Window{root.lmStudioWindow(limited), "the model's Context Length in LM Studio"}
	case strings.Contains(model.ID, ":"):
		return root.ollamaWindow(ctx, load)
	}
	return Window{}
}

func (e Endpoint) isModel(id string) bool { return roster.Lists([]string{id}, e.Model) }

// get reports whether the server has answered with JSON.
func (e Endpoint) get(ctx context.Context, path string, into any) bool {
	response, err := e.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, err := readAtMost(response.Body, maxListing)
	return err == nil && json.Unmarshal(body, into) == nil
}

func (e Endpoint) llamaWindow(ctx context.Context) int {
	var props struct {
		Slot struct {
			Tokens int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	e.get(ctx, "props?model="+url.QueryEscape(e.Model), &props)
	return props.Slot.Tokens
}

func (e Endpoint) lmStudioWindow(ctx context.Context) int {
	var listing struct {
		Data []struct {
			ID     string
			Tokens int `json:"loaded_context_length"`
		}
	}
	e.get(ctx, "api/v0/models", &listing)
	for _, model := range listing.Data {
		if e.isModel(model.ID) {
			return model.Tokens
		}
	}
	return 0
}

func (e Endpoint) ollamaWindow(ctx context.Context, load bool) Window {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var running struct {
		Models []struct {
			Name   string
			Tokens int `json:"context_length"`
		}
	}
	if !e.get(ctx, "api/ps", &running) {
		return Window{}
	}
	window := Window{Setting: "OLLAMA_CONTEXT_LENGTH where Ollama is started"}
	if load {
		// Without a prompt this only loads the model. One that another program has
		// loaded with its own window is loaded again, as the first turn would.
		body, _ := json.Marshal(object{"model": e.Model, "stream": false})
		if response, err := e.send(ctx, http.MethodPost, "api/generate", body); err == nil {
			response.Body.Close()
			e.get(ctx, "api/ps", &running)
		}
	}
	for _, model := range running.Models {
		if e.isModel(model.Name) {
			window.Tokens = model.Tokens
		}
	}
	return window
}
