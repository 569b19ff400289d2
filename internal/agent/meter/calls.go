package meter

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/tracing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNameBytes keeps the most calls that are listed within the size of a result.
const maxNameBytes = 80

// providers has the names of OpenTelemetry's conventions, by the end of a host's.
var providers = [][2]string{
	{"openai.com", "openai"},
	{"anthropic.com", "anthropic"},
	{"generativelanguage.googleapis.com", "gcp.gemini"},
	{"aiplatform.googleapis.com", "gcp.vertex_ai"},
	{"openai.azure.com", "azure.ai.openai"},
	{"deepseek.com", "deepseek"},
	{"groq.com", "groq"},
	{"mistral.ai", "mistral_ai"},
	{"api.x.ai", "x_ai"},
	{"perplexity.ai", "perplexity"},
}

// Calls lists the model calls of all an attempt's launches, for its trace. It is safe for
// concurrent use, and a nil one takes no note of a call.
type Calls struct {
	// Began is when the attempt did.
	Began time.Time

	mu   sync.Mutex
	made []*heddlev1.ModelCall
}

// add lists a call that has ended. used may be nil.
func (c *Calls) add(a *answer, used *heddlev1.Usage, failure string) {
	if c == nil {
		return
	}
	address, _ := url.Parse(a.url) // It was made from one.
	port, _ := strconv.ParseUint(cmp.Or(address.Port(), map[string]string{"http": "80"}[address.Scheme], "443"), 10, 16)
	call := &heddlev1.ModelCall{
		Offset:         durationpb.New(a.began.Sub(c.Began)),
		Duration:       durationpb.New(time.Since(a.began)),
		Operation:      operationAt(address.Path),
		Provider:       providerAt(address),
		Host:           address.Hostname(),
		Port:           uint32(port),
		RequestedModel: modelName(a.asked),
		ResponseModel:  modelName(a.reading.model),
		Usage:          used,
		Error:          failure,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.made) < tracing.MaxModelCalls {
		c.made = append(c.made, call)
	}
}

// List is for when the agent is gone. It hides secrets in what the agent and its model have named.
func (c *Calls) List(secrets mask.Secrets) []*heddlev1.ModelCall {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.made {
		call.Host = modelName(secrets.Hide(call.GetHost()))
		call.RequestedModel = modelName(secrets.Hide(call.GetRequestedModel()))
		call.ResponseModel = modelName(secrets.Hide(call.GetResponseModel()))
	}
	return slices.Clone(c.made)
}

// modelName drops what can be no name. Cutting it short would leave part of a secret unhidden.
func modelName(name string) string {
	if len(name) > maxNameBytes || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return ""
	}
	return name
}

func operationAt(path string) string {
	switch path = strings.TrimSuffix(path, "/"); {
	case strings.HasSuffix(path, "/embeddings"):
		return "embeddings"
	case strings.HasSuffix(path, "enerateContent"):
		return "generate_content"
	case strings.HasSuffix(path, "/completions") && !strings.HasSuffix(path, "/chat/completions"):
		return "text_completion"
	}
	return "chat"
}

// providerAt goes by the API for a host that it does not know, such as a gateway's.
func providerAt(address *url.URL) string {
	for _, provider := range providers {
		if strings.HasSuffix(address.Hostname(), provider[0]) {
			return provider[1]
		}
	}
	switch {
	case strings.HasSuffix(strings.TrimSuffix(address.Path, "/"), "/messages"):
		return "anthropic"
	case operationAt(address.Path) == "generate_content":
		return "gcp.gen_ai"
	}
	return "openai"
}
