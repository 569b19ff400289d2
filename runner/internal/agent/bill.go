package agent

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/meter"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// Account is an attempt's part in its run's budget, and in the limits over that.
type Account interface {
	// Report tells the controller what all launches have used so far. It does not block.
	// direct says that the agent will make its next call without Allow.
	Report(used *heddlev1.Usage, models []*heddlev1.ModelUsage, direct bool)
	// Allow returns nil once the controller, knowing of every earlier Report, lets a model call begin.
	Allow(context.Context) error
	// Counting is nil while no limit covers the attempt.
	Counting() *heddlev1.Counting
}

// bill owns what one launch has used: the calls that passed its relays, and those that only
// its tool can tell of. It holds the launch to the run's budget, and to the limits.
type bill struct {
	meter   meter.Meter
	account Account
	// budget is nil if the run has none.
	budget *heddlev1.Budget
	// earlier is what the attempt has used before.
	earlier *heddlev1.Usage
	// tally has that by model, and this launch's under the number launch.
	tally  *Tally
	launch int
	model  resolve.Resolution
	stop   context.CancelCauseFunc

	mu      sync.Mutex
	billing adapter.Billing
	// called says that a relay has been asked for a model's answer.
	called         bool
	relayed, told  *heddlev1.Usage
	relayedByModel perModel
}

// newBill makes the relays' calls through next. stop ends the launch.
func (a *Agent) newBill(q question, model resolve.Resolution, next http.RoundTripper, stop func(error)) *bill {
	b := &bill{account: a.Account, budget: a.Lease.GetBudget(), earlier: q.earlier, model: model, stop: stop}
	b.tally = a.Tally
	b.launch = a.Tally.open()
	b.relayedByModel = perModel{}
	b.meter.Next = next
	b.meter.Declared = b.declared
	b.meter.Begin = b.begin
	b.meter.Ended = b.addRelayed
	b.meter.Calls = a.Calls
	b.meter.Alive = a.Launcher.Touch
	b.meter.Behind = map[string]string{model.Model: model.ServedModel()}
	return b
}

// capped reports that every call must be counted, and inDollars that each needs a price too.
func (b *bill) capped() bool    { return b.budget != nil || b.account.Counting().GetLimited() }
func (b *bill) inDollars() bool { return b.budget.GetUsd() > 0 || b.account.Counting().GetPriced() }

// open refuses a launch that the budget or a limit could not hold.
func (b *bill) open(billing adapter.Billing) error {
	b.mu.Lock()
	b.billing = billing
	b.mu.Unlock()
	served := b.model.Served()
	switch {
	case !b.capped():
	case billing.Uncounted != "" && b.budget != nil:
		return fault.New(fault.Model, "the run has a budget, which cannot be counted: %s, or remove the budget",
			billing.Uncounted)
	case billing.Uncounted != "":
		return fault.New(fault.Model, "the run is under a limit on spending, and cannot be counted: %s", billing.Uncounted)
	case !b.inDollars():
	case b.model.Producer != nil && price.Of(served) == nil && !price.IsStatedAt(served.GetBaseUrl()):
		return b.noPrice(served.GetModel())
	case billing.Direct && billing.Model != "" && billing.PriceOf(billing.Model) == nil:
		return b.noPrice(billing.Model)
	}
	return nil
}

func (b *bill) noPrice(model string) error {
	advice := "use it through `heddle producer add --price IN,OUT`, or give it a `cost` in opencode's or kilo's config"
	if producer := b.model.Producer; producer != nil {
		advice = "add the producer " + producer.GetName() + " again with --price IN,OUT, or with --cost free-local"
	}
	model = cmp.Or(model, "a model that the tool calls")
	if b.budget.GetUsd() == 0 {
		return fault.New(fault.Model, "the run is under a limit in dollars, and %.200s has no known price; %s", model, advice)
	}
	return fault.New(fault.Model, "the run has a budget in dollars, and %.200s has no known price; %s, "+
		"or set the budget in tokens", model, advice)
}

func (b *bill) declared(model string) *heddlev1.Price {
	switch {
	case b.model.Producer == nil:
	case b.model.AtGateway(): // It may have another model answer, at that one's price.
		return price.Given(b.model.Served())
	default:
		return price.Of(b.model.Producer)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.billing.Prices[model]
}

// begin holds each call until the controller has heard of those before it. So a budget is
// overshot only by calls that began while some of it was left, on whichever runner.
func (b *bill) begin(ctx context.Context, call meter.Call) error {
	b.mu.Lock()
	b.called = true
	// Only a gateway's answer says which model is behind one of its names.
	pricedLater := b.model.ViaGateway || b.billing.KnowsPrices && price.IsHosted(call.Model)
	b.mu.Unlock()
	switch {
	case !b.capped():
		return nil
	case b.inDollars() && !call.Priced && !pricedLater:
		err := b.noPrice(call.Model)
		b.stop(err)
		return err
	}
	return b.account.Allow(ctx)
}

func (b *bill) wasCalled() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.called
}

func (b *bill) addRelayed(model string, used *heddlev1.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.relayed = usage.Sum(b.relayed, used)
	b.relayedByModel.add(model, used)
	b.report(model)
}

// setTold takes all that the tool has told of.
func (b *bill) setTold(used *heddlev1.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.told = used
	b.report("")
}

func (b *bill) report(model string) {
	total := b.total()
	b.tally.set(b.launch, b.byModel(total))
	b.account.Report(usage.Sum(b.earlier, total), b.tally.Models(), b.countsTold())
	if b.inDollars() && usage.Unpriced(total) {
		b.stop(b.noPrice(model))
	}
}

// countsTold reports whether calls pass no relay. A tool's settings may have led it past one after all.
func (b *bill) countsTold() bool { return b.billing.Direct || !b.called }

// total counts no call twice.
func (b *bill) total() *heddlev1.Usage {
	if b.countsTold() {
		return usage.Sum(b.relayed, b.told)
	}
	total := usage.Sum(b.relayed, nil)
	sameCalls := usage.Tokens(b.told) == usage.Tokens(total)
	if usage.Unpriced(total) && !usage.Unpriced(b.told) && (b.billing.KnowsPrices || sameCalls) {
		total.CostUsd = new(b.told.GetCostUsd())
		total.Estimated = total.GetEstimated() || !sameCalls
	}
	return total
}

// byModel splits the total. A tool that calls its provider itself tells only of all its models together.
func (b *bill) byModel(total *heddlev1.Usage) perModel {
	parts := perModel{}
	for model, used := range b.relayedByModel {
		parts.add(model, used)
	}
	if b.countsTold() {
		parts.add(cmp.Or(b.billing.Model, b.model.ServedModel()), b.told)
	}
	if !usage.Unpriced(total) {
		parts.priceRest(total.GetCostUsd())
	}
	return parts
}

// close is for when the tool is gone, and is given its last word.
func (b *bill) close(told *heddlev1.Usage) *heddlev1.Usage {
	b.meter.Flush()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.told = told
	total := b.total()
	b.tally.set(b.launch, b.byModel(total))
	return total
}
