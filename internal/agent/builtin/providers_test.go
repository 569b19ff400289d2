package builtin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func endpointAt(server *model.Server, service model.Service) chat.Endpoint {
	api, _ := words.Parse[heddlev1.ModelApi](service.API)
	return chat.Endpoint{BaseURL: server.URL + service.Base, Key: model.Key, Model: service.Model, API: api}
}

// against returns an agent at a provider. Its folder has the files 0 to 3, of 100 bytes to 3 KB.
func against(t *testing.T, service model.Service, c Config, script model.Script) (*rig, *model.Server) {
	server := model.StartAs(t, service, script)
	c.Endpoint = endpointAt(server, service)
	c.Served = chat.AskWindow(t.Context(), c.Endpoint, true)
	r := (&rig{t: t}).start(c)
	for i, lines := range []int{2, 6, 12, 60} {
		text := strings.Repeat("if err := step(ctx); err != nil { return failed }\n", lines)
		if err := os.WriteFile(filepath.Join(r.config.Dir, fmt.Sprint(i)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return r, server
}

func atEachHosted(t *testing.T, test func(*testing.T, model.Service)) {
	t.Parallel()
	for _, service := range model.Hosted {
		t.Run(service.Name, func(t *testing.T) {
			t.Parallel()
			test(t, service)
		})
	}
}

// inTurn is the script that reads one file after another, and then answers.
func inTurn(times int) model.Script {
	var steps atomic.Int32
	return func(context.Context, model.Request) model.Reply {
		step := int(steps.Add(1))
		if step > times {
			return model.Say("ok")
		}
		return model.Call("read", fmt.Sprintf(`{"path":"%d"}`, step%4))
	}
}

// checkNotRefused allows for learning the model's limit on output.
func checkNotRefused(t *testing.T, server *model.Server) {
	t.Helper()
	if got := server.Refusals(); len(got) > 1 || len(got) == 1 && !strings.HasPrefix(got[0], "max_tokens") {
		t.Errorf("the provider refused %q", got)
	}
}

func TestALongTaskIsServedFromTheCache(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		r, server := against(t, service, Config{ContextTokens: 16_000}, inTurn(MaxSteps-1))
		used := r.succeeds(strings.Repeat("Do the task. ", 200)).Usage
		checkNotRefused(t, server)
		bill := server.Bill(service.Prices)
		share := float64(bill.CacheRead) / float64(bill.Input)
		shortenings := strings.Count(r.events.String(), "bytes of earlier steps")
		t.Logf("%.1f%% of %d input tokens were cached, with %d shortenings", 100*share, bill.Input, shortenings)
		if bill.Calls != MaxSteps || share < 0.85 || shortenings == 0 || shortenings > MaxSteps/12 {
			t.Errorf("the bill is %+v", bill)
		}
		if used.GetInputTokens() != bill.Input || used.GetCachedTokens() != bill.CacheRead ||
			used.GetCacheWriteTokens() != bill.CacheWrite || used.GetOutputTokens() != bill.Output {
			t.Errorf("reported %v, and was billed %+v", used, bill)
		}
		if service.Name == model.OpenRouter.Name && math.Abs(used.GetCostUsd()-bill.USD*(1+model.OpenRouterFee)) > 1e-9 {
			t.Errorf("reported $%v, and was billed $%v and the fee", used.GetCostUsd(), bill.USD)
		}
		// The others refuse a request that lacks the reasoning, and these only do worse.
		if service.Name != model.Gemini.Name && service.Name != model.DeepSeek.Name && server.Requests()[10].Reasoning != 10 {
			t.Errorf("%d of 10 turns came back with their reasoning", server.Requests()[10].Reasoning)
		}
	})
}

func TestNoChangeToTheHistoryIsRefused(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		list := model.Call("list", "{}")
		replies := []model.Reply{
			list, model.Call("load_skill", `{"name":"a"}`), list, model.Call("drop_skill", `{"name":"a"}`), model.Say(" "),
			model.Call("no such tool", `{"broken`), model.Call("write", `{"path":"a","content":"`+strings.Repeat("x", 30_000)+`"}`),
			list, model.Call("report_gap", `{"missing":"x"}`), model.Say("first"), model.Say("second"),
		}
		var step atomic.Int32
		r, server := against(t, service, Config{ContextTokens: 12_000, SkillSocket: serveSkills(t)},
			func(context.Context, model.Request) model.Reply { return replies[step.Add(1)-1] })
		for _, want := range []string{"GAP: x", "first", "second"} {
			if got := r.succeeds("go").Answer; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		contains(t, r.events.String(), "bytes of earlier steps")
		checkNotRefused(t, server)
	})
}

func TestEachProvidersOverflowIsSurvived(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		service.Window = 5000
		r, _ := against(t, service, Config{}, inTurn(20))
		r.succeeds("go")
		contains(t, r.events.String(), "context is full")
	})
}

func TestAPaidConversationSurvivesMinutesOfOverload(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		list := model.Call("list", "{}")
		half := model.Call("write", `{"path":"never","content":""}`)
		troubles := slices.Repeat([]model.Reply{
			model.Refuse(529, "Overloaded"), model.Refuse(500, "oops"), model.Refuse(429, "slow"), model.RateLimit(70 * time.Second),
			half.Broken(), half.Dropped(),
		}, 3)
		var met atomic.Int32
		r, server := against(t, service, Config{}, func(ctx context.Context, asked model.Request) model.Reply {
			if len(asked.Results) == 1 && int(met.Load()) < len(troubles) {
				return troubles[met.Add(1)-1]
			}
			return model.Steps(list, list, model.Say("ok"))(ctx, asked)
		})
		r.succeeds("go")
		checkNotRefused(t, server)
		if signs := strings.Count(r.events.String(), `"alive"`); r.waited < 7*time.Minute || time.Duration(signs)*time.Second < r.waited {
			t.Errorf("waited %s, with %d signs of life", r.waited, signs)
		}
		if strings.Contains(r.events.String(), "never") {
			t.Error("a call of an unfinished reply was run")
		}
	})
}

func TestAnUnpaidAccountIsNotWaitedFor(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		r, server := against(t, service, Config{}, model.Steps(model.Call("list", "{}"), service.Unpaid()))
		_, err := r.Ask(t.Context(), "go")
		if e, ok := errors.AsType[*chat.Error](err); !ok || !e.Unpaid || r.waited != 0 || len(server.Requests()) != 2 {
			t.Errorf("got %#v after %s and %d requests", err, r.waited, len(server.Requests()))
		}
	})
}

func TestModelsAreListedWithEachProvidersHeaders(t *testing.T) {
	atEachHosted(t, func(t *testing.T, service model.Service) {
		e := endpointAt(model.StartAs(t, service, nil), service)
		if got, err := chat.ListModels(t.Context(), e); err != nil || !slices.Equal(got, []string{service.Model}) {
			t.Errorf("got %q, %v", got, err)
		}
		e.Key = "wrong"
		_, err := chat.ListModels(t.Context(), e)
		if failure, ok := errors.AsType[*chat.Error](err); !ok || !failure.RefusesKey() {
			t.Errorf("with a wrong key: %v", err)
		}
	})
}

func TestOllamasRealWindowIsKeptTo(t *testing.T) {
	r, server := against(t, model.Ollama, Config{ContextTokens: 128_000}, inTurn(120))
	r.succeeds("go")
	contains(t, r.events.String(), "bytes of earlier steps")

	asked := len(server.Requests())
	_, err := r.Ask(t.Context(), strings.Repeat("task ", 28_000))
	if contains(t, fmt.Sprint(err), "context of 4096 tokens", "OLLAMA_CONTEXT_LENGTH"); len(server.Requests()) != asked {
		t.Error("a task that cannot fit was sent")
	}
}

func TestAPromptThatWasCutIsAFailure(t *testing.T) {
	r, _ := against(t, model.Ollama, Config{}, inTurn(0))
	_, err := r.Ask(t.Context(), strings.Repeat("task ", 3500))
	contains(t, fmt.Sprint(err), "the server cut the prompt", "OLLAMA_CONTEXT_LENGTH")

	known := chat.Window{Tokens: 8000, Setting: "it"}
	for _, tc := range []struct {
		name   string
		served chat.Window
		read   reading
		cut    bool
	}{
		{"near the window", known, reading{bytes: 24_000, tokens: 7000, grown: 6000}, false},
		{"early messages were dropped", known, reading{bytes: 24_000, tokens: 6000, grown: 7000}, true},
		{"a half was dropped", known, reading{bytes: 40_000, tokens: 4000}, true},
		{"too short to be cut", known, reading{bytes: 9000, tokens: 100, grown: 2000}, false},
		{"a window that was not told", chat.Window{Setting: "it"}, reading{bytes: 138_000, tokens: 5000}, true},
		{"Ollama behind a gateway", chat.Window{}, reading{bytes: 138_000, tokens: 4096}, true},
		{"a round count by chance", chat.Window{}, reading{bytes: 16_000, tokens: 4096}, false},
		{"a server that counts only what is new", chat.Window{}, reading{bytes: 138_000, tokens: 900, grown: 1000}, false},
	} {
		if got := tc.read.cut(tc.served); got != tc.cut {
			t.Errorf("%s: cut is %v", tc.name, got)
		}
	}
}
