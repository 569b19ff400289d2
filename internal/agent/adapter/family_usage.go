package adapter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file counts those of a family's calls that pass no relay.

// usagePrefix starts each line that the plugin writes to stderr.
const usagePrefix = "heddle-usage "

// familyTokens are those of one step.
type familyTokens struct {
	Input, Output, Reasoning int64
	Cache                    struct{ Read, Write int64 }
}

func (t familyTokens) usage() *heddlev1.Usage {
	return &heddlev1.Usage{
		InputTokens: t.Input + t.Cache.Read + t.Cache.Write, OutputTokens: t.Output + t.Reasoning,
		CachedTokens: t.Cache.Read, CacheWriteTokens: t.Cache.Write,
	}
}

// billing needs the providers that have a relay.
func (f family) billing(r Request, s sources, model string, relayed []string) Billing {
	if r.Producer != nil || r.GatewayURL != "" || r.listing {
		return Billing{}
	}
	inUse := providersInUse(model, s.all)
	isDirect := func(provider string) bool { return !slices.Contains(relayed, provider) }
	billing := Billing{
		Direct: inUse == nil || slices.ContainsFunc(inUse, isDirect),
		Model:  cmp.Or(model, valueAt[string](s.all, "model")),
		Prices: map[string]*heddlev1.Price{},
	}
	// A task may have written the project's files, and could so make its successors look free.
	for _, config := range []object{s.user, s.submitted} {
		for _, provider := range config.child("provider") {
			models := config.child("provider", provider.name, "models")
			for _, m := range models {
				var cost *heddlev1.Price
				if json.Unmarshal(models.get(m.name, "cost"), &cost) == nil && cost != nil {
					billing.Prices[m.name] = price.Complete(cost, "", m.name)
					billing.Prices[provider.name+"/"+m.name] = billing.Prices[m.name]
				}
			}
		}
	}
	if billing.Model != "" && billing.PriceOf(billing.Model) == nil {
		provider, id, _ := strings.Cut(billing.Model, "/")
		billing.Prices[id] = f.listed(r, provider).Models[id].Cost
	}
	if pure := f.prefix + "PURE"; billing.Direct && (r.value(pure) != "" || commandLine(r.Command).has("--pure")) {
		billing.Uncounted = f.name + " tells of its sub-agents' calls only through a plugin; remove --pure and " + pure
	}
	return billing
}

// stepCounter reads what the plugin says. It belongs to the writer of stderr.
type stepCounter struct {
	billing Billing
	// relayed are the providers whose calls are counted elsewhere.
	relayed []string
	count   *tally
	// promptSize is in bytes.
	promptSize int

	counted map[string]bool
	// open has the model of each session whose step has begun and not ended, and last its step before.
	open map[string]string
	last map[string]*heddlev1.Usage
}

func newStepCounter(r Request, p prepared, count *tally) *stepCounter {
	return &stepCounter{
		billing: p.billing, relayed: p.relayed, count: count, promptSize: len(r.Prompt),
		counted: map[string]bool{}, open: map[string]string{}, last: map[string]*heddlev1.Usage{},
	}
}

func (c *stepCounter) read(line []byte) {
	line, found := bytes.CutPrefix(line, []byte(usagePrefix))
	step, ok := parse[struct {
		Type, ID, Session, Model string
		Tokens                   familyTokens
		Cost                     float64
	}](line)
	provider, _, _ := strings.Cut(step.Model, "/")
	if !found || !ok || c.counted[step.ID] || slices.Contains(c.relayed, provider) {
		return
	}
	c.counted[step.ID] = true
	if step.Type == "step-start" {
		c.estimate(step.Session)
		c.open[step.Session] = step.Model
		return
	}
	used := step.Tokens.usage()
	if usage.Tokens(used) == 0 {
		c.estimate(step.Session)
		return
	}
	delete(c.open, step.Session)
	c.last[step.Session] = priced(used, c.billing.PriceOf(step.Model), step.Cost)
	c.count.addCall(used)
}

// estimate counts a session's open step, if it has one, as a repeat of the step before. The tools
// tell a step's usage only if the server did, and once the step's commands have ended.
func (c *stepCounter) estimate(session string) {
	model, open := c.open[session]
	if !open {
		return
	}
	delete(c.open, session)
	// The tools' own instructions have about this many tokens.
	const instructions = 8000
	first := &heddlev1.Usage{InputTokens: instructions + int64(c.promptSize)/4}
	guess := cmp.Or(c.last[session], priced(first, c.billing.PriceOf(model), 0))
	c.count.addCall(usage.Sum(guess, &heddlev1.Usage{Estimated: true}))
}

// finish is for when the tool is gone.
func (c *stepCounter) finish() {
	for session := range c.open {
		c.estimate(session)
	}
}
