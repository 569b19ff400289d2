package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// member is a model of a panel, by the plan's name for it, and what it said.
type member struct {
	name string
	*reply
	// reason is the first line of why it gave no verdict, without secrets.
	reason string
}

// panel is the members that have been asked.
type panel []member

// askPanel puts the same question to each of the gate's models, one after the
// other. None sees another's answer.
func (a *Agent) askPanel(ctx context.Context, q question, answer io.Writer) (Outcome, error) {
	var out Outcome
	var asked panel
	for _, name := range a.Lease.GetTask().GetPanel() {
		q.member = name
		q.earlier = out.Usage
		m := member{name: name, reply: a.ask(ctx, q)}
		vote := &heddlev1.Vote{Routing: m.Routing, Verdict: m.verdict, Usage: m.outcome.Usage, Producer: m.producer}
		said := strings.TrimSpace(m.outcome.Answer)
		if m.err != nil {
			vote.Failure = fault.Of(m.err).Failure(a.Launcher.Logs.Secrets())
			m.reason = words.Reason(vote.GetFailure().GetMessage())
			said = strings.TrimSpace(said + "\n\n(No verdict: " + m.reason + ")")
		}
		fmt.Fprintf(answer, "## %s\n\n%s\n\n", name, said)
		asked = append(asked, m)
		out.Ending = cmp.Or(m.ending, out.Ending)
		out.Usage = usage.Sum(out.Usage, m.outcome.Usage)
		out.Votes = append(out.Votes, vote)
		out.Reservations = append(out.Reservations, m.Reservations...)
		// Such a failure is really the whole attempt's.
		if m.err != nil && (ctx.Err() != nil || fault.Of(m.err).Kind == fault.Host) {
			return out, m.err
		}
	}
	return asked.tally(out, max(1, int(a.Lease.GetProfile().GetMinModelsRequired())))
}

// tally adds the panel's verdict to out. One failing verdict is enough to fail the
// gate, but a pass needs the quorum.
func (p panel) tally(out Outcome, quorum int) (Outcome, error) {
	var against, findings []string
	var silent panel
	models := map[string]bool{} // Two names may lead to one model, which is then one opinion.
	for _, m := range p {
		if m.err != nil {
			silent = append(silent, m)
			continue
		}
		models[routing.Identity(routing.ModelThatRan(m.Routing))] = true
		out.Ending = launch.Success() // The last process may have been that of a member who broke down.
		if m.verdict == heddlev1.Verdict_VERDICT_FAIL {
			against = append(against, m.name)
			findings = append(findings, m.answer)
		}
	}
	if len(against) == 0 && len(models) < quorum {
		return out, silent.noVerdict(fmt.Sprintf("no verdict: the panel's quorum is %s, and it had %d",
			words.Count(quorum, "distinct model"), len(models)))
	}
	for _, m := range silent {
		out.Reservations = append(out.Reservations, &heddlev1.Reservation{
			Concern:    m.name + " gave no verdict: " + m.reason,
			Suggestion: "mend or replace that model of the panel, and run the gate again",
		})
	}
	if len(against) == 0 {
		out.Verdict = heddlev1.Verdict_VERDICT_PASS
		return out, nil
	}
	out.Verdict = heddlev1.Verdict_VERDICT_FAIL
	out.Rework = mergeRework(findings)
	reason := "the verdict is fail, from " + strings.Join(against, ", ")
	return out, fault.WithExcerpt(fault.Gate, reason, strings.Join(findings, "\n\n"))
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

// noVerdict keeps a kind that all the members' failures share, so that a panel
// which is out of quota waits, and one whose tool is broken moves on.
func (p panel) noVerdict(message string) error {
	f := &fault.Fault{Kind: fault.Gate, Message: message}
	for i, m := range p {
		own := fault.Of(m.err)
		if i == 0 {
			f.Kind = own.Kind
			f.Termination = own.Termination
		} else if own.Kind != f.Kind {
			f.Kind = fault.Gate
			f.Termination = heddlev1.Termination_TERMINATION_UNSPECIFIED
		}
		f.RetryAfter = max(f.RetryAfter, own.RetryAfter)
		f.Message += fmt.Sprintf("; %s: %s", m.name, m.reason)
	}
	return f
}
