package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const unchangedInstructions = " If you find that nothing needs changing, end with a line that starts with " +
	"`UNCHANGED:` and gives the reason. Without it, an attempt that changes nothing counts as unfinished."

const maxReasonRunes = 300

// ExpectsChange reports whether an agent that leaves the workspace as it was owes a reason.
func ExpectsChange(task *heddlev1.TaskSpec, mode heddlev1.WorkspaceMode) bool {
	isRelative := func(entry string) bool { return !strings.HasPrefix(entry, "/") }
	return !task.GetPlans() && mode == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT &&
		slices.ContainsFunc(task.GetWrites(), isRelative)
}

var unchangedLine = lazy.Regexp("^[*_`#> -]*(?i:unchanged)[*_`]*:[*_` \t]*([^*_`\\s].*?)[*_`]*$")

// Unchanged returns the reason with which an answer ends, or "". Only notes of gaps may
// follow its line, so one that is quoted along the way says nothing.
func Unchanged(answer string) string {
	before, line := cutLastLine(answer)
	for isGapNote(line) {
		before, line = cutLastLine(before)
	}
	match := unchangedLine().FindStringSubmatch(strings.ToValidUTF8(line, "\uFFFD"))
	if match == nil {
		return ""
	}
	return shortened(match[1])
}

func isGapNote(line string) bool {
	label, _ := cutLabel(line)
	return label == "GAP" || label == "SUGGESTION"
}

// Gist returns the start of an answer, on one line.
func Gist(answer string) string {
	start := answer[:min(len(answer), 8*maxReasonRunes)]
	return shortened(strings.Join(strings.Fields(strings.ToValidUTF8(start, "\uFFFD")), " "))
}

func shortened(text string) string {
	if short := fmt.Sprintf("%.*s", maxReasonRunes, text); short != text {
		return short + "…"
	}
	return text
}
