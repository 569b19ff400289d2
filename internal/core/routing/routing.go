// Package routing owns what submission decides about an agent's model: the
// modes, the tier of a task's complexity, bounds and pins. It does no I/O, and
// leaves what depends on a host to package resolve.
package routing

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	pin    = heddlev1.RoutingMode_ROUTING_MODE_PIN
	auto   = heddlev1.RoutingMode_ROUTING_MODE_AUTO
	hybrid = heddlev1.RoutingMode_ROUTING_MODE_HYBRID
)

// Input is everything that one agent's route depends on.
type Input struct {
	Mode    heddlev1.RoutingMode
	Profile *profile.Profile
	// Role is nil for a task that has none.
	Role *profile.Role
	// Task has its id, prompt, scope and models filled in.
	Task *heddlev1.TaskSpec
	// LaunchModel is the model that the launch command names itself.
	LaunchModel string
	Stated      Stated
	// Depth is the length of the longest chain of needs before the task.
	Depth uint32
}

// Decide returns an agent's route, and what it passed over. The error says how
// the launch command contradicts the rest, and goes on from "launch_command".
func Decide(in Input) (*heddlev1.Route, []*heddlev1.Reservation, error) {
	d := decision{Input: in, role: cmp.Or(in.Role, &profile.Role{})}
	d.route = &heddlev1.Route{
		Record: &heddlev1.Routing{
			Mode: in.Mode, Profile: in.Profile.Shared.GetName(), Role: d.role.Name, Requested: &heddlev1.ModelChoice{},
		},
		Choice: &heddlev1.ModelChoice{},
	}
	switch {
	case len(in.Task.GetPanel()) > 0:
		// Each vote has its own record.
	case in.Mode == pin:
		d.asWritten()
	default:
		d.byComplexity()
	}
	err := d.obeyLaunch()
	if err == nil {
		d.notePassedPin()
	}
	return d.route, d.reservations, err
}

type decision struct {
	Input
	role         *profile.Role
	route        *heddlev1.Route
	reservations []*heddlev1.Reservation
}

func (d *decision) adjust(kind, from, to string) {
	d.route.Record.Adjustments = append(d.route.Record.Adjustments, &heddlev1.Adjustment{Kind: kind, From: from, To: to})
}

func (d *decision) pinTo(model, source string) {
	d.route.Choice.Model = model
	d.route.Source = source
	d.route.Pinned = true
}

// same compares two models by what their aliases stand for.
func (d *decision) same(a, b string) bool {
	aliases := d.Profile.Shared.GetAliases()
	return cmp.Or(aliases[a], a) == cmp.Or(aliases[b], b)
}

// displace records an adjustment, unless model is what the choice came to anyway.
func (d *decision) displace(kind, model string) {
	from, meant := d.route.Choice.Model, d.route.Choice.Model
	if tier := d.route.Choice.Tier; from == "" && tier != heddlev1.Tier_TIER_UNSPECIFIED {
		from, meant = words.Of(tier), d.Profile.Shared.GetTiers()[words.Of(tier)]
	}
	if !d.same(meant, model) {
		d.adjust(kind, cmp.Or(from, "the tool's default"), model)
	}
}

func (d *decision) asWritten() {
	if d.Role != nil {
		d.route.Choice.Tier = d.Profile.Tier
	}
	if own := d.Task.GetModel(); own != "" {
		d.pinTo(own, "task")
	} else if model := cmp.Or(d.role.Pin, d.role.Model); model != "" {
		d.pinTo(model, "role")
	}
	d.route.Record.Requested = &heddlev1.ModelChoice{Tier: d.route.Choice.Tier, Model: d.route.Choice.Model}
}

func (d *decision) byComplexity() {
	record := d.route.Record
	record.Complexity = d.Stated.complete(d.Task, d.Depth)
	tier := tierOf(record.Complexity)
	record.Requested = &heddlev1.ModelChoice{Tier: tier, Model: d.Task.GetModel()}
	switch floor, ceiling := d.Profile.Floor, d.Profile.Ceiling; {
	case d.Mode != hybrid, d.Task.GetModel() != "", d.role.Pin != "": // Beside a pin, a bound moves nothing.
	case tier < floor:
		d.adjust("floor", words.Of(tier), words.Of(floor))
		tier = floor
	case tier > ceiling && ceiling != heddlev1.Tier_TIER_UNSPECIFIED:
		d.adjust("ceiling", words.Of(tier), words.Of(ceiling))
		tier = ceiling
	}
	d.route.Choice.Tier = tier
	d.route.RoleModel = d.role.Model
	if own := d.Task.GetModel(); own != "" {
		d.displace("pin", own)
		d.pinTo(own, "task")
	} else if d.role.Pin != "" && d.Mode == hybrid {
		d.displace("pin", d.role.Pin)
		d.pinTo(d.role.Pin, "role")
	}
}

// obeyLaunch makes the launch command's model the choice, since no adapter overrides it.
func (d *decision) obeyLaunch() error {
	if d.LaunchModel == "" {
		return nil
	}
	contradicts := func(what string) error {
		return fmt.Errorf("names the model %s, which contradicts %s: remove the model from it, "+
			"or write {{model}} there", d.LaunchModel, what)
	}
	switch own := d.Task.GetModel(); {
	case d.role.Pin != "" && !d.same(d.role.Pin, d.LaunchModel):
		return contradicts("the role's pin " + d.role.Pin)
	case own != "" && !d.same(own, d.LaunchModel):
		return contradicts("a task's own model " + own + ", which is a pin")
	case len(d.Task.GetPanel()) > 0:
		return contradicts("a gate's panel")
	case len(d.Task.GetFallback()) > 0:
		return contradicts("a task's fallback")
	}
	d.displace("launch_command", d.LaunchModel)
	d.route.Choice.Model = d.LaunchModel
	d.route.Source = "launch_command"
	d.route.Pinned = d.route.Pinned || d.Mode == pin
	return nil
}

func (d *decision) notePassedPin() {
	if d.role.Pin == "" || d.same(d.role.Pin, d.route.Choice.Model) {
		return
	}
	by, suggestion := "routing: "+words.Of(auto), "use routing: hybrid, which keeps pins"
	if own := d.Task.GetModel(); own != "" {
		by, suggestion = "the task's own model "+own, "remove the task's model to keep the pin"
	} else if len(d.Task.GetPanel()) > 0 {
		by, suggestion = "the gate's panel", "give the panel a role without a pin"
	}
	d.reservations = append(d.reservations, &heddlev1.Reservation{
		Task:       d.Task.GetId(),
		Concern:    fmt.Sprintf("the pin %s of role %s was passed over by %s", d.role.Pin, d.role.Name, by),
		Suggestion: suggestion,
	})
}
