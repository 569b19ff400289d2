package attempt

import (
	"cmp"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// splitLaunch parts a task's launch command into the words that start its tool,
// such as `npx -y opencode`, and those that are the tool's own.
func (a *attempt) splitLaunch() (starter, own []string) {
	tool, words := a.task.GetTool(), a.task.GetLaunchCommand()
	if len(words) == 0 {
		return []string{tool}, nil
	}
	last := 0
	if slices.Contains(adapter.Known(), tool) {
		last = max(0, slices.IndexFunc(words, func(word string) bool { return path.Base(word) == tool }))
	}
	return words[:last+1], words[last+1:]
}

func (a *attempt) launchWords() []string {
	_, own := a.splitLaunch()
	return own
}

// toolCommand returns the command line that gives args to the task's tool. The
// tool's own name stands for the runner's program of that name.
func (a *attempt) toolCommand(args []string) ([]string, error) {
	if a.builtin() {
		self, err := supervise.OwnProgram()
		return append([]string{self}, args...), err
	}
	starter, _ := a.splitLaunch()
	program := starter[0]
	if program == a.task.GetTool() {
		installed, _ := a.host.Tools.Program(program)
		program = cmp.Or(installed, program)
	} else if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(a.dir, program)
	}
	found, err := exec.LookPath(cmp.Or(a.host.Tools.Locate(program), program))
	if err != nil {
		// A launch command is one profile's, and must not withdraw the tool from everyone.
		kind := heddlev1.FailureKind_FAILURE_KIND_AGENT
		if starter[0] == a.task.GetTool() {
			kind = heddlev1.FailureKind_FAILURE_KIND_TOOL
		}
		return nil, faultf(kind, "%s does not start on this runner: %v", a.task.GetTool(), err)
	}
	return slices.Concat([]string{found}, starter[1:], args), nil
}
