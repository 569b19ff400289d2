package attempt

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
	"github.com/heddle-run/heddle/runner/internal/sandbox/explain"
)

// This file has the steps that open an attempt's sandbox, and ask it what it has seen.

func (a *attempt) openSandbox(context.Context) (sandbox.Terms, error) {
	return a.sandbox.Open(environ.Lookup(a.launcher.Variables, "HOME"))
}

// checkSandbox fails work that would be lost with the sandbox.
func (a *attempt) checkSandbox(context.Context) ([]*heddlev1.Reservation, error) {
	checks := []heddlev1.OutputKind{logs.Verify}
	if !isAgent(a.lease) {
		checks = append(checks, logs.Stdout, logs.Stderr)
	}
	reservations, err := a.sandbox.Judge(a.launcher.Logs.Ends(checks...))
	for _, r := range reservations {
		r.Concern = a.secrets().Hide(r.GetConcern())
		r.Suggestion = a.secrets().Hide(r.GetSuggestion())
	}
	return reservations, err
}

// withSandboxCauses adds to the failure of a process what the sandbox may have had to do with it.
// The likeliest cause goes on the first line, which is all that a summary shows.
func (a *attempt) withSandboxCauses(failure error) error {
	f, ok := errors.AsType[*fault.Fault](failure)
	if !ok || a.isForRepository() || f.Termination == heddlev1.Termination_TERMINATION_CANCELLED {
		return failure
	}
	seen := explain.Failure{Output: f.Message, Withheld: a.variables.withheld(launch.AsCommand)}
	switch f.Kind {
	case fault.Setup:
		seen.Script = a.lease.GetWorkspace().GetSetup()
		seen.Withheld = a.variables.withheld(launch.AsSetup)
	case fault.Verify:
		seen.Script = a.task.GetVerify()
	case fault.Process, fault.Gate, fault.Agent:
		seen.Script = a.task.GetRun()
		seen.Output += "\n" + a.launcher.Logs.Ends(logs.Stderr, logs.Answer)
		if !isAgent(a.lease) {
			seen.Output += "\n" + a.launcher.Logs.Ends(logs.Stdout)
		}
	default:
		return failure
	}
	causes := a.sandbox.Explain(seen)
	if len(causes) == 0 {
		return failure
	}
	lines := strings.SplitN(f.Message, "\n", 2)
	lines[0] += " (likely cause: " + causes[0] + ")"
	for i, cause := range causes[1:] {
		lines = slices.Insert(lines, 1+i, "Also, "+cause+".")
	}
	explained := *f
	explained.Message = strings.Join(lines, "\n")
	return &explained
}
