package attempt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// member is a model of a panel, by the plan's name for it, and what it said.
type member struct {
	name string
	*reply
}

// runPanel puts the same question to each of the gate's models in turn. None
// sees another's answer.
func (a *attempt) runPanel(ctx context.Context, text string) error {
	var members []member
	for _, name := range a.task.GetPanel() {
		m := member{name, a.ask(ctx, text, name)}
		members = append(members, m)
		vote := &heddlev1.Vote{Routing: m.Routing, Verdict: m.verdict, Usage: m.outcome.Usage}
		said := strings.TrimSpace(m.outcome.Answer)
		if m.err != nil {
			f := asFault(m.err)
			vote.Failure = a.host.failure(f.kind, f.message)
			said = strings.TrimSpace(said + "\n\n(No verdict: " + words.Reason(vote.GetFailure().GetMessage()) + ")")
		}
		a.result.Votes = append(a.result.Votes, vote)
		fmt.Fprintf(a.log(heddlev1.OutputKind_OUTPUT_KIND_ANSWER), "## %s\n\n%s\n\n", name, said)
		if m.err != nil && endsPanel(ctx, m.err) {
			return m.err
		}
	}
	return a.tally(members)
}

// endsPanel reports whether a member's failure is really the whole attempt's.
func endsPanel(ctx context.Context, err error) bool {
	return ctx.Err() != nil || asFault(err).kind == heddlev1.FailureKind_FAILURE_KIND_HOST
}

func (a *attempt) tally(members []member) error {
	var models, against, findings []string
	var silent []member
	for _, m := range members {
		if m.err != nil {
			silent = append(silent, m)
			continue
		}
		// Two names may lead to one model, which is then one opinion.
		models = append(models, routing.ModelThatRan(m.Routing))
		// The last process may have been that of a member who broke down.
		a.result.Termination, a.result.ExitCode, a.result.Signal = heddlev1.Termination_TERMINATION_EXITED, new(int32(0)), ""
		if m.verdict == heddlev1.Verdict_VERDICT_FAIL {
			against, findings = append(against, m.name), append(findings, a.host.Roster.Secrets().Hide(m.outcome.Answer))
		}
	}
	// One failing verdict is enough to fail the gate, but a pass needs the quorum.
	slices.Sort(models)
	distinct, quorum := len(slices.Compact(models)), max(1, int(a.lease.GetProfile().GetMinModelsRequired()))
	if len(against) == 0 && distinct < quorum {
		return noVerdict(silent, fmt.Sprintf("no verdict: the panel's quorum is %s, and it had %d", words.Count(quorum, "distinct model"), distinct))
	}
	for _, m := range silent {
		a.reserve(&heddlev1.Reservation{
			Concern:    fmt.Sprintf("%s gave no verdict: %s", m.name, words.Reason(a.host.failure(0, plain(m.err)).GetMessage())),
			Suggestion: "mend or replace that model of the panel, and run the gate again",
		})
	}
	if len(against) == 0 {
		a.result.Verdict = heddlev1.Verdict_VERDICT_PASS
		return nil
	}
	a.result.Verdict, a.result.Rework = heddlev1.Verdict_VERDICT_FAIL, mergeRework(findings)
	reason := fmt.Sprintf("the verdict is fail, from %s", strings.Join(against, ", "))
	return faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "%s", withExcerpt(reason, strings.Join(findings, "\n\n")))
}

// mergeRework returns no names if one answer gave none, since that sends all the work back.
func mergeRework(answers []string) (names []string) {
	for _, answer := range answers {
		own := prompt.Rework(answer)
		if len(own) == 0 {
			return nil
		}
		names = append(names, own...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// noVerdict keeps a kind that all the failures share, so that a panel which is
// out of quota waits, and one whose tool is broken moves on.
func noVerdict(silent []member, message string) error {
	f := &fault{kind: heddlev1.FailureKind_FAILURE_KIND_GATE, message: message}
	for i, m := range silent {
		own := asFault(m.err)
		if i == 0 {
			f.kind, f.termination = own.kind, own.termination
		} else if own.kind != f.kind {
			f.kind, f.termination = heddlev1.FailureKind_FAILURE_KIND_GATE, heddlev1.Termination_TERMINATION_UNSPECIFIED
		}
		f.retryAfter = max(f.retryAfter, own.retryAfter)
		f.message += fmt.Sprintf("; %s: %s", m.name, words.Reason(own.message))
	}
	return f
}
