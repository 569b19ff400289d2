package home

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ThisMachine returns a test of whether a run's own runner could take a task.
// A refusal names the key of the plan that is at fault.
func ThisMachine() func(*heddlev1.TaskSpec) (key string, err error) {
	labels := host.Labels(host.Name())
	found := map[string]bool{"": true}
	return func(task *heddlev1.TaskSpec) (string, error) {
		if plan.KindOfWork(task) == heddlev1.TaskKind_TASK_KIND_IN_PLACE {
			return "", nil
		}
		tool := programOf(task)
		if _, asked := found[tool]; !asked {
			agent, err := ACPAgent(tool)
			if err != nil {
				return "tool", err
			}
			found[tool] = agent != nil || onPath(tool)
		}
		if !found[tool] {
			return "tool", fmt.Errorf("the tool %s is not on this machine's PATH; "+
				"install it, or log in to a controller whose runners have it", tool)
		}
		if key, unmet := plan.NeedOf(task).UnmetLabel(labels); unmet {
			return "runs_on", fmt.Errorf("this machine lacks the label %s=%s (it has os=%s, arch=%s and name=%s); "+
				"log in to a controller whose runners have it",
				key, task.GetRunsOn()[key], labels["os"], labels["arch"], labels["name"])
		}
		return "", nil
	}
}

// programOf returns what this machine must have to start a task's tool. It is
// empty for a command, and for a program that comes with the workspace.
func programOf(task *heddlev1.TaskSpec) string {
	words := task.GetLaunchCommand()
	switch {
	case len(words) == 0:
		return task.GetTool()
	case strings.Contains(words[0], "/") && !filepath.IsAbs(words[0]):
		return ""
	}
	return words[0]
}

func onPath(tool string) bool {
	_, err := exec.LookPath(tool)
	return err == nil
}

// Tools returns the agent tools that a run's own runner is to offer for a plan.
func Tools(p *heddlev1.Plan) []string {
	launched := map[string]bool{} // true if the tool's program has another name
	for _, task := range p.GetTasks() {
		launched[task.GetTool()] = launched[task.GetTool()] || programOf(task) != task.GetTool()
	}
	// A planned task may name a tool that the plan does not.
	plans := slices.ContainsFunc(p.GetTasks(), (*heddlev1.TaskSpec).GetPlans)
	if plans {
		for _, tool := range adapter.Known() {
			if _, named := launched[tool]; !named {
				launched[tool] = false
			}
		}
	}
	for tool := range ACPCommands() {
		_, used := launched[tool]
		if agent, _ := ACPAgent(tool); used || plans && agent != nil {
			launched[tool] = true
		}
	}
	// A retry may name a tool that is gone, for tasks that it keeps.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(launched)), func(tool string) bool {
		return tool == "" || !launched[tool] && !onPath(tool)
	})
}
