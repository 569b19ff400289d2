package routing

import "testing"

func TestOneModelAnswersUnderManyNames(t *testing.T) {
	for _, tc := range []struct {
		delivered, reported string
		want                bool
	}{
		{"us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929", true},
		{"us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "claude-sonnet-4-5-20250929", true},
		{"amazon-bedrock/global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", true},
		{"us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-haiku-4-5-20251001", false},
		{"arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2", "claude-opus-4-6", true},
		{"claude-sonnet-4-5@20250929", "claude-sonnet-4-5-20250929", true},
		{"openrouter/anthropic/claude-sonnet-4.5", "claude-sonnet-4-5-20250929", true},
		{"opusplan", "claude-sonnet-4-5", true},
		{"opusplan", "claude-haiku-4-5", false},
		{"default", "claude-haiku-4-5", true},
		{"gpt-4.1", "gpt-4.1-mini", false},
		{"qwen2.5-coder", "qwen2.5-coder", true},
		{"deepseek-v3", "deepseek-v4", false},
	} {
		if got := Answers(tc.delivered, tc.reported); got != tc.want {
			t.Errorf("%s answered for %s: got %v", tc.reported, tc.delivered, got)
		}
	}
}
