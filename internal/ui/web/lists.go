package web

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/producer"
	"github.com/heddle-run/heddle/internal/user/runs"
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
	page := runsPage{
		Query:      query(out.request.URL.Query()),
		States:     append([]string{needsPerson}, words.All[heddlev1.RunState]()...),
		Controller: s.conn.String(),
	}
	state, _ := words.Parse[heddlev1.RunState](page.Query.Get("state")) // No state is every state.
	onlyNeedy := page.Query.Get("state") == needsPerson
	if onlyNeedy {
		state = heddlev1.RunState_RUN_STATE_RUNNING
	}
	out.follow(func() (bool, error) {
		listed, err := ask(out.ctx, func(ctx context.Context) ([]*heddlev1.Run, error) {
			return runs.List(ctx, s.conn, runs.Filter{State: state}, maxRuns)
		})
		if err != nil {
			return false, err
		}
		if len(listed) == maxRuns {
			page.Searched = maxRuns
		}
		page.paged = pageOf(slices.DeleteFunc(listed, func(run *heddlev1.Run) bool {
			return onlyNeedy && run.GetNeedCount() == 0 ||
				!page.Query.matches(run.GetId(), run.GetName(), run.GetOwner(), run.GetReason(), run.GetTrigger())
		}), page.Query, pageRows)
		return false, out.show(render("runs", page))
	})
}

// listing is a list, or why this caller may not see it.
type listing[T any] struct {
	paged[T]
	Refusal string
}

func list[T any](
	ctx context.Context, conn *caller.Conn, into *listing[T], all func(context.Context, *caller.Conn) ([]T, error),
) error {
	const most = 1000
	rows, err := ask(ctx, func(ctx context.Context) ([]T, error) { return all(ctx, conn) })
	*into = (listing[T]{paged: pageOf(rows, query{}, most)})
	if errors.Is(err, caller.ErrDenied) {
		into.Refusal = wording.Explain(err)
		err = nil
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
		err := list(out.ctx, s.conn, &page.Runners, fleet.Runners)
		if err == nil {
			err = list(out.ctx, s.conn, &page.Producers, producer.ListWithHosts)
		}
		if err == nil {
			err = list(out.ctx, s.conn, &page.Claims, fleet.Claims)
		}
		if err != nil {
			return false, err
		}
		return false, out.show(render("fleet", page))
	})
}
