package errand

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxProblemBytes = 2 << 10
	maxProblems     = 10
	maxNameBytes    = 200
	// The rest of these come again with a later look, once the first have been dealt with.
	maxReviews = 10
	maxChecks  = 10
)

// vet keeps of a sighting what the look asked for, each thing once, and shortens what may be stored.
// Whoever hands the longer texts to an agent shortens those.
func vet(look *heddlev1.Look, seen *heddlev1.Sighting) *heddlev1.Sighting {
	vetted := &heddlev1.Sighting{Issues: vetIssues(look.GetLabels(), seen.GetIssues())}
	states := map[uint64]*heddlev1.PullState{}
	for _, state := range seen.GetPulls() {
		states[state.GetNumber()] = state
	}
	problems := seen.GetProblems()
	for _, watch := range look.GetPulls() {
		switch state := states[watch.GetNumber()]; {
		case state == nil:
		case !state.GetClosed() && !hasCommits(state):
			problems = append(problems, fmt.Sprintf("pull request %d was described without its commits", watch.GetNumber()))
		default:
			vetted.Pulls = append(vetted.Pulls, vetPull(watch, state))
		}
	}
	vetted.Problems = someTexts(problems)
	return vetted
}

func hasCommits(state *heddlev1.PullState) bool {
	return repo.IsCommit(state.GetCommit()) &&
		(!state.GetConflict() || repo.IsCommit(state.GetBaseCommit()))
}

// vetIssues returns them oldest first.
func vetIssues(watches []*heddlev1.LabelWatch, seen []*heddlev1.LabelledIssue) (issues []*heddlev1.LabelledIssue) {
	for _, issue := range seen {
		if slices.ContainsFunc(watches, func(watch *heddlev1.LabelWatch) bool {
			return watch.GetLabel() == issue.GetLabel() && issue.GetNumber() > watch.GetKnownUpTo() &&
				!slices.Contains(watch.GetKnown(), issue.GetNumber())
		}) {
			issue.Refusal = plain.Line(plain.Shorten(issue.GetRefusal(), maxProblemBytes/2))
			issues = append(issues, issue)
		}
	}
	compare := func(a, b *heddlev1.LabelledIssue) int {
		return cmp.Or(cmp.Compare(a.GetNumber(), b.GetNumber()), cmp.Compare(a.GetLabel(), b.GetLabel()))
	}
	slices.SortStableFunc(issues, compare)
	return slices.CompactFunc(issues, func(a, b *heddlev1.LabelledIssue) bool { return compare(a, b) == 0 })
}

func vetPull(watch *heddlev1.PullWatch, state *heddlev1.PullState) *heddlev1.PullState {
	known := slices.Clone(watch.GetKnownReviews())
	var reviews []*heddlev1.Review
	for _, review := range state.GetReviews() {
		id := review.GetId()
		if len(reviews) < maxReviews && id != "" && len(id) <= maxNameBytes && !slices.Contains(known, id) {
			known = append(known, id)
			review.Author = name(review.GetAuthor())
			reviews = append(reviews, review)
		}
	}
	state.Reviews = reviews
	// Those that are red on the base go last, so that they crowd out no other.
	var own, inherited []*heddlev1.FailedCheck
	for _, check := range state.GetFailedChecks() {
		check.Name = name(check.GetName())
		if check.GetRedOnBase() {
			inherited = append(inherited, check)
		} else {
			own = append(own, check)
		}
	}
	checks := slices.Concat(own, inherited)
	state.FailedChecks = checks[:min(len(checks), maxChecks)]
	return state
}

func name(text string) string { return plain.Line(plain.Shorten(text, maxNameBytes)) }

func someTexts(texts []string) (some []string) {
	for _, text := range texts[:min(len(texts), maxProblems)] {
		some = append(some, plain.Shorten(text, maxProblemBytes))
	}
	return some
}
