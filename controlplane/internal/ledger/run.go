package ledger

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// run is an unfinished run.
type run struct {
	record    *record.Run
	work      *Work
	scheduler *dag.Scheduler
	tasks     []task
	classes   []class
	// backlog is what has been decided but did not fit the Change so far.
	backlog []step
	// newlyReady are the tasks that review has yet to see.
	newlyReady []int
	// reviewed is the version of the fleet that the classes were last compared with.
	reviewed  uint64
	lastGrant uint64
	// toldOfCrowd says that its journal has a wait for the slots of other runs.
	toldOfCrowd bool
	// spending is what running attempts have reported so far, by attempt id.
	spending map[string]*heddlev1.Usage
	// fixedOwner is its owner's name if a token fixed that. Every Flush reads it of every run.
	fixedOwner string
	// obeyed is the ceiling that its tasks were last held to, and obeying says that all of them were.
	obeyed  ceiling
	obeying bool
	// lookAgain is when a ceiling that is reached will next be compared with the calendar.
	lookAgain time.Time
	// harness holds the leases that are done in place, and offered is the task that
	// it was last called to.
	harness *runner
	offered queued
	// latestLandings go out with each lease. A restart forgets them.
	latestLandings []*heddlev1.Landing
	// landedBy has the task of each landing, if the plan has checks, or may gain some.
	landedBy  []int
	takeBacks takeBackQueue
	// turns has the tasks with a Turn, among some that have had one.
	turns    []int
	contests contests
	// holdups have kept all its ready tasks.
	holdups holdups
	moved   movement
	// checked says that the final check has nothing left to do.
	checked bool
	// dirty says that record must be written at the next Flush.
	dirty bool
	// settled says that the last Flush left it with nothing under way.
	settled bool

	// notifies says that there is a webhook to queue notices for.
	notifies bool
	supply   supply
	leases   canceller
	limits   *Limits
	handle   *runHandle
	out      *outbox
	timers   *timers
}

// canceller is all that a run may do to a running attempt. It cannot end one, so
// whatever follows from the end of an attempt cannot end another meanwhile.
type canceller interface {
	cancel(held *lease, now time.Time, reason string, superseded bool)
}

func (r *run) id() string                   { return r.record.GetStatus().GetId() }
func (r *run) number() uint64               { return r.record.GetNumber() }
func (r *run) counts() *heddlev1.TaskCounts { return r.record.GetStatus().GetCounts() }
func (r *run) head() uint32                 { return r.record.GetStatus().GetHead() }
func (r *run) taskID(i int) string          { return r.work.taskID(i) }

// spec spares a task that is under way from being decoded again.
func (r *run) spec(i int) *heddlev1.TaskSpec {
	if spec := r.tasks[i].spec; spec != nil {
		return spec
	}
	return r.work.Spec(i)
}

func (r *run) stopping() bool {
	return r.record.GetStopping() != heddlev1.RunState_RUN_STATE_UNSPECIFIED
}

// ended reports that every task has. The final check may yet add more.
func (r *run) ended() bool {
	return r.counts().GetWaiting()+r.counts().GetRunning() == 0 && len(r.backlog) == 0 &&
		(len(r.record.GetTakeBack()) == 0 || r.stopping())
}

// settle notes whether a run only waits, for a slot or a person, and needs nothing of a Flush.
func (r *run) settle() {
	r.settled = r.counts().GetRunning() == 0 && !r.ended() && len(r.record.GetTakeBack()) == 0 &&
		len(r.contests.open)+len(r.contests.members) == 0 && r.work.inPlace != heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
}

// rests reports that nothing has happened to a settled run. It reads only the run's own fields, since
// each Flush asks it of thousands.
func (r *run) rests() bool {
	return r.settled && !r.dirty && len(r.backlog)+len(r.newlyReady) == 0
}

func (r *run) timeOut(now time.Time) {
	limit := r.record.GetDeadline().AsTime().Sub(r.record.GetStatus().GetSubmittedAt().AsTime())
	reason := fmt.Sprintf("the run timed out after %v", limit)
	if r.waitsAtLimit() {
		reason += ", while its agents waited at " + r.obeyed.reached
	}
	r.stop(now, heddlev1.RunState_RUN_STATE_FAILED, reason, "")
}

// over reports that nothing is left to do but to record the run's end.
func (r *run) over() bool {
	if r.owesDelivery() {
		return false
	}
	return r.checked || r.ended() && (!r.mayCheck() || r.finalCheck().next().none())
}

func (r *run) stop(now time.Time, state heddlev1.RunState, reason, actor string) {
	if r.stopping() || r.over() {
		return
	}
	r.record.Stopping, r.record.Status.Reason = state, reason
	r.journal(now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED, Actor: actor, Reason: reason})
	r.cancelWaiting()
	for i := range r.tasks {
		if held := r.tasks[i].lease; held != nil && !held.stopping() {
			r.leases.cancel(held, now, reason, false)
		}
	}
}

func (r *run) outcome() (heddlev1.RunState, string) {
	if r.stopping() {
		return r.record.GetStopping(), r.record.GetStatus().GetReason()
	}
	var failed, cancelled []string
	var failedChecks []int
	for i, t := range r.tasks {
		switch {
		case r.wasCancelled(i):
			cancelled = append(cancelled, r.taskID(i))
		case !r.fails(i):
		case r.taskID(i) == plan.DeliveryID && r.work.closes(i):
			return heddlev1.RunState_RUN_STATE_FAILED, r.deliveryFailure()
		case i == 0 && r.work.Fetches:
			return heddlev1.RunState_RUN_STATE_FAILED, "it could not start: " + t.record.GetStatus().GetReason()
		case !r.work.closes(i):
			failed = append(failed, r.taskID(i))
		default:
			failedChecks = append(failedChecks, i)
		}
	}
	switch {
	case failed != nil:
		return heddlev1.RunState_RUN_STATE_FAILED, someTasks(failed) + " failed"
	case failedChecks != nil && cancelled == nil:
		return heddlev1.RunState_RUN_STATE_FAILED, r.finalCheck().failure(failedChecks)
	case cancelled != nil:
		return heddlev1.RunState_RUN_STATE_CANCELLED, someTasks(cancelled) + " cancelled"
	}
	return heddlev1.RunState_RUN_STATE_SUCCEEDED, ""
}

// wasCancelled reports whether a task that the run's result depends on was.
func (r *run) wasCancelled(i int) bool {
	return r.tasks[i].state == heddlev1.TaskState_TASK_STATE_CANCELLED && !r.work.isContestant(i)
}

// fails reports whether a task has failed in a way that fails the run.
func (r *run) fails(i int) bool {
	t := &r.tasks[i]
	return t.state == heddlev1.TaskState_TASK_STATE_FAILED &&
		!r.work.Graph.Node(i).AllowFailure && !t.record.GetStatus().GetAllowFailure()
}

func someTasks(ids []string) string {
	if len(ids) == 1 {
		return "task " + ids[0]
	}
	return fmt.Sprintf("%s and %s", ids[0], words.Count(len(ids)-1, "more task"))
}

// runHandle is how a timer finds its run. It is emptied when the run finishes, so
// that a timer which is still far off does not keep the run in memory.
type runHandle struct{ run *run }

// later calls fire at a time, if the run is still unfinished then.
func (r *run) later(at time.Time, fire func(r *run, now time.Time)) {
	handle := r.handle
	r.timers.add(at, func(now time.Time) {
		if handle.run != nil {
			fire(handle.run, now)
		}
	})
}
