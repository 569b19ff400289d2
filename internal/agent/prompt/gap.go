package prompt

import (
	"cmp"
	"fmt"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const gapInstructions = " If you lack something that the task needs, do not invent it: do what you can, " +
	"and add a line that starts with `GAP:` and says what was missing."

const (
	maxGaps     = 5
	maxGapRunes = 500
)

// Gaps returns a reservation for each gap note in an answer: a line "GAP: what
// was missing", and perhaps a line "SUGGESTION: what would help" after it.
func Gaps(answer string) (gaps []*heddlev1.Reservation) {
	quoting := false
	for line := range strings.Lines(answer) {
		line = strings.TrimSpace(line)
		quoting = quoting != strings.HasPrefix(line, "```")
		label, text := cutLabel(line)
		if quoting || label != "GAP" && label != "SUGGESTION" {
			continue
		}
		text = fmt.Sprintf("%.*s", maxGapRunes, strings.ToValidUTF8(strings.TrimLeft(text, "*_ \t"), "\uFFFD"))
		switch {
		case text == "" || strings.EqualFold(strings.TrimSuffix(text, "."), "none"):
		case label == "GAP" && len(gaps) == maxGaps:
			return withSuggestions(gaps)
		case label == "GAP":
			gaps = append(gaps, &heddlev1.Reservation{Concern: "the agent noted a gap: " + text})
		case len(gaps) > 0:
			gaps[len(gaps)-1].Suggestion = text
		}
	}
	return withSuggestions(gaps)
}

func cutLabel(line string) (label, text string) {
	label, text, _ = strings.Cut(line, ":")
	return strings.Trim(label, "*_-# "), text
}

func withSuggestions(gaps []*heddlev1.Reservation) []*heddlev1.Reservation {
	for _, gap := range gaps {
		gap.Suggestion = cmp.Or(gap.GetSuggestion(), "supply that in the prompt, the workspace or a skill, and run the task again")
	}
	return gaps
}
