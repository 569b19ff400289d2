package plan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/depfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// lockFiles has the command that makes each one anew, by its name.
var lockFiles = map[string]string{
	"go.sum":            "go mod tidy",
	"package-lock.json": "npm install",
	"pnpm-lock.yaml":    "pnpm install --no-frozen-lockfile",
	"yarn.lock":         "yarn install",
	"bun.lock":          "bun install",
	"Cargo.lock":        "cargo update --workspace",
	"uv.lock":           "uv lock",
	"poetry.lock":       "poetry lock",
	"Gemfile.lock":      "bundle lock",
}

// UsualRule returns the rule that suits a well-known file, as it is written, or else "".
func UsualRule(file string) string {
	dir, name := path.Split(file)
	stem := strings.ToUpper(strings.TrimSuffix(name, path.Ext(name)))
	switch command := lockFiles[name]; {
	case command != "" && dir == "":
		return fmt.Sprintf("{regenerate: %s}", command)
	case command != "":
		return fmt.Sprintf("{regenerate: %q}", "cd "+path.Clean(dir)+" && "+command)
	case depfile.IsNamedBy(name):
		return "manifest"
	case name == "Gemfile":
		return "merge"
	case stem == "CHANGELOG" || stem == "CHANGES":
		return "union"
	}
	return ""
}

// SuggestShared says how to share the lock files and changelogs over which a valid plan's tasks take turns.
func SuggestShared(p *heddlev1.Plan) (advice []string) {
	shared, tasks := SharedOf(p.GetWorkspace()), p.GetTasks()
	known := func(task int) []string {
		return slices.DeleteFunc(slices.Clone(shared.Claimed(tasks[task].GetWrites())), func(entry string) bool {
			return UsualRule(entry) == "" || strings.Contains(entry, itemMark)
		})
	}
	contested, named := map[string]bool{}, false
	for i, task := range tasks {
		for _, file := range known(i) {
			named = true
			if IsGroup(task) {
				contested[file] = true
			}
		}
	}
	if !named || p.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return nil
	}
	graph, err := Graph(p, nil)
	if err != nil {
		return nil
	}
	_, turns := dag.Simulate(graph, 0)
	for _, turn := range turns {
		for _, file := range known(turn.Task) {
			if slices.Contains(tasks[turn.After].GetWrites(), file) {
				contested[file] = true
			}
		}
	}
	if len(contested) == 0 {
		return nil
	}
	var entries []string
	for _, file := range slices.Sorted(maps.Keys(contested)) {
		entries = append(entries, fmt.Sprintf("%q: %s", file, UsualRule(file)))
	}
	return []string{fmt.Sprintf(
		"tasks take turns over files that they could share; to run them side by side, add workspace: {shared: {%.2000s}}",
		strings.Join(entries, ", "))}
}
