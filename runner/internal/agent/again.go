package agent

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// Again launches the agent of a task that is no gate once more, in the same conversation if it can, and
// returns the outcome of both launches. A new answer replaces the first.
func (a *Agent) Again(ctx context.Context, paths launch.Paths, brief prompt.Input, first Outcome) (Outcome, error) {
	r := a.ask(ctx, question{paths: paths, brief: brief, earlier: first.Usage})
	if r.outcome.Answer != "" {
		_, _ = io.WriteString(a.Launcher.Logs.ReplaceAnswer(), r.outcome.Answer) // Sealing the log reports a failure.
	}
	out := Outcome{
		Ending:       cmp.Or(r.ending, first.Ending),
		Answer:       cmp.Or(r.answer, first.Answer),
		Routing:      first.Routing,
		Producer:     first.Producer,
		Usage:        usage.Sum(first.Usage, r.outcome.Usage),
		Reservations: distinct(slices.Concat(first.Reservations, r.Reservations)),
	}
	if r.Routing.GetRan() != nil {
		out.Routing = r.Routing
		out.Producer = r.producer
	}
	return out, r.err
}

// distinct drops repeats, since most of what one launch doubts, the one before did too.
func distinct(reservations []*heddlev1.Reservation) []*heddlev1.Reservation {
	seen := map[string]bool{}
	return slices.DeleteFunc(reservations, func(r *heddlev1.Reservation) bool {
		repeated := seen[r.GetConcern()]
		seen[r.GetConcern()] = true
		return repeated
	})
}
