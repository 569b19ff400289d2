package trigger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/timetable"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxNameBytes  = 64
	maxLabelBytes = 256
	maxSpecBytes  = 16 << 10
)

var namePattern = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// Try refuses a trigger that could not work, first by its looks and then by what a runner finds.
func (k *Keeper) Try(ctx context.Context, caller ledger.Caller, spec *heddlev1.TriggerSpec) (warnings []string, _ error) {
	if err := check(spec); err != nil {
		return nil, refusal.Invalid("%v", err)
	}
	same, err := loop.Decide(k.Loop, func(l *ledger.Ledger, _ time.Time) (*heddlev1.Trigger, error) {
		return l.Triggers.CheckRoom(caller, spec)
	})
	if same != nil || err != nil {
		return nil, err
	}
	warnings, err = k.probe(ctx, spec)
	if refusal.Is(err) {
		return nil, refusal.Invalid("trigger %s was not added: %v", spec.GetName(), err)
	}
	return warnings, err
}

func check(spec *heddlev1.TriggerSpec) error {
	switch name, label := spec.GetName(), spec.GetIssueLabel(); {
	case proto.Size(spec) > maxSpecBytes:
		return fmt.Errorf("a trigger may have at most %d KiB, with its vars", maxSpecBytes>>10)
	case len(spec.ProtoReflect().GetUnknown()) > 0:
		return errors.New("the trigger has a setting that this controller does not know; upgrade it, or leave that out")
	case len(name) > maxNameBytes || !namePattern().MatchString(name):
		return fmt.Errorf("%.80q is not a trigger's name: use up to %d letters, digits and _ . -", name, maxNameBytes)
	case (spec.GetCron() == "") == (label == ""):
		return errors.New("a trigger needs a cron line or an issue label, and not both")
	case label != "" && spec.GetTimeZone() != "":
		return errors.New("a time zone is only for a cron line; leave it out")
	case len(label) > maxLabelBytes || plain.Line(label) != label || strings.Contains(label, ","):
		return fmt.Errorf("%.80q is not one label; write it as the forge shows it, without a comma", label)
	}
	if _, err := repo.Parse(spec.GetRepo()); err != nil {
		return err
	}
	if err := manifest.CheckPath(spec.GetPlanPath()); err != nil {
		return fmt.Errorf("the plan's path must lead from the top of the repository to a file in it: %w", err)
	}
	if spec.GetRef() != "" {
		if err := repo.CheckRef(spec.GetRef()); err != nil {
			return err
		}
	}
	_, err := NextTime(spec, time.Now())
	return err
}

// NextTime returns when a trigger fires after now, or zero for a label.
func NextTime(spec *heddlev1.TriggerSpec, now time.Time) (time.Time, error) {
	if spec.GetCron() == "" {
		return time.Time{}, nil
	}
	return timetable.Next(spec.GetCron(), spec.GetTimeZone(), now)
}

// probe has a runner fetch the repository, and compile the plan as a firing would.
func (k *Keeper) probe(ctx context.Context, spec *heddlev1.TriggerSpec) (warnings []string, _ error) {
	source := &heddlev1.PlanSource{Path: spec.GetPlanPath(), Vars: spec.GetVars(), NeedsBudget: true}
	if spec.GetIssueLabel() != "" {
		source.Issue = 1
		source.IssueText = "An issue"
	}
	probe := &heddlev1.Probe{Ref: spec.GetRef(), Source: source, Label: spec.GetIssueLabel()}
	return k.Errands.Probe(ctx, spec.GetRepo(), probe)
}
