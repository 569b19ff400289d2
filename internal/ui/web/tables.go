package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// needsPerson stands among the states in a filter.
const needsPerson = "needs a person"

// filtered is a page of rows under a filter.
type filtered[T any] struct {
	paged[T]
	Query  query
	States []string
}

func (v *runView) drawTasks() (string, error) {
	state, err := words.Parse[heddlev1.TaskState](v.query.Get("state"))
	var rows []taskView
	for i := range v.tasks {
		t := v.task(i)
		if (err != nil || t.GetState() == state) && (v.query.Get("state") != needsPerson || t.NeedsPerson()) &&
			v.query.matches(t.GetId(), t.Look().Word, t.Host(), t.Model(), t.Kind(), t.GetReason()) {
			rows = append(rows, t)
		}
	}
	states := append([]string{needsPerson}, words.All[heddlev1.TaskState]()...)
	return render("tasks", filtered[taskView]{pageOf(rows, v.query, pageRows), v.query, states})
}

// modelWork is one model's work on a task: an attempt, or a vote in one.
type modelWork struct {
	Task    taskView
	Attempt string
	Routing *heddlev1.Routing
	Usage   *heddlev1.Usage
	// Look is of this work, which may have failed in a task that went on to succeed.
	Look     look
	Producer string
}

// modelWorks has one without an attempt for an agent that has not started.
func (v *runView) modelWorks() (all []modelWork) {
	for i, task := range v.tasks {
		if !report.IsAgent(task) {
			continue
		}
		if len(task.GetAttempts()) == 0 {
			all = append(all, modelWork{Task: v.task(i), Routing: task.GetRouting(), Look: v.task(i).Look()})
		}
		for _, a := range task.GetAttempts() {
			if len(a.GetVotes()) == 0 && !a.GetMerges() {
				all = append(all, modelWork{
					v.task(i), fmt.Sprint(a.GetNumber()), cmp.Or(a.GetRouting(), task.GetRouting()), a.GetUsage(),
					attemptView{a}.Look(), a.GetProducer(),
				})
			}
			for k, vote := range a.GetVotes() {
				all = append(all, modelWork{
					v.task(i), fmt.Sprintf("%d, vote %d", a.GetNumber(), k+1), vote.GetRouting(), vote.GetUsage(),
					voteLook(vote), vote.GetProducer(),
				})
			}
		}
	}
	return all
}

func voteLook(vote *heddlev1.Vote) look {
	if vote.GetVerdict() == heddlev1.Verdict_VERDICT_PASS {
		return stateLook(heddlev1.TaskState_TASK_STATE_SUCCEEDED)
	}
	return stateLook(heddlev1.TaskState_TASK_STATE_FAILED)
}

func (v *runView) drawRouting() (string, error) {
	return render("routing", pageOf(v.modelWorks(), v.query, pageRows))
}

// expense is what a model or a task used.
type expense struct {
	Name  string
	Usage *heddlev1.Usage
	// Percent is of the largest in its table.
	Percent float64
}

type costPage struct {
	*heddlev1.Run
	Models []expense
	ByTask paged[expense]
}

func (v *runView) drawCost() (string, error) {
	models := map[string]*heddlev1.Usage{}
	tasks := map[string]*heddlev1.Usage{}
	for _, t := range v.modelWorks() {
		// What a retry keeps was paid for by the earlier run.
		if t.Task.GetKeptFrom() == "" && (usage.Tokens(t.Usage) > 0 || t.Usage.GetCostUsd() > 0) {
			model := report.ModelName(t.Task.Task, t.Routing)
			models[model] = usage.Sum(models[model], t.Usage)
			tasks[t.Task.GetId()] = usage.Sum(tasks[t.Task.GetId()], t.Usage)
		}
	}
	return render("cost", costPage{v.run, ranked(models), pageOf(ranked(tasks), v.query, pageRows)})
}

// ranked puts the dearest first. It goes by tokens if a price is unknown.
func ranked(used map[string]*heddlev1.Usage) (all []expense) {
	weight := (*heddlev1.Usage).GetCostUsd
	if slices.ContainsFunc(slices.Collect(maps.Values(used)), usage.Unpriced) {
		weight = func(u *heddlev1.Usage) float64 { return float64(usage.Tokens(u)) }
	}
	for name, u := range used {
		all = append(all, expense{Name: name, Usage: u})
	}
	slices.SortFunc(all, func(a, b expense) int {
		return cmp.Or(cmp.Compare(weight(b.Usage), weight(a.Usage)), strings.Compare(a.Name, b.Name))
	})
	for i := 0; i < len(all) && weight(all[0].Usage) > 0; i++ {
		all[i].Percent = 100 * weight(all[i].Usage) / weight(all[0].Usage)
	}
	return all
}
