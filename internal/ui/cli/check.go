package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxListed is how many batches, turns or routes check prints as text.
const maxListed = 100

// forecast is what a plan would do if every task succeeded.
type forecast struct {
	Name      string        `json:"name"`
	Workspace show.Proto    `json:"workspace"`
	Batches   [][]string    `json:"batches"`
	Turns     []submit.Turn `json:"turns"`
	Routing   []route       `json:"routing"`
	InPlace   []string      `json:"in_place"`
	Protected []protection  `json:"protected,omitempty"`
	Asks      []plan.Asked  `json:"beyond_sandbox"`
	Warnings  []string      `json:"warnings"`
}

// protection is what a task may not change.
type protection struct {
	Task  string   `json:"task"`
	Paths []string `json:"paths"`
}

func protections(p *heddlev1.Plan) (list []protection) {
	for _, task := range p.GetTasks() {
		if len(task.GetProtect()) > 0 {
			list = append(list, protection{task.GetId(), task.GetProtect()})
		}
	}
	return list
}

// route is an agent's likely routing. The runner that takes the task has the last word.
type route struct {
	Task         string       `json:"task"`
	Tool         string       `json:"tool"`
	ReadOnly     bool         `json:"read_only"`
	Provisional  bool         `json:"provisional"`
	Explanation  string       `json:"explanation"`
	Route        show.Proto   `json:"route"`
	Reservations []show.Proto `json:"reservations"`
}

func routes(p *heddlev1.Plan) []route {
	list := []route{}
	for _, task := range p.GetTasks() {
		if task.GetRoute() != nil {
			list = append(list, route{
				Task:         task.GetId(),
				Tool:         task.GetTool(),
				ReadOnly:     task.GetReadOnly(),
				Provisional:  true,
				Explanation:  show.Route(task, p.GetProfile()),
				Route:        show.Proto{Message: task.GetRoute()},
				Reservations: show.Protos(task.GetReservations()),
			})
		}
	}
	return list
}

func (a *app) checkCommand() *cobra.Command {
	var flags planFlags
	var graph graphFlag
	cmd := a.showing(&cobra.Command{
		Use: "check [PLAN]", Short: "Check a plan and show its batches, without starting anything",
		Long: `Check a plan (default: heddle.yaml), and show the batches that it would run in, the
paths that make tasks take turns, what it asks for beyond the default sandbox, and
each agent's likely tool and model. It warns of tasks that nobody could take, of
secrets in env, and of prompts that do not name their subject.
This is a simulation: it starts no task.`,
		Example: "  heddle check\n  heddle check plan.yaml --max-parallel 2 --json",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		checked, err := submit.Check(ctx, conn, flags.source(args[0]))
		if err != nil {
			return err
		}
		p := checked.Plan
		f := forecast{
			Name:      p.GetName(),
			Workspace: show.Proto{Message: p.GetWorkspace()},
			Batches:   checked.Batches,
			Turns:     show.List(checked.Turns),
			Routing:   routes(p),
			InPlace:   checked.InPlace,
			Protected: protections(p),
			Asks:      show.List(checked.Asks),
			Warnings:  show.List(checked.Warnings),
		}
		err = sayJSON(a, f, func() {
			if graph.name != "" {
				graph.draw(a.out, p, f.Turns)
			} else {
				a.sayForecast(p, f)
			}
		})
		for _, warning := range f.Warnings {
			a.err.Say("warning: %s", warning)
		}
		a.err.Say("The plan is valid. This was a simulation: nothing was started.")
		return err
	}))
	flags.add(cmd)
	flags.addWorkspace(cmd)
	graph.add(cmd)
	return cmd
}

// growth says what a run will add to its plan.
func growth(p *heddlev1.Plan) (lines []string) {
	for _, task := range p.GetTasks() {
		if plan.IsGroup(task) {
			lines = append(lines, task.GetId()+" becomes a task for each item that "+task.GetForEach().GetFrom()+" lists")
		} else if task.GetPlans() {
			lines = append(lines, task.GetId()+" adds the tasks that it plans")
		}
	}
	lines = lines[:min(len(lines), maxListed)]
	if d := p.GetDeliver(); d != nil {
		lines = append(lines, "Once it has passed, it is pushed to the branch "+d.GetBranch()+" of "+d.GetRepo())
	}
	return lines
}

func (a *app) sayForecast(p *heddlev1.Plan, f forecast) {
	workspace := p.GetWorkspace()
	a.out.Say("Plan %s: %s, workspace %s (%s)", f.Name, words.Count(len(p.GetTasks()), "task"), plan.Place(workspace),
		words.Of(workspace.GetMode()))
	for i, batch := range f.Batches[:min(len(f.Batches), maxListed)] {
		a.out.Say("batch %d: %s", i+1, plain.Some(batch))
	}
	for _, t := range f.Turns[:min(len(f.Turns), maxListed)] {
		a.out.Say("%s takes its turn after %s, which writes %s", t.Task, t.After, t.Path)
	}
	if max(len(f.Batches), len(f.Turns)) > maxListed {
		a.out.Say("Of %d batches and %d turns, at most %d each are shown; --json has all.",
			len(f.Batches), len(f.Turns), maxListed)
	}
	for _, protected := range f.Protected[:min(len(f.Protected), maxListed)] {
		a.out.Say("%s may not change %s", protected.Task, plain.Some(protected.Paths))
	}
	for _, line := range growth(p) {
		a.out.Say("%s", line)
	}
	if len(f.InPlace) > 0 {
		a.out.Say("In place, since their roles have no tool: %s. You, "+
			"your agent or a producer on this machine will do them; see --in-place.", plain.Some(f.InPlace))
	}
	if len(f.Asks) > 0 {
		a.out.Say("Beyond the default sandbox, it asks for:")
	}
	for _, line := range submit.DescribeAsks(f.Asks[:min(len(f.Asks), maxListed)]) {
		a.out.Say("  %s", line)
	}
	if len(f.Asks) > maxListed {
		a.out.Say("Of %d such things, %d are shown; --json has all.", len(f.Asks), maxListed)
	}
	if len(f.Routing) > 0 {
		a.out.Say("Routing (provisional: the runner resolves each model just before launch):")
	}
	for _, r := range f.Routing[:min(len(f.Routing), maxListed)] {
		a.out.Say("  %s: %s", r.Task, r.Explanation)
	}
	if len(f.Routing) > maxListed {
		a.out.Say("Of %d agents, %d are shown; --json has all.", len(f.Routing), maxListed)
	}
}
