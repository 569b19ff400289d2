package web

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// triggerView is a trigger with what the page says of it.
type triggerView struct{ *heddlev1.Trigger }

func (t triggerView) Name() string { return t.GetSpec().GetName() }

func (t triggerView) Notes() []string { return triggers.Notes(t.Trigger) }

// Troubled reports whether it could not fire when it should have. Whoever paused one has seen to it.
func (t triggerView) Troubled() bool {
	reasons := t.GetStopped() + t.GetProblem() + t.GetForgeProblem() + t.GetSkipped()
	return !t.GetPaused() && (reasons != "" || len(t.GetRefusedIssues()) > 0)
}

func (t triggerView) Look() look {
	switch {
	case t.GetStopped() != "":
		return look{"failed", "✕", "stopped"}
	case t.GetPaused():
		return look{"cancelled", "‖", "paused"}
	case t.Troubled():
		return look{"asks", "◆", "could not fire"}
	}
	return look{"succeeded", "●", "active"}
}

func (t triggerView) LastLook() look { return runLook(&heddlev1.Run{State: t.GetLastRunState()}) }

type triggersPage struct {
	filtered[triggerView]
	Laptop bool
}

func (s *Server) showTriggers(out *stream) {
	q := query(out.request.URL.Query())
	out.follow(func() (bool, error) {
		listed, err := ask(out.ctx, func(ctx context.Context) ([]*heddlev1.Trigger, error) {
			return triggers.List(ctx, s.conn)
		})
		if err != nil {
			return false, err
		}
		var rows []triggerView
		for _, t := range listed {
			row := triggerView{t}
			if spec := t.GetSpec(); q.matches(row.Name(), spec.GetRepo(), spec.GetPlanPath(), t.GetOwner(), row.Look().Word) {
				rows = append(rows, row)
			}
		}
		page := triggersPage{filtered[triggerView]{paged: pageOf(rows, q, pageRows), Query: q}, s.conn.Laptop()}
		return false, out.show(render("triggers", page))
	})
}

func (s *Server) fire(ctx context.Context, form url.Values) (outcome, error) {
	issue, err := strconv.ParseUint(cmp.Or(form.Get("issue"), "0"), 10, 64)
	if err != nil {
		return outcome{}, caller.Invalid("%.40q is not the number of an issue", form.Get("issue"))
	}
	run, err := triggers.Fire(ctx, s.conn, form.Get("trigger"), issue)
	return outcome{Message: "Started run " + run.GetId() + ".", Go: runPath(run.GetId())}, err
}

func (s *Server) pause(ctx context.Context, form url.Values) (outcome, error) {
	t, err := triggers.Pause(ctx, s.conn, form.Get("trigger"), true)
	return outcome{Message: "Paused " + t.GetSpec().GetName() + "."}, err
}

func (s *Server) resume(ctx context.Context, form url.Values) (outcome, error) {
	t, err := triggers.Pause(ctx, s.conn, form.Get("trigger"), false)
	return outcome{Message: "Resumed " + t.GetSpec().GetName() + "."}, err
}

// pullView is a pull request with what the page says of it.
type pullView struct{ *heddlev1.PullRequest }

func (p pullView) Troubled() bool { return p.GetStopped()+p.GetProblem() != "" }

func (p pullView) Look() look {
	switch {
	case p.GetStopped() != "":
		return look{"asks", "◆", "upkeep stopped"}
	case p.GetProblem() != "":
		return look{"asks", "◆", "not watched"}
	case p.GetRoundRun() != "":
		return look{"running", "●", "in a round"}
	}
	return look{"succeeded", "●", "watched"}
}

func (s *Server) pulls(ctx context.Context) (views []pullView, _ error) {
	listed, err := ask(ctx, func(ctx context.Context) ([]*heddlev1.PullRequest, error) {
		return triggers.PullRequests(ctx, s.conn)
	})
	for _, p := range listed {
		views = append(views, pullView{p})
	}
	return views, err
}

func (s *Server) showPulls(out *stream) {
	q := query(out.request.URL.Query())
	out.follow(func() (bool, error) {
		rows, err := s.pulls(out.ctx)
		if err != nil {
			return false, err
		}
		rows = slices.DeleteFunc(rows, func(p pullView) bool {
			return !q.matches(p.GetUrl(), p.GetBranch(), p.GetOwner(), p.GetTrigger(), p.Look().Word)
		})
		return false, out.show(render("pulls", filtered[pullView]{paged: pageOf(rows, q, pageRows), Query: q}))
	})
}
