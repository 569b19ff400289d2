// Package price owns what models cost and how much they can read, and the one sum that
// turns tokens into dollars. It does no I/O.
package price

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Cost returns the dollars for tokens, or nil if the price is. Where the price of cached
// input is unknown, it is that of any input.
func Cost(p *heddlev1.Price, tokens *heddlev1.Usage) *float64 {
	if p == nil {
		return nil
	}
	read, written := tokens.GetCachedTokens(), tokens.GetCacheWriteTokens()
	fresh := max(0, tokens.GetInputTokens()-read-written)
	orInput := func(usd *float64) float64 {
		if usd == nil {
			return p.GetInput()
		}
		return *usd
	}
	millionths := float64(fresh)*p.GetInput() + float64(read)*orInput(p.CacheRead) +
		float64(written)*orInput(p.CacheWrite) + float64(tokens.GetOutputTokens())*p.GetOutput()
	return new(millionths / 1e6)
}

// CostWithLongCache is Cost where some of the writes went to Anthropic's cache for an hour, at twice
// the price of input.
func CostWithLongCache(p *heddlev1.Price, tokens *heddlev1.Usage, longWrites int64) *float64 {
	usd := Cost(p, tokens)
	if usd != nil && longWrites > 0 {
		usual := Cost(p, &heddlev1.Usage{CacheWriteTokens: longWrites})
		*usd += 2*p.GetInput()*float64(longWrites)/1e6 - *usual
	}
	return usd
}

// IsStatedAt reports whether the provider at an address says what each call has cost.
func IsStatedAt(url string) bool { return strings.HasPrefix(url, "https://openrouter.ai/") }

// Of returns a producer's price, or nil if that is unknown.
func Of(p *heddlev1.Producer) *heddlev1.Price {
	if given := Given(p); given != nil {
		return given
	}
	return Find(p.GetBaseUrl(), p.GetModel()).Price
}

// Given returns the price that holds whichever model answers for a producer, or nil for the catalogue's.
func Given(p *heddlev1.Producer) *heddlev1.Price {
	if p.GetPrice() != nil {
		return Complete(p.GetPrice(), p.GetBaseUrl(), p.GetModel())
	}
	if p.GetCost() == heddlev1.CostClass_COST_CLASS_FREE_LOCAL && !mayBeGateway(p) {
		return &heddlev1.Price{}
	}
	return nil
}

// mayBeGateway reports whether only its address makes a producer free, while it takes a key, or
// its model is one that nobody runs at home.
func mayBeGateway(p *heddlev1.Producer) bool {
	return slices.Contains(p.GetInferred(), "cost") && (p.GetKeyEnv() != "" || IsHosted(p.GetModel()))
}

// Complete fills in the cached prices that a user left out, in the catalogue's proportions.
func Complete(given *heddlev1.Price, baseURL, model string) *heddlev1.Price {
	listed := Find(baseURL, model).Price
	if listed.GetInput() == 0 {
		return given
	}
	p := proto.CloneOf(given)
	scale := given.GetInput() / listed.GetInput()
	if p.CacheRead == nil && listed.CacheRead != nil {
		p.CacheRead = new(listed.GetCacheRead() * scale)
	}
	if p.CacheWrite == nil && listed.CacheWrite != nil {
		p.CacheWrite = new(listed.GetCacheWrite() * scale)
	}
	return p
}

// WindowOf returns a producer's context window in tokens, or zero if that is unknown. A server
// of the user's own has the window that it was started with, which no catalogue knows.
func WindowOf(p *heddlev1.Producer) int {
	if p.GetContextTokens() > 0 || p.GetCost() == heddlev1.CostClass_COST_CLASS_FREE_LOCAL && !mayBeGateway(p) {
		return int(p.GetContextTokens())
	}
	return Find(p.GetBaseUrl(), p.GetModel()).Window
}
