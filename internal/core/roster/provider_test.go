package roster

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEveryWellKnownProviderMakesAProducer(t *testing.T) {
	if len(wellKnown) < 12 {
		t.Fatalf("the table has %d rows", len(wellKnown))
	}
	for _, p := range wellKnown {
		if _, err := Complete(&heddlev1.Producer{Name: p.Name, Model: "m", BaseUrl: p.BaseURL, KeyEnv: p.KeyEnv}); err != nil || p.API == 0 || isLoopback(p.BaseURL) != (p.KeyEnv == "") {
			t.Errorf("%+v: %v", p, err)
		}
	}
}

func TestAProducerSpeaksItsProvidersOwnAPI(t *testing.T) {
	const chat, responses, messages = heddlev1.ModelApi_MODEL_API_CHAT, heddlev1.ModelApi_MODEL_API_RESPONSES, heddlev1.ModelApi_MODEL_API_MESSAGES
	for _, tc := range []struct {
		address     string
		given, want heddlev1.ModelApi
	}{
		{"https://api.openai.com/v1/", 0, responses},
		{"https://api.openai.com/v1", chat, chat},
		{"https://api.anthropic.com/v1/chat/completions", 0, messages},
		{"https://api.deepseek.com/v1", 0, chat},
		{"https://models.test/v1", 0, chat},
		{"https://models.test/v1/messages", 0, messages},
	} {
		p, err := Complete(&heddlev1.Producer{Name: "a", Model: "m", BaseUrl: tc.address, Api: tc.given})
		if err != nil || APIOf(p) != tc.want {
			t.Errorf("%s: got %v, %v, want %v", tc.address, APIOf(p), err, tc.want)
		}
	}
}

func TestAnAliasIsListedUnderItsDatedID(t *testing.T) {
	listing := []string{"claude-haiku-4-5-20251001"}
	if !Lists(listing, "claude-haiku-4-5") || Lists(listing, "claude-haiku-4") {
		t.Error("only the id without its date should be found")
	}
}

func TestWhoServesAModel(t *testing.T) {
	for model, want := range map[string]string{
		"gpt-4o": "openai gpt-4o", "o3-mini": "openai o3-mini", "o30": " o30", "ft:gpt-4o:acme::x1": "openai ft:gpt-4o:acme::x1",
		"gpt-oss:20b": "ollama gpt-oss:20b", "mistral:7b": "ollama mistral:7b", "ollama/llama3:8b": "ollama llama3:8b",
		"openai/gpt-oss-20b": " openai/gpt-oss-20b", "openrouter/x-ai/grok-4": "openrouter x-ai/grok-4",
		"deepseek/deepseek-r1:free": "openrouter deepseek/deepseek-r1:free", "deepseek-ai/DeepSeek-V3": " deepseek-ai/DeepSeek-V3",
		"anthropic:claude-haiku-4-5": "anthropic claude-haiku-4-5", "sonnet": " sonnet",
	} {
		if p, id, _ := wellKnown.serving(model); p.Name+" "+id != want {
			t.Errorf("%s: got %s %s, want %s", model, p.Name, id, want)
		}
	}
}

func TestDerivedNames(t *testing.T) {
	for model, want := range map[string]string{"acme/Big:7b": "big-7b", "gpt-4.1": "gpt-4.1-2", "模型": "producer"} {
		if got := NameFor(model, []*heddlev1.Producer{{Name: "gpt-4.1"}}); got != want {
			t.Errorf("%s: got %s, want %s", model, got, want)
		}
	}
	for address, want := range map[string]string{
		"https://api.acme.invalid/v1": "ACME_INVALID_API_KEY", "http://127.0.0.1:9/v1": "HOST_127_0_0_1_9_API_KEY",
		"https://ab12cd34ef56ab12cd34ef56ab12cd34ef.invalid": "AB12CD34EF56AB12_INVALID_API_KEY",
	} {
		if got := KeyEnvFor(address); got != want || CheckKeyEnv(got) != nil {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestAKeyIsNotAVariable(t *testing.T) {
	for name, refused := range map[string]bool{"hf_aaaaBBBBccccDDDDeeeeFFFF": true, "AAAA1111BBBB2222CCCC3333": true, "MY_TEAM_2_OPENROUTER_API_KEY": false, "my_key": false} {
		if err := CheckKeyEnv(name); (err != nil) != refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
