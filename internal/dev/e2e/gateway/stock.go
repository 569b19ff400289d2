package gateway

import "testing"

// StartStock is Start with the shape of Faigate's own config.
func StartStock(t testing.TB, upstream string) *Server {
	g := Start(t, upstream)
	g.Answer("eco", "gemini-flash-lite")
	g.Answer("premium", "deepseek-v4-pro")
	g.Answer("coding-auto", "coder")
	g.Rule(ToolUse, "deepseek-v4-flash")
	g.Rule(ShortMessage, "tiny")
	g.Alias("reasoner", "deepseek-v4-pro")
	for name, p := range map[string]Provider{
		"gemini-flash-lite": {Backend: "google-genai"},
		"anthropic-sonnet":  {Model: "claude-sonnet-4-6"},
		"kiro":              {Model: "claude-sonnet-4-6"},
		"anthropic-haiku":   {Model: "claude-haiku-3-5", Unhealthy: true},
		"anthropic-claude":  {Model: "claude-opus-4-6"},
		"reseller":          {Model: "claude-opus-4-6", Keyless: true},
		"openai-gpt4o":      {Model: "gpt-4o"},
		"codex-high":        {Model: "gpt-5.4"},
		"codex-low":         {Model: "gpt-5.4"},
	} {
		g.Add(name, p)
	}
	return g
}
