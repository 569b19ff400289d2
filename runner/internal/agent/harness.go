package agent

import (
	"cmp"
	"io"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// Report is what a harness says of a task that it has done in place.
type Report struct {
	Answer string
	// Verdict is a gate's. On any other task, a failing one gives up.
	Verdict heddlev1.Verdict
	// Model is the one that really ran, if the harness knows.
	Model string
}

// Outcome is Agent.Run for work that is already done. It writes the answer to log.
func (r Report) Outcome(lease *heddlev1.Lease, secrets mask.Secrets, log *logs.Log) (Outcome, error) {
	_, _ = io.WriteString(log, r.Answer) // Sealing the log reports a failure.
	task, answer := lease.GetTask(), secrets.Hide(r.Answer)
	out := Outcome{Ending: launch.Success(), Answer: answer}
	out.Routing, out.Reservations = resolve.InHarness(task.GetRoute(), lease.GetProfile(), secrets.Hide(r.Model))
	out.Reservations = append(out.Reservations, prompt.Gaps(answer)...)
	model := cmp.Or(out.Routing.GetRan().GetModel(), "the harness's model")
	if short := roster.Shortfall(task.GetStrengths(), nil, model); short != nil {
		out.Reservations = append(out.Reservations, short)
	}
	if lease.GetBudget() != nil || lease.GetCounting().GetLimited() {
		counter := "the limit on spending"
		if lease.GetBudget() != nil {
			counter = "the budget"
		}
		out.Reservations = append(out.Reservations, &heddlev1.Reservation{
			Concern:    "a harness did this task with its own model, so " + counter + " could not count it",
			Suggestion: "see the harness for what it cost, or give the task to a tool or a producer",
		})
	}
	if task.GetGate() {
		out.Verdict = r.Verdict
	}
	switch {
	case r.Verdict != heddlev1.Verdict_VERDICT_FAIL:
		return out, nil
	case task.GetGate():
		out.Rework = prompt.Rework(prompt.WithVerdict(answer, r.Verdict))
		return out, fault.WithExcerpt(fault.Gate, "the verdict is fail", log.End())
	}
	return out, fault.WithExcerpt(fault.Agent, "the harness gave up", log.End())
}
