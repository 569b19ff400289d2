package submit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Turn is a task that waits for another's scope.
type Turn struct {
	Task  string `json:"task"`
	After string `json:"after"`
	Path  string `json:"path"`
}

// Forecast is what a valid plan would do if every task succeeded.
type Forecast struct {
	Plan    *heddlev1.Plan
	Batches [][]string
	Turns   []Turn
	// InPlace has the ids of the tasks whose role has no tool.
	InPlace []string
	// Asks are what it asks for beyond the default sandbox.
	Asks     []plan.Asked
	Warnings []string
}

// Check compiles a plan and plays it forward, and starts no task. conn need not be
// connected. A task that nobody could take now is a warning, and no fault.
func Check(ctx context.Context, conn *caller.Conn, source Source) (Forecast, error) {
	f, err := abandon.IfEnded(ctx, func() (Forecast, error) { return forecast(source) })
	if err == nil {
		err = findOrigin(ctx, f.Plan)
	}
	if err != nil {
		return Forecast{}, err
	}
	f.Warnings = slices.Concat(reservationWarnings(f.Plan), capacityWarnings(ctx, conn, f.Plan), f.Warnings)
	return f, nil
}

func forecast(source Source) (Forecast, error) {
	p, err := Compile(source, false)
	if err != nil {
		return Forecast{}, err
	}
	f := Forecast{Plan: p, InPlace: inPlaceIDs(p), Asks: plan.AskedBy(p), Warnings: advice(p)}
	f.Batches, f.Turns = simulate(p)
	return f, nil
}

// advice is what Check and Start both say of a plan. The rest of Check's warnings
// a run gives by itself, as reservations and as the reasons why tasks wait.
func advice(p *heddlev1.Plan) []string {
	return slices.Concat(p.GetWarnings(), plan.GrowthWarnings(p), plan.Vague(p), plan.SecretsInEnv(p), wholeWorkspaceTurns(p),
		plan.SuggestShared(p))
}

// simulate plays a compiled plan forward as if every task succeeded. Each batch
// is in the plan's order.
func simulate(p *heddlev1.Plan) (batches [][]string, turns []Turn) {
	graph, _ := plan.Graph(p, nil) // Compiling has built it once.
	indexes, waits := dag.Simulate(graph, int(p.GetMaxParallel()))
	for _, batch := range indexes {
		ids := make([]string, len(batch))
		for i, task := range slices.Sorted(slices.Values(batch)) {
			ids[i] = graph.Node(task).ID
		}
		batches = append(batches, ids)
	}
	for _, t := range waits {
		turns = append(turns, Turn{graph.Node(t.Task).ID, graph.Node(t.After).ID, t.Path})
	}
	return batches, turns
}

// inPlaceIDs returns the ids of a plan's in-place tasks.
func inPlaceIDs(p *heddlev1.Plan) []string {
	ids := []string{}
	for _, task := range plan.InPlace(p) {
		ids = append(ids, task.GetId())
	}
	return ids
}

// reservationWarnings returns a warning for each reservation that is known before the run.
func reservationWarnings(p *heddlev1.Plan) (warnings []string) {
	tasks := map[string][]string{}
	for _, task := range p.GetTasks() {
		for _, r := range task.GetReservations() {
			text := r.GetConcern() + "; " + r.GetSuggestion()
			tasks[text] = append(tasks[text], task.GetId())
		}
	}
	for _, text := range slices.Sorted(maps.Keys(tasks)) {
		warnings = append(warnings, fmt.Sprintf("reservation (%s): %s", plain.Some(tasks[text]), text))
	}
	return warnings
}

// wholeWorkspaceTurns warns of the agents that make tasks take turns by claiming
// everything, as one without `writes` does.
func wholeWorkspaceTurns(p *heddlev1.Plan) (warnings []string) {
	greedy := map[string]bool{}
	for _, task := range p.GetTasks() {
		if task.GetPrompt() != "" && slices.Equal(task.GetWrites(), []string{"."}) {
			greedy[task.GetId()] = true
		}
	}
	if len(greedy) == 0 {
		return nil
	}
	_, turns := simulate(p)
	causes := map[string]bool{}
	for _, t := range turns {
		for _, id := range []string{t.Task, t.After} {
			if greedy[id] {
				causes[id] = true
			}
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return []string{
		"tasks take turns, because an agent without `writes`, or with `.` there, claims the whole workspace; " +
			"give narrower `writes` to " +
			plain.Some(slices.Sorted(maps.Keys(causes))),
	}
}
