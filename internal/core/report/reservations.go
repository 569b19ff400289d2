package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Reservations gathers the shortfalls of a run that has its tasks: first those
// of the whole run, then each task's, once, then the unchecked changes. It
// reads the plan only if NeedsPlan says so; nil is one that could not be read.
func Reservations(run *heddlev1.Run, plan *heddlev1.Plan) (all []*heddlev1.Reservation) {
	if used, agents := distinctModels(run); agents && ended(run) && used < int(run.GetMinModelsRequired()) {
		all = append(all, &heddlev1.Reservation{
			Concern: fmt.Sprintf("the run used %s, fewer than the %d that min_models_required asks for in profile %s",
				words.Count(used, "distinct model"), run.GetMinModelsRequired(), run.GetProfile()),
			Suggestion: "have another model judge the work, in a gate or a panel",
		})
	}
	if run.GetBudget().GetUsd() > 0 && usage.Unpriced(run.GetUsage()) {
		all = append(all, &heddlev1.Reservation{
			Concern:    "tokens were used at an unknown price, so the budget in dollars could not count them",
			Suggestion: "set a budget in tokens too, or give the tool the model's prices, or the producer its --price",
		})
	}
	if shortfall := run.GetSnapshot().GetHistoryShortfall(); shortfall != nil {
		all = append(all, shortfall)
	}
	for _, task := range run.GetTasks() {
		if task.GetContestant() != nil {
			continue // The winner's are those of its task too.
		}
		all = append(all, TaskReservations(task)...)
		if IsFailure(task) && task.GetAllowFailure() {
			all = append(all, &heddlev1.Reservation{
				Task:    task.GetId(),
				Concern: "an allowed failure, so the run lacks this work: " + task.GetReason(),
				Suggestion: fmt.Sprintf("see why with `heddle logs %[1]s TASK`, then try again with `heddle retry %[1]s`",
					run.GetId()),
			})
		}
	}
	return slices.Concat(all, selfJudged(run, plan), unchecked(run, plan))
}

// TaskReservations returns those of a task and of its attempts, each concern once.
func TaskReservations(task *heddlev1.Task) (distinct []*heddlev1.Reservation) {
	all := slices.Clone(task.GetReservations())
	for _, attempt := range task.GetAttempts() {
		all = append(all, attempt.GetReservations()...)
	}
	seen := map[string]bool{}
	for _, r := range all {
		if !seen[r.GetConcern()] {
			seen[r.GetConcern()] = true
			distinct = append(distinct, &heddlev1.Reservation{
				Task: task.GetId(), Concern: r.GetConcern(), Suggestion: r.GetSuggestion(),
			})
		}
	}
	return distinct
}

// Concern is a reservation with all that have it.
type Concern struct {
	// Of holds task ids, or "the run".
	Of               []string
	Text, Suggestion string
}

// Concerns joins the reservations that say the same.
func Concerns(reservations []*heddlev1.Reservation) (concerns []Concern) {
	index := map[[2]string]int{}
	for _, r := range reservations {
		key := [2]string{r.GetConcern(), r.GetSuggestion()}
		i, seen := index[key]
		if !seen {
			i = len(concerns)
			index[key] = len(concerns)
			concerns = append(concerns, Concern{Text: r.GetConcern(), Suggestion: r.GetSuggestion()})
		}
		concerns[i].Of = append(concerns[i].Of, cmp.Or(r.GetTask(), "the run"))
	}
	return concerns
}

func ended(run *heddlev1.Run) bool { return run.GetState() != heddlev1.RunState_RUN_STATE_RUNNING }

// distinctModels counts the models that answered. Where a tool gives no
// evidence of which one did, the model that it was given stands in.
func distinctModels(run *heddlev1.Run) (count int, agents bool) {
	models := map[string]bool{}
	for _, task := range run.GetTasks() {
		note := func(record *heddlev1.Routing, answered bool) {
			if record.GetRan() != nil || answered && record.GetResolved() != nil {
				models[routing.Identity(ModelName(task, record))] = true
			}
		}
		for _, attempt := range task.GetAttempts() {
			agents = agents || IsAgent(task)
			if len(attempt.GetVotes()) == 0 {
				note(attempt.GetRouting(), attempt.GetFailure() == nil ||
					attempt.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED)
			}
			for _, vote := range attempt.GetVotes() {
				note(vote.GetRouting(), vote.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED)
			}
		}
	}
	return len(models), agents
}

// ModelName is routing.ModelThatRan for a reader, who needs a name even for a tool's default.
func ModelName(task *heddlev1.Task, record *heddlev1.Routing) string {
	return cmp.Or(routing.ModelThatRan(record), "the default of "+Tool(task))
}
