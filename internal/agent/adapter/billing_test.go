package adapter

import (
	"io"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAnUnpaidAccountOrASpentLoginIsNotWaitedFor(t *testing.T) {
	const exceeded = "You exceeded your current quota, please check your plan and billing details."
	for message, want := range map[string]string{
		exceeded: "tool",
		"Quota exceeded. Check your plan and billing details.":                           "tool",
		"status 429: insufficient_quota":                                                 "tool",
		"Your credit balance is too low to access the Anthropic API.":                    "tool",
		exceeded + " Head to: https://ai.google.dev/gemini-api/docs/rate-limits.":        "quota",
		"You've hit your usage limit.":                                                   "quota",
		"Your access token could not be refreshed: your refresh token was already used.": "tool",
	} {
		out := judge(t, "codex", `{"type":"turn.failed","error":{"message":`+quoted(message)+`}}`, Exit{Code: 1})
		if got := words.Of(out.Kind); got != want {
			t.Errorf("%q is a failure of the kind %s, want %s", message, got, want)
		}
	}
}

func TestAProducerIsDeclaredWithItsOwnPackageWindowAndPrices(t *testing.T) {
	for _, tc := range []struct {
		api           heddlev1.ModelApi
		provider, npm string
	}{
		{heddlev1.ModelApi_MODEL_API_RESPONSES, "openai", "@ai-sdk/openai"},
		{heddlev1.ModelApi_MODEL_API_MESSAGES, "", "@ai-sdk/anthropic"},
		{heddlev1.ModelApi_MODEL_API_CHAT, "google", "@ai-sdk/google"},
		{heddlev1.ModelApi_MODEL_API_CHAT, "openrouter", "@openrouter/ai-sdk-provider"},
		{heddlev1.ModelApi_MODEL_API_CHAT, "", "@ai-sdk/openai-compatible"},
	} {
		session := start(t, "kilo", Request{Model: "m", Provider: tc.provider, Producer: &heddlev1.Producer{
			Model: "m", Api: tc.api, ContextTokens: 16000, Price: &heddlev1.Price{Input: 2, Output: 8, CacheRead: new(0.5)},
		}})
		for _, want := range []string{
			`"npm":"` + tc.npm + `"`, `{"context":16000,"output":4000}`, `{"input":2,"output":8,"cache_read":0.5,"cache_write":2}`,
		} {
			if env := strings.Join(session.Env, " "); !strings.Contains(env, want) {
				t.Errorf("no %s in %s", want, env)
			}
		}
	}
}

func TestAStepThatNeverEndedIsEstimated(t *testing.T) {
	session := start(t, "opencode", Request{Model: "openai/gpt-5"})
	const finish = `heddle-usage {"type":"step-finish","id":"1","session":"sub","model":"openai/gpt-5","tokens":{"input":800,"output":100}}` + "\n"
	_, _ = io.WriteString(session.Stderr, finish+finish+`heddle-usage {"type":"step-start","id":"2","session":"sub","model":"openai/gpt-5"}`)
	if got := usage.Text(session.Conclude(Exit{Code: -1}).Usage); got != "1,600 tokens in, 200 out, $0.0040 (estimated)" {
		t.Errorf("it used %s", got)
	}
}

func TestThePluginsLinesAreNotShownToPeople(t *testing.T) {
	const stderr = "before\n" + `heddle-usage {"type":"step-start","id":"1"}` + "\nError: no such model"
	var shown strings.Builder
	task := &heddlev1.Task{Tool: "kilo"}
	log := RenderLog(task, heddlev1.OutputKind_OUTPUT_KIND_STDERR, &shown)
	for _, b := range []byte(stderr) {
		_, _ = log.Write([]byte{b})
	}
	if err := log.Close(); err != nil || shown.String() != "before\nError: no such model" {
		t.Errorf("the log shows %q, %v", shown.String(), err)
	}

	problem := start(t, "kilo", Request{Model: "openai/gpt-5"}).Conclude(Exit{Code: 1, Stderr: stderr}).Problem
	if !strings.HasSuffix(problem, "before\nError: no such model") {
		t.Errorf("the failure says %q", problem)
	}
}
