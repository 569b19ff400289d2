package attempt

import (
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/shell"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/skillsupply"
)

// This file has the steps that are a task's own work.

// fetchVariable is how an operator lets the built-in producer fetch from private
// addresses. It is among the runner's variables, which no plan can set.
const fetchVariable = "HEDDLE_FETCH_PRIVATE=1"

func (a *attempt) runCommand(ctx context.Context) (out agent.Outcome, _ error) {
	command, err := a.launcher.Script(a.folder.Paths, shell.Script{Text: a.task.GetRun(), IsCheck: a.task.GetGate()})
	if err != nil {
		return out, fault.Blame(fault.Process, err)
	}
	if out.Ending, err = a.launcher.Work(ctx, command); err != nil {
		return out, err
	}
	switch ending := out.Ending; {
	case ending.Cause != nil:
		return out, ending.Cause
	case ending.Succeeded() && a.task.GetGate():
		out.Verdict = heddlev1.Verdict_VERDICT_PASS
	case ending.Exited() && a.task.GetGate():
		out.Verdict = heddlev1.Verdict_VERDICT_FAIL
		return out, fault.New(fault.Gate, "%s", ending)
	case !ending.Succeeded():
		return out, fault.New(fault.Process, "%s", ending)
	}
	return out, nil
}

func (a *attempt) runAgent(ctx context.Context) (agent.Outcome, error) {
	return a.talk(ctx, (*agent.Agent).Run)
}

// withAgent calls ask with the task's agent, its paths and its brief.
func (a *attempt) withAgent(ctx context.Context, ask asking) (agent.Outcome, error) {
	h := a.host
	worker := &agent.Agent{
		Lease:             a.lease,
		Tool:              h.tool(a.task),
		Models:            agent.Models{GatewayURL: h.GatewayURL, Producers: a.producers, Listings: h.listings},
		Roster:            h.Roster,
		Launcher:          a.launcher,
		Withheld:          a.variables.task.Withheld,
		Included:          a.folder.Secrets,
		AllowPrivateFetch: slices.Contains(h.Environment.Variables, fetchVariable),
		Account:           a.account,
		Tally:             &a.tally,
		Launching:         a.noteHeard,
		Thread:            a.out.thread,
		Calls:             a.calls,
	}
	route := adapter.TraitsOf(worker.Tool.Adapter()).Skills
	return a.withSkills(ctx, route, func(brief prompt.Input, paths launch.Paths) (agent.Outcome, error) {
		brief.CoveredDiff = paths.Inside(brief.CoveredDiff) // The sandbox hides the checkout's real path.
		return ask(worker, ctx, paths, brief)
	})
}

// withSkills calls work with the whole brief and the paths of an agent, and adds
// what went wrong with its skills to the outcome.
func (a *attempt) withSkills(
	ctx context.Context, route adapter.SkillRoute, work func(prompt.Input, launch.Paths) (agent.Outcome, error),
) (agent.Outcome, error) {
	supply := skillsupply.Supply{
		Attempt:    a.lease.GetAttempt(),
		Task:       a.task,
		Route:      route,
		ByCommand:  a.inPlace,
		Controller: a.host.Controller,
		Temp:       a.launcher.Temp,
		Secrets:    a.secrets(),
	}
	skills, paths := supply.Open(ctx, a.folder.Paths)
	brief := a.brief
	brief.Resumed = a.out.resumed
	brief.Mending = a.out.mending
	brief.Skills = skills
	out, failure := work(brief, paths)

	reservations, err := supply.Close(ctx)
	a.tidy(err)
	out.Reservations = append(reservations, out.Reservations...)
	return out, failure
}

func (h *Host) tool(task *heddlev1.TaskSpec) agent.Tool {
	return agent.Tool{Name: task.GetTool(), Launch: task.GetLaunchCommand(), Installed: h.Tools}
}
