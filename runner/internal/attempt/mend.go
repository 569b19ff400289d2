package attempt

import (
	"context"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// This file has an agent's second chance: one more launch in the same folder, which is told what would fail it.

// findMendable returns nil if nothing is wrong, or there is no second chance. A harness needs
// none, since it is refused and may finish again.
func (a *attempt) findMendable(context.Context) (*prompt.Mending, error) {
	strays, refusal := a.out.change.strays, a.out.planned.refusal
	if strays == nil && refusal == nil || !isAgent(a.lease) || a.inPlace || a.task.GetGate() || plan.StartsOnce(a.task) {
		return nil, nil
	}
	say := func(err error) string {
		if err == nil {
			return ""
		}
		return fault.Of(err).Failure(a.secrets()).GetMessage()
	}
	return &prompt.Mending{Strays: say(strays), PlanFaults: say(refusal), Answer: a.out.work.Answer}, nil
}

// mend returns the outcome of both launches.
func (a *attempt) mend(ctx context.Context) (agent.Outcome, error) {
	first := a.out.work
	a.noteIn(logs.Stderr)("the agent gets one chance to put its work right")
	if err := a.services.Renew(ctx, a.folder.Paths, false); err != nil {
		return first, fault.Blame(fault.Process, err)
	}
	return a.talk(ctx, again(first))
}
