package report

import (
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// LowerLevels says, in a sentence for each, which of a run's tasks had less than
// the full sandbox, and what they lacked.
func LowerLevels(run *heddlev1.Run) (notes []string) {
	ids := map[heddlev1.SandboxLevel][]string{}
	for _, task := range run.GetTasks() {
		seen := map[heddlev1.SandboxLevel]bool{}
		for _, a := range task.GetAttempts() {
			// Whoever did a task in place knows how.
			inPlace := a.GetCleanup() == heddlev1.Cleanup_CLEANUP_UNSUPERVISED
			if level := a.GetSandbox(); task.GetKeptFrom() == "" && !inPlace && !seen[level] {
				seen[level] = true
				ids[level] = append(ids[level], task.GetId())
			}
		}
	}
	if tasks := ids[heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES]; tasks != nil {
		notes = append(notes, plain.Some(tasks)+" ran at the sandbox level files, which limits reads and writes "+
			"but shares the host's network, ports and list of processes; `heddle doctor` gives the step to the full level")
	}
	if tasks := ids[heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE]; tasks != nil {
		notes = append(notes, plain.Some(tasks)+" ran without a sandbox, and could do all that the runner's user can")
	}
	return notes
}

// DescribeNetwork says where an attempt connected, as in "reached a:443; was refused b".
func DescribeNetwork(use *heddlev1.NetworkUse) string {
	var parts []string
	if len(use.GetReached()) > 0 {
		parts = append(parts, "reached "+plain.Some(use.GetReached()))
	}
	if len(use.GetRefused()) > 0 {
		parts = append(parts, "was refused "+plain.Some(use.GetRefused()))
	}
	if use.GetOmitted() > 0 {
		parts = append(parts, fmt.Sprintf("%d more were not recorded", use.GetOmitted()))
	}
	return strings.Join(parts, "; ")
}

// DescribeSandbox says how a runner confines its tasks, as in "full" or "files, strict".
func DescribeSandbox(sandbox *heddlev1.RunnerSandbox) string {
	switch {
	case sandbox.GetMode() == heddlev1.SandboxMode_SANDBOX_MODE_OFF:
		return words.Of(sandbox.GetMode())
	case sandbox.GetMode() == heddlev1.SandboxMode_SANDBOX_MODE_STRICT:
		return Level(sandbox.GetLevel()) + ", " + words.Of(sandbox.GetMode())
	case sandbox.GetLevel() == heddlev1.SandboxLevel_SANDBOX_LEVEL_UNSPECIFIED: // An earlier release has none.
		return Level(heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE)
	}
	return Level(sandbox.GetLevel())
}

// Level is the word for a sandbox's level, or "" if nothing was executed.
func Level(level heddlev1.SandboxLevel) string {
	if level == heddlev1.SandboxLevel_SANDBOX_LEVEL_UNSPECIFIED {
		return ""
	}
	return words.Of(level)
}
