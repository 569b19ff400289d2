package roster

import (
	"errors"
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
		p, err := Import{wellKnown, tc.baseURL, tc.keyEnv}.Read("x.md", []byte("---\nmodel: anthropic/claude-opus-4\n---\n"))
		if got := p.GetModel() + " " + p.GetBaseUrl() + " " + p.GetKeyEnv(); err != nil || got != tc.want {
			t.Errorf("%+v: got %s, %v", tc, got, err)
		}
	}
}
