package web

import (
	"cmp"
	"html/template"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/audit"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNotices is how many tasks that need a person, and how many that failed, stand above the tabs.
const maxNotices = 3

// tab is one way to look at a run.
type tab struct {
	Name, Title string
	draw        func(*runView) (string, error)
}

var tabs = []tab{
	{"graph", "Graph", (*runView).drawGraph},
	{"tasks", "Tasks", (*runView).drawTasks},
	{"timeline", "Timeline", (*runView).drawTimeline},
	{"diff", "Diff", (*runView).drawDiff},
	{"routing", "Routing", (*runView).drawRouting},
	{"cost", "Cost", (*runView).drawCost},
	{"report", "Report", (*runView).drawReport},
}

// runView is one tab of a run on one stream.
type runView struct {
	follower
	query query
	nodes []drawnNode
	// kept is a drawing that was costly, and keptAt the version that it shows.
	kept   string
	keptAt uint64
}

// keep draws only if the version has changed.
func (v *runView) keep(version uint64, draw func() (string, error)) (string, error) {
	if v.kept == "" || v.keptAt != version {
		html, err := draw()
		if err != nil {
			return "", err
		}
		v.kept = html
		v.keptAt = version
	}
	return v.kept, nil
}

func (v *runView) task(i int) taskView { return taskView{v.tasks[i], v.run.GetId()} }

type runPage struct {
	*heddlev1.Run
	Running          bool
	Objective, Fault string
	Waiting, Failed  paged[taskView]
	Concerns         int
	Tabs             []tab
	Tab              string
	Body             template.HTML
}

func (s *Server) showRun(out *stream) {
	name := cmp.Or(out.request.PathValue("tab"), tabs[0].Name)
	chosen := slices.IndexFunc(tabs, func(t tab) bool { return t.Name == name })
	v := &runView{
		follower: follower{Server: s, out: out, wholeJournal: name == "timeline"}, query: query(out.request.URL.Query()),
	}
	out.follow(func() (bool, error) {
		if chosen < 0 {
			return true, caller.Invalid("a run has no view %.40q", name)
		}
		if err := v.refreshRun(); err != nil {
			return false, err
		}
		if chosen == 0 && v.tasks == nil && v.drawable() {
			picture := v.indexed.picture
			out.helpers.Go(func() { picture() })
		}
		if err := v.refreshTasks(); err != nil {
			return false, err
		}
		body, err := tabs[chosen].draw(v)
		if err != nil && !isLost(err) {
			body, err = render("empty", wording.Explain(err))
		}
		if err != nil {
			return false, err
		}
		return !runs.Running(v.run), out.show(render("run", v.page(name, body)))
	})
}

func (v *runView) page(tab, body string) runPage {
	page := runPage{
		Run: v.run, Running: runs.Running(v.run), Objective: v.indexed.plan.GetObjective(), Fault: v.indexed.fault,
		Concerns: len(v.concerns()), Tabs: tabs, Tab: tab, Body: template.HTML(body),
	}
	if stuck := v.stuck.Load(); stuck != nil {
		page.Fault = *stuck
	}
	var waiting, failed []taskView
	for i := range v.tasks {
		if task := v.task(i); task.NeedsPerson() {
			waiting = append(waiting, task)
		} else if report.IsFailure(task.Task) {
			failed = append(failed, task)
		}
	}
	page.Waiting = pageOf(waiting, query{}, maxNotices)
	page.Failed = pageOf(failed, query{}, maxNotices)
	return page
}

func (v *runView) concerns() []report.Concern {
	plan := v.indexed.plan
	if v.indexed.fault != "" {
		plan = nil
	}
	return report.Concerns(report.Reservations(v.run, plan))
}

// drawReport hands the script the report's own page, which it shows in a shadow tree.
func (v *runView) drawReport() (string, error) {
	ended := v.run.GetCounts().GetTotal() - v.run.GetCounts().GetWaiting() - v.run.GetCounts().GetRunning()
	version := uint64(ended)
	if !runs.Running(v.run) {
		version = v.run.GetLastSeq() + 1
	}
	return v.keep(version, func() (string, error) {
		var document strings.Builder
		if err := audit.WriteReport(v.out.ctx, v.conn, &document, v.run, report.FormatHTML); err != nil {
			return "", err
		}
		return render("report", struct{ Run, Document string }{v.run.GetId(), document.String()})
	})
}
