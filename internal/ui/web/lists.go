package web

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxRuns is how many of the newest runs are listed and searched.
const maxRuns = 1000

type runsPage struct {
	paged[*heddlev1.Run]
	Query      query
	States     []string
	Controller string
	// Searched is set if there may be older runs.
	Searched int
}

func (s *Server) showRuns(out *stream) {
	page := runsPage{Query: query(out.request.URL.Query()), States: words.All[heddlev1.RunState](), Controller: s.conn.String()}
	state, _ := words.Parse[heddlev1.RunState](page.Query.Get("state")) // No state is every state.
	out.follow(func() (bool, error) {
		runs, err := ask(out.ctx, func(ctx context.Context) ([]*heddlev1.Run, error) { return s.conn.Runs(ctx, "", state, maxRuns) })
		if err != nil {
			return false, err
		}
		if len(runs) == maxRuns {
			page.Searched = maxRuns
		}
		page.paged = pageOf(slices.DeleteFunc(runs, func(run *heddlev1.Run) bool {
			return !page.Query.matches(run.GetId(), run.GetName(), run.GetOwner(), run.GetReason())
		}), page.Query, pageRows)
		return false, out.show(render("runs", page))
	})
}

// listing is a list, or why this caller may not see it.
type listing[T any] struct {
	paged[T]
	Refusal string
}

func list[T any](ctx context.Context, into *listing[T], all func(context.Context) ([]T, error)) error {
	const most = 1000
	rows, err := ask(ctx, all)
	if *into = (listing[T]{paged: pageOf(rows, query{}, most)}); errors.Is(err, caller.ErrDenied) {
		into.Refusal, err = err.Error(), nil
	}
	return err
}

type fleetPage struct {
	Controller string
	Runners    listing[*heddlev1.Runner]
	Producers  listing[*heddlev1.Producer]
	Claims     listing[*heddlev1.Claim]
}

func (s *Server) showFleet(out *stream) {
	page := fleetPage{Controller: s.conn.String()}
	out.follow(func() (bool, error) {
		err := list(out.ctx, &page.Runners, s.conn.Runners)
		if err == nil {
			err = list(out.ctx, &page.Producers, s.conn.ProducersWithHosts)
		}
		if err == nil {
			err = list(out.ctx, &page.Claims, s.conn.Claims)
		}
		if err != nil {
			return false, err
		}
		return false, out.show(render("fleet", page))
	})
}
