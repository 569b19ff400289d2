package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// contest decides which of a task's candidates wins. It changes nothing: candidates.go carries its
// answers out. All that it reads is stored, so a restart comes to the same answer.
type contest struct {
	work  *Work
	tasks []task
	*record.Contest
	// judged says that the task has `pick`.
	judged bool
}

// ruling is where a contest stands. The zero value is that it goes on.
type ruling struct {
	// winner is a candidate's task. None has the index zero, since all are added.
	winner int
	// doubt is set if the judge was to choose, and did not.
	doubt *heddlev1.Reservation
	// callJudge says that there is something to choose from, and nobody to do so yet.
	callJudge bool
	// failure says why nobody can win.
	failure string
}

func (c contest) rule() ruling {
	offers := c.offers()
	switch {
	case !c.judged && offers != nil && c.changesFiles(offers[0]):
		return ruling{winner: offers[0]}
	case !c.over():
		return ruling{}
	case offers == nil:
		return ruling{failure: c.failure()}
	case !c.judged || len(offers) == 1:
		return ruling{winner: offers[0]}
	case c.GetJudge() == 0:
		return ruling{callJudge: true}
	}
	judge := c.tasks[c.GetJudge()].record
	if picked := int(judge.GetPicked()); picked != 0 {
		return ruling{winner: picked}
	}
	return ruling{winner: offers[0], doubt: &heddlev1.Reservation{
		Concern: fmt.Sprintf("no judge chose among its candidates, so the first that passed has won: %s: %s",
			judge.GetStatus().GetId(), judge.GetStatus().GetReason()),
		Suggestion: "compare their diffs yourself",
	}}
}

// members lists the candidates and the judge.
func (c contest) members() (tasks []int) {
	for _, i := range c.GetCandidates() {
		tasks = append(tasks, int(i))
	}
	if c.GetJudge() != 0 {
		tasks = append(tasks, int(c.GetJudge()))
	}
	return tasks
}

// over reports that every member has ended.
func (c contest) over() bool {
	return !slices.ContainsFunc(c.members(), func(i int) bool { return !c.tasks[i].decided })
}

func (c contest) attemptOf(candidate int) *heddlev1.Attempt {
	return c.tasks[candidate].record.GetOffer().GetWork().GetStatus()
}

func (c contest) changesFiles(candidate int) bool { return c.attemptOf(candidate).GetChanged() != nil }

// offers lists the candidates that have passed, the first to do so first, and each change once. One
// that has changed nothing comes last, or else the quickest way to win would be to do nothing.
func (c contest) offers() (candidates []int) {
	passed := slices.DeleteFunc(c.members(), func(i int) bool { return c.attemptOf(i) == nil })
	slices.SortStableFunc(passed, func(a, b int) int {
		return c.attemptOf(a).GetFinishedAt().AsTime().Compare(c.attemptOf(b).GetFinishedAt().AsTime())
	})
	for _, changes := range []bool{true, false} {
		for _, i := range passed {
			same := func(other int) bool { return changesetOf(c.attemptOf(other)) == changesetOf(c.attemptOf(i)) }
			if c.changesFiles(i) == changes && !slices.ContainsFunc(candidates, same) {
				candidates = append(candidates, i)
			}
		}
	}
	return candidates
}

// ballot is offers as the judge gets them, in an order that says nothing of who made which.
func (c contest) ballot() (candidates []int, changesets []string) {
	candidates = c.offers()
	slices.SortFunc(candidates, func(a, b int) int {
		return cmp.Compare(changesetOf(c.attemptOf(a)), changesetOf(c.attemptOf(b)))
	})
	for _, i := range candidates {
		changesets = append(changesets, changesetOf(c.attemptOf(i)))
	}
	return candidates, changesets
}

func (c contest) failure() string {
	var reasons []string
	for _, i := range c.members() {
		reasons = append(reasons, c.work.taskID(i)+": "+c.tasks[i].record.GetStatus().GetReason())
	}
	return words.Reason(fmt.Sprintf("none of its %d candidates passed; %s", len(reasons), strings.Join(reasons, "; ")))
}
