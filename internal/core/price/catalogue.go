package price

import (
	"net/url"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Model is what the catalogue knows of one. Its zero value is nothing.
type Model struct {
	// Price is shared, and must not be changed.
	Price *heddlev1.Price
	// Window and MaxOutput are in tokens.
	Window, MaxOutput int
}

// Find looks a model up under any name that a tool, a gateway or a cloud gives it. It prefers the list
// of the provider at baseURL, which may be empty, then that of one that the name starts with, as in
// "groq/ID", and then the maker's own.
func Find(baseURL, name string) Model {
	c := catalogue()
	var host string
	if address, err := url.Parse(baseURL); err == nil {
		host = address.Hostname()
	}
	named, _, _ := strings.Cut(name, "/")
	providers := slices.Concat([]string{c.hosts[host], named}, makers, []string{"openrouter"})
	id := plainID(name)
	for _, id := range []string{id, release().ReplaceAllString(id, "")} {
		for _, provider := range providers {
			if m, ok := c.models[listing{provider, id}]; ok {
				return m
			}
		}
	}
	return Model{}
}

// IsHosted reports whether a model is one that only its maker's servers and the clouds run.
func IsHosted(name string) bool { return hostedFamily().MatchString(plainID(name)) }

// makers sell their own models, at the prices that most resellers pass on.
var makers = []string{"anthropic", "openai", "gemini", "xai", "deepseek", "moonshot"}

var (
	hostedFamily = lazy.Regexp(`^(claude-|gemini-|grok-|gpt-\d|chatgpt-|o\d(-|$))|[:-]cloud$`)
	// bedrockPrefix is a region and a maker, as in "us.anthropic.".
	bedrockPrefix = lazy.Regexp(`^([a-z-]+\.)?(anthropic|openai|amazon|meta|mistral|qwen|moonshotai)\.`)
	// decoration is Bedrock's version, a routing hint of OpenRouter's, or Claude Code's long window.
	decoration = lazy.Regexp(`(-v\d+:\d+|:(nitro|floor|online|exacto)|\[\w+\])$`)
	release    = lazy.Regexp(`-(\d{8}|\d{4}-\d\d-\d\d|latest|v1)$`)
)

// plainID is the same for "anthropic/claude-opus-4.5" and "us.anthropic.claude-opus-4-5-v1:0".
func plainID(name string) string {
	id := strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	id = decoration().ReplaceAllString(bedrockPrefix().ReplaceAllString(id, ""), "")
	return strings.NewReplacer(".", "-", "@", "-").Replace(id)
}

type listing struct{ provider, id string }

type index struct {
	models map[listing]Model
	// hosts has the provider at each.
	hosts map[string]string
}

// catalogue is read on first use, since most starts of the program need no price.
var catalogue = sync.OnceValue(func() index {
	c := index{models: map[listing]Model{}, hosts: map[string]string{}}
	for _, provider := range embedded.GetAll() {
		name := string(provider.ID)
		// Where a provider sells plans too, its first list is the one by the token.
		if address, err := url.Parse(provider.APIEndpoint); err == nil && address.Host != "" &&
			c.hosts[address.Hostname()] == "" {
			c.hosts[address.Hostname()] = name
		}
		for _, m := range provider.Models {
			id, model := plainID(m.ID), convert(correct(m))
			c.models[listing{name, id}] = model
			undated := listing{name, release().ReplaceAllString(id, "")}
			if _, taken := c.models[undated]; !taken {
				c.models[undated] = model
			}
		}
	}
	return c
})

// correct mends what a list is known to have wrong.
func correct(m catwalk.Model) catwalk.Model {
	// That is Google's price for an hour's storage, and would make a long task's input four times too dear.
	if m.ID == "gemini-3.5-flash" && m.CostPer1MOutCached == 1 {
		m.CostPer1MOutCached = 0.15
	}
	return m
}

func convert(m catwalk.Model) Model {
	model := Model{Window: int(m.ContextWindow), MaxOutput: int(m.DefaultMaxTokens)}
	// Zero also stands for a price that is not listed.
	if m.CostPer1MIn <= 0 && m.CostPer1MOut <= 0 && !strings.HasSuffix(m.ID, ":free") {
		return model
	}
	p := &heddlev1.Price{Input: m.CostPer1MIn, Output: m.CostPer1MOut}
	// The lists disagree on which field has which price. A read is cheaper than input and a write is
	// dearer, and some repeat the price of output.
	for _, usd := range []float64{m.CostPer1MInCached, m.CostPer1MOutCached} {
		switch {
		case usd > 0 && usd < p.GetInput() && (p.CacheRead == nil || usd < p.GetCacheRead()):
			p.CacheRead = &usd
		case usd > p.GetInput() && usd != p.GetOutput():
			p.CacheWrite = &usd
		}
	}
	model.Price = p
	return model
}
