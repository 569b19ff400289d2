package adapter

import (
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
)

// gatewaySettings declare a model, which the tools would otherwise refuse.
func gatewaySettings(model, url string) []setting {
	provider, id, _ := strings.Cut(model, "/")
	return []setting{
		{[]string{"provider", provider, "npm"}, `"@ai-sdk/openai-compatible"`},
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

func (r Request) producerSettings() []setting {
	p := r.Producer
	model := []string{"provider", producerProvider, "models", p.GetModel()}
	settings := append(gatewaySettings(r.Model, p.GetBaseUrl()),
		setting{[]string{"provider", producerProvider, "options", "apiKey"}, quoted("{env:" + keyVariable + "}")})
	if price := p.GetPrice(); price != nil {
		settings = append(settings,
			setting{append(model, "cost"), fmt.Sprintf(`{"input":%g,"output":%g}`, price.GetInput(), price.GetOutput())})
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
