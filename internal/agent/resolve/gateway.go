package resolve

import (
	"bytes"
	"cmp"
	"context"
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
)

const (
	// gatewayPatience is generous: the gateway calls no model to answer.
	gatewayPatience = 5 * time.Second
	maxReplyBytes   = 1 << 20
)

var (
	errNoGateway = errors.New("no gateway is set for this tool in FAIGATE_BASE_URL")
	// plainName is a name from outside that is safe on a command line, on a
	// terminal, and in a config whose strings expand "{file:…}".
	plainName = lazy.Regexp(`^\w[\w.:/@+~-]{0,199}$`)
)

// routeReply is the answer to POST /api/route.
type routeReply struct {
	Mode     string `json:"resolved_mode"`
	Decision struct {
		Provider, Layer, Rule string
	}
	Selected *provider `json:"selected_provider"`
	// Others are those that it would try in turn.
	Others []provider `json:"attempt_order"`
}

func (reply routeReply) String() string {
	text := fmt.Sprintf("mode %.60q, layer %.60q, provider %.100q",
		reply.Mode, reply.Decision.Layer, reply.Decision.Provider)
	if reply.Selected == nil {
		return text + ", not loaded"
	}
	return fmt.Sprintf("%s, model %.100q", text, reply.Selected.Model)
}

// question is what the gateway is asked to route.
type question struct {
	model string
	// mode goes in a header, without which the gateway ignores it in part.
	mode      string
	withTools bool
}

// body is as long as an agent's first request, since the gateway routes a short one apart. It has
// no words, because keywords would outrank the mode, and the task is not the gateway's business yet.
func (q question) body() ([]byte, error) {
	type object = map[string]any
	body := object{"model": q.model, "messages": []object{{"role": "user", "content": strings.Repeat(". ", 8000)}}}
	if q.withTools {
		body["tools"] = []object{{"type": "function", "function": object{"name": "read", "parameters": object{"type": "object"}}}}
	}
	return json.Marshal(body)
}

// gatewayRoot returns the gateway's address without its "/v1".
func gatewayRoot(base string) (*url.URL, error) {
	if base == "" {
		return nil, errNoGateway
	}
	root, err := url.Parse(strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(base), "/"), "/v1"))
	if err != nil || root.Host == "" || !slices.Contains([]string{"http", "https"}, root.Scheme) {
		// The value is not repeated, since it may hold a password.
		return nil, errors.New("FAIGATE_BASE_URL is not an address of the form http://HOST:PORT/v1")
	}
	return root, nil
}

func postRoute(ctx context.Context, base string, q question) (reply routeReply, _ error) {
	body, err := q.body()
	if err != nil {
		return reply, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if q.mode != "" {
		header.Set("X-Faigate-Mode", q.mode)
	}
	return callGateway[routeReply](ctx, base, http.MethodPost, "api/route", header, body)
}

func listProviders(ctx context.Context, base string) ([]provider, error) {
	reply, err := callGateway[struct{ Providers []provider }](ctx, base, http.MethodGet, "api/providers", http.Header{}, nil)
	return reply.Providers, err
}

func callGateway[Reply any](ctx context.Context, base, method, path string, header http.Header, sent []byte) (reply Reply, _ error) {
	root, err := gatewayRoot(base)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, method, root.JoinPath(path).String(), bytes.NewReader(sent))
	if err != nil {
		return reply, err
	}
	call.Header = header
	call.Close = true

	status, body, err := exchange(call)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return reply, fmt.Errorf("the gateway at %s did not answer within %s", root.Host, gatewayPatience)
	case err != nil:
		return reply, fmt.Errorf("the gateway at %s is unreachable: %w", root.Host, cmp.Or(errors.Unwrap(err), err))
	case status != http.StatusOK:
		return reply, fmt.Errorf("the gateway at %s answered %d: %.200q", root.Host, status, errorText(body))
	case json.Unmarshal(body, &reply) != nil:
		return reply, fmt.Errorf("the answer from %s is not a gateway's: %.80q", root.Host, body)
	}
	return reply, nil
}

func exchange(call *http.Request) (status int, body []byte, err error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(call)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return response.StatusCode, body, err
}

// errorText reads both of the gateway's forms of an error.
func errorText(body []byte) string {
	var flat struct{ Error string }
	if json.Unmarshal(body, &flat) == nil && flat.Error != "" {
		return flat.Error
	}
	var nested struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &nested) == nil && nested.Error.Message != "" {
		return nested.Error.Message
	}
	return string(body)
}
