package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/routing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxRouteBytes bounds a route and its reservations, which every listing of the task repeats.
const maxRouteBytes = 8 << 10

// routeAgents gives every agent its route, once the graph is complete.
func (c *compiler) routeAgents() {
	if c.profile == nil {
		return
	}
	var depths []uint32
	for i, t := range c.plan.Tasks {
		if t.GetPrompt() == "" || !c.spend(len(t.LaunchCommand)) {
			continue
		}
		in := routing.Input{Mode: c.mode, Profile: c.profile, Role: c.profile.Roles[t.Role], Task: t, Stated: c.stated[i]}
		if c.mode != heddlev1.RoutingMode_ROUTING_MODE_PIN {
			if depths == nil {
				depths = needsDepths(c.plan)
			}
			in.Depth = depths[i]
		}
		var unreadable, contradiction error
		in.LaunchModel, unreadable = c.launchModel(t)
		t.Route, t.Reservations, contradiction = routing.Decide(in)
		if err := cmp.Or(unreadable, contradiction, routeCandidates(in), checkLaunch(t, c.opts.Tools)); err != nil {
			c.profileReport.Addf(in.Role.LaunchLine, "roles.%.80s.tool.launch_command %v", t.Role, err)
			t.LaunchCommand = nil // The checker would blame the task for it too.
		}
	}
}

// routeCandidates routes each model among a task's candidates as if it were the task's own.
func routeCandidates(in routing.Input) error {
	t := in.Task
	for _, candidate := range t.GetCandidates() {
		if candidate.GetModel() == "" {
			continue
		}
		in.Task = candidateTask(t, candidate)
		route, reservations, err := routing.Decide(in)
		if err != nil {
			return err
		}
		candidate.Route = route
		t.Reservations = append(t.Reservations, reservations...)
	}
	return nil
}

// needsDepths returns the length of the longest chain of needs before each
// task. A broken graph, which the checker reports, has none.
func needsDepths(p *heddlev1.Plan) []uint32 {
	depths := make([]uint32, len(p.Tasks))
	graph, err := Graph(p, nil)
	if err != nil {
		return depths
	}
	var depthOf func(task int) uint32
	depthOf = func(task int) uint32 {
		if depths[task] == 0 {
			for _, needed := range graph.Node(task).Needs {
				depths[task] = max(depths[task], depthOf(needed)+1)
			}
		}
		return depths[task]
	}
	for task := range depths {
		depthOf(task)
	}
	return depths
}

func (c *compiler) launchModel(t *heddlev1.TaskSpec) (string, error) {
	model, err := c.opts.Tools.Model(t.Tool, t.LaunchCommand)
	if err != nil {
		return "", err
	}
	if err := profile.CheckModel(model); err != nil {
		return "", fmt.Errorf("names a model that %w", err)
	}
	return model, nil
}

func checkLaunch(t *heddlev1.TaskSpec, tools launch.Dialects) error {
	power := launch.MayWrite
	if t.GetReadOnly() || t.GetGate() {
		power = launch.MustNotWrite
	}
	return cmp.Or(profile.CheckWords(t.GetLaunchCommand()), tools.Check(t.GetTool(), t.GetLaunchCommand(), power))
}

// checkRouting holds the fields that a profile fills in.
func (c *checker) checkRouting(i int, t *heddlev1.TaskSpec, p *heddlev1.Plan) {
	if _, agent := t.GetWork().(*heddlev1.TaskSpec_Prompt); !agent {
		hasRole := t.GetRole() != "" || len(t.GetLaunchCommand()) > 0 || t.GetReadOnly()
		if t.GetRun() != "" && (hasRole || proto.Size(t.Route) > 0 || len(t.Reservations) > 0) {
			c.rule(i, "role", errOnlyAgents)
		}
		return
	}
	c.rule(i, "role", profile.CheckName(t.Role))
	// A controller knows no tool. The runner's adapter checks the tool's own options again.
	c.rule(i, "launch_command", checkLaunch(t, nil))
	if t.ReadOnly && len(t.Writes) > 0 && !t.Gate {
		c.rule(i, "writes", errors.New("is refused on a task whose role may not write"))
	}
	if t.AbortOnFailure && t.AllowFailure {
		c.rule(i, "allow_failure", errors.New("contradicts abort_on_failure"))
	}
	if quorum := p.GetProfile().GetMinModelsRequired(); len(t.Panel) > 0 && len(t.Panel) < int(quorum) {
		c.rule(i, "panel", fmt.Errorf("could never pass with %d of the %d models "+
			"that the profile's min_models_required asks for: add models", len(t.Panel), quorum))
	}
	if proto.Size(&heddlev1.TaskSpec{Route: t.Route, Reservations: t.Reservations}) > maxRouteBytes {
		c.rule(i, "model", sentencef("its route and reservations are larger than the limit of %d KiB", maxRouteBytes>>10))
	} else if profile.CheckModel(t.Model) == nil && profile.CheckName(t.Role) == nil { // Else the route repeats their fault.
		c.rule(i, "route", checkRoute(t.Route))
	}
}

func checkRoute(route *heddlev1.Route) error {
	record := route.GetRecord()
	if record.GetResolved() != nil || record.GetRan() != nil {
		return errors.New("says what was resolved or ran, which only the executing host can")
	}
	for _, model := range []string{route.GetChoice().GetModel(), route.GetRoleModel(), record.GetRequested().GetModel()} {
		if err := profile.CheckModel(model); err != nil {
			return fmt.Errorf("has a model that %w", err)
		}
	}
	names := slices.Concat([]string{route.GetSource(), record.GetProfile(), record.GetRole()}, record.GetComplexity().GetDerived())
	for _, a := range record.GetAdjustments() {
		names = append(names, a.GetKind(), a.GetFrom(), a.GetTo())
	}
	for _, name := range names {
		if err := profile.CheckName(name); err != nil {
			return fmt.Errorf("has a name that %w", err)
		}
	}
	return nil
}

func checkWarnings(warnings []string) error {
	if len(warnings) > maxWarnings || slices.ContainsFunc(warnings, func(w string) bool { return len(w) > maxWarningBytes }) {
		return fmt.Errorf("are more than the limit of %d, of %d KiB each", maxWarnings, maxWarningBytes>>10)
	}
	return nil
}
