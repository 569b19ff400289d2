package roster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var wellKnown = WellKnown(func(string) string { return "" })

func TestImportReadsAnOldEntry(t *testing.T) {
	const file = `---
id: coder
name: The Coder: first class
tier: producer
default_model: qwen3-coder:30b
model_tier: tool-using
cost_class:
default_capability_tags: [Code_Production, fast]
capacity_cap: 2
skills: go, testing
---

You write {careful} code.
`
	want := &heddlev1.Producer{}
	if err := prototext.Unmarshal([]byte(`name: "coder" model: "qwen3-coder:30b" base_url: "http://127.0.0.1:11434/v1" tier: MODEL_TIER_TOOL_USING
cost: COST_CLASS_FREE_LOCAL inferred: "cost" strengths: ["code-production", "fast"] cap: 2 skills: ["go", "testing"] identity: "You write {careful} code."`), want); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{file, "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n")} {
		if got, err := (Import{Providers: wellKnown}).Read("dir/x.md", []byte(text)); err != nil || !proto.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestImportNamesTheLineOfAFault(t *testing.T) {
	for header, want := range map[string]string{
		"model: grok-4\nmodel_tier: huge":   "x.md:3: model_tier",
		"model: grok-4\ncapacity_cap: 1.5":  "x.md:3: capacity_cap",
		"model: grok-4\ntier: budget":       "x.md:3: tier",
		"model: grok-4\nno colon":           "x.md:3: ",
		"model: grok-4\nid: a/b":            "x.md:3: ",
		"model: grok-4\ncapability_tags: ?": "x.md:3: capability_tags",
		"id: a\nmodel:":                     "x.md:3: model: it is missing",
		"id: a\nmodel: homebrew":            "x.md:3: model: \"homebrew\" does not say who serves it",
	} {
		if _, err := (Import{Providers: wellKnown}).Read("x.md", []byte("---\n"+header+"\n---\n")); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", header, err, want)
		}
	}
	if _, err := (Import{}).Read("x.md", []byte("---\ntier: QC\n---\n")); !errors.Is(err, ErrNotProducer) {
		t.Errorf("got %v", err)
	}
}

func TestImportPrefersWhatIsGivenAndSendsNoKeyElsewhere(t *testing.T) {
	for _, tc := range []struct{ baseURL, keyEnv, want string }{
		{"", "", "claude-opus-4 https://api.anthropic.com/v1 ANTHROPIC_API_KEY"},
		{"", "MINE", "claude-opus-4 https://api.anthropic.com/v1 MINE"},
		{"https://api.anthropic.com/v1", "", "claude-opus-4 https://api.anthropic.com/v1 ANTHROPIC_API_KEY"},
		{"http://proxy.invalid/v1", "", "anthropic/claude-opus-4 http://proxy.invalid/v1 "},
		{"https://openrouter.ai/api/v1/", "", "anthropic/claude-opus-4 https://openrouter.ai/api/v1 OPENROUTER_API_KEY"},
	} {
		p, err := Import{Providers: wellKnown, BaseURL: tc.baseURL, KeyEnv: tc.keyEnv}.Read("x.md", []byte("---\nmodel: anthropic/claude-opus-4\n---\n"))
		if got := p.GetModel() + " " + p.GetBaseUrl() + " " + p.GetKeyEnv(); err != nil || got != tc.want {
			t.Errorf("%+v: got %s, %v", tc, got, err)
		}
	}
}

func TestImportReadsTheRosterAsModulatioWritesIt(t *testing.T) {
	presets, err := ReadPresets("presets.json", `{
		"big": {"label": "Big", "model": "claude-opus-4-6", "base_url": "https://api.anthropic.com", "api_format": "Anthropic ",
			"auth_type": "api_key", "auth_config": {"env_var": "TEAM_KEY"}, "model_tier": "tactical", "default_params": {}},
		"local": {"model": "qwen3", "base_url": "http://localhost:1234/v1", "api_format": "openai", "auth_type": "none"},
		"odd": {"model": "m", "base_url": "https://odd.example", "api_format": "antropic"},
		"plan": {"model": "gpt-5", "base_url": "https://chatgpt.example", "auth_type": "oauth_openai"}}`)
	if err != nil {
		t.Fatal(err)
	}
	for header, want := range map[string]string{
		"model: big\ncapacity_cap: 0":        "claude-opus-4-6 https://api.anthropic.com/v1 TEAM_KEY MODEL_API_MESSAGES MODEL_TIER_TACTICAL 1 0",
		"model: local\ncontext_budget: 9000": "qwen3 http://localhost:1234/v1  MODEL_API_UNSPECIFIED MODEL_TIER_GENERALIST 1 9000",
		"model: local\nfallbacks: big, plan": "x.md:3: a producer has no fallbacks of its own; name big, plan in",
		"model: plan":                        `x.md:2: model: the preset "plan" logs in by oauth_openai`,
		"model: odd":                         `x.md:2: model: the preset "odd" has the api_format "antropic"`,
		"tier: coordinator":                  "a coordinator is not a producer",
	} {
		var got string
		in := Import{Providers: wellKnown, Presets: presets, Note: func(format string, args ...any) { got = fmt.Sprintf(format, args...) }}
		p, err := in.Read("x.md", []byte("---\n"+header+"\n---\n"))
		got += fmt.Sprintln(err, p.GetModel(), p.GetBaseUrl(), p.GetKeyEnv(), p.GetApi(), p.GetTier(), p.GetCap(), p.GetContextTokens())
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
	if _, err := ReadPresets("presets.json", "{\n\"a\": 1}"); err == nil || !strings.HasPrefix(err.Error(), "presets.json:2: ") {
		t.Errorf("got %v", err)
	}
}
