package adapter

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/core/price"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const compatiblePackage = "@ai-sdk/openai-compatible"

// modelAt declares a model, which the tools would otherwise refuse.
func modelAt(model, url, npm string) []setting {
	provider, id, _ := strings.Cut(model, "/")
	return []setting{
		{[]string{"provider", provider, "npm"}, quoted(npm)},
		{[]string{"provider", provider, "options", "baseURL"}, quoted(url)},
		{[]string{"provider", provider, "models", id, "name"}, quoted(id)},
		// The user's own list would hide it.
		{[]string{"enabled_providers"}, "[" + quoted(provider) + "]"},
	}
}

// inlineConfig adds Heddle's settings to a config.
func inlineConfig(config object, settings []setting) (string, error) {
	config.put("autoupdate", []byte(`false`))
	config.put("share", []byte(`"disabled"`))
	config.put("snapshot", []byte(`false`))
	for _, s := range settings {
		if err := config.set(s); err != nil {
			return "", err
		}
	}
	return string(config.encode()), nil
}

// producerPackage names the one that speaks to the producer as its provider wants: with its own
// names for limits, its caching, and its reasoning sent back.
func (r Request) producerPackage() string {
	switch api := r.Producer.GetApi(); {
	case api == heddlev1.ModelApi_MODEL_API_RESPONSES:
		return "@ai-sdk/openai"
	case api == heddlev1.ModelApi_MODEL_API_MESSAGES:
		return "@ai-sdk/anthropic"
	case r.Provider == "google":
		return "@ai-sdk/google"
	case r.Provider == "openrouter":
		return "@openrouter/ai-sdk-provider"
	}
	return compatiblePackage
}

func (r Request) producerSettings() []setting {
	p := r.Producer
	ofModel := func(name string) []string {
		return []string{"provider", producerProvider, "models", p.GetModel(), name}
	}
	settings := append(modelAt(r.Model, p.GetBaseUrl(), r.producerPackage()),
		setting{[]string{"provider", producerProvider, "options", "apiKey"}, quoted("{env:" + keyVariable + "}")})
	if usd := p.GetPrice(); usd != nil {
		million := func(tokens *heddlev1.Usage) float64 { return *price.Cost(usd, tokens) }
		settings = append(settings, setting{ofModel("cost"), fmt.Sprintf(
			`{"input":%g,"output":%g,"cache_read":%g,"cache_write":%g}`, usd.GetInput(), usd.GetOutput(),
			million(&heddlev1.Usage{CachedTokens: 1e6}), million(&heddlev1.Usage{CacheWriteTokens: 1e6}))})
	}
	// Without a limit the tools never compact a conversation.
	if window := int(p.GetContextTokens()); window > 0 {
		const toolsMost = 32_000
		output := min(cmp.Or(price.Find("", p.GetModel()).MaxOutput, toolsMost), toolsMost, window/4)
		settings = append(settings, setting{ofModel("limit"), fmt.Sprintf(`{"context":%d,"output":%d}`, window, output)})
	}
	return settings
}

// familySkills add the server to the user's own.
func (r Request) familySkills() []setting {
	program, args, ok := r.skillBridge()
	if !ok {
		return nil
	}
	server := `{"type":"local","enabled":true,"timeout":60000,"command":[` + program + "," + args + "]}"
	return []setting{{[]string{"mcp", skillserver.Name}, server}}
}
