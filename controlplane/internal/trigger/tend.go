package trigger

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/upkeep"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// answerBytes is how much of an agent's answer is read for a reply, which shortens it further.
const answerBytes = 16 << 10

// tend does what a pull request calls for. After an error the next look tries again.
func (k *Keeper) tend(w ledger.Watch, state *heddlev1.PullState) error {
	if state.GetClosed() {
		k.note(func(l *ledger.Ledger, now time.Time) { l.Pulls.Close(now, w) })
		return nil
	}
	if w.Busy {
		return nil
	}
	step := upkeep.Decide(w.Pull, state, time.Now())
	if step.Arrived != nil {
		run, err := k.Runs.Run(step.Arrived.GetRun())
		if err == nil {
			k.note(func(l *ledger.Ledger, now time.Time) { l.Pulls.ConfirmPush(now, w, run, step.Arrived) })
		}
		return err
	}
	if step.Stop != "" {
		k.note(func(l *ledger.Ledger, now time.Time) { l.Pulls.Stop(now, w, step.Stop) })
	}
	if step.Round == nil {
		return nil
	}
	reason := step.Round.Refusal
	if reason == "" {
		switch err := k.beginRound(w, step.Round); {
		case err == nil || overtaken(err):
			return nil
		case !refusal.Is(err):
			return fmt.Errorf("a round for pull request %d cannot start: %w", state.GetNumber(), err)
		default:
			reason = problemOf(err)
		}
	}
	k.note(func(l *ledger.Ledger, _ time.Time) { l.Pulls.Decline(w, step.Round, reason) })
	return nil
}

func (k *Keeper) beginRound(w ledger.Watch, round *upkeep.Round) error {
	pull := w.Pull.GetStatus()
	request := &heddlev1.SubmitRunRequest{
		Id: link.NewRunID(), RetryOf: pull.GetRun(), Revise: round.Revision, Rebase: round.Revision == nil,
	}
	_, err := k.start(w.Pull.GetOwner(), pull.GetOwner(), request, admit.Origin{
		Trigger: pull.GetTrigger(), Issue: pull.GetIssue(), UpkeepOf: pull.GetNumber(), Spent: countable(w.Pull),
		Record: func(l *ledger.Ledger, _ time.Time) error { return l.Pulls.BeginRound(w, round, request.GetId()) },
	})
	return err
}

// countable is what has been spent. Tokens at an unknown price must not hide the dollars that are known.
func countable(p *record.Pull) *heddlev1.Usage {
	spent := usage.Sum(p.GetStatus().GetSpent(), nil)
	if usage.Unpriced(spent) && p.GetKnownCostUsd() > 0 {
		spent.CostUsd = new(p.GetKnownCostUsd())
		spent.Estimated = true
	}
	return spent
}

// postReplies posts each pull request's replies in their order, and returns what kept any back, by its number.
func (k *Keeper) postReplies(ctx context.Context, watches []ledger.Watch) map[uint64]error {
	troubles := map[uint64]error{}
	for _, w := range watches {
		pull := w.Pull.GetStatus()
		for _, reply := range w.Pull.GetReplies() {
			if err := k.post(ctx, pull, reply); err != nil {
				troubles[pull.GetNumber()] = fmt.Errorf("cannot reply on pull request %d: %w", pull.GetNumber(), err)
				break
			}
			k.note(func(l *ledger.Ledger, _ time.Time) { l.Pulls.Replied(w, reply.GetKey()) })
		}
	}
	return troubles
}

func (k *Keeper) post(ctx context.Context, pull *heddlev1.PullRequest, reply *record.Reply) (err error) {
	remark := &heddlev1.Remark{Number: pull.GetNumber(), PullRequest: true, Key: reply.GetKey(), Text: reply.GetText()}
	if reply.GetRun() != "" {
		remark.Text, err = k.account(pull, reply)
	}
	switch {
	case refusal.Is(err):
		return nil // Its run has been removed, so there is nothing to tell.
	case err != nil:
		return err
	}
	return k.Errands.Remark(ctx, pull.GetRepo(), remark)
}

func (k *Keeper) account(pull *heddlev1.PullRequest, reply *record.Reply) (string, error) {
	stored, err := k.Runs.Run(reply.GetRun())
	if err != nil {
		return "", err
	}
	run := stored.GetStatus()
	if err := k.Runs.Complete(run); err != nil {
		return "", err
	}
	tasks, _ := upkeep.Told(run)
	answers := map[string]string{}
	for _, task := range tasks {
		if report.IsFailure(task) {
			continue
		}
		if answers[task.GetId()], err = k.Runs.Answer(run.GetId(), task.GetId(), answerBytes); err != nil {
			return "", err
		}
	}
	return upkeep.Account(reply, pull.GetMaxRounds(), run, answers), nil
}
