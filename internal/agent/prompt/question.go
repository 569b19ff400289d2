package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxQuestion = 4 << 10
	// maxQuestionLines leaves room for the choices that follow a question.
	maxQuestionLines = 30
)

const questionInstructions = "\nOnly if you cannot go on without a person's decision, end instead with a line that starts " +
	"with `QUESTION:`. Ask so that someone who has not seen your work can answer. Your files are kept, and you go on " +
	"with the answer, which may take hours."

func independence(mayAsk bool) string {
	if mayAsk {
		return "Nobody is watching: decide for yourself whatever you reasonably can, and finish the task."
	}
	return "Nobody can answer questions: decide for yourself, and finish the task."
}

// Only capitals count, or a polite "Question: shall I also…?" would stop a run for the night.
var questionLine = lazy.Regexp("^[*_`# -]*QUESTION[*_`]*:[*_ \t]*")

// Question returns the one with which an answer ends, or "". It runs from its label to the end. A
// label in a block of code or in a quotation asks nothing.
func Question(answer string) string {
	lines := strings.Split(strings.TrimSpace(strings.ToValidUTF8(answer, "\uFFFD")), "\n")
	fenced := false
	for n, line := range lines {
		if trimmed := strings.TrimSpace(line); strings.HasPrefix(trimmed, "```") || strings.HasPrefix(trimmed, "~~~") {
			fenced = !fenced
		}
		if label := questionLine().FindString(line); label != "" && !fenced && len(lines)-n <= maxQuestionLines {
			rest := strings.TrimPrefix(strings.Join(lines[n:], "\n"), label)
			return plain.Shorten(strings.TrimSpace(strings.ReplaceAll(rest, "\r\n", "\n")), maxQuestion)
		}
	}
	return ""
}

func answered(said []*heddlev1.Message) bool {
	return slices.ContainsFunc(said, func(m *heddlev1.Message) bool { return m.GetQuestion() != "" })
}

// messages shortens nothing, since the controller limits what is said to a task.
func messages(said []*heddlev1.Message, interrupted bool) string {
	if len(said) == 0 {
		return ""
	}
	var out strings.Builder
	if interrupted {
		out.WriteString("You were at work on this task when a message came. What you had done is in the folder, and a " +
			"command that was running has been stopped. Go on from there.\n")
	}
	out.WriteString("Follow these, within your scope. Where two disagree, the later one holds.\n")
	for _, m := range said {
		if m.GetQuestion() != "" {
			fmt.Fprintf(&out, "\nYou asked:\n%s%q answers:\n", plain.Fenced(m.GetQuestion()), m.GetFrom())
		} else {
			fmt.Fprintf(&out, "\n%q, who is in charge of this run, says:\n", m.GetFrom())
		}
		out.WriteString(strings.TrimSpace(m.GetText()) + "\n")
	}
	return out.String()
}
