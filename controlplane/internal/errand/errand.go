// Package errand owns the questions that the controller puts to runners about a repository
// or a running attempt: who is asked, for how long, and how much of the answer is believed.
package errand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// probePatience has room for a repository's first fetch.
	probePatience = 15 * time.Minute
	forgePatience = 3 * time.Minute
	// maxAsked is how many runners one errand is tried on.
	maxAsked       = 3
	maxAnswerBytes = 16 << 20
	maxRemembered  = 4096
)

// Desk sends errands. It is safe for concurrent use. What a runner could not do comes
// back as a refusal.
type Desk struct {
	loop    *loop.Loop
	streams *streams.Registry
	// usual names the runner that last answered for each repository, whose caches are warm.
	usual *lru.Cache[string, string]
}

// NewDesk returns one for a term.
func NewDesk(itsLoop *loop.Loop, open *streams.Registry) *Desk {
	usual, _ := lru.New[string, string](maxRemembered) // It fails only for a size below one.
	return &Desk{loop: itsLoop, streams: open, usual: usual}
}

// Probe asks whether a trigger could work, and returns what is worth saying if so.
func (d *Desk) Probe(ctx context.Context, url string, probe *heddlev1.Probe) (warnings []string, _ error) {
	done, err := d.send(ctx, probePatience, &heddlev1.Errand{Repo: url, Kind: &heddlev1.Errand_Probe{Probe: probe}})
	return someTexts(done.GetWarnings()), err
}

// Look returns the news of a repository, with nothing that was not asked for.
func (d *Desk) Look(ctx context.Context, url string, look *heddlev1.Look) (*heddlev1.Sighting, error) {
	done, err := d.send(ctx, forgePatience, &heddlev1.Errand{Repo: url, Kind: &heddlev1.Errand_Look{Look: look}})
	return vet(look, done.GetSighting()), err
}

// Remark posts a comment, unless it is there already.
func (d *Desk) Remark(ctx context.Context, url string, remark *heddlev1.Remark) error {
	_, err := d.send(ctx, forgePatience, &heddlev1.Errand{Repo: url, Kind: &heddlev1.Errand_Remark{Remark: remark}})
	return err
}

func (d *Desk) send(ctx context.Context, patience time.Duration, errand *heddlev1.Errand) (*heddlev1.ErrandDone, error) {
	messengers, err := d.choose(errand.GetRepo())
	if err != nil {
		return nil, err
	}
	var first error
	for _, messenger := range messengers {
		done, err := d.ask(ctx, patience, messenger, errand)
		if err == nil {
			d.usual.Add(repo.Key(errand.GetRepo()), messenger.Name)
			return done, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		first = cmp.Or(first, err)
	}
	return nil, refusal.New(refusal.ErrState, "%w", first)
}

// choose returns the runners to ask, the usual one first.
func (d *Desk) choose(url string) (messengers []ledger.Messenger, _ error) {
	var away []string
	if err := d.loop.Inspect(func(l *ledger.Ledger) { messengers, away = l.Fleet.Messengers(url) }); err != nil {
		return nil, err
	}
	switch {
	case messengers == nil && away == nil:
		return nil, refusal.New(refusal.ErrState,
			"no runner was granted %s; start one with --repo and that URL, or the start of it", url)
	case messengers == nil:
		return nil, refusal.New(refusal.ErrState,
			"every runner that was granted %s is offline or drained (%s); bring one back", url, plain.Some(away))
	}
	usual, _ := d.usual.Get(repo.Key(url))
	if i := slices.IndexFunc(messengers, func(m ledger.Messenger) bool { return m.Name == usual }); i > 0 {
		messengers[0], messengers[i] = messengers[i], messengers[0]
	}
	return messengers[:min(len(messengers), maxAsked)], nil
}

func (d *Desk) ask(
	ctx context.Context, patience time.Duration, to ledger.Messenger, errand *heddlev1.Errand,
) (*heddlev1.ErrandDone, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	done, err := d.streams.Ask(ctx, to.Stream, errand)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("runner %s did not answer within %v", to.Name, patience)
	case err != nil:
		return nil, fmt.Errorf("runner %s did not answer: %w", to.Name, err)
	case done.GetProblem() != "":
		return nil, fmt.Errorf("on runner %s: %s", to.Name, plain.Shorten(done.GetProblem(), maxProblemBytes))
	case proto.Size(done) > maxAnswerBytes:
		return nil, fmt.Errorf("the answer of runner %s is over the limit of %d MiB", to.Name, maxAnswerBytes>>20)
	}
	return done, nil
}
