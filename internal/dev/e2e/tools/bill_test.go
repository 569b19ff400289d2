//go:build tools

package tools

import (
	"context"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// delegate has an agent start a sub-agent, and wait for it.
func delegate(tool string) model.Script {
	return func(_ context.Context, r model.Request) model.Reply {
		_, id, _ := strings.Cut(strings.Join(r.Results, ""), `"agent_id":"`)
		id, _, _ = strings.Cut(id, `"`)
		switch {
		case tool == "codex" && len(r.Results) == 0:
			return model.CallIn("multi_agent_v1", "spawn_agent", `{"message":"Do a part."}`)
		case tool == "codex" && len(r.Results) == 1:
			return model.CallIn("multi_agent_v1", "wait_agent", `{"targets":["`+id+`"],"timeout_ms":600000}`)
		case len(r.Results) > 0:
			return model.Refuse(http.StatusBadRequest, "The turn fails.")
		case tool == "claude":
			return model.Call("Agent", `{"description":"a part","prompt":"Do a part.","run_in_background":false}`)
		}
		return model.Call("task", `{"description":"a part","prompt":"Do a part.","subagent_type":"general"}`)
	}
}

// One agent has a sub-agent, and then its turn fails. The other is cancelled while it waits for its
// model. They are counted by the tool itself, or at the relay to a producer.
func TestTheCountIsTheServersBill(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		const name = "claude-sonnet-4-6"
		prices := model.Prices{Input: 3, Output: 15, CacheRead: 0.3, CacheWrite: 3.75}
		used := model.Usage{Input: 1000, CacheRead: 700, Output: 50, Reasoning: 10}
		script := delegating(delegate(tool), model.Steps(model.Shell("true"), done))
		site := rig.New(t)
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			if strings.Contains(r.Prompt, "Wait for ever.") && len(r.Results) > 0 {
				rig.WriteFile(t, site.Path("waiting"), "")
				<-ctx.Done()
			}
			return script(ctx, r).Using(used)
		})
		h := laptop(t, site, server)
		equip(t, h, tool, server, name)
		rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), realKey)
		api := map[string]string{"claude": "messages", "codex": "responses", "opencode": "responses", "kilo": "messages"}[tool]
		h.Heddle("producer", "add", "paid", "--model", "anthropic/"+name, "--base-url", server.URL+"/v1", "--api", api, "--key-env", "MY_MODEL")
		own := "tool: " + tool + ", model: " + nameIn(tool, name)
		h.Write("heddle.yaml", `budget: {usd: 5}
defaults: {max_retries: 0, writes: []}
tasks:
  - {id: own, `+own+`, prompt: Do the whole job., scratch: notes}
  - {id: relayed, tool: `+tool+`, strengths: code-production, prompt: Do the whole job., scratch: notes}
  - {id: cancelled, after: [own, relayed], `+own+`, prompt: Wait for ever., scratch: notes}
`)
		running := h.Start("run", "--json")
		site.AwaitFile("waiting")
		site.Await("the running agent's first call to be counted", func() bool {
			return rig.Task(t, h.Status("last"), "cancelled").GetUsage().GetOutputTokens() == used.Output
		})
		h.Heddle("cancel", "last")
		run := running.Outcome(1)

		for task, producer := range map[string]string{"own": "", "relayed": "paid"} {
			if a := rig.OnlyAttempt(t, run, task); a.GetProducer() != producer || a.GetUsage().GetOutputTokens() < 3*used.Output ||
				!strings.Contains(a.GetFailure().GetMessage(), "The turn fails.") {
				t.Errorf("%s: the producer %q used %v, and ended with %v", task, a.GetProducer(), a.GetUsage(), a.GetFailure())
			}
		}
		got, bill := run.GetUsage(), server.Bill(prices)
		if got.GetInputTokens() != bill.Input || got.GetOutputTokens() != bill.Output || got.GetCachedTokens() != bill.CacheRead ||
			math.Abs(got.GetCostUsd()-bill.USD) > 1e-9 || got.GetEstimated() {
			t.Errorf("Heddle counted %v, and the server %+v", got, bill)
		}
		books := &heddlev1.GetUsageResponse{}
		rig.Check(t, protojson.Unmarshal([]byte(h.Heddle("usage", "--json", "--since", "2d", "--by", "model")), books))
		if total := books.GetTotal(); total.GetInputTokens() != bill.Input || math.Abs(total.GetCostUsd()-bill.USD) > 1e-6 ||
			len(books.GetRows()) != 1 || books.GetRows()[0].GetModel() != name {
			t.Errorf("the books have %v, and the server %+v", books, bill)
		}
	})
}

func TestAnUnpaidAccountIsNotWaitedFor(t *testing.T) {
	accounts := map[string]model.Service{"claude": model.Anthropic, "codex": model.OpenAI}
	forEachOf(t, []string{"claude", "codex"}, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(accounts[tool].Unpaid()))
		run := runAgent(laptop(t, rig.New(t), server, tool), tool, "prompt: Work., max_retries: 2", 1)
		checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_TOOL, "unpaid")
	})
}
