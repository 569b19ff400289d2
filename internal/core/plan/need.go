package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Need is what a task asks of a runner. Every part of it is hard.
type Need struct {
	Tool   string
	Labels map[string]string
}

// NeedOf returns what task asks of a runner.
func NeedOf(task *heddlev1.TaskSpec) Need {
	return Need{Tool: task.GetTool(), Labels: task.GetRunsOn()}
}

// Offerer is a runner, as its Hello or a listing describes it.
type Offerer interface {
	GetLabels() map[string]string
	GetTools() []*heddlev1.Tool
}

// MetBy reports whether a runner has the tool and the labels.
func (n Need) MetBy(runner Offerer) bool {
	if _, unmet := n.UnmetLabel(runner.GetLabels()); unmet {
		return false
	}
	return n.Tool == "" || slices.ContainsFunc(runner.GetTools(), func(t *heddlev1.Tool) bool { return t.GetName() == n.Tool })
}

// UnmetLabel returns the first label, by name, that a runner lacks. Letter case does not count.
func (n Need) UnmetLabel(labels map[string]string) (name string, unmet bool) {
	for key, want := range n.Labels {
		if !hasLabel(labels, key, want) && (!unmet || key < name) {
			name, unmet = key, true
		}
	}
	return name, unmet
}

func hasLabel(labels map[string]string, name, value string) bool {
	for key, got := range labels {
		if strings.EqualFold(key, name) && strings.EqualFold(got, value) {
			return true
		}
	}
	return false
}

// String describes the runner that would do, as in "a runner with tool kilo
// and label os=linux". Equal needs have equal text.
func (n Need) String() string {
	var parts []string
	if n.Tool != "" {
		parts = append(parts, "tool "+n.Tool)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		parts = append(parts, fmt.Sprintf("label %s=%s", key, n.Labels[key]))
	}
	if parts == nil {
		return "a runner"
	}
	return "a runner with " + strings.Join(parts, " and ")
}
