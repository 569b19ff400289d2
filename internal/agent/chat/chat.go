// Package chat owns the APIs of models: chat completions, OpenAI's Responses and
// Anthropic's Messages. It makes one request, reads its streamed reply, and knows the
// ways in which servers differ. Whether a failed request is tried again is up to the caller.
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

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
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
	// BaseURL is what the API's path, such as "/chat/completions", is added to.
	BaseURL string
	// Key is empty for a server that needs none.
	Key   string
	Model string
	// API is chat completions if it is unset.
	API heddlev1.ModelApi
}

// EndpointOf returns a producer's.
func EndpointOf(p *heddlev1.Producer, key string) Endpoint {
	return Endpoint{BaseURL: p.GetBaseUrl(), Key: key, Model: p.GetModel(), API: roster.APIOf(p)}
}

// ListModels returns the ids that the server lists, sorted and each once. Its
// error is an *Error, unless ctx ended.
func ListModels(ctx context.Context, e Endpoint) ([]string, error) {
	limited, cancel := context.WithTimeoutCause(ctx, listTimeout,
		faultf(Silent, "no list of models within %s", listTimeout))
	defer cancel()
	models, err := e.list(limited)
	var ids []string
	for _, model := range models {
		if model.Owner == "google" {
			model.ID = strings.TrimPrefix(model.ID, "models/") // Everywhere else, the id is without it.
		}
		if model.ID != "" {
			ids = append(ids, model.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), e.explain(ctx, limited, err)
}

// listed is a model in a server's list.
type listed struct {
	ID        string
	Owner     string `json:"owned_by"`
	MaxLength int    `json:"max_model_len"`
}

func (e Endpoint) list(ctx context.Context) ([]listed, error) {
	path := "models"
	if e.API == heddlev1.ModelApi_MODEL_API_MESSAGES {
		path += "?limit=1000" // The default is a page of 20.
	}
	response, err := e.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := readAtMost(response.Body, maxListing)
	if err != nil {
		return nil, err
	}
	var models []listed
	var listing struct{ Data json.RawMessage }
	// Some servers leave out the envelope, and Ollama without models says "data": null.
	if json.Unmarshal(body, &models) != nil &&
		(json.Unmarshal(body, &listing) != nil || json.Unmarshal(listing.Data, &models) != nil) {
		return nil, notAPI(response)
	}
	return models, nil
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
	path, query, _ := strings.Cut(path, "?")
	address := base.JoinPath(path)
	address.RawQuery = cmp.Or(address.RawQuery, query)
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "heddle/"+version.String())
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	keyHeader, scheme := "Authorization", "Bearer "
	if e.API == heddlev1.ModelApi_MODEL_API_MESSAGES {
		keyHeader, scheme = "X-Api-Key", ""
		request.Header.Set("Anthropic-Version", anthropicVersion)
	}
	if key := strings.TrimSpace(e.Key); key != "" {
		request.Header.Set(keyHeader, scheme+key)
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

// wire is one API. It remembers which optional fields its server refuses.
type wire interface {
	path() string
	// encode returns the request's body, as a value for encoding/json.
	encode(question) any
	// adapt learns from a refusal's message. It changes each thing only one way.
	adapt(refusal string)
	newReader(progress func()) reader
}

// question is one request, in no API's form.
type question struct {
	model   string
	history []Message
	tools   []Tool
	stream  bool
}

// Client holds one conversation's requests, and remembers what its server
// refuses. It is not safe for concurrent use.
type Client struct {
	endpoint Endpoint
	wire     wire
	silence  time.Duration

	refusesStream bool
	// unsigned is how many of the first messages go without their signed reasoning.
	unsigned int
}

// NewClient makes no request.
func NewClient(e Endpoint) *Client {
	c := &Client{endpoint: e, silence: MaxSilence}
	switch e.API {
	case heddlev1.ModelApi_MODEL_API_MESSAGES:
		c.wire = &messagesAPI{}
	case heddlev1.ModelApi_MODEL_API_RESPONSES:
		c.wire = &responsesAPI{cacheKey: rand.Text()}
	default:
		c.wire = &completionsAPI{}
	}
	return c
}

// Complete asks for the model's next turn, and calls progress whenever a piece of
// it arrives. Its error is an *Error, unless ctx ended.
func (c *Client) Complete(ctx context.Context, history []Message, tools []Tool, progress func()) (Completion, error) {
	var refused []byte
	var refusal error
	for {
		body, err := c.encode(history, tools)
		if err != nil {
			return Completion{}, fmt.Errorf("encode the request: %w", err)
		}
		if bytes.Equal(body, refused) {
			return Completion{}, refusal
		}
		completion, err := c.attempt(ctx, body, progress)
		if err == nil {
			nameCalls(completion.Message.Calls, history)
		}
		e, ok := errors.AsType[*Error](err)
		if !ok || !e.faultsRequest() || completion.Usage != nil {
			return completion, err
		}
		c.adapt(e.Message, len(history))
		refused, refusal = body, err
	}
}

func (c *Client) encode(history []Message, tools []Tool) ([]byte, error) {
	history = slices.Clone(history)
	for i := range history[:min(c.unsigned, len(history))] {
		history[i].Rewrite()
	}
	return json.Marshal(c.wire.encode(question{c.endpoint.Model, history, tools, !c.refusesStream}))
}

var (
	streamWord     = lazy.Regexp(`(?i)\bstream(ing)?\b`)
	signatureWords = lazy.Regexp(`(?i)invalid .?(signature|data).? in .?(redacted_)?thinking|` +
		`encrypted content .{0,200}could not be`)
)

// adapt leaves out from now on what a refusal names, if a request can do without it.
func (c *Client) adapt(refusal string, messages int) {
	switch {
	// A gateway may have moved the conversation to another account or model.
	case signatureWords().MatchString(refusal):
		c.unsigned = messages
	// OpenAI streams some models only to an organisation that it has verified.
	case !c.refusesStream && streamWord().MatchString(refusal) && !strings.Contains(refusal, "stream_options"):
		c.refusesStream = true
	default:
		c.wire.adapt(refusal)
	}
}

func (c *Client) attempt(ctx context.Context, body []byte, progress func()) (Completion, error) {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.silence, func() { cancel(faultf(Silent, "the model sent nothing for %s", c.silence)) })
	defer watchdog.Stop()

	response, err := c.endpoint.send(watched, http.MethodPost, c.wire.path(), body)
	if err != nil {
		return Completion{}, c.endpoint.explain(ctx, watched, err)
	}
	defer response.Body.Close()
	completion, err := readReply(response, c.wire.newReader(func() {
		watchdog.Reset(c.silence)
		progress()
	}))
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
