package roster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestInferMatchesFamiliesOnWholeTokens(t *testing.T) {
	const unknown = "generalist unspecified []"
	for model, want := range map[string]string{
		"claude-opus-4-6":                 "strategic premium-cloud [reasoning-heavy long-context vision structured-output code-production]",
		"openai/GPT-4o-mini":              "generalist paid-cloud [long-context vision structured-output]",
		"gpt-oss:20b":                     "generalist paid-cloud [reasoning-heavy structured-output]",
		"o3-mini":                         "reasoning-heavy premium-cloud [reasoning-heavy structured-output]",
		"qwen2.5-coder:7b":                "generalist paid-cloud [long-context code-production]",
		"deepseek-r1-distill-qwen-32b":    "reasoning-heavy paid-cloud [reasoning-heavy code-production]",
		"nvidia/llama-3.1-nemotron-ultra": "reasoning-heavy paid-cloud [reasoning-heavy structured-output]",
		"ollama/gemma3":                   "budget unspecified [fast]",
		"qwen/qwq-32b":                    "generalist paid-cloud [long-context code-production]",
		"claude-fable-5":                  "strategic premium-cloud [reasoning-heavy long-context vision structured-output code-production]",
		"gpt-6-astra":                     "strategic premium-cloud [reasoning-heavy long-context vision structured-output code-production]",
		"gpt-5-nano":                      "budget paid-cloud [fast long-context vision structured-output code-production]",
		"gemini-3-flash-lite":             "budget paid-cloud [fast long-context vision structured-output]",
		"qwen2.5-o4b":                     "generalist paid-cloud [long-context code-production]",
		"llama-o3-instruct":               unknown,
		"foo3":                            unknown,
		"o30":                             unknown,
		"octopus":                         unknown,
		"gpt-50":                          unknown,
	} {
		traits := Infer(model, "https://models.test/v1")
		if got := fmt.Sprint(words.Dashed(traits.Tier), " ", words.Dashed(traits.Cost), " ", traits.Strengths); got != want {
			t.Errorf("%s: got %s, want %s", model, got, want)
		}
	}
	for address, free := range map[string]bool{"http://localhost:11434/v1": true, "http://[::1]/v1": true, "http://127.0.0.1.test/v1": false, "http://localhost:8092/v1": false} {
		if got := Infer("opus", address).Cost; (got == heddlev1.CostClass_COST_CLASS_FREE_LOCAL) != free {
			t.Errorf("%s costs %v", address, got)
		}
	}
}

func TestEveryRowOfTheTableIsRead(t *testing.T) {
	rows := slices.DeleteFunc(slices.Collect(strings.Lines(familyTable)), func(line string) bool { return line[0] == '#' })
	if len(families()) != len(rows) {
		t.Fatalf("%d of %d rows were read", len(families()), len(rows))
	}
	for i, f := range families() {
		cost := strings.Replace(words.Dashed(f.Cost), "unspecified", "", 1)
		if got := fmt.Sprintf("%s,%s,%s,%s\n", f.name, words.Dashed(f.Tier), cost, strings.Join(f.Strengths, " ")); got != rows[i] || Lacks(UsualStrengths(), f.Strengths) != nil {
			t.Errorf("the row %q was read as %q", rows[i], got)
		}
	}
}

func TestGivenValuesBeatInferenceFieldByField(t *testing.T) {
	p, err := Complete(&heddlev1.Producer{Name: "a", Model: "opus", BaseUrl: "https://models.test/v1/chat/completions/", Strengths: []string{"Long_Context", "long context"}})
	want := &heddlev1.Producer{
		Name: "a", Model: "opus", BaseUrl: "https://models.test/v1", Strengths: []string{"long-context"}, Cap: DefaultCap,
		Tier: heddlev1.ModelTier_MODEL_TIER_STRATEGIC, Cost: heddlev1.CostClass_COST_CLASS_PREMIUM_CLOUD, Inferred: []string{"tier", "cost"},
	}
	if err != nil || !proto.Equal(p, want) {
		t.Fatalf("got %v, with %v", p, err)
	}
	if again, _ := Complete(p); !proto.Equal(again, want) {
		t.Errorf("completed twice, it is %v", again)
	}
}

func TestRefusalsDoNotRepeatAKey(t *testing.T) {
	const key = "sk-0123456789abcdef"
	for _, p := range []*heddlev1.Producer{
		{Name: "a", Model: "m", BaseUrl: "https://models.test/v1", KeyEnv: key},
		{Name: "a", Model: "m", BaseUrl: "https://me:" + key + "@models.test/v1"},
		{Name: "a", Model: "m", BaseUrl: "https://models.test/v1?key=" + key},
		{Name: "a", Model: "m", BaseUrl: key},
		{Name: "a", Model: "m", BaseUrl: "https://models.test/v1", KeyEnv: "HEDDLE_TOKEN"},
		{Name: "a", Model: "m", BaseUrl: "https://models.test/v1", KeyEnv: "../login"},
	} {
		if _, err := Complete(p); err == nil || strings.Contains(err.Error(), key) {
			t.Errorf("%v: got %v", p, err)
		}
	}
}

func producerOf(name, model string) *heddlev1.Producer {
	p, _ := Complete(&heddlev1.Producer{Name: name, Model: model, BaseUrl: "https://models.test/v1"})
	return p
}

func TestChoose(t *testing.T) {
	offer := func(model string, busy int, turn uint64) Offer {
		return Offer{Producer: producerOf(model, model), Busy: busy, LastTurn: turn}
	}
	for _, tc := range []struct {
		name          string
		wish          Wish
		better, worse Offer
	}{
		{"the floor before load", Wish{Floor: []string{"vision"}}, offer("gpt-4o", 3, 0), offer("qwen", 0, 0)},
		{"load before cost", Wish{}, offer("opus", 0, 0), offer("qwen", 1, 0)},
		{"cost before rotation", Wish{}, offer("qwen", 0, 9), offer("opus", 0, 1)},
		{"ties rotate", Wish{}, offer("qwen", 0, 1), offer("kimi", 0, 2)},
		{"most of an unmet floor", Wish{Floor: []string{"fast", "music"}}, offer("gemma", 1, 0), offer("opus", 0, 0)},
		{"then the highest tier", Wish{Floor: []string{"music"}}, offer("opus", 1, 0), offer("gemma", 0, 0)},
		{"the routing tier", Wish{Tier: heddlev1.Tier_TIER_FAST}, offer("haiku", 1, 0), offer("kimi", 0, 0)},
		{"the profile's model for it", Wish{Tier: heddlev1.Tier_TIER_FAST, Model: "kimi"}, offer("kimi", 1, 0), offer("haiku", 0, 0)},
		{"one that has not failed it", Wish{Tried: []string{"qwen"}}, offer("opus", 1, 0), offer("qwen", 0, 0)},
	} {
		if Choose(tc.wish, []Offer{tc.better, tc.worse}) != 0 || Choose(tc.wish, []Offer{tc.worse, tc.better}) != 1 {
			t.Errorf("%s: %s did not win", tc.name, tc.better.Producer.GetName())
		}
	}
}

func TestNamedTakesTheClosestKindOfMatch(t *testing.T) {
	all := []*heddlev1.Producer{producerOf("big", "gpt-4o"), producerOf("small", "gpt-4o-mini"), producerOf("c", "anthropic/claude-sonnet-5")}
	for name, want := range map[string]string{
		"gpt-4o": "big", "small": "small", "openai/gpt-4o-mini": "small", "claude-sonnet-5": "c", "Sonnet": "c", "gpt": "big small", "son": "", "": "",
	} {
		var got []string
		for _, p := range Named(name, all) {
			got = append(got, p.GetName())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q names %v, want %s", name, got, want)
		}
	}
}
