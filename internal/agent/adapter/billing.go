package adapter

import (
	"cmp"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Billing says how the calls of a launch are counted.
type Billing struct {
	// Direct says that some pass no relay. The tool's usage is then of those alone. Otherwise
	// it repeats what the relays have seen.
	Direct bool
	// Uncounted, if set, says why the direct calls cannot be counted while they happen, and what to do.
	Uncounted string
	// Model is the one that they go to, if its name is known and only that can give its price.
	Model string
	// KnowsPrices says that the tool tells the cost of each call, which serves where the catalogue is behind.
	KnowsPrices bool
	// Prices are those in the tool's own settings, by the id that the provider takes.
	Prices map[string]*heddlev1.Price
}

// PriceOf returns a model's price, or nil. Its name may start with a provider's.
func (b Billing) PriceOf(model string) *heddlev1.Price {
	_, id, _ := strings.Cut(model, "/")
	return cmp.Or(b.Prices[model], b.Prices[id], price.Find("", model).Price)
}

// priced adds the cost to what a call used. The tool's own figure, if above zero, is the last resort.
func priced(used *heddlev1.Usage, p *heddlev1.Price, toolsOwn float64) *heddlev1.Usage {
	used.CostUsd = price.Cost(p, used)
	if p == nil && toolsOwn > 0 {
		used.CostUsd = &toolsOwn
	}
	return used
}

// tally is a tool's own count. Its event stream leaves out sub-agents or failed turns, so it is also
// asked to tell of each call. It is safe for concurrent use.
type tally struct {
	// tell is given the count whenever that may have changed.
	tell func(*heddlev1.Usage)

	mu              sync.Mutex
	calls, streamed *heddlev1.Usage
}

// addCall counts a call that the tool has told of.
func (t *tally) addCall(used *heddlev1.Usage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = usage.Sum(t.calls, used)
	t.tell(t.fuller())
}

// setStreamed takes all that the event stream has shown.
func (t *tally) setStreamed(used *heddlev1.Usage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streamed = used
	t.tell(t.fuller())
}

func (t *tally) total() *heddlev1.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fuller()
}

// fuller picks one of the two, which tell of the same calls.
func (t *tally) fuller() *heddlev1.Usage {
	if usage.Tokens(t.streamed) > usage.Tokens(t.calls) {
		return t.streamed
	}
	return cmp.Or(t.calls, t.streamed)
}
