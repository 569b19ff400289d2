package ledger

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the simulation's tasks list items and plan further tasks.

// letGrow makes some tasks groups over one that they need, and has some plan.
func (w *world) letGrow(tasks []*heddlev1.TaskSpec) {
	byID := map[string]*heddlev1.TaskSpec{}
	for _, task := range tasks {
		byID[task.GetId()] = task
		if len(task.GetNeeds()) > 0 && w.chance(2) {
			if source := byID[task.GetNeeds()[0]]; !source.GetGate() && !plan.IsGroup(source) {
				task.ForEach = &heddlev1.ForEach{From: source.GetId()}
			}
		}
		task.Plans = !task.GetGate() && w.chance(3)
	}
}

// addTo does what the controller's preflight does with a maker's result.
func (w *world) addTo(report *Report) {
	held := w.ledger.Leases.byID[report.Result.GetAttempt()]
	if held == nil || len(held.run.work.Parents(held.task)) == 0 {
		return
	}
	work := held.run.work
	report.Added = &Added{}
	for _, parent := range work.Parents(held.task) {
		segment := w.randomPlanned(work, parent)
		if work.IsGroup(parent) {
			segment = w.randomItems(work, parent)
		}
		name := w.newID("segment")
		w.disk.segments[name] = segment
		report.Added.Segments = append(report.Added.Segments, work.NewAddition(segment, name, false))
	}
}

func (w *world) randomItems(work *Work, group int) *heddlev1.Segment {
	segment := &heddlev1.Segment{Parent: work.taskID(group)}
	for _, item := range []string{"a", "b", "c"} {
		id := work.taskID(group) + "." + item
		switch _, known := work.Graph.Index(id); {
		case w.rng.IntN(2) == 0:
		case known:
			segment.Again = append(segment.Again, id)
		default:
			task := work.Spec(group)
			task.Id, task.Parent = id, segment.GetParent()
			task.ForEach, task.Needs, task.After = nil, nil, nil
			segment.Tasks = append(segment.Tasks, task)
			segment.Items = append(segment.Items, item)
		}
	}
	return segment
}

func (w *world) randomPlanned(work *Work, parent int) *heddlev1.Segment {
	segment := &heddlev1.Segment{Parent: work.taskID(parent)}
	for i := range w.rng.IntN(4) {
		task := w.randomTask(i)
		// A run has tasks in place only if its plan has.
		if task.GetRole() != "" {
			task.Role, task.Tool = "", "kilo"
		}
		segment.Tasks = append(segment.Tasks, task)
	}
	if _, depth := work.Planner(parent); depth == 0 {
		w.letGrow(segment.GetTasks())
	}
	w.letCompete(segment.GetTasks())
	if len(segment.GetTasks()) > 0 && w.chance(10) {
		segment.Tasks[0].Needs = []string{"nobody"}
	}
	if err := plan.Adopt(segment.GetParent(), work.Rounds(parent)+1, segment.GetTasks()); err != nil {
		w.t.Fatal(err)
	}
	return proto.CloneOf(segment)
}

// ran reports that a task has succeeded by its own work.
func ran(run *diskRun, work *Work, i int) bool {
	return run.state(i) == isSucceeded && !work.IsGroup(i) && !run.tasks[i].GetStatus().GetSuperseded()
}

// isSuperseded goes by the stored segments, and not by what the Work has made of them.
func (w *world) isSuperseded(run *diskRun, work *Work, i int) bool {
	spec := work.Spec(i)
	parent, added := work.Graph.Index(spec.GetParent())
	if !added {
		return false
	}
	maker := parent
	if from := work.Spec(parent).GetForEach().GetFrom(); from != "" {
		maker, _ = work.Graph.Index(from)
	}
	if run.state(maker) == isFailed || w.isSuperseded(run, work, parent) {
		return true
	}
	for _, ref := range slices.Backward(run.record.GetStatus().GetSegments()) {
		if segment := w.disk.segments[ref.GetSha256()]; segment.GetParent() == spec.GetParent() {
			isIt := func(task *heddlev1.TaskSpec) bool { return task.GetId() == spec.GetId() }
			return !slices.Contains(segment.GetAgain(), spec.GetId()) && !slices.ContainsFunc(segment.GetTasks(), isIt)
		}
	}
	return true
}

// checkAdded holds that a run which has succeeded did the tasks of each parent's latest segment, and no others.
func (w *world) checkAdded(run *diskRun, work *Work, i int) {
	status := run.tasks[i].GetStatus()
	for part, what := range map[string]string{
		" from ": "items added", "is empty": "empty list", "no longer asks": "task superseded", "cannot be added": "addition refused",
	} {
		if strings.Contains(status.GetReason(), part) {
			w.seen[what]++
		}
	}
	parent, added := work.Graph.Parent(i)
	if !added || run.record.GetStatus().GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED {
		return
	}
	if !work.IsGroup(parent) {
		w.seen["tasks planned"]++
	} else if run.tasks[i].GetEarlierRounds() > 0 && work.Rounds(parent) > 1 && !status.GetSuperseded() {
		w.seen["item again"]++
	}
	if status.GetSuperseded() != w.isSuperseded(run, work, i) {
		w.fatalf("%v is superseded, or is not, against the segments of %v", status, run.record)
	}
}
