package adapter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
)

// Later rules win, so the order matters.
const readOnlyAgent = `{"mode":"primary","permission":{"*":"deny","read":"allow","glob":"allow","grep":"allow"}}`

// object keeps its members as they were written.
type object map[string]json.RawMessage

// parseObject reads JSON that may have comments and trailing commas.
func parseObject(text []byte) (object, error) {
	o := object{}
	if len(bytes.TrimSpace(text)) == 0 {
		return o, nil
	}
	standard, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(standard, &o); err != nil || o == nil {
		return nil, errors.New("it holds another kind of value")
	}
	return o, nil
}

func (o object) encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // The tools expand {file:PATH} before they parse.
	err := encoder.Encode(o)
	return bytes.TrimSpace(out.Bytes()), err
}

// setting is a JSON value, and where it goes in a config.
type setting struct {
	path  []string
	value string
}

func (o object) set(s setting) error {
	name := s.path[0]
	if len(s.path) == 1 {
		o[name] = json.RawMessage(s.value)
		return nil
	}
	inner, err := parseObject(o[name])
	if err == nil {
		err = inner.set(setting{s.path[1:], s.value})
	}
	if err == nil {
		o[name], err = inner.encode()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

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

// inlineConfig adds Heddle's settings to the user's own inline config.
func inlineConfig(users string, settings []setting) (string, error) {
	config, err := parseObject([]byte(users))
	if err != nil {
		return "", err
	}
	config["autoupdate"] = json.RawMessage(`false`)
	config["share"] = json.RawMessage(`"disabled"`)
	config["snapshot"] = json.RawMessage(`false`)
	for _, s := range settings {
		if err := config.set(s); err != nil {
			return "", err
		}
	}
	text, err := config.encode()
	return string(text), err
}

func (r Request) producerSettings() []setting {
	p := r.Producer
	model := []string{"provider", producerProvider, "models", p.GetModel()}
	settings := append(gatewaySettings(r.Model, p.GetBaseUrl()),
		setting{[]string{"provider", producerProvider, "options", "apiKey"}, quoted("{env:" + keyVariable + "}")})
	if price := p.GetPrice(); price != nil {
		settings = append(settings, setting{append(model, "cost"), fmt.Sprintf(`{"input":%g,"output":%g}`, price.GetInput(), price.GetOutput())})
	}
	return settings
}

// familySkills add the server to the user's own, and open it to a read-only agent.
func (r Request) familySkills(c commandLine) []setting {
	program, args, ok := r.skillBridge()
	if !ok {
		return nil
	}
	settings := []setting{{[]string{"mcp", skillserver.Name}, `{"type":"local","enabled":true,"timeout":60000,"command":[` + program + "," + args + "]}"}}
	if agent, _ := c.value("--agent"); r.ReadOnly {
		// These sort after the agent's rule "*", and so win over it.
		settings = append(settings, setting{[]string{"agent", agent, "permission", skillserver.Name + "_*"}, `"allow"`})
		for _, dir := range r.AlsoRead {
			settings = append(settings, setting{[]string{"agent", agent, "permission", "external_directory", dir + "/*"}, `"allow"`})
		}
	}
	return settings
}
