package producers

import (
	"context"
	"math"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/gateway"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// One call with dime's usage costs ten cents at these prices.
var (
	prices = model.Prices{Input: 2, Output: 10, CacheRead: 0.2, CacheWrite: 2.5}
	dime   = model.Usage{Input: 115_000, CacheRead: 100_000, CacheWrite: 10_000, Output: 4500}
)

const priceFlag, cachePriceFlag = "--price=2,10", "--cache-price=0.2,2.5"

func checkBill(t *testing.T, used *heddlev1.Usage, bill model.Bill) {
	t.Helper()
	if used.GetInputTokens() != bill.Input || used.GetOutputTokens() != bill.Output || used.GetCachedTokens() != bill.CacheRead ||
		used.GetCacheWriteTokens() != bill.CacheWrite || math.Abs(used.GetCostUsd()-bill.USD) > 1e-9 || used.GetEstimated() {
		t.Errorf("Heddle counted %v, and the server %+v", used, bill)
	}
}

func TestTheBuiltInProducersCountIsTheServersBill(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"chat", "responses", "messages"} {
		h := rig.New(t).Host("laptop")
		work := model.Shell("true").Using(dime)
		fails := model.Start(t, model.Steps(work, work, model.Refuse(400, "No more.")))
		add(h, fails, "a", "acme", "--api", api, priceFlag, cachePriceFlag)
		first := run(h, 1, "tasks: [{id: a, prompt: Work., writes: out, max_retries: 0}]")
		checkBill(t, first.GetUsage(), fails.Bill(prices))

		waits := model.Start(t, model.Steps(work, model.Shell("echo waiting; sleep 600").Using(dime)))
		add(h, waits, "a", "acme", "--api", api, priceFlag, cachePriceFlag)
		retry := h.Start("retry", first.GetId(), "--json")
		h.AwaitOutput("last", "a", "echo waiting")
		h.Heddle("cancel", "last")
		second := retry.Outcome(1)
		checkBill(t, second.GetUsage(), waits.Bill(prices))
		rig.Mentions(t, "the status", h.Heddle("status", "last"), "$0.4000, with the runs that it retries", "$0.2000")
	}
}

func TestABudgetIsOvershotOnlyByTheCallsUnderWay(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(context.Context, model.Request) model.Reply { return model.Read("heddle.yaml").Using(dime) })
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "acme", priceFlag, cachePriceFlag)
	alone := run(h, 1, "budget: {usd: 0.95}\ntasks: [{id: a, prompt: Work.}]")
	rig.Mentions(t, "the reason", alone.GetReason(), "budget is used up")
	checkBill(t, alone.GetUsage(), server.Bill(prices))
	run(h, 1, "budget: {usd: 0.95}\ntasks: [{id: a, for_each: [x, y, z], prompt: Work., writes: []}]", "--slots", "3")
	if calls := server.Bill(prices).Calls; alone.GetUsage().GetInputTokens() != 10*dime.Input || calls < 20 || calls > 22 {
		t.Errorf("one agent used %v, and with three more there were %d calls", alone.GetUsage(), calls)
	}

	// An answer that has been paid for is kept.
	add(h, model.Start(t, model.Steps(model.Say("Done.").Using(dime))), "a", "acme", priceFlag, cachePriceFlag)
	last := run(h, 0, "budget: {usd: 0.05}\ntasks: [{id: a, prompt: Work., writes: [], verify: sleep 0.1}]")
	if failure := rig.OnlyAttempt(t, last, "a").GetFailure(); failure != nil {
		t.Errorf("the last call was lost: %v", failure)
	}
}

func TestABudgetThatCannotBeCountedIsRefused(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(context.Context, model.Request) model.Reply { return model.Read("heddle.yaml").Unreported() })
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "acme", "--cost", "paid-cloud")
	unpriced := run(h, 1, "budget: {usd: 5}\ntasks: [{id: a, prompt: Work.}]")
	rig.Mentions(t, "the reason", rig.Task(t, unpriced, "a").GetReason(), "acme has no known price", "--price")
	if calls := len(server.Requests()); calls > 0 {
		t.Errorf("the model was called %d times", calls)
	}

	// A server that tells no usage is no way around a budget.
	silent := run(h, 1, "budget: {tokens: 100}\ntasks: [{id: a, prompt: Work.}]")
	if calls := len(server.Requests()); calls != 1 || !silent.GetUsage().GetEstimated() {
		t.Errorf("%d calls used %v", calls, silent.GetUsage())
	}
	rig.Mentions(t, "the status", h.Heddle("status", "last"), "(estimated)")
	rig.Mentions(t, "the report", h.Heddle("report", "last"), "estimated")
}

func TestBehindTheGatewayTheModelHasThePrice(t *testing.T) {
	t.Parallel()
	server := model.Start(t, sayModel)
	faigate := gateway.StartStock(t, server.URL)
	h := rig.New(t).Host("laptop")
	h.Env = append(h.Env, "FAIGATE_BASE_URL="+faigate.URL)
	const plan = "budget: {usd: 5}\ntasks: [{id: a, prompt: Work., writes: []}]"
	check := func(run *heddlev1.Run, input, output float64) {
		t.Helper()
		u := run.GetUsage()
		want := (input*float64(u.GetInputTokens()) + output*float64(u.GetOutputTokens())) / 1e6
		if want == 0 || math.Abs(u.GetCostUsd()-want) > 1e-9 {
			t.Errorf("%v should cost $%f", u, want)
		}
	}
	faigate.Alias("claude-sonnet-4-6", "kiro")
	// The provider "kiro" is neither free for being on loopback, nor without a price.
	for _, name := range []string{"kiro", "claude-sonnet-4-6"} {
		h.Heddle("producer", "add", "a", "--model", name, "--base-url", faigate.URL)
		check(run(h, 0, plan), 3, 15)
	}

	faigate.Substitute("anthropic-claude")
	check(run(h, 0, plan), 5, 25)
	faigate.Substitute("")

	h.Heddle("producer", "add", "a", "--model", "tiny", "--base-url", faigate.URL)
	rig.Mentions(t, "the reason", rig.Task(t, run(h, 1, plan), "a").GetReason(), "tiny-model has no known price")

	// For a model that is no producer's, only the answer can tell. That one call is not made again.
	h.Heddle("producer", "add", "a", "--model", "kiro", "--base-url", faigate.URL)
	before := len(server.Requests())
	run(h, 1, `budget: {usd: 5}
profile: {name: own, roles: {worker: {model: faigate/tiny}}}
tasks: [{id: a, role: worker, prompt: Work., writes: []}]`, "--in-place", "producer")
	if calls := len(server.Requests()) - before; calls != 1 {
		t.Errorf("a model with no price was called %d times", calls)
	}
}

func TestAnAgentWhoseCallsGoOnIsNotIdle(t *testing.T) {
	t.Parallel()
	server := model.Start(t, sayModel)
	h := rig.New(t).Host("laptop")
	h.Install("curl")
	add(h, server, "a", "qwen3")
	h.Write("agent.sh", `for i in 1 2 3 4 5 6 7 8 9 10; do
  curl -s "$HEDDLE_BASE_URL/chat/completions" -d '{"model":"qwen3","stream":true}' > /dev/null; sleep 0.4
done; echo Done.`)
	done := run(h, 0, `budget: {usd: 1}
profile: {name: own, roles: {worker: {tool: {name: mine, launch_command: sh agent.sh}}}}
tasks: [{id: a, role: worker, strengths: code-production, prompt: Work., writes: [], idle_timeout: 3s}]`)
	checkBill(t, done.GetUsage(), server.Bill(model.Prices{}))

	// Without a producer, nobody could count its calls.
	h.Heddle("producer", "remove", "a")
	refused := run(h, 1, h.Read("heddle.yaml"))
	rig.Mentions(t, "the reason", rig.Task(t, refused, "a").GetReason(), "mine does not say what it uses")
}
