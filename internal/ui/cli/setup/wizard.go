// Package setup owns the questions of `heddle setup`: keys first, then
// producers. Each answer is saved when it is confirmed, so leaving loses nothing.
package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/library"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNew is how many producers one sitting adds.
const maxNew = 8

type wizard struct {
	asker
	conn      *caller.Conn
	known     roster.Providers
	endpoints []*endpoint
	producers []*heddlev1.Producer
	added     int
	// working is set once a producer is known to answer.
	working bool
}

// Run asks on a terminal until the roster has a producer that works, and the
// user wants no more.
func Run(ctx context.Context, conn *caller.Conn, terminal *os.File, out show.Screen) error {
	w := &wizard{asker: newAsker(terminal, out), conn: conn, known: roster.WellKnown(os.Getenv)}
	err := w.run(ctx)
	if errors.Is(err, context.Canceled) {
		out.Say("\nWhat you confirmed is saved. Run setup again to go on.")
	}
	return err
}

func (w *wizard) run(ctx context.Context) (err error) {
	if w.producers, err = producer.ListChecked(ctx, w.conn); err != nil {
		return err
	}
	w.out.Say("A producer is a model that agents run on. Keys stay on this machine.")
	if len(w.producers) > 0 {
		w.review(ctx)
	} else if err := w.addProviders(ctx); err != nil {
		return err
	} else if err := w.addProducer(ctx); err != nil {
		return err
	}
	for done := false; !done && w.added < maxNew; {
		if done, err = w.next(ctx); err != nil {
			return err
		}
	}
	if !w.working {
		return caller.Invalid("no runner can serve any of the producers; `heddle producer list` says why")
	}
	return w.offerSkills(ctx)
}

// review takes over the endpoints of the roster, and looks for a producer that works.
func (w *wizard) review(ctx context.Context) {
	w.out.Say("These are kept:")
	for _, p := range w.producers {
		w.out.Say("  %s: %s at %s", p.GetName(), plain.Line(p.GetModel()), p.GetBaseUrl())
		e := &endpoint{Provider: w.known.At(p.GetBaseUrl())}
		e.KeyEnv = p.GetKeyEnv()
		e.API = p.GetApi()
		w.keep(e)
	}
	w.findWorking(ctx)
}

func (w *wizard) findWorking(ctx context.Context) {
	if !w.conn.Laptop() {
		w.working = w.working ||
			slices.ContainsFunc(w.producers, func(p *heddlev1.Producer) bool { return len(roster.Servers(p)) > 0 })
	}
	for _, p := range w.producers {
		if w.working || ctx.Err() != nil {
			return
		}
		w.working = w.try(ctx, w.endpointOf(p), p.GetModel())
	}
}

func (w *wizard) next(ctx context.Context) (done bool, err error) {
	title := fmt.Sprintf("What next? The roster has %d.", len(w.producers))
	options := []option{
		{"Add a producer", func() error { return w.addProducer(ctx) }},
		{"Add a provider, or change a key", func() error { return w.addProviders(ctx) }},
	}
	if w.working {
		options = slices.Insert(options, 0, option{"Finish", func() error { done = true; return nil }})
	} else {
		title = "No producer works yet, and setup needs one. Ctrl-C leaves."
	}
	if !w.working && len(w.producers) > 0 {
		options = append(options, option{"Try the roster again", func() (err error) {
			if w.producers, err = producer.ListChecked(ctx, w.conn); err == nil {
				w.findWorking(ctx)
			}
			return err
		}})
	}
	err = w.menu(ctx, title, options...)
	return done, err
}

func (w *wizard) offerSkills(ctx context.Context) error {
	if yes, err := w.confirm(ctx, "Add the starter skills that the library lacks?"); !yes {
		return err
	}
	added, err := library.AddStarters(ctx, w.conn)
	if err == nil && added > 0 {
		w.out.Say("Added %s.", words.Count(added, "skill"))
	}
	return err
}
