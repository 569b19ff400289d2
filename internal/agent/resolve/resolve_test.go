package resolve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/heddle-run/heddle/internal/agent/relay"
	"github.com/heddle-run/heddle/internal/dev/e2e/gateway"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func tierRoute(tier heddlev1.Tier) *heddlev1.Route {
	return &heddlev1.Route{
		Record: &heddlev1.Routing{Mode: heddlev1.RoutingMode_ROUTING_MODE_AUTO, Requested: &heddlev1.ModelChoice{Tier: tier}},
		Choice: &heddlev1.ModelChoice{Tier: tier}, RoleModel: "own/role",
	}
}

func listing(models ...string) func(context.Context) ([]string, error) {
	return func(context.Context) ([]string, error) { return models, nil }
}

// expect resolves, and compares "model by source", or the error, and what was passed over.
func expect(t *testing.T, req Request, want, passedOver string) Resolution {
	t.Helper()
	r, err := Resolve(t.Context(), req)
	resolved := r.Routing.GetResolved()
	got := resolved.GetModel() + " by " + resolved.GetSource()
	if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if why := strings.Join(resolved.GetPassedOver(), "\n"); !strings.Contains(why, passedOver) {
		t.Errorf("passed over %q, want %q", why, passedOver)
	}
	return r
}

func TestATierFollowsTheGatewaysAnswer(t *testing.T) {
	g := gateway.Start(t, "")
	req := Request{Route: tierRoute(heddlev1.Tier_TIER_DEEP), GatewayURL: g.URL + "/"}
	for _, provider := range []string{"first", "second"} {
		g.Answer("premium", provider)
		r := expect(t, req, "faigate/"+provider+" by faigate", "tiers: the profile names no model for deep")
		if r.Model != provider || !r.ViaGateway || r.Pinned || r.Reservations != nil || !strings.Contains(r.Routing.Resolved.GatewayReply, provider) {
			t.Errorf("%+v", r)
		}
	}
	if q := g.Questions()[0]; q.Model != "premium" || q.Mode != "premium" || strings.ContainsFunc(fmt.Sprint(q.Messages), unicode.IsLetter) {
		t.Errorf("the gateway was asked %+v", q)
	}
	if req.Route.Record.Resolved != nil {
		t.Error("the task's own route was changed")
	}
	g.Answer("best", "third")
	req.Profile = &heddlev1.Profile{GatewayModes: map[string]string{"deep": "best"}}
	expect(t, req, "faigate/third by faigate", "")

	req.Profile = &heddlev1.Profile{Tiers: map[string]string{"deep": "own/deep"}}
	expect(t, req, "own/deep by tiers", "")
	expect(t, Request{Model: "own/concrete", GatewayURL: g.URL}, "own/concrete by task", "")
	expect(t, Request{GatewayURL: g.URL}, " by tool", "")
	if asked := len(g.Questions()); asked != 3 {
		t.Errorf("the gateway was asked %d times, so also for a concrete model", asked)
	}
}

func TestAGatewayThatFailsIsNeverAgreement(t *testing.T) {
	for why, spoil := range map[string]func(*gateway.Server){
		"is unreachable":              (*gateway.Server).Stop,
		"did not answer within":       func(g *gateway.Server) { g.Stall(true) },
		"which it has not loaded":     func(g *gateway.Server) { g.Unload("cheap") },
		"does not know the mode eco":  func(g *gateway.Server) { g.Answer("eco", "") },
		"which it calls unhealthy":    func(g *gateway.Server) { g.Add("cheap", gateway.Provider{Unhealthy: true}) },
		"to which it passes no tools": func(g *gateway.Server) { g.Add("cheap", gateway.Provider{Backend: "google-genai"}) },
		"no usable name":              func(g *gateway.Server) { g.Answer("eco", "{file:key}") },
		"answered 404":                func(g *gateway.Server) { g.URL += "/elsewhere" },
		"is not an address":           func(g *gateway.Server) { g.URL = "gateway/v1" },
		"no gateway is set":           func(g *gateway.Server) { g.URL = "" },
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			g := gateway.Start(t, "")
			g.Answer("eco", "cheap")
			spoil(g)
			r := expect(t, Request{Route: tierRoute(heddlev1.Tier_TIER_FAST), GatewayURL: g.URL}, "own/role by role", why)
			if r.ViaGateway || len(r.Reservations) != 1 {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestNames(t *testing.T) {
	g := gateway.Start(t, "")
	g.Load("known")
	g.Answer("eco", "cheap")
	aliases := &heddlev1.Profile{Aliases: map[string]string{"known": "own/aliased"}}
	expect(t, Request{Model: "known", GatewayURL: g.URL, Profile: aliases}, "own/aliased by aliases", "")
	expect(t, Request{Model: "known", GatewayURL: g.URL}, "faigate/known by faigate", "aliases: the profile has none")
	expect(t, Request{Model: "sonnet", GatewayURL: g.URL, List: listing("p/claude-sonnet-4")}, "p/claude-sonnet-4 by listing", `would substitute "default-provider"`)
	expect(t, Request{Model: "sonnet", GatewayURL: g.URL, BareNames: true}, "sonnet by task", "")
	expect(t, Request{Model: "sonnet"}, "add `aliases: {sonnet: PROVIDER/MODEL}`", "listing: the tool has none")
	expect(t, Request{Model: "faigate/known", GatewayURL: g.URL}, "faigate/known by faigate", "")
	expect(t, Request{Model: "faigate/nonsense", GatewayURL: g.URL}, "faigate/nonsense is not confirmed", "would substitute")
	if r := expect(t, Request{Model: "faigate/eco", GatewayURL: g.URL}, "faigate/cheap by faigate", ""); r.Pinned {
		t.Error("a mode is pinned")
	}
	if r := expect(t, Request{Model: "faigate/known"}, "faigate/known by task", "the tool's own config"); r.ViaGateway || r.Model != "faigate/known" {
		t.Errorf("%+v", r)
	}
	launched := &heddlev1.Route{Choice: &heddlev1.ModelChoice{Model: "known"}, Source: "launch_command"}
	expect(t, Request{Route: launched, GatewayURL: g.URL, Profile: aliases}, "known by launch_command", "")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Resolve(ctx, Request{Route: tierRoute(heddlev1.Tier_TIER_FAST), GatewayURL: g.URL}); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
}

func TestOverrides(t *testing.T) {
	route := tierRoute(heddlev1.Tier_TIER_FAST)
	r := expect(t, Request{Route: route, Override: "own/next", OverrideKind: "fallback"}, "own/next by fallback", "")
	if a := r.Routing.Adjustments; !r.Pinned || len(a) != 1 || a[0].Kind+a[0].From+a[0].To != "fallbackfastown/next" || r.Routing.Requested.Model != "" {
		t.Errorf("%+v", r)
	}
	r = expect(t, Request{Route: route, Override: "own/judge"}, "own/judge by panel", "")
	if !r.Pinned || r.Routing.Adjustments != nil || r.Routing.Requested.Model != "own/judge" {
		t.Errorf("%+v", r)
	}
}

func TestListing(t *testing.T) {
	models := []string{
		"a/claude-3-5-sonnet-20241022", "a/claude-sonnet-4-20250514", "a/claude-sonnet-4-5-20250929", "a/claude-sonnet-4-10", "a/claude-sonnet-4-5",
		"a/claude-sonnet-4-5\r", "a/claude-haiku-4", "b/vendor/claude-haiku-3", "o/gpt-4o-mini", "o/gpt-4o-2024-08-06", "o/gpt-4o", "o/foo3", "ollama/qwen",
		"a warning that mentions x/sonnet",
	}
	for name, want := range map[string]string{
		"Sonnet": "[a/claude-sonnet-4-10 a/claude-sonnet-4-5 a/claude-sonnet-4-5-20250929 a/claude-sonnet-4-20250514 a/claude-3-5-sonnet-20241022] <nil>",
		"gpt-4o": "[o/gpt-4o o/gpt-4o-2024-08-06 o/gpt-4o-mini] <nil>",
		"haiku":  "under 2 providers: a/claude-haiku-4, b/vendor/claude-haiku-3; add `aliases: {haiku: a/claude-haiku-4}`",
		"o3":     "is unknown: the tool lists a/claude-3-5-sonnet-20241022, ",
		"llama":  "is unknown",
		"ollama": "is unknown",
		"gpt-4":  "is unknown",
		"+":      "is unknown",
	} {
		if got := fmt.Sprintln(match(name, models)); !strings.Contains(got, want) {
			t.Errorf("%s: got %swant %s", name, got, want)
		}
	}
	if r := expect(t, Request{Model: "sonnet", List: listing(models...)}, "a/claude-sonnet-4-10 by listing", ""); len(r.Routing.Resolved.OtherMatches) != 4 {
		t.Errorf("%v", r.Routing)
	}
}

func TestConclude(t *testing.T) {
	for _, tc := range []struct {
		model, served, reported string
		launched                bool
		want                    string
		other                   bool
	}{
		{"a/m1", "", "", true, "a/m1 launched", false},
		{"a/m1", "", "", false, " unspecified", false},
		{"", "", "", true, " unspecified", false},
		{"", "", "m2", true, "m2 reported", false},
		{"sonnet", "", "claude-sonnet-5-6", true, "claude-sonnet-5-6 reported", false},
		{"sonnet", "", "claude-haiku-4", true, "claude-haiku-4 reported", true},
		{"a/sonnet-4", "", "sonnet-4-20250514", true, "sonnet-4-20250514 reported", false},
		{"a/sonnet-4", "", "sonnet-4-5", true, "sonnet-4-5 reported", true},
		{"sonnet-4-20250101", "", "sonnet-4-20250514", true, "sonnet-4-20250514 reported", true},
		{"faigate/known", "", "known", true, " unspecified", false},
		{"faigate/known", "known", "", true, "faigate/known reported", false},
		{"faigate/known", "known other", "", true, "faigate/other reported", true},
	} {
		for _, pinned := range []bool{true, false} {
			r := Resolution{Routing: &heddlev1.Routing{}, Model: tc.model, Pinned: pinned}
			if tc.served != "" {
				r.Model, r.ViaGateway = "known", true
			}
			err := Conclude(&r, strings.Fields(tc.served), tc.reported, tc.launched)
			got := r.Routing.Ran.GetModel() + " " + words.Of(r.Routing.Ran.GetEvidence())
			if got != tc.want || (len(r.Reservations) > 0) != tc.other || (err != nil) != (tc.other && pinned) {
				t.Errorf("%+v, pinned %v: got %s, %v, %v", tc, pinned, got, r.Reservations, err)
			}
		}
	}
}

func TestWatcherStreamsAndSeesASubstitution(t *testing.T) {
	// The answer never ends, so only a proxy that streams delivers its first line.
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		fmt.Fprintf(w, "data: %s\n", body)
		w.(http.Flusher).Flush()
		<-call.Context().Done()
	}))
	t.Cleanup(upstream.Close)
	g := gateway.Start(t, upstream.URL)
	g.Load("known")
	r := expect(t, Request{Model: "faigate/known", GatewayURL: g.URL}, "faigate/known by faigate", "")
	w := &Watcher{}
	api, _ := GatewayAPI(g.URL)
	via, err := relay.Start(relay.Target{URL: api, Observe: w.Observe})
	if err != nil {
		t.Fatal(err)
	}
	defer via.Close()
	ask := func(want string) {
		t.Helper()
		response, err := http.Post(via.URL()+"/chat/completions", "application/json", strings.NewReader(`{"model":"known","stream":true}`))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if line, _ := bufio.NewReader(response.Body).ReadString('\n'); !strings.Contains(line, want) {
			t.Errorf("got %q, want %q", line, want)
		}
	}
	ask(`"model":"known-model"`)
	ask(`"model":"known-model"`)
	g.Substitute("other")
	ask(`"model":"other-model"`)
	g.Stop()
	ask("is unreachable")
	if err := Conclude(&r, w.Served(), "", true); !slices.Equal(w.Served(), []string{"known", "other"}) || err == nil {
		t.Errorf("served %v: %v", w.Served(), err)
	}
}
