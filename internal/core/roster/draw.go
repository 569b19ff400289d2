package roster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Draw is what a task asks of the roster before it is leased.
type Draw struct {
	// Wanted says that it is given a producer where there is one, and Required that
	// it cannot start without.
	Wanted, Required bool
	// Models, if any, name the producers that it may have.
	Models []string
	Floor  []string
}

// DrawOf returns what a task asks of the roster.
func DrawOf(task *heddlev1.TaskSpec, profile *heddlev1.Profile) Draw {
	if task.GetPrompt() == "" {
		return Draw{}
	}
	draw := Draw{Floor: task.GetStrengths()}
	own := cmp.Or(task.GetRoute().GetChoice().GetModel(), task.GetModel())
	for _, model := range append([]string{own}, task.GetPanel()...) {
		if model != "" {
			draw.Models = append(draw.Models, Unalias(model, profile))
		}
	}
	switch {
	// A role's model may also be the gateway's.
	case task.GetTool() == "":
		draw.Wanted = true
		draw.Required = task.GetRole() == ""
	case len(draw.Floor) > 0 && draw.Models == nil:
		draw.Wanted = true
	default:
		return Draw{}
	}
	return draw
}

// Unalias returns the model that the profile gives for a name, or else the name.
func Unalias(name string, profile *heddlev1.Profile) string {
	return cmp.Or(profile.GetAliases()[name], name)
}

// Eligible returns the producers that the task may have.
func (d Draw) Eligible(producers []*heddlev1.Producer) (eligible []*heddlev1.Producer) {
	if d.Models == nil {
		return producers
	}
	for _, model := range d.Models {
		for _, p := range Named(model, producers) {
			if !slices.Contains(eligible, p) {
				eligible = append(eligible, p)
			}
		}
	}
	return eligible
}

var errGap = errors.New(Gap +
	": there is no producer; add one with `heddle setup` or `heddle producer add`, or give the task a tool")

// Check says why the task could never start with this roster.
func (d Draw) Check(producers []*heddlev1.Producer) error {
	if !d.Required {
		return nil
	}
	if len(producers) == 0 {
		return errGap
	}
	for _, model := range d.Models {
		if Named(model, producers) == nil {
			return fmt.Errorf("no producer has the model %q; add one with `heddle producer add`, "+
				"name one from `heddle producer list`, or give the task a tool", model)
		}
	}
	return nil
}

// CheckTask is Check for every model that a task may come to use.
func CheckTask(task *heddlev1.TaskSpec, profile *heddlev1.Profile, producers []*heddlev1.Producer) error {
	draw := DrawOf(task, profile)
	for _, model := range task.GetFallback() {
		draw.Models = append(draw.Models, Unalias(model, profile))
	}
	return draw.Check(producers)
}
