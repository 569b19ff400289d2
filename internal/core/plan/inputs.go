package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// unawaitedInputs lists the inputs of a task that are in neither its needs nor its after.
func unawaitedInputs(t *heddlev1.TaskSpec) []string {
	if len(t.GetInputs()) == 0 {
		return nil
	}
	awaited := map[string]bool{}
	for _, id := range slices.Concat(t.GetNeeds(), t.GetAfter()) {
		awaited[id] = true
	}
	return slices.DeleteFunc(slices.Clone(t.GetInputs()), func(id string) bool { return awaited[id] })
}

// checkInputs refuses inputs that could bring nothing.
func (c *checker) checkInputs(p *heddlev1.Plan) {
	if !slices.ContainsFunc(p.GetTasks(), func(t *heddlev1.TaskSpec) bool { return len(t.GetInputs()) > 0 }) {
		return
	}
	byID := ByID(p.GetTasks())
	names := &suggester{known: slices.Concat(c.groups, slices.Sorted(maps.Keys(byID)))}
	for i, t := range p.GetTasks() {
		if len(t.GetInputs()) > 0 && p.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
			c.rule(i, "inputs", errors.New("is refused in a direct workspace, where tasks share one folder: use needs"))
			continue
		}
		for _, id := range t.GetInputs() {
			at := place{i, "inputs", id}
			switch from := byID[id]; {
			case IsGroup(t) && marked(id):
			case from == nil:
				c.report(at, fmt.Errorf("names the unknown task %.80q%s", id, names.hint(id)))
			case len(from.GetArtifacts()) == 0:
				c.report(at, fmt.Errorf("names the task %.80q, which has no artifacts: declare them there, or use needs", id))
			}
		}
		for _, id := range unawaitedInputs(t) {
			if byID[id] != nil {
				c.report(place{i, "inputs", id}, fmt.Errorf("names the task %.80q, which is in neither needs nor after", id))
			}
		}
	}
}
