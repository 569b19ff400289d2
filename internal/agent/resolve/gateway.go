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
	defaultModes = map[string]string{"fast": "eco", "balanced": "auto", "deep": "premium"}
	// plainName is a name from outside that is safe on a command line, on a
	// terminal, and in a config whose strings expand "{file:…}".
	plainName = lazy.Regexp(`^\w[\w.:/@+~-]{0,199}$`)
)

// routeReply is the answer to POST /api/route.
type routeReply struct {
	Mode     string `json:"resolved_mode"`
	Decision struct {
		Provider, Layer string
	}
	Selected *struct {
		Name, Model string
		Healthy     *bool
	} `json:"selected_provider"`
}

func (reply routeReply) String() string {
	text := fmt.Sprintf("mode %.60q, layer %.60q, provider %.100q",
		reply.Mode, reply.Decision.Layer, reply.Decision.Provider)
	if reply.Selected == nil {
		return text + ", not loaded"
	}
	return fmt.Sprintf("%s, model %.100q", text, reply.Selected.Model)
}

func (reply routeReply) provider() (string, error) {
	switch selected := reply.Selected; {
	case selected == nil:
		return "", fmt.Errorf("the gateway chose %.100q, which it has not loaded", reply.Decision.Provider)
	case !plainName().MatchString(selected.Name):
		return "", fmt.Errorf("the gateway chose %.100q, which is no usable name", selected.Name)
	case selected.Healthy != nil && !*selected.Healthy:
		return "", fmt.Errorf("the gateway chose %s, which it calls unhealthy", selected.Name)
	default:
		return selected.Name, nil
	}
}

func (r *resolver) gatewayMode(tier string) string {
	return cmp.Or(r.req.Profile.GetGatewayModes()[tier], defaultModes[tier])
}

func (r *resolver) isGatewayMode(id string) bool {
	for tier, mode := range defaultModes {
		if id == mode || id == r.gatewayMode(tier) {
			return true
		}
	}
	return false
}

// askMode returns the provider that the gateway picks for one of its modes.
func (r *resolver) askMode(ctx context.Context, mode string) (string, error) {
	// Without the header the gateway ignores the mode.
	reply, err := r.ask(ctx, mode, http.Header{"X-Faigate-Mode": {mode}})
	if err != nil {
		return "", err
	}
	if !strings.EqualFold(cmp.Or(reply.Mode, defaultModes["balanced"]), mode) {
		return "", fmt.Errorf("the gateway does not know the mode %s, and would substitute %.100q",
			mode, reply.Decision.Provider)
	}
	return reply.provider()
}

// askModel returns the provider that serves a named model. The gateway sends a
// name that it does not know to its default provider, with no error.
func (r *resolver) askModel(ctx context.Context, model string) (string, error) {
	reply, err := r.ask(ctx, model, http.Header{})
	if err != nil {
		return "", err
	}
	if reply.Decision.Layer != "direct" {
		return "", fmt.Errorf("the gateway does not know %s, and would substitute %.100q", model, reply.Decision.Provider)
	}
	return reply.provider()
}

func (r *resolver) ask(ctx context.Context, model string, header http.Header) (routeReply, error) {
	if r.unreachable != nil {
		return routeReply{}, r.unreachable
	}
	reply, err := postRoute(ctx, r.req.GatewayURL, model, header)
	r.unreachable = err
	if err == nil {
		r.record.GatewayReply = reply.String()
	}
	return reply, err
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

func postRoute(ctx context.Context, base, model string, header http.Header) (reply routeReply, err error) {
	root, err := gatewayRoot(base)
	if err != nil {
		return reply, err
	}
	// Keywords in a message would outrank the mode, and the task is not the gateway's business yet.
	question, err := json.Marshal(struct {
		Model    string      `json:"model"`
		Messages [0]struct{} `json:"messages"`
	}{Model: model})
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, root.JoinPath("api/route").String(),
		bytes.NewReader(question))
	if err != nil {
		return reply, err
	}
	call.Header, call.Close = header, true
	call.Header.Set("Content-Type", "application/json")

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
