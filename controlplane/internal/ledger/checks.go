package ledger

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what a plan alone says of its final check. final.go carries that out.

// check is one task's verdict, or its verify.
type check struct {
	task int
	// verify is false for a verdict. That of a command gate includes its verify.
	verify bool
	// group is shared by the verifies that would do the same if they were repeated.
	group int
	// exempt says why it is never repeated, and is zero if it can be.
	exempt exemption
}

// exemption is why the final check leaves a check out, and what the user can do about it.
type exemption struct{ because, suggestion string }

// checkTable is in the plan's order.
type checkTable []check

func (t checkTable) has(task int) bool {
	_, found := slices.BinarySearchFunc(t, task, func(c check, task int) int { return c.task - task })
	return found
}

func checksOf(p *heddlev1.Plan, graph *dag.Graph) (checks checkTable) {
	followed := graph.Followed(func(task int) bool {
		relative, _ := graph.Node(task).Scope.Split()
		return len(relative) > 0
	})
	groups := map[digest.Digest]int{}
	for i, task := range p.GetTasks() {
		commandGate := task.GetGate() && task.GetRun() != ""
		if task.GetGate() {
			verdict := check{task: i, group: len(checks), exempt: exemptionOf(task, followed[i])}
			if !commandGate {
				verdict.exempt = exemption{"a person or an agent gave it", "let it need every task that writes"}
			}
			checks = append(checks, verdict)
		}
		if task.GetVerify() == "" || commandGate {
			continue
		}
		key := verifyKey(task)
		if _, known := groups[key]; !known {
			groups[key] = len(checks)
		}
		checks = append(checks, check{task: i, verify: true, group: groups[key], exempt: exemptionOf(task, followed[i])})
	}
	return checks
}

const addGate = "add a gate that needs every task that writes"

func exemptionOf(task *heddlev1.TaskSpec, followed bool) exemption {
	switch _, realPaths := scope.Scope(task.GetWrites()).Split(); {
	case followed:
		return exemption{"a task that writes comes after it", addGate}
	case task.GetNoRecheck():
		return exemption{"it has recheck: false", addGate}
	case plan.StartsOnce(task):
		return exemption{"it has max_retries: 0", addGate}
	case len(realPaths) > 0:
		return exemption{"its task writes real paths", addGate}
	case len(task.GetSecrets().GetNames()) > 0:
		return exemption{"its task has secrets", addGate}
	case len(task.GetSandbox().GetWrite()) > 0:
		return exemption{"its task has sandbox.write", addGate}
	case task.GetSandbox().GetOff():
		return exemption{"its task has sandbox: off", addGate}
	}
	return exemption{}
}

// verifyKey is the same for two verifies whose repeats would be the same task, but for its limits.
func verifyKey(task *heddlev1.TaskSpec) digest.Digest {
	repeat := plan.FinalCheckTask("", &heddlev1.FinalCheck{Verify: true}, task)
	repeat.Timeout = nil
	repeat.QueueTimeout = nil
	repeat.MaxRetries = nil
	if strings.Contains(task.GetVerify(), "HEDDLE_TASK") {
		repeat.Id = task.GetId()
	}
	return digest.Of(encode(repeat))
}
