// Package chat owns the OpenAI-compatible chat completions API: one request, its
// streamed reply, and the ways in which servers differ. Whether a failed request
// is tried again is up to the caller.
package chat

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/base/version"
)

const (
	// MaxSilence is how long a reply may bring no token. A local server may first
	// have to load the model, serve others and read a long prompt.
	MaxSilence = 10 * time.Minute
	// MaxReply is the size of the longest reply, with its calls and reasoning.
	MaxReply = 8 << 20

	listTimeout  = 10 * time.Second
	maxListing   = 16 << 20
	maxRedirects = 5
)

// Endpoint is one model on one server.
type Endpoint struct {
	// BaseURL is what "/chat/completions" is added to.
	BaseURL string
	// Key is empty for a server that needs none.
	Key   string
	Model string
}

// ListModels returns the ids that the server lists, sorted and each once. Its
// error is an *Error, unless ctx ended.
func ListModels(ctx context.Context, e Endpoint) ([]string, error) {
	limited, cancel := context.WithTimeoutCause(ctx, listTimeout,
		faultf(Silent, "no list of models within %s", listTimeout))
	defer cancel()
	ids, err := e.list(limited)
	return ids, e.explain(ctx, limited, err)
}

func (e Endpoint) list(ctx context.Context) ([]string, error) {
	response, err := e.send(ctx, http.MethodGet, "models", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := readAtMost(response.Body, maxListing)
	if err != nil {
		return nil, err
	}
	var models []struct{ ID string }
	var listing struct{ Data json.RawMessage }
	// Some servers leave out the envelope, and Ollama without models says "data": null.
	if json.Unmarshal(body, &models) != nil &&
		(json.Unmarshal(body, &listing) != nil || json.Unmarshal(listing.Data, &models) != nil) {
		return nil, notAPI(response)
	}
	var ids []string
	for _, model := range models {
		if model.ID != "" {
			ids = append(ids, model.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(body) > limit {
		return nil, tooLong(limit)
	}
	return body, err
}

// send returns only a successful response.
func (e Endpoint) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	base, err := url.Parse(e.BaseURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, faultf(NotAPI, "the base URL is not an http:// or https:// address")
	}
	request, err := http.NewRequestWithContext(ctx, method, base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "heddle/"+version.String())
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if key := strings.TrimSpace(e.Key); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response, nil
}

// checkRedirect keeps the key and the prompt with the server that they are meant
// for. net/http alone would give both to another port or a subdomain.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) <= maxRedirects && next.Method == first.Method && next.URL.Scheme == first.URL.Scheme &&
		next.URL.Host == first.URL.Host {
		return nil
	}
	e := faultf(NotAPI, "it redirects to %s://%s%s; if the API is there, change the base URL",
		next.URL.Scheme, next.URL.Host, next.URL.EscapedPath())
	e.Status = next.Response.StatusCode
	return e
}

// Client holds one conversation's requests, and remembers what its server
// refuses. It is not safe for concurrent use.
type Client struct {
	endpoint Endpoint
	silence  time.Duration

	refusesOptions, refusesStream, refusesReasoning bool
}

// NewClient makes no request.
func NewClient(e Endpoint) *Client { return &Client{endpoint: e, silence: MaxSilence} }

// Complete asks for the model's next turn, and calls progress whenever a piece of
// it arrives. Its error is an *Error, unless ctx ended.
func (c *Client) Complete(ctx context.Context, history []Message, tools []Tool, progress func()) (Completion, error) {
	for {
		completion, err := c.attempt(ctx, history, tools, progress)
		if err == nil {
			nameCalls(completion.Message.Calls, history)
		}
		if !c.adapt(err) {
			return completion, err
		}
	}
}

// adapt reports whether err names an optional field, which is left out from now on.
func (c *Client) adapt(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Status != http.StatusBadRequest && e.Status != http.StatusUnprocessableEntity || e.Fault != Refused {
		return false
	}
	switch {
	case !c.refusesOptions &&
		(strings.Contains(e.Message, "stream_options") || strings.Contains(e.Message, "include_usage")):
		c.refusesOptions = true
	// OpenAI streams some models only to an organisation that it has verified.
	case !c.refusesStream && streamWord().MatchString(e.Message):
		c.refusesStream = true
	case !c.refusesReasoning && strings.Contains(e.Message, "reasoning"):
		c.refusesReasoning = true
	default:
		return false
	}
	return true
}

func (c *Client) attempt(ctx context.Context, history []Message, tools []Tool, progress func()) (Completion, error) {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.silence, func() { cancel(faultf(Silent, "the model sent nothing for %s", c.silence)) })
	defer watchdog.Stop()

	body, err := c.encode(history, tools)
	if err != nil {
		return Completion{}, fmt.Errorf("encode the request: %w", err)
	}
	response, err := c.endpoint.send(watched, http.MethodPost, "chat/completions", body)
	if err != nil {
		return Completion{}, c.endpoint.explain(ctx, watched, err)
	}
	defer response.Body.Close()
	completion, err := readReply(response, func() {
		watchdog.Reset(c.silence)
		progress()
	})
	if provider := response.Header.Get("X-Faigate-Provider"); provider != "" {
		completion.Model = "faigate/" + provider
	}
	if e, ok := errors.AsType[*Error](err); ok {
		e.Status = cmp.Or(e.Status, response.StatusCode)
	}
	return completion, c.endpoint.explain(ctx, watched, err)
}

// nameCalls gives each call an id of its own, which strict servers demand of a
// history and lax ones do not supply.
func nameCalls(calls []Call, history []Message) {
	taken := map[string]bool{"": true}
	for _, m := range history {
		taken[m.CallID] = true
	}
	for i := range calls {
		if taken[calls[i].ID] {
			calls[i].ID = rand.Text()[:9] // Mistral takes nine letters and digits, and nothing else.
		}
		taken[calls[i].ID] = true
	}
}
