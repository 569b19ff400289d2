package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/setup"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// prices is the value of --price, or of --cache-price. It has exactly two, so that a decimal comma
// is never taken for another price.
type prices struct {
	// names and example are for people.
	names, example string
	usd            []float64
}

func (p *prices) String() string { return "" }
func (p *prices) Type() string   { return p.names }

func (p *prices) Set(text string) error {
	before, after, _ := strings.Cut(strings.NewReplacer(" ", "", "$", "").Replace(text), ",")
	first, firstErr := strconv.ParseFloat(before, 64)
	second, secondErr := strconv.ParseFloat(after, 64)
	if firstErr != nil || secondErr != nil {
		return errors.New("must be the dollars for a million tokens " + p.example)
	}
	p.usd = []float64{first, second}
	return nil
}

// producerFlags are those of `producer add`.
type producerFlags struct {
	model, baseURL, provider word
	// keyEnv is checked late, since a flag's own error would repeat a key.
	keyEnv            string
	keyStdin          bool
	strengths         []string
	tier              choice[heddlev1.ModelTier]
	cost              choice[heddlev1.CostClass]
	api               choice[heddlev1.ModelApi]
	cap, context      count
	price, cachePrice prices
}

func (f *producerFlags) givenPrice() *heddlev1.Price {
	if f.price.usd == nil {
		return nil
	}
	p := &heddlev1.Price{Input: f.price.usd[0], Output: f.price.usd[1]}
	if usd := f.cachePrice.usd; usd != nil {
		p.CacheRead = &usd[0]
		p.CacheWrite = &usd[1]
	}
	return p
}

func (f *producerFlags) producer(name string) (*heddlev1.Producer, error) {
	known := roster.WellKnown(os.Getenv)
	provider, found := known.Named(string(f.provider))
	switch {
	case f.model == "":
		return nil, caller.Invalid("give --model, the id that the endpoint takes")
	case f.cachePrice.usd != nil && f.price.usd == nil:
		return nil, caller.Invalid("give --price too, since --cache-price only adds to it")
	case f.provider != "" && !found:
		return nil, caller.Invalid("%.40q is not a well-known provider (the nearest is %s); give one of %s, or --base-url",
			f.provider, words.Nearest(string(f.provider), known.Names()), strings.Join(known.Names(), ", "))
	case f.provider == "" && f.baseURL == "":
		return nil, caller.Invalid("give --base-url, or --provider with one of %s", strings.Join(known.Names(), ", "))
	case f.provider == "":
		provider = known.At(string(f.baseURL))
	}
	p := &heddlev1.Producer{
		Name:          name,
		Model:         string(f.model),
		BaseUrl:       cmp.Or(string(f.baseURL), provider.BaseURL),
		KeyEnv:        cmp.Or(f.keyEnv, provider.KeyEnv),
		Api:           cmp.Or(f.api.value, provider.API),
		Tier:          f.tier.value,
		Cost:          f.cost.value,
		Strengths:     f.strengths,
		Cap:           uint32(f.cap),
		Price:         f.givenPrice(),
		ContextTokens: uint32(f.context),
	}
	if f.keyStdin && p.GetKeyEnv() == "" {
		p.KeyEnv = roster.KeyEnvFor(p.GetBaseUrl())
	}
	p, err := roster.Complete(p)
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return p, nil
}

func (a *app) producerAdd() *cobra.Command {
	f := producerFlags{
		price:      prices{names: "IN,OUT", example: "in and out, such as 3,15 or 0.25,1.25"},
		cachePrice: prices{names: "READ,WRITE", example: "read from the cache and written to it, such as 0.3,3.75"},
	}
	cmd := hideExtraArgument(a.showing(&cobra.Command{
		Use: "add NAME", Short: "Add a producer, or replace the one of that name",
		Long: `Add a model of a provider, or of your own server. Its tier, cost and strengths are
inferred from the model's id unless you give them. The endpoint is asked for its
list of models; whatever is wrong with it is only a warning.`,
		Example: `  heddle producer add local --model qwen3-coder:30b --base-url http://localhost:11434/v1
  heddle producer add big --provider openai --model gpt-5 --key-stdin < key.txt
  heddle producer add own --model acme-2 --base-url https://llm.example.com/v1 --key-env ACME_KEY --strength vision`,
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		p, err := f.producer(args[0])
		if err != nil {
			return err
		}
		return a.addProducer(ctx, conn, p, f.keyStdin)
	})))
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.model, "model", "the `ID` that the endpoint takes (required)")
	flags.Var(&f.baseURL, "base-url", "the `URL` that the API's path, such as /chat/completions, is added to")
	flags.Var(&f.api, "api", "the `API` that it speaks: chat, responses or messages (default: the provider's own, or chat)")
	flags.Var(&f.provider, "provider",
		"take the address and the key's variable of a well-known `NAME`, such as openai or ollama")
	flags.StringVar(&f.keyEnv, "key-env", "", "the `NAME` of the key's variable (none for a local server)")
	flags.BoolVar(&f.keyStdin, "key-stdin", false, "read the key from stdin, and save it on this host")
	flags.StringSliceVar(&f.strengths, "strength", nil, "a strength `S`, such as long-context; repeat it for more")
	flags.Var(&f.tier, "tier", "the model's `TIER`: budget, generalist, tactical, tool-using, reasoning-heavy or strategic")
	flags.Var(&f.cost, "cost", "its cost `CLASS`: free-local, paid-cloud or premium-cloud")
	flags.Var(&f.cap, "cap", "how many tasks it is given at once (default "+strconv.Itoa(roster.DefaultCap)+")")
	flags.Var(&f.price, "price", "dollars for a million tokens (default: the catalogue's)")
	flags.Var(&f.cachePrice, "cache-price", "the same for input that is read from the cache, and written to it")
	flags.Var(&f.context, "context", "the model's context window, in tokens")
	return cmd
}

func (a *app) addProducer(ctx context.Context, conn *caller.Conn, p *heddlev1.Producer, withKey bool) error {
	if err := conn.Connect(ctx); err != nil {
		return err
	}
	// First, so that a runner on this host has it when it tries the producer.
	if withKey {
		key, err := a.readKey(ctx, p.GetKeyEnv())
		if err == nil {
			err = setup.SaveKey(a.err, conn.Keys(), p.GetKeyEnv(), key)
		}
		if err != nil {
			return err
		}
	}
	existing, err := producer.List(ctx, conn)
	if err != nil {
		return err
	}
	if p, err = a.putProducer(ctx, conn, p, existing); err != nil {
		return err
	}
	a.warnOfEndpoint(ctx, conn, p)
	if !conn.Laptop() {
		if err := a.sayWhoServes(ctx, conn, p.GetName()); err != nil {
			return err
		}
	}
	return a.printIfJSON(p)
}

// putProducer adds p, or replaces the existing one of its name, and says which.
func (a *app) putProducer(
	ctx context.Context, conn *caller.Conn, p *heddlev1.Producer, existing []*heddlev1.Producer,
) (*heddlev1.Producer, error) {
	old := producerNamed(existing, p.GetName())
	did := "Added"
	if old != nil {
		p.Version = old.GetVersion()
		did = "Replaced"
	}
	p, err := producer.Put(ctx, conn, p)
	if err == nil {
		a.err.Say("%s producer %s:", did, p.GetName())
		a.err.Producer(p)
	}
	return p, err
}

func (a *app) warnOfEndpoint(ctx context.Context, conn *caller.Conn, p *heddlev1.Producer) {
	key, err := conn.Keys().For(p, host.Name())
	if err != nil {
		a.err.Say("warning: the endpoint was not tried: %v", err)
		return
	}
	switch listing, err := chat.ListModels(ctx, chat.EndpointOf(p, key)); {
	case err != nil:
		a.err.Say("warning: %s could not list the endpoint's models: %s", host.Name(), plain.Line(err.Error()))
	case len(listing) == 0:
		a.err.Say("warning: the endpoint does not list %s, or any model", p.GetModel())
	case !roster.Lists(listing, p.GetModel()):
		a.err.Say("warning: the endpoint does not list %s; the nearest that it has is %s",
			p.GetModel(), plain.Line(words.Nearest(p.GetModel(), listing)))
	}
}
