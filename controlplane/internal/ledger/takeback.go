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
	if r.rounds().hasChangeToTakeBack(i) && !slices.Contains(r.record.GetTakeBack(), uint32(i)) {
		r.record.TakeBack = append(r.record.TakeBack, uint32(i))
		r.dirty = true
	}
}

// mayLease reports that the run's head is ready for attempts to start from.
func (r *run) mayLease() bool {
	return r.record.GetInheritanceSha256() == "" && len(r.record.GetTakeBack()) == 0
}

// takeBackQueue says when a run may send its next TakeBack.
type takeBackQueue struct {
	// asked says that one has gone out, and is not answered yet.
	asked bool
	// awaits is the attempt that was last in the way. It spares a run that waits for a long
	// attempt from looking at all its tasks in every Flush.
	awaits *lease
}

// mayAsk reports that no running attempt can land on the paths of the commands.
func (q *takeBackQueue) mayAsk(work *Work, tasks []task, commands []uint32) bool {
	if held := q.awaits; q.asked || held != nil && !held.cancelled() && tasks[held.task].lease == held {
		return false
	}
	q.awaits = nil
	wanted := scope.NewIndex[uint32]()
	shared := false
	for _, i := range commands {
		shared = shared || tasks[i].record.GetLandedShared()
		relative, _ := work.Graph.Node(int(i)).Scope.Split()
		wanted.Add(i, relative)
	}
	for i := range tasks {
		if held := tasks[i].lease; held != nil && !held.cancelled() {
			_, source := work.Contestant(i)
			_, shares := work.mergeClasses[source]
			if _, overlaps := wanted.Conflict(work.Graph.Node(source).Scope); overlaps || shared && shares {
				q.awaits = held
				return false
			}
		}
	}
	return true
}

// advanceTakeBack asks for what is to be taken back, as soon as it may.
func (r *run) advanceTakeBack() {
	commands := r.record.GetTakeBack()
	if len(commands) == 0 || r.stopping() || !r.takeBacks.mayAsk(r.work, r.tasks, commands) {
		return
	}
	request := TakeBack{Run: r.id(), RunNumber: r.number(), Snapshot: r.record.GetStatus().GetSnapshot()}
	for _, i := range commands {
		request.Tasks = append(request.Tasks, r.taskID(int(i)))
	}
	r.takeBacks.asked = true
	r.out.takeBacks = append(r.out.takeBacks, request)
}

// TookBack answers a TakeBack, with its changesets in the order in which they apply, or
// else with why there can be none.
func (rs *Runs) TookBack(now time.Time, request TakeBack, undoings []Undoing, failure error) {
	r := rs.byID[request.Run]
	if r == nil || r.stopping() {
		return
	}
	r.takeBacks.asked = false
	if failure != nil {
		reason := fmt.Sprintf("cannot take back the change of %s for rework: %v", plain.Some(request.Tasks), failure)
		r.stop(now, heddlev1.RunState_RUN_STATE_FAILED, strings.ToValidUTF8(reason, "\uFFFD"), "")
		return
	}
	// If more is to be taken back by now, the next Flush asks again.
	if len(request.Tasks) != len(r.record.GetTakeBack()) {
		return
	}
	if rewriters := r.rounds().commandsToRedo(undoings); rewriters != nil {
		r.redo(rewriters, nil, now, "it changed the lines of a command that is being reworked")
		return
	}
	for _, undoing := range undoings {
		r.landUndoing(undoing, now)
	}
	r.record.TakeBack = nil
	r.dirty = true
}

const stuckSuggestion = "read those files, and let the command come after every other task that writes them"

// ReservationsOfChange returns those that rework left on a task's change. They hold wherever that is kept.
func ReservationsOfChange(task *heddlev1.Task) []*heddlev1.Reservation {
	return slices.DeleteFunc(slices.Clone(task.GetReservations()), func(r *heddlev1.Reservation) bool {
		return r.GetSuggestion() != stuckSuggestion
	})
}

func (r *run) landUndoing(undoing Undoing, now time.Time) {
	i, _ := r.work.Graph.Index(undoing.Task)
	rec := r.recordOf(i)
	rec.TakenBack = true
	if len(undoing.Stuck) > 0 {
		addReservation(rec.GetStatus(), &heddlev1.Reservation{
			Concern: fmt.Sprintf("in rework it ran again on top of its own change to %s, since %s had rewritten the same lines",
				plain.Some(undoing.Stuck), plain.Some(undoing.Rewriters)),
			Suggestion: stuckSuggestion,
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
	if rec.GetLandedShared() {
		r.noteShared(^uint64(0))
	}
}
