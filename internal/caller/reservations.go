package caller

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/internal/usage"
	"github.com/heddle-run/heddle/internal/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// reservations gathers the shortfalls of a run that has its tasks: first those
// of the whole run, then each task's, once.
func reservations(run *heddlev1.Run) (all []*heddlev1.Reservation) {
	if used, agents := distinctModels(run); agents && !Running(run) && used < int(run.GetMinModelsRequired()) {
		all = append(all, &heddlev1.Reservation{
			Concern: fmt.Sprintf("the run used %s, fewer than the %d that min_models_required asks for in profile %s",
				words.Count(used, "distinct model"), run.GetMinModelsRequired(), run.GetProfile()),
			Suggestion: "have another model judge the work, in a gate or a panel",
		})
	}
	if run.GetBudget().GetUsd() > 0 && usage.Unpriced(run.GetUsage()) {
		all = append(all, &heddlev1.Reservation{
			Concern:    "tokens were used at an unknown price, so the budget in dollars could not count them",
			Suggestion: "set a budget in tokens too, or give the tool the model's prices",
		})
	}
	for _, task := range run.GetTasks() {
		seen := map[string]bool{}
		add := func(own []*heddlev1.Reservation) {
			for _, r := range own {
				if !seen[r.GetConcern()] {
					seen[r.GetConcern()] = true
					all = append(all, &heddlev1.Reservation{Task: task.GetId(), Concern: r.GetConcern(), Suggestion: r.GetSuggestion()})
				}
			}
		}
		add(task.GetReservations())
		for _, attempt := range task.GetAttempts() {
			add(attempt.GetReservations())
		}
	}
	return all
}

// distinctModels counts the models that answered. Where a tool gives no
// evidence of which one did, the model that it was given stands in.
func distinctModels(run *heddlev1.Run) (count int, agents bool) {
	models := map[string]bool{}
	for _, task := range run.GetTasks() {
		note := func(routing *heddlev1.Routing, answered bool) {
			if routing.GetRan() != nil || answered && routing.GetResolved() != nil {
				models[cmp.Or(routing.GetRan().GetModel(), routing.GetResolved().GetModel(), "the default of "+task.GetTool())] = true
			}
		}
		for _, attempt := range task.GetAttempts() {
			agents = agents || task.GetTool() != ""
			if len(attempt.GetVotes()) == 0 {
				note(attempt.GetRouting(), attempt.GetFailure() == nil || attempt.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED)
			}
			for _, vote := range attempt.GetVotes() {
				note(vote.GetRouting(), vote.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED)
			}
		}
	}
	return len(models), agents
}
