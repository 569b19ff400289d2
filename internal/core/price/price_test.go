package price

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func spell(p *heddlev1.Price) string {
	if p == nil {
		return "unknown"
	}
	return fmt.Sprintf("%.4g %.4g %.4g %.4g", p.GetInput(), p.GetOutput(), p.GetCacheRead(), p.GetCacheWrite())
}

func TestAModelIsFoundUnderEachOfItsNames(t *testing.T) {
	const sonnet = "3 15 0.3 3.75"
	for name, want := range map[string]string{
		"claude-sonnet-4-5":                            sonnet,
		"claude-sonnet-4-5-20250929":                   sonnet,
		"claude-sonnet-4-5@20250929":                   sonnet,
		"claude-sonnet-4-5[1m]":                        sonnet,
		"anthropic/claude-sonnet-4.5":                  sonnet,
		"openrouter/anthropic/claude-sonnet-4.5:nitro": sonnet,
		"us.anthropic.claude-sonnet-4-5-20250929-v1:0": sonnet,
		"gpt-5-2025-08-07":                             "1.25 10 0.125 0",
		"gpt-5-nano":                                   "0.05 0.4 0.005 0",
		"models/gemini-2.5-pro":                        "1.25 10 0.125 0",
		"gemini-3.1-flash-lite":                        "0.25 1.5 0.025 0",
		"gemini-3.5-flash":                             "1.5 9 0.15 0",
		"deepseek-v4-flash":                            "0.14 0.28 0.0028 0",
		"gpt-5-homemade":                               "unknown",
		"sonnet":                                       "unknown",
		"":                                             "unknown",
	} {
		if got := spell(Find("", name).Price); got != want {
			t.Errorf("%q costs %s, want %s", name, got, want)
		}
	}
}

func TestAProducersPriceAndWindow(t *testing.T) {
	const guessedFree = `cost: COST_CLASS_FREE_LOCAL inferred: "cost" `
	for text, want := range map[string]string{
		`model: "gpt-5"`: "1.25 10 0.125 0, 400000",
		`model: "gpt-5" price {input: 2 output: 8} context_tokens: 9000`: "2 8 0.2 0, 9000",
		`model: "gpt-5" price {input: 2 output: 8 cache_read: 1}`:        "2 8 1 0, 400000",
		`model: "gpt-5" cost: COST_CLASS_FREE_LOCAL`:                     "0 0 0 0, 0",
		guessedFree + `model: "gpt-5"`:                                   "1.25 10 0.125 0, 400000",
		guessedFree + `model: "claude-of-tomorrow"`:                      "unknown, 0",
		guessedFree + `model: "gpt-oss-120b"`:                            "0 0 0 0, 0",
		guessedFree + `model: "smart" key_env: "LITELLM_KEY"`:            "unknown, 0",
		`model: "acme-2"`: "unknown, 0",
	} {
		p := &heddlev1.Producer{}
		if err := prototext.Unmarshal([]byte(text), p); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s, %d", spell(Of(p)), WindowOf(p)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestCachedTokensHaveTheirOwnPrice(t *testing.T) {
	tokens := &heddlev1.Usage{InputTokens: 1_000_000, CachedTokens: 950_000}
	for want, p := range map[string]*heddlev1.Price{
		"0.29": {Input: 2, CacheRead: new(0.2)},
		"0.10": {Input: 2, CacheRead: new(0.0)},
		"2.00": {Input: 2},
	} {
		if got := fmt.Sprintf("%.2f", *Cost(p, tokens)); got != want {
			t.Errorf("at %v the cost is $%s, want $%s", p, got, want)
		}
	}
}
