package setup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxReadOut is the longest listing that accessible mode, which cannot scroll
// or filter, offers as a menu.
const maxReadOut = 40

// notForChat are words in the ids of models that no agent can run on.
var notForChat = []string{"embed", "embedding", "whisper", "tts", "transcribe", "moderation", "rerank", "dall-e"}

func (w *wizard) addProducer(ctx context.Context) error {
	if len(w.endpoints) == 0 {
		return w.addProviders(ctx)
	}
	if len(w.endpoints) == 1 {
		return unlessBack(w.addAt(ctx, w.endpoints[0]))
	}
	var options []option
	for _, e := range w.endpoints {
		options = append(options, option{e.Title, func() error { return w.addAt(ctx, e) }})
	}
	return unlessBack(w.menu(ctx, "A model of which provider?", options...))
}

func (w *wizard) addAt(ctx context.Context, e *endpoint) error {
	if !e.asked {
		if err := w.connect(ctx, e); err != nil {
			return err
		}
	}
	model, err := w.askModel(ctx, e)
	if err != nil {
		return err
	}
	leftToRunners := false
	for !leftToRunners && !w.try(ctx, e, model) {
		others := []option{
			{"Choose another model", func() (err error) { model, err = w.askModel(ctx, e); return err }},
			{"Leave it out", back},
		}
		if !w.conn.Laptop() {
			others = append(others, option{"Add it anyway, for runners that can reach it", func() error {
				leftToRunners = true
				return nil
			}})
		}
		if err := w.menu(ctx, "What now?", w.remedies(ctx, e, others...)...); err != nil {
			return err
		}
	}
	p := &heddlev1.Producer{
		Name: roster.NameFor(model, w.producers), Model: model, BaseUrl: e.BaseURL, KeyEnv: e.KeyEnv, Api: e.API,
	}
	if p.Strengths, err = w.askStrengths(ctx, model); err != nil {
		return err
	}
	if p, err = producer.Put(ctx, w.conn, p); err != nil {
		return err
	}
	w.out.Say("Added producer %s:", p.GetName())
	w.out.Producer(p)
	w.added++
	if !leftToRunners {
		w.working = true
		w.producers = append(w.producers, p)
		return nil
	}
	if w.producers, err = producer.ListChecked(ctx, w.conn); err != nil {
		return err
	}
	for _, p := range w.producers {
		w.out.Obstacles(p)
		w.working = w.working || len(roster.Servers(p)) > 0
	}
	return nil
}

func (w *wizard) askModel(ctx context.Context, e *endpoint) (model string, err error) {
	typeIt := func() (err error) {
		model, err = w.text(ctx, "The model's id at "+e.Title+" (nothing goes back):", profile.CheckModel)
		if err == nil && model == "" {
			return errBack
		}
		return err
	}
	var options []option
	for _, id := range e.listing {
		taken := slices.ContainsFunc(w.producers, func(p *heddlev1.Producer) bool {
			return p.GetBaseUrl() == e.BaseURL && p.GetModel() == id
		})
		if !taken && id != "" && profile.CheckModel(id) == nil &&
			!slices.ContainsFunc(notForChat, func(word string) bool { return roster.HasWords(id, word) }) {
			options = append(options, option{id, func() error { model = id; return nil }})
		}
	}
	if len(options) == 0 || w.accessible && len(options) > maxReadOut {
		err = typeIt()
	} else {
		err = w.menu(ctx, "Which model of "+e.Title+"?",
			append(options, option{"Type another id", typeIt}, option{"Go back", back})...)
	}
	return model, err
}

// askStrengths returns nil if the inferred ones are right.
func (w *wizard) askStrengths(ctx context.Context, model string) ([]string, error) {
	inferred := roster.Infer(model, "").Strengths
	w.out.Say("Its strengths, going by its id: %s", cmp.Or(strings.Join(inferred, ", "), "none"))
	if right, err := w.confirm(ctx, "Are those right?"); right || err != nil {
		return nil, err
	}
	return w.several(ctx, "What is it good at?", roster.UsualStrengths(), inferred)
}

// try says whether a model answers. A listing proves too little: some need no key.
func (w *wizard) try(ctx context.Context, e *endpoint, model string) bool {
	w.out.Say("Trying %s...", plain.Line(model))
	key, err := w.key(e)
	if err == nil {
		err = greet(ctx, e.serving(model, key))
	}
	if err == nil {
		w.out.Say("It answers.")
		if window := chat.AskWindow(ctx, e.serving(model, key), false); window.Small() {
			w.out.Say("warning: its window is only %d tokens, which few tasks fit in; raise %s", window.Tokens, window.Setting)
		}
	} else if ctx.Err() == nil {
		w.out.Say("That failed: %s", plain.Line(err.Error()))
	}
	return err == nil
}
