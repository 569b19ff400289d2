package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how a command takes effect once. When rework gives a command a new round,
// its change is undone by a landing of its own before anything else of the run starts. That
// takes the files, so the ledger asks for it in an Output, and is answered with TookBack.

// TakeBack asks for the last landings of some commands to be undone.
type TakeBack struct {
	Run       string
	RunNumber uint64
	Snapshot  *heddlev1.Snapshot
	Tasks     []string
}

// Undoing is the answer for one task of a TakeBack.
type Undoing struct {
	Task string
	// Changeset is in hex, and durable. It may be empty.
	Changeset string
	// Stuck has the paths whose change stays, and Rewriters the tasks that changed those later.
	Stuck, Rewriters []string
}

// noteTakeBack is for a task that starts a new round.
func (r *run) noteTakeBack(i int) {
	if r.hasChangeToTakeBack(i) && !slices.Contains(r.record.GetTakeBack(), uint32(i)) {
		r.record.TakeBack = append(r.record.TakeBack, uint32(i))
		r.dirty = true
	}
}

func (r *run) hasChangeToTakeBack(i int) bool {
	rec := r.tasks[i].record
	return rec.GetLanded() && !rec.GetTakenBack() && !isAgent(r.spec(i))
}

// mayLease reports that the run's head is ready for attempts to start from.
func (r *run) mayLease() bool {
	return r.record.GetInheritanceSha256() == "" && len(r.record.GetTakeBack()) == 0
}

// askTakeBack asks once no running attempt can land on the same paths.
func (r *run) askTakeBack() {
	tasks := r.record.GetTakeBack()
	if len(tasks) == 0 || r.takingBack || r.stopping() {
		return
	}
	request := TakeBack{Run: r.id(), RunNumber: r.number(), Snapshot: r.record.GetStatus().GetSnapshot()}
	wanted := scope.NewIndex[uint32]()
	for _, i := range tasks {
		relative, _ := r.work.Graph.Node(int(i)).Scope.Split()
		wanted.Add(i, relative)
		request.Tasks = append(request.Tasks, r.taskID(int(i)))
	}
	for i := range r.tasks {
		if held := r.tasks[i].lease; held != nil && !held.cancelled() {
			if _, overlaps := wanted.Conflict(r.work.Graph.Node(i).Scope); overlaps {
				r.takeBackAwaits = held
				return
			}
		}
	}
	r.takingBack = true
	r.out.takeBacks = append(r.out.takeBacks, request)
}

// advanceTakeBack spares a run that waits for a long attempt from looking at its tasks in every Flush.
func (r *run) advanceTakeBack() {
	if held := r.takeBackAwaits; held == nil || held.cancelled() || r.tasks[held.task].lease != held {
		r.takeBackAwaits = nil
		r.askTakeBack()
	}
}

// TookBack answers a TakeBack, with its changesets in the order in which they apply, or
// else with why there can be none.
func (rs *Runs) TookBack(now time.Time, request TakeBack, undoings []Undoing, failure error) {
	r := rs.byID[request.Run]
	if r == nil || r.stopping() {
		return
	}
	r.takingBack = false
	if failure != nil {
		reason := fmt.Sprintf("cannot take back the change of %s for rework: %v", plain.Some(request.Tasks), failure)
		r.stop(now, heddlev1.RunState_RUN_STATE_FAILED, strings.ToValidUTF8(reason, "\uFFFD"), "")
		return
	}
	// If more is to be taken back by now, the next Flush asks again.
	if len(request.Tasks) != len(r.record.GetTakeBack()) {
		return
	}
	if rewriters := r.commandsToRedo(undoings); rewriters != nil {
		r.redo(rewriters, nil, now, "it changed the lines of a command that is being reworked")
		return
	}
	for _, undoing := range undoings {
		r.landUndoing(undoing, now)
	}
	r.record.TakeBack = nil
	r.dirty = true
}

// commandsToRedo returns the commands that are in the way of a take-back, and can be taken
// back and run again too. That must not repeat what was meant to happen once, or ask a person twice.
func (r *run) commandsToRedo(undoings []Undoing) (tasks []int) {
	var actsOnce []bool
	for _, undoing := range undoings {
		for _, id := range undoing.Rewriters {
			if actsOnce == nil {
				actsOnce = r.work.Graph.Followed(r.hasActedOnce)
			}
			i, _ := r.work.Graph.Index(id)
			if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_SUCCEEDED && r.hasChangeToTakeBack(i) &&
				!r.hasActedOnce(i) && !actsOnce[i] {
				tasks = append(tasks, i)
			}
		}
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}

func (r *run) hasActedOnce(i int) bool {
	if !hasStarted(r.tasks[i].record) {
		return false
	}
	spec := r.spec(i)
	_, realPaths := scope.Scope(spec.GetWrites()).Split()
	return startsOnce(spec) || len(realPaths) > 0 || spec.GetApproval() != ""
}

func (r *run) landUndoing(undoing Undoing, now time.Time) {
	i, _ := r.work.Graph.Index(undoing.Task)
	rec := r.recordOf(i)
	rec.TakenBack = true
	if len(undoing.Stuck) > 0 {
		addReservation(rec.GetStatus(), &heddlev1.Reservation{
			Concern: fmt.Sprintf("in rework it ran again on top of its own change to %s, since %s had rewritten the same lines",
				plain.Some(undoing.Stuck), plain.Some(undoing.Rewriters)),
			Suggestion: "read those files, and let the command come after every other task that writes them",
		})
	}
	r.writeTask(i, r.tasks[i].state)
	if undoing.Changeset == "" {
		return
	}
	r.journal(now, &heddlev1.Event{
		Kind:      heddlev1.EventKind_EVENT_KIND_CHANGE_TAKEN_BACK,
		Task:      undoing.Task,
		TaskState: r.tasks[i].state,
		Landing:   r.land(&heddlev1.Landing{Task: undoing.Task, ChangesetSha256: undoing.Changeset, TakesBack: true}),
		Reason:    "its earlier change is taken back, before it runs again",
	})
}
