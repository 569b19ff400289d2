// Package upkeep decides what a watched pull request calls for, and words Heddle's
// replies on it. It does no I/O.
package upkeep

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// forgeLag is how long after a push a forge may still show the commit before it.
	forgeLag = 10 * time.Minute
	// maxKnownReviews bounds a record, since a review that is declined uses no round.
	maxKnownReviews = 500
	// maxCommentBytes is shared equally among the reviews or the checks of a round.
	maxCommentBytes = 48 << 10
	maxPaths        = 500
)

// Step is what to do about an open pull request. The zero value is nothing.
type Step struct {
	// Stop is why its upkeep ends.
	Stop string
	// Arrived is a push that is on the branch, although its run has not said so.
	Arrived *record.Push
	Round   *Round
}

// Round is a run that goes on from the pull request's.
type Round struct {
	Cause *record.Cause
	// Purpose names the cause for a reader, as in "a review by ada".
	Purpose string
	// Revision is nil for a rebase.
	Revision *heddlev1.Revision
	// Refusal is set if it is known already that no task can deal with the cause.
	Refusal string
}

// Decide compares an open pull request with its record, which must be from before the
// look, at a time when no run for its branch went on.
func Decide(p *record.Pull, state *heddlev1.PullState, now time.Time) Step {
	pull, tip := p.GetStatus(), state.GetCommit()
	pushed := slices.IndexFunc(p.GetPushes(), func(push *record.Push) bool { return push.GetCommit() == tip })
	switch {
	case pushed >= 0 && tip != pull.GetCommit():
		return Step{Arrived: p.GetPushes()[pushed]}
	case pull.GetStopped() != "":
		return Step{}
	case tip == pull.GetCommit():
	case slices.Contains(p.GetEarlierCommits(), tip) && now.Sub(p.GetDeliveredAt().AsTime()) < forgeLag:
		return Step{}
	default:
		return Step{Stop: fmt.Sprintf("someone has pushed %s to its branch", short(tip))}
	}

	round := nextRound(p, state)
	switch {
	case round == nil:
		return Step{}
	case pull.GetRounds() >= pull.GetMaxRounds():
		return Step{Stop: fmt.Sprintf("it has reached its cap on rounds, %d", pull.GetMaxRounds())}
	case len(p.GetKnown().GetReviews()) >= maxKnownReviews:
		return Step{Stop: fmt.Sprintf("it has had %d reviews", maxKnownReviews)}
	}
	if used := budgetUsedUp(p); used != "" {
		return Step{Stop: fmt.Sprintf("its budget is used up (%s)", used)}
	}
	return Step{Round: round}
}

func budgetUsedUp(p *record.Pull) string {
	return usage.Exceeds(p.GetStatus().GetBudget(), usage.Tokens(p.GetStatus().GetSpent()), p.GetKnownCostUsd())
}

// nextRound takes a conflict first, since any other round would be done on a base that is gone.
func nextRound(p *record.Pull, state *heddlev1.PullState) *Round {
	known := p.GetKnown()
	if base := state.GetBaseCommit(); state.GetConflict() && base != known.GetBaseCommit() {
		return &Round{Cause: &record.Cause{BaseCommit: base}, Purpose: "a conflict with " + short(base)}
	}
	reviews := slices.DeleteFunc(slices.Clone(state.GetReviews()), func(review *heddlev1.Review) bool {
		return slices.Contains(known.GetReviews(), review.GetId())
	})
	if len(reviews) > 0 {
		return forReviews(reviews, string(p.GetSubfolder()))
	}
	checks := slices.DeleteFunc(slices.Clone(state.GetFailedChecks()), (*heddlev1.FailedCheck).GetRedOnBase)
	if commit := p.GetStatus().GetCommit(); len(checks) > 0 && commit != known.GetRedCommit() {
		return forChecks(checks, commit)
	}
	return nil
}

func forReviews(reviews []*heddlev1.Review, subfolder string) *Round {
	round := &Round{Cause: &record.Cause{}, Revision: &heddlev1.Revision{}}
	var authors, texts, paths []string
	general := false
	for _, review := range reviews {
		round.Cause.Reviews = append(round.Cause.Reviews, review.GetId())
		if !slices.Contains(authors, review.GetAuthor()) {
			authors = append(authors, review.GetAuthor())
		}
		text, its := readReview(review, subfolder)
		texts = append(texts, plain.Shorten(text, maxCommentBytes/len(reviews)))
		paths = append(paths, its...)
		general = general || len(review.GetComments()) == 0
	}
	round.Purpose = "a review by " + authors[0]
	if len(reviews) > 1 {
		round.Purpose = "reviews by " + plain.Some(authors)
	}
	round.Revision.Source = round.Purpose
	round.Revision.Comment = strings.Join(texts, "\n\n")
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	// Without paths, every agent that wrote goes on.
	switch {
	case general || len(paths) > maxPaths:
	case len(paths) == 0:
		round.Refusal = "its comments are all on files outside the run's workspace"
	default:
		round.Revision.Paths = paths
	}
	return round
}

// readReview returns a review's text and the paths that it is about, both as seen from the workspace.
func readReview(review *heddlev1.Review, subfolder string) (text string, paths []string) {
	parts := []string{fmt.Sprintf("%s asks for changes.", review.GetAuthor())}
	if body := strings.TrimSpace(review.GetBody()); body != "" {
		parts = append(parts, body)
	}
	for _, comment := range review.GetComments() {
		place, inside := comment.GetPath(), true
		if subfolder != "" {
			place, inside = strings.CutPrefix(place, strings.TrimSuffix(subfolder, "/")+"/")
		}
		if inside && place != "" {
			paths = append(paths, place)
		}
		if comment.GetLine() > 0 {
			place += fmt.Sprint(":", comment.GetLine())
		}
		if !inside {
			place += " (outside the workspace)"
		}
		parts = append(parts, place+": "+strings.TrimSpace(comment.GetBody()))
	}
	return strings.Join(parts, "\n\n"), paths
}

func forChecks(checks []*heddlev1.FailedCheck, commit string) *Round {
	var names, texts []string
	for _, check := range checks {
		names = append(names, check.GetName())
		texts = append(texts, fmt.Sprintf("The check %s has failed:\n%s",
			check.GetName(), plain.Shorten(strings.TrimSpace(check.GetLog()), maxCommentBytes/len(checks))))
	}
	purpose := "the failed check " + names[0]
	if len(names) > 1 {
		purpose = "the failed checks " + plain.Some(names)
	}
	purpose = fmt.Sprintf("%.150s", purpose)
	return &Round{
		Cause:    &record.Cause{RedCommit: commit},
		Purpose:  purpose,
		Revision: &heddlev1.Revision{Comment: strings.Join(texts, "\n\n"), Source: purpose},
	}
}

func short(commit string) string { return fmt.Sprintf("%.10s", commit) }
