package admit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file is the preflight of the tasks that a result adds to its run.

// added reads and checks what a maker's result adds, and stores it. readlink is that of the run's head.
func (a *Admitter) added(
	lease ledger.LiveLease, result *heddlev1.AttemptResult, readlink scope.Readlink,
) (*ledger.Added, error) {
	added, work := &ledger.Added{}, lease.Work
	for _, parent := range work.Graph.InOrder(work.Parents(lease.Task)) {
		read := a.plannedSegment
		if work.IsGroup(parent) {
			read = a.listedSegment
		}
		segment, err := read(lease, parent, result, readlink)
		if err != nil {
			return nil, err
		}
		if len(segment.GetTasks()) == 0 && work.Rounds(parent) == 0 {
			continue
		}
		if err := a.checkRoster(work.Plan, slices.Values(segment.GetTasks())); err != nil {
			return nil, err
		}
		sum, err := a.put(segment)
		if err != nil {
			return nil, err
		}
		added.Segments = append(added.Segments, work.NewAddition(segment, sum, false))
	}
	return added, nil
}

func (a *Admitter) listedSegment(
	lease ledger.LiveLease, group int, result *heddlev1.AttemptResult, readlink scope.Readlink,
) (*heddlev1.Segment, error) {
	work, template := lease.Work, lease.Work.Spec(group)
	kind, name := heddlev1.OutputKind_OUTPUT_KIND_STDOUT, "stdout"
	byAgent := lease.Spec().GetPrompt() != ""
	if byAgent {
		kind, name = heddlev1.OutputKind_OUTPUT_KIND_ANSWER, "answer"
	}
	refuse := func(err error) error {
		return content.UnlessAway(err, refusal.Invalid("its %s is no list for %s: %v", name, template.GetId(), err))
	}
	text, err := a.outputOf(result, kind, plan.MaxListBytes)
	if err != nil {
		return nil, refuse(err)
	}
	items, err := plan.ParseList(string(text), byAgent)
	if err != nil {
		return nil, refuse(err)
	}
	tasks, err := plan.ForItems(work.Plan, template, items, readlink)
	if err != nil {
		return nil, refuse(err)
	}

	segment := &heddlev1.Segment{Parent: template.GetId()}
	planner, _ := work.Planner(group)
	for n, task := range tasks {
		if planner >= 0 {
			if _, err := plan.Exceeds(task, work.Spec(planner), plan.SharedOf(work.Plan.GetWorkspace())); err != nil {
				return nil, refuse(fmt.Errorf("line %d: %w", items[n].Line, err))
			}
		}
		// An item of an earlier round keeps its task.
		if earlier, known := work.Graph.Index(task.GetId()); !known {
			segment.Tasks = append(segment.Tasks, task)
			segment.Items = append(segment.Items, items[n].Text)
		} else if plan.IsOrWidens(work.Spec(earlier), task) {
			segment.Again = append(segment.Again, task.GetId())
		} else {
			return nil, refuse(fmt.Errorf("line %d: another task has the id %s already", items[n].Line, task.GetId()))
		}
	}
	return segment, nil
}

func (a *Admitter) plannedSegment(
	lease ledger.LiveLease, parent int, result *heddlev1.AttemptResult, readlink scope.Readlink,
) (*heddlev1.Segment, error) {
	work, spec := lease.Work, lease.Spec()
	refuse := func(err error) error {
		return content.UnlessAway(err, refusal.Invalid("the tasks that it planned are refused: %v", err))
	}
	data, err := a.outputOf(result, heddlev1.OutputKind_OUTPUT_KIND_PLAN, plan.MaxCompiledBytes)
	if err != nil {
		return nil, refuse(err)
	}
	planned, err := plan.Unmarshal(data)
	if err == nil {
		err = feature.CheckKnown(planned)
	}
	if err != nil {
		return nil, refuse(err)
	}
	_, depth := work.Planner(parent)
	tasks := planned.GetTasks()
	err = plan.ValidatePlanned(tasks, plan.Parent{
		Task: spec, Workspace: work.Plan.GetWorkspace(), Depth: depth, Readlink: readlink,
	})
	if err == nil {
		err = plan.CheckInPlace(&heddlev1.Plan{InPlace: work.Plan.GetInPlace(), Workspace: work.Plan.GetWorkspace(), Tasks: tasks})
	}
	if err == nil {
		err = plan.Adopt(spec.GetId(), work.Rounds(parent)+1, tasks)
	}
	if err != nil {
		return nil, refuse(err)
	}
	return &heddlev1.Segment{Parent: spec.GetId(), Tasks: tasks}, nil
}

// outputOf returns a whole output of a result.
func (a *Admitter) outputOf(result *heddlev1.AttemptResult, kind heddlev1.OutputKind, limit int64) ([]byte, error) {
	for _, output := range result.GetOutputs() {
		switch receipt := output.GetReceipt(); {
		case receipt.GetKind() != kind:
		case receipt.GetOmittedBytes() > 0 || receipt.GetSize() > limit:
			return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
		case int64(len(output.GetInline())) == receipt.GetSize():
			return output.GetInline(), nil
		default:
			return content.LoadBytes(a.Blobs, receipt.GetSha256(), limit)
		}
	}
	return nil, errors.New("the result lacks it")
}
