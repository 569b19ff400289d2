package web

import (
	"cmp"
	"context"
	"html/template"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/audit"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNotices is how many tasks that need a person, and how many that failed, stand above the tabs.
const maxNotices = 3

// longestReportRest is longer than that of other views, since a report reads all of a run again.
const longestReportRest = 15 * time.Second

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

// runView is one tab of a run.
type runView struct {
	runReader
	query query
	// journal is read only for the timeline.
	journal []*heddlev1.Event
	nodes   []drawnNode
	// kept is a drawing that was costly, and keptAt the version that it shows.
	kept   string
	keptAt uint64
	// nextReport is when the report of a run that goes on may be made again.
	nextReport time.Time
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
	Look             look
	Running          bool
	Retries          []*heddlev1.Run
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
	v := &runView{runReader: runReader{Server: s, out: out}, query: query(out.request.URL.Query())}
	defer v.close()
	out.follow(func() (bool, error) {
		if chosen < 0 {
			return true, caller.Invalid("a run has no view %.40q", name)
		}
		if err := v.read(); err != nil {
			return false, err
		}
		body, err := tabs[chosen].draw(v)
		if err != nil && !mayPass(err) {
			body, err = render("empty", wording.Explain(err))
		}
		if err != nil {
			return false, err
		}
		page := v.page(name, body)
		if !page.Running {
			page.Retries, err = ask(out.ctx, func(ctx context.Context) ([]*heddlev1.Run, error) {
				return runs.Retries(ctx, s.conn, v.run.GetId())
			})
		}
		if err != nil {
			return false, err
		}
		return !page.Running, out.show(render("run", page))
	})
}

// readJournal brings the journal up to the run's last event.
func (v *runView) readJournal() error {
	seen := uint64(len(v.journal))
	if seen >= v.run.GetLastSeq() {
		return nil
	}
	ctx, cancel := context.WithTimeout(v.out.ctx, v.indexed.patience())
	defer cancel()
	for event, err := range runs.Events(ctx, v.conn, v.run.GetId(), seen) {
		if err != nil || event.GetSeq() > v.run.GetLastSeq() {
			return err
		}
		v.journal = append(v.journal, event)
	}
	return nil
}

func (v *runView) page(tab, body string) runPage {
	page := runPage{
		Run: v.run, Running: runs.Running(v.run), Objective: v.indexed.plan.GetObjective(),
		Fault: cmp.Or(v.stuck, v.indexed.fault), Concerns: len(v.concerns()), Tabs: tabs, Tab: tab,
		Body: template.HTML(body),
	}
	var decisions, waiting, failed, allowed []taskView
	for i := range v.tasks {
		switch task := v.task(i); {
		case task.Asks() && task.GetId() == v.query.Get("for"): // A phone shows only the first.
			decisions = slices.Insert(decisions, 0, task)
		case task.Asks() || task.HasQuestion():
			decisions = append(decisions, task)
		case task.Limited() && slices.ContainsFunc(waiting, taskView.Limited): // One limit holds them all.
		case task.NeedsPerson():
			waiting = append(waiting, task)
		case !report.IsFailure(task.Task):
		case task.GetAllowFailure():
			allowed = append(allowed, task)
		default:
			failed = append(failed, task)
		}
	}
	page.Waiting = pageOf(append(decisions, waiting...), query{}, maxNotices)
	page.Failed = pageOf(append(failed, allowed...), query{}, maxNotices)
	page.Look = runLook(v.run)
	if page.Waiting.Total > 0 && v.run.GetReason() == "" {
		page.Look = page.Waiting.Rows[0].Look()
	}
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
	if v.kept != "" && runs.Running(v.run) && time.Now().Before(v.nextReport) {
		return v.kept, nil
	}
	return v.keep(v.run.GetLastSeq(), func() (string, error) {
		began := time.Now()
		defer func() { v.nextReport = time.Now().Add(min(2*restFactor*time.Since(began), longestReportRest)) }()
		// The report puts tasks into its run, and this one is shared.
		run, err := runs.Get(v.out.ctx, v.conn, v.run.GetId())
		if err != nil {
			return "", err
		}
		var document strings.Builder
		if err := audit.WriteReport(v.out.ctx, v.conn, &document, run, report.FormatHTML); err != nil {
			return "", err
		}
		return render("report", struct{ Run, Document string }{v.run.GetId(), document.String()})
	})
}
