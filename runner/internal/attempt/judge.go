package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/core/shell"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// This file has the steps that decide whether work which ended well is a success.
// Each returns the reservations that it has.

// checkBounds fails work that has left its scope, or whose tasks cannot be added.
func (a *attempt) checkBounds(context.Context) error {
	return cmp.Or(a.out.change.violation, a.out.planned.refusal)
}

// checkGate holds a gate that passed to the files that it was given.
func (a *attempt) checkGate(context.Context) ([]*heddlev1.Reservation, error) {
	return a.answerFor("the gate", a.out.change.altered, fault.Gate)
}

// readPick returns the offer that a judge of candidates has chosen, from 1.
func (a *attempt) readPick(context.Context) (uint32, error) {
	offers := len(a.lease.GetOffers())
	pick := prompt.Pick(a.out.work.Answer, offers)
	if offers > 0 && pick == 0 {
		return 0, fault.WithExcerpt(fault.Agent, fmt.Sprintf(
			"the judge did not end with `PICK: ` and a letter from A to %s", prompt.Label(offers-1)), a.out.work.Answer)
	}
	return pick, nil
}

func (a *attempt) verify(ctx context.Context) ([]*heddlev1.Reservation, error) {
	if a.task.GetVerify() == "" {
		return nil, nil
	}
	defer a.showCollected(a.out.change.files)()
	a.room.Await() // It would fail through no fault of the change.
	script := func(role launch.Role, name, text string) func() error {
		return func() error {
			script := shell.Script{Text: text, IsCheck: role != launch.AsSetup}
			_, err := a.launcher.Check(ctx, role, a.folder.Paths, name, script, logs.Verify, fault.Verify)
			return err
		}
	}
	setup := workspace.Setup{
		Run: func() error {
			a.services.Outdate("setup runs again")
			return script(launch.AsSetup, "setup on the task's change", a.lease.GetWorkspace().GetSetup())()
		},
		Note:     a.noteIn(logs.Verify),
		Fleeting: a.sandbox.LeftInTemp,
	}
	checked, err := a.workspace.Check(ctx, setup, func() error {
		return a.verifyWithServices(ctx, script(launch.AsCommand, "verify", a.task.GetVerify()))
	})
	if err != nil {
		return nil, withMissing(err, checked.Missing)
	}
	return a.answerFor("verify", checked.Altered, fault.Verify)
}

// withMissing adds to a failure of verify what that did not get to see.
func withMissing(failure error, missing []string) error {
	f, ok := errors.AsType[*fault.Fault](failure)
	if !ok || f.Kind != fault.Verify || len(missing) == 0 {
		return failure
	}
	note := fmt.Sprintf("It ran without what will not land: %s. An ignored file lands if `writes` names it or "+
		"`git add -f` adds it; one in `scratch` or `artifacts` stays for verify. An edit lands only inside `writes`.",
		manifest.List(missing))
	explained := *f
	explained.Message += "\n" + note // Last, since a summary shows only the end.
	return &explained
}

// answerFor fails a check that changed what it was to judge, since it then passed other files than land.
func (a *attempt) answerFor(
	check string, altered workspace.Altered, kind heddlev1.FailureKind,
) ([]*heddlev1.Reservation, error) {
	if len(altered.Protected) > 0 {
		return nil, fault.New(kind, "%s changed protected paths, so its pass does not count: %s",
			check, manifest.List(altered.Protected))
	}
	if len(altered.Judged) > 0 {
		return nil, fault.New(kind, "%s changed files of the change that it judges: %s\n"+
			"Those edits do not land. Make them in the task itself, or have the check only look, as `gofmt -l` does.",
			check, manifest.List(altered.Judged))
	}
	if len(altered.Others) == 0 {
		return nil, nil
	}
	return []*heddlev1.Reservation{{
		Concern: a.secrets().Hide(fmt.Sprintf("%s changed files of the workspace, and those edits do not land: %s",
			check, manifest.List(altered.Others))),
		Suggestion: "if it needs them to pass, have a task make them; if not, list the files in `scratch`",
	}}, nil
}

// checkFinished fails an agent that was to change files, and has left nothing and given no reason.
func (a *attempt) checkFinished(context.Context) ([]*heddlev1.Reservation, error) {
	_, absolute := scope.Scope(a.task.GetWrites()).Split()
	expected := isAgent(a.lease) && prompt.ExpectsChange(a.task, a.lease.GetWorkspace().GetMode())
	if !expected || !a.out.leftNothing() || a.out.unchanged() != "" {
		return nil, nil
	}
	// Such a program need not know the convention, and a real path may have changed unseen.
	hasAdapter := a.inPlace || a.task.GetTool() == "" || slices.Contains(adapter.Known(), a.task.GetTool()) ||
		a.host.tool(a.task).ACP() != nil
	if hasAdapter && len(absolute) == 0 && !a.task.GetImpliedWrites() {
		reason := "the agent changed nothing, and did not end with `UNCHANGED: reason`"
		if first := prompt.Gist(a.out.work.Answer); first != "" {
			reason += "; it said: " + first
		}
		if left := a.out.change.leftOut.GetPaths(); len(left) > 0 {
			reason += "\nWhat it made is ignored or in `scratch`: " + strings.Join(left, ", ")
		}
		return nil, fault.WithExcerpt(fault.Agent, reason, a.out.work.Answer)
	}
	suggestion := "read its answer, to see whether there was nothing to do"
	if a.task.GetImpliedWrites() {
		suggestion += "; declare `writes` to make this a failure, or `writes: []` if it is only to answer"
	}
	return []*heddlev1.Reservation{{Concern: "the agent changed no file of the workspace", Suggestion: suggestion}}, nil
}
