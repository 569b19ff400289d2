package triggers

import (
	"fmt"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// notes leaves out what has no text.
type notes []string

func (n *notes) add(lead, text string) {
	if text != "" {
		*n = append(*n, lead+text)
	}
}

// Notes says all that keeps a trigger from firing, apart from a pause.
func Notes(t *heddlev1.Trigger) []string {
	var all notes
	all.add("has stopped, since ", t.GetStopped())
	all.add("problem: ", t.GetProblem())
	all.add("problem with its forge: ", t.GetForgeProblem())
	all.add("skipped its last firing: ", t.GetSkipped())
	for _, issue := range t.GetRefusedIssues() {
		all.add(fmt.Sprintf("does not fire for issue %d: ", issue.GetNumber()), issue.GetReason())
	}
	if t.GetWaitingIssues() > 0 {
		all.add("has yet to fire for at least ", words.Count(t.GetWaitingIssues(), "issue"))
	}
	return all
}

// PullNotes says what a pull request's upkeep is doing, or why it does nothing.
func PullNotes(p *heddlev1.PullRequest) []string {
	var all notes
	all.add("a round is under way, as run ", p.GetRoundRun())
	all.add("upkeep has stopped, since ", p.GetStopped())
	all.add("problem: ", p.GetProblem())
	return all
}
