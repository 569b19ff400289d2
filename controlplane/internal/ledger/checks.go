package ledger

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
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
	key   digest.Digest
	// byCommand says that a command gives it, and no person or agent.
	byCommand bool
	// exempt says why its task keeps it from being repeated, and is zero if it does not.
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

// checksOf returns those of a task, without their places.
func checksOf(task *heddlev1.TaskSpec) (checks []check) {
	if plan.IsGroup(task) {
		return nil
	}
	commandGate := task.GetGate() && task.GetRun() != ""
	if task.GetGate() {
		checks = append(checks, check{byCommand: commandGate, exempt: exemptionOf(task)})
	}
	if task.GetVerify() != "" && !commandGate {
		checks = append(checks, check{verify: true, byCommand: true, key: verifyKey(task), exempt: exemptionOf(task)})
	}
	return checks
}

// exemption says why a check is never repeated, and is zero if it can be.
func (w *Work) exemption(c check) exemption {
	switch {
	case !c.byCommand:
		return exemption{"a person or an agent gave it", "let it need every task that writes"}
	case w.followed[c.task]:
		return exemption{"a task that writes comes after it", addGate}
	}
	return c.exempt
}

const addGate = "add a gate that needs every task that writes"

func exemptionOf(task *heddlev1.TaskSpec) exemption {
	switch _, realPaths := scope.Scope(task.GetWrites()).Split(); {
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
