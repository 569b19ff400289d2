package setup

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// errBack leaves a question for the menu before it.
var errBack = errors.New("back")

func stay() error { return nil }
func back() error { return errBack }

func unlessBack(err error) error {
	if errors.Is(err, errBack) {
		return nil
	}
	return err
}

// endpoint is a provider that the user has.
type endpoint struct {
	roster.Provider
	// typedKey is tried even where the environment has another.
	typedKey string
	listing  []string
	// asked says that the listing was asked for, whatever came of it.
	asked bool
}

// serving returns how to reach one of its models.
func (e *endpoint) serving(model, key string) chat.Endpoint {
	return chat.EndpointOf(&heddlev1.Producer{BaseUrl: e.BaseURL, Model: model, Api: e.API}, key)
}

// SaveKey saves a key on this host and says so.
func SaveKey(out show.Screen, dir keys.Dir, variable, key string) error {
	if err := dir.Save(variable, key); err != nil {
		return caller.Invalid("%w", err)
	}
	out.Say("Saved the key %s on %s, for you alone to read.", variable, host.Name())
	if set := strings.TrimSpace(os.Getenv(variable)); set != "" && set != key {
		out.Say("warning: %s is set to another key in this shell, and that one is used; unset it", variable)
	}
	return nil
}

func (w *wizard) key(e *endpoint) (string, error) {
	if e.typedKey != "" {
		return e.typedKey, nil
	}
	return w.conn.Keys().For(&heddlev1.Producer{KeyEnv: e.KeyEnv}, host.Name())
}

func (w *wizard) endpointOf(p *heddlev1.Producer) *endpoint {
	for _, e := range w.endpoints {
		if e.BaseURL == p.GetBaseUrl() && e.KeyEnv == p.GetKeyEnv() && e.serving("", "").API == roster.APIOf(p) {
			return e
		}
	}
	return &endpoint{Provider: roster.Provider{BaseURL: p.GetBaseUrl(), KeyEnv: p.GetKeyEnv(), API: p.GetApi()}}
}

// keep adds an endpoint in place of any other at its address.
func (w *wizard) keep(e *endpoint) {
	w.endpoints = append(slices.DeleteFunc(w.endpoints, func(other *endpoint) bool {
		return other.BaseURL == e.BaseURL
	}), e)
}

// addProviders asks for providers until there is one, and the user goes on.
func (w *wizard) addProviders(ctx context.Context) error {
	for done := false; !done; {
		var options []option
		title := "Where are your models?"
		if len(w.endpoints) > 0 {
			title = "Any other provider?"
			options = []option{{"No, go on", func() error { done = true; return nil }}}
		}
		for _, p := range w.known {
			e := &endpoint{Provider: p}
			label := p.Title
			if key, _ := w.key(e); key != "" {
				label += " (" + p.KeyEnv + " found)"
			} else if p.KeyEnv == "" {
				label += " (local, no key)"
			}
			options = append(options, option{label, func() error { return w.addKnown(ctx, e) }})
		}
		options = append(options, option{"Another address", func() error { return w.addCustom(ctx) }})
		if err := unlessBack(w.menu(ctx, title, options...)); err != nil {
			return err
		}
	}
	return nil
}

func (w *wizard) addKnown(ctx context.Context, e *endpoint) (err error) {
	if e.BaseURL, err = roster.CleanBaseURL(e.BaseURL); err != nil {
		w.out.Say("%s: %v", e.Title, err)
		return errBack
	}
	if key, _ := w.key(e); key != "" {
		err = w.useFoundKey(ctx, e, key)
	} else if e.KeyEnv != "" {
		if err = w.askKey(ctx, e, "nothing goes back"); err == nil && e.typedKey == "" {
			err = errBack
		}
	}
	if err != nil {
		return err
	}
	return w.connect(ctx, e)
}

func (w *wizard) useFoundKey(ctx context.Context, e *endpoint, key string) error {
	options := []option{
		{"Use it", stay}, {"Enter another key", func() error { return w.askKey(ctx, e, "nothing keeps it") }},
	}
	where := "saved on this machine"
	if strings.TrimSpace(os.Getenv(e.KeyEnv)) != "" {
		where = "set in this shell"
		options = slices.Insert(options,
			1, option{"Use it, and save it for other shells and for runners on this machine", func() error {
				return SaveKey(w.out, w.conn.Keys(), e.KeyEnv, key)
			}})
	}
	return w.menu(ctx, e.KeyEnv+" is "+where+".", options...)
}

func (w *wizard) addCustom(ctx context.Context) error {
	e := &endpoint{}
	if err := w.askAddress(ctx, e); err != nil || e.BaseURL == "" {
		return err
	}
	// The roster may have this address, with a variable of its own.
	if i := slices.IndexFunc(w.endpoints, func(other *endpoint) bool { return other.BaseURL == e.BaseURL }); i >= 0 {
		e.KeyEnv = w.endpoints[i].KeyEnv
	}
	if e.KeyEnv != "" {
		return w.addKnown(ctx, e)
	}
	if err := w.askKey(ctx, e, "nothing if it needs none"); err != nil {
		return err
	}
	return w.connect(ctx, e)
}

func (w *wizard) askAddress(ctx context.Context, e *endpoint) error {
	typed, err := w.text(ctx,
		"Its base URL, such as http://localhost:8000/v1 (nothing goes back):", func(typed string) error {
			_, err := roster.CleanBaseURL(typed)
			return err
		})
	if typed == "" {
		return err
	}
	address, err := roster.CleanBaseURL(typed)
	at := w.known.At(address)
	e.Title = at.Title
	e.BaseURL = address
	pasted, _ := roster.Complete(&heddlev1.Producer{BaseUrl: typed}) // It may end in an API's path.
	e.API = cmp.Or(pasted.GetApi(), at.API, e.API)
	e.KeyEnv = cmp.Or(e.KeyEnv, at.KeyEnv)
	e.asked = false
	return err
}

// askKey saves a typed key. ifNone says what typing none does.
func (w *wizard) askKey(ctx context.Context, e *endpoint, ifNone string) error {
	for {
		key, err := w.secret(ctx, "The key for "+e.Title+" (not shown; "+ifNone+"):")
		if err != nil || key == "" {
			return err
		}
		variable := cmp.Or(e.KeyEnv, roster.KeyEnvFor(e.BaseURL))
		if err = SaveKey(w.out, w.conn.Keys(), variable, key); err == nil {
			e.KeyEnv = variable
			e.typedKey = key
			return nil
		}
		w.out.Say("%v", err)
	}
}

// remedies are the ways to mend an endpoint before it is tried again.
func (w *wizard) remedies(ctx context.Context, e *endpoint, others ...option) []option {
	return append([]option{
		{"Try again", stay},
		{"Enter another key", func() error { return w.askKey(ctx, e, "nothing keeps it") }},
		{"Change the address", func() error { return w.askAddress(ctx, e) }},
	}, others...)
}

// connect asks an endpoint for its models, and keeps it unless the user gives up.
func (w *wizard) connect(ctx context.Context, e *endpoint) error {
	for unlisted := false; !unlisted; {
		w.out.Say("Asking %s for its models...", e.BaseURL)
		key, err := w.key(e)
		if err == nil {
			e.listing, err = chat.ListModels(ctx, e.serving("", key))
		}
		if err == nil {
			w.out.Say("%s lists %s.", e.Title, words.Count(len(e.listing), "model"))
			break
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		w.out.Say("That failed: %s", plain.Line(err.Error()))
		if err := w.menu(ctx, "What now?", w.remedies(ctx, e,
			option{
				"Go on, and type a model's id", func() error { unlisted = true; return nil },
			}, option{"Leave it out", back})...); err != nil {
			return err
		}
	}
	e.asked = true
	w.keep(e)
	return nil
}
