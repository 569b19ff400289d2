package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	pass      = heddlev1.Verdict_VERDICT_PASS
	fail      = heddlev1.Verdict_VERDICT_FAIL
	noVerdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
)

// checks returns a task's verify, and the task itself if it judges others.
func (s Sources) checks(task *heddlev1.Task, spec *heddlev1.TaskSpec) (checks []Check) {
	add := func(kind CheckKind, what string, judge func(*heddlev1.Attempt) (heddlev1.Verdict, bool)) {
		check := Check{
			Task: task.GetId(), Kind: kind, What: what, Needs: append([]string{}, spec.GetNeeds()...), Results: []Result{},
		}
		for _, a := range task.GetAttempts() {
			verdict, ran := judge(a)
			// A merge checks nothing, but stands for work that passed elsewhere, as a candidate's.
			echoes := a.GetMerges() && (len(check.Results) > 0 || a.GetFailure() != nil)
			if !ran || a.GetFinishedAt() == nil || echoes {
				continue
			}
			result := Result{
				Attempt: a.GetNumber(),
				Round:   a.GetRound(),
				Verdict: enum(verdict),
				By:      a.GetRunner(),
				Said:    Shorten(a.GetFailure().GetMessage()),
			}
			if kind != CheckVerify {
				result.By = cmp.Or(a.GetDecidedBy(), judgedBy(task, a), a.GetRunner())
				result.Said = cmp.Or(Shorten(a.GetComment()), s.Answers[a.GetId()], result.Said)
			}
			check.Results = append(check.Results, result)
		}
		checks = append(checks, check)
	}
	if spec.GetVerify() != "" && task.GetContestant() == nil {
		add(CheckVerify, Shorten(spec.GetVerify()), byOutcome(heddlev1.FailureKind_FAILURE_KIND_VERIFY))
	}
	byVerdict := func(a *heddlev1.Attempt) (heddlev1.Verdict, bool) { return a.GetVerdict(), true }
	switch {
	case task.GetFinalCheck().GetBaseline():
		add(CheckBaseline, asked(task, spec), byVerdict)
	case task.GetFinalCheck() != nil:
		add(CheckFinal, asked(task, spec), byVerdict)
	case task.GetKind() == heddlev1.TaskKind_TASK_KIND_APPROVAL:
		add(CheckApproval, asked(task, spec), byVerdict)
	case task.GetGate():
		add(CheckGate, asked(task, spec), byVerdict)
	case judges(task) && len(spec.GetNeeds()) > 0:
		add(CheckCommand, asked(task, spec), byOutcome(heddlev1.FailureKind_FAILURE_KIND_PROCESS))
	}
	return checks
}

// byOutcome judges by one part of an attempt. A failure of another part says nothing.
func byOutcome(part heddlev1.FailureKind) func(*heddlev1.Attempt) (heddlev1.Verdict, bool) {
	return func(a *heddlev1.Attempt) (heddlev1.Verdict, bool) {
		if a.GetFailure() == nil {
			return pass, true
		}
		return fail, a.GetFailure().GetKind() == part && a.GetTermination() != heddlev1.Termination_TERMINATION_CANCELLED
	}
}

func judgedBy(task *heddlev1.Task, a *heddlev1.Attempt) string {
	return strings.Join(each(votesOf(task, a), func(vote *heddlev1.Vote) string {
		if len(a.GetVotes()) == 0 {
			return ModelName(task, vote.GetRouting())
		}
		model := cmp.Or(routing.ModelThatRan(vote.GetRouting()), vote.GetRouting().GetRequested().GetModel())
		return fmt.Sprintf("%s (%s)", model, verdictWord(vote.GetVerdict()))
	}), ", ")
}

func verdictWord(verdict heddlev1.Verdict) string {
	if verdict == noVerdict {
		return "no verdict"
	}
	return words.Of(verdict)
}
