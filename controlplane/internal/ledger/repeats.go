package ledger

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file carries out what a finalCheck decides.

// maxRepeatsAtOnce bounds one Change. The rest follow when these have ended.
const maxRepeatsAtOnce = 2000

// finalCheck is good until the run changes.
func (r *run) finalCheck() finalCheck {
	f := finalCheck{
		work:        r.work,
		tasks:       r.tasks,
		head:        r.head(),
		landedBy:    r.landedBy,
		added:       map[repeat]int{},
		outOfBudget: r.budgetUsedUp() != "",
	}
	for _, i := range r.work.repeatTasks() {
		check, source := r.work.Repeats(i)
		f.added[repeat{source, check.GetVerify(), check.GetBaseline()}] = i
	}
	return f
}

// mayCheck reports that only the final check can keep a run whose tasks have ended from succeeding.
func (r *run) mayCheck() bool {
	if len(r.work.checks) == 0 || r.stopping() || r.record.GetStatus().GetPassed() {
		return false
	}
	for i := range r.tasks {
		if r.fails(i) && !r.work.closes(i) || r.wasCancelled(i) {
			return false
		}
	}
	return true
}

// advanceFinalCheck takes the next step for a run whose tasks have all ended.
func (r *run) advanceFinalCheck(now time.Time) {
	if !r.mayCheck() {
		r.checked = true
		return
	}
	final := r.finalCheck()
	switch step := final.next(); {
	case step.start != nil:
		r.startRepeats(final, step.start[:min(len(step.start), maxRepeatsAtOnce)], now)
	case step.agents != nil:
		r.recordOf(step.failed).Check.SentBack = true
		r.writeTask(step.failed, heddlev1.TaskState_TASK_STATE_FAILED)
		r.rework(step.failed, step.agents, now)
	default:
		// Doing this again after a restart changes nothing.
		r.checked = true
		excused, caveats := final.conclude()
		for _, i := range excused {
			r.amend(i, func(status *heddlev1.Task) { status.AllowFailure = true })
		}
		for _, c := range caveats {
			r.amend(c.task, func(status *heddlev1.Task) { addReservation(status, c.reservation) })
		}
	}
}

// startRepeats adds the tasks that the run lacks, and gives the others a new round.
func (r *run) startRepeats(final finalCheck, repeats []repeat, now time.Time) {
	first := len(r.tasks)
	records, ids := map[int]*record.Task{}, map[string]bool{}
	unseen := final.describeUnseen(repeats)
	reasons := map[int]string{}
	for n, what := range repeats {
		i, exists := final.added[what]
		if !exists {
			i = first + len(records)
			check := &heddlev1.FinalCheck{Of: r.taskID(what.source), Verify: what.verify, Baseline: what.baseline}
			records[i] = &record.Task{Status: &heddlev1.Task{Id: final.repeatID(what, ids), FinalCheck: check}}
		}
		reasons[i] = "final check: " + final.nameOf(what) + " " + cmp.Or(unseen[n], "runs on the final files")
		if what.baseline {
			reasons[i] = "final check: tries " + final.nameOf(what) + " on the files on which it first passed"
		}
		if exists {
			r.startRound(i, now, reasons[i])
		}
	}
	r.addClosing(records, reasons, now)
}

// amend changes the status of a task that has ended, when the Change has room.
func (r *run) amend(i int, change func(*heddlev1.Task)) {
	r.backlog = append(r.backlog, func(time.Time) {
		change(r.recordOf(i).GetStatus())
		r.writeTask(i, r.tasks[i].state)
	})
}

func addReservation(status *heddlev1.Task, reservation *heddlev1.Reservation) {
	same := func(other *heddlev1.Reservation) bool { return proto.Equal(other, reservation) }
	if !slices.ContainsFunc(status.GetReservations(), same) {
		status.Reservations = append(slices.Clip(status.Reservations), reservation)
	}
}

// refuses reports whether a check ran and said no. What went wrong around it says nothing of the files.
func refuses(attempt *heddlev1.Attempt) bool {
	switch attempt.GetFailure().GetKind() {
	case heddlev1.FailureKind_FAILURE_KIND_SETUP, heddlev1.FailureKind_FAILURE_KIND_HOST,
		heddlev1.FailureKind_FAILURE_KIND_EVIDENCE:
		return false
	}
	ran := []heddlev1.Termination{
		heddlev1.Termination_TERMINATION_EXITED,
		heddlev1.Termination_TERMINATION_SIGNALED,
		heddlev1.Termination_TERMINATION_TIMED_OUT,
	}
	return attempt.GetFailure() != nil && slices.Contains(ran, attempt.GetTermination())
}

// startingFiles are what an attempt starts from: a head of some run, and a changeset to lay over it.
type startingFiles struct {
	run       string
	runNumber uint64
	head      uint32
	overlay   string
}

// filesFor gives a baseline exactly what its verify first saw, which for a kept task was in an
// earlier run. The head that its task made may hold a parallel change that breaks it, and
// would pass that off as a verify that cannot be repeated.
func (r *run) filesFor(i int) startingFiles {
	files := startingFiles{run: r.id(), runNumber: r.number(), head: r.head()}
	check, source := r.work.Repeats(i)
	if !check.GetBaseline() {
		return files
	}
	rec := r.tasks[source].record
	saw := rec.GetSuccess()
	if saw.GetElsewhere() {
		files.run = rec.GetStatus().GetKeptFrom()
		files.runNumber = rec.GetKept().GetRun()
		saw = saw.GetOriginal()
	}
	if saw.GetLanding() == saw.GetHead()+1 {
		files.head = saw.GetLanding()
	} else {
		files.head = saw.GetHead()
		files.overlay = saw.GetChangesetSha256()
	}
	return files
}
