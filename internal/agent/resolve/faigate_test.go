package resolve

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/agent/relay"
	"github.com/heddle-run/heddle/internal/dev/e2e/gateway"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestTheStockGatewayServesWhatProfilesName(t *testing.T) {
	g := gateway.StartStock(t, "")
	for name, want := range map[string]string{
		"sonnet": "anthropic-sonnet", "gpt-4o": "openai-gpt4o", "opus": "anthropic-claude", "reasoner": "deepseek-v4-pro",
		"haiku": "anthropic-haiku", "faigate/anthropic-haiku": "anthropic-haiku", "faigate/coding-auto": "coder",
	} {
		r := expect(t, Request{Model: name, GatewayURL: g.URL}, "faigate/"+want+" by faigate", "")
		if r.Pinned == strings.HasSuffix(name, "auto") {
			t.Errorf("%s: pinned is %v", name, r.Pinned)
		}
	}
	expect(t, Request{Model: "faigate/gpt-5.4", GatewayURL: g.URL}, "under 2 providers, such as codex-high and codex-low", "")
	expect(t, Request{Model: "faigate/gemini-flash-lite", GatewayURL: g.URL}, "passes no tools", "")

	for tier, want := range map[heddlev1.Tier]string{
		heddlev1.Tier_TIER_FAST: "deepseek-v4-flash", heddlev1.Tier_TIER_BALANCED: "deepseek-v4-flash", heddlev1.Tier_TIER_DEEP: "deepseek-v4-pro",
	} {
		expect(t, Request{Route: tierRoute(tier), GatewayURL: g.URL}, "faigate/"+want+" by faigate", "")
	}
	g.Alias("", "tiny")
	expect(t, Request{Model: "faigate/nonsense", GatewayURL: g.URL}, `would substitute "tiny"`, "")
}

func TestModelsAreCountedAndNotTheGatewaysProviders(t *testing.T) {
	g := gateway.StartStock(t, "")
	for served, isSubstitute := range map[string]bool{"anthropic-sonnet": false, "kiro": false, "openai-gpt4o": true} {
		r := expect(t, Request{Model: "sonnet", GatewayURL: g.URL}, "faigate/anthropic-sonnet by faigate", "")
		err := Conclude(&r, []string{served}, "", true)
		ran := r.Routing.GetRan()
		if (err != nil) != isSubstitute || (ran.GetModel() == "claude-sonnet-4-6") == isSubstitute || ran.GetServedBy() != "faigate/"+served {
			t.Errorf("served by %s: %v, %v", served, ran, err)
		}
	}
}

func TestAProducerMayNameOneOfTheGatewaysModes(t *testing.T) {
	g := gateway.StartStock(t, "")
	for mode, want := range map[string]string{"premium": "deepseek-v4-pro", "coding-auto": "coder"} {
		r := expect(t, Request{Model: mode, Producer: &heddlev1.Producer{Name: "p", Model: mode, BaseUrl: g.URL}}, want+" by roster", "")
		if err := Conclude(&r, []string{"kiro"}, "", true); err != nil || r.Producer.GetModel() != want {
			t.Errorf("%s: %v, %v", mode, r.Producer, err)
		}
	}
}

func TestTheStreamDecidesWhetherAModelAnswered(t *testing.T) {
	for upstreams, want := range map[int]int{200: 200, 429: 429, 401: 424, 400: 400, 529: 502} {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(upstreams)
			_, _ = io.WriteString(w, ": waiting\n\ndata: {\"said\": \"invalid api key\"}\n\n")
		}))
		defer upstream.Close()
		w := &Watcher{}
		via, err := relay.Start(relay.Target{URL: gateway.StartStock(t, upstream.URL).URL, Observe: w.Observe})
		if err != nil {
			t.Fatal(err)
		}
		defer via.Close()
		response, err := http.Post(via.URL()+"/chat/completions", "application/json", strings.NewReader(`{"model":"kiro","stream":true}`))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != want || (len(w.Served()) > 0) != (want == 200) || strings.Contains(string(body), "api key") == (upstreams == 401) {
			t.Errorf("for %d: got %d, served by %v: %s", upstreams, response.StatusCode, w.Served(), body)
		}
	}
}
