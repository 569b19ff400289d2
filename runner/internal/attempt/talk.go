package attempt

import (
	"context"
	"errors"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// This file has what passes between an agent and people: their messages, and its question.

// asking is one way to launch an agent.
type asking func(*agent.Agent, context.Context, launch.Paths, prompt.Input) (agent.Outcome, error)

// again launches an agent that has been at work in this attempt, and adds to that outcome.
func again(before agent.Outcome) asking {
	return func(worker *agent.Agent, ctx context.Context, paths launch.Paths, brief prompt.Input) (agent.Outcome, error) {
		return worker.Again(ctx, paths, brief, before)
	}
}

// talk launches the agent, and again for as long as messages come. Each stops the launch that
// runs, which works for every tool alike.
func (a *attempt) talk(ctx context.Context, ask asking) (agent.Outcome, error) {
	defer func() { a.brief.Interrupted = false }()
	for {
		listening, stop := context.WithCancelCause(ctx)
		a.brief.Messages = a.inbox.take(stop)
		out, err := a.withAgent(listening, ask)
		stop(nil)
		failedByItself := err != nil && !errors.Is(context.Cause(listening), errMessage)
		if failedByItself || !a.inbox.hasNews() {
			return out, err
		}
		if ctx.Err() != nil {
			return out, context.Cause(ctx)
		}
		if out.Ending != nil {
			a.noteIn(logs.Stderr)("a message has come, and the agent goes on with it")
			a.brief.Interrupted = true
			ask = again(out)
		}
	}
}

// noteHeard is called as the agent's tool is launched.
func (a *attempt) noteHeard() {
	if number := latest(a.brief.Messages); number > a.out.heard {
		a.out.heard = number
		a.inbox.report(number)
	}
}

// readQuestion ends an attempt whose agent has asked one. Its work is unfinished, whether or not
// anybody can answer.
func (a *attempt) readQuestion(context.Context) (string, error) {
	question := prompt.Question(a.out.work.Answer)
	switch {
	case question == "" || a.task.GetGate() || len(a.lease.GetOffers()) > 0:
		return "", nil
	case !a.lease.GetMayAsk():
		return "", fault.New(fault.Agent, "the agent asked a question, and nobody may answer it: %s", prompt.Gist(question))
	}
	return question, fault.New(fault.Question, "it asks: %s", prompt.Gist(question))
}
