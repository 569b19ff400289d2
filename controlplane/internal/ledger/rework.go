package ledger

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// noteProgress counts a successful attempt if it may have changed what a gate sees.
func (r *run) noteProgress(i int, attempt *heddlev1.Attempt) {
	spec, rec := r.spec(i), r.recordOf(i)
	if spec.GetGate() {
		rec.ProgressAtRework = nil
		return
	}
	// A command makes its change anew in each round, and a read-only agent makes only its answer.
	counted := []heddlev1.OutputKind{heddlev1.OutputKind_OUTPUT_KIND_FILE}
	if !isAgent(spec) {
		counted = append(counted, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET)
	} else if len(spec.GetWrites()) == 0 {
		counted = append(counted, heddlev1.OutputKind_OUTPUT_KIND_ANSWER)
	}
	made := sha256.New()
	for _, receipt := range attempt.GetReceipts() {
		if slices.Contains(counted, receipt.GetKind()) {
			fmt.Fprintf(made, "%q %v %s\n", receipt.GetPath(), receipt.GetFileKind(), receipt.GetSha256())
		}
	}
	_, realPaths := scope.Scope(spec.GetWrites()).Split()
	unobserved := isAgent(spec) && (!r.work.IsSnapshot() || len(realPaths) > 0)
	sum := made.Sum(nil)
	if unobserved || isAgent(spec) && attempt.GetLanding() != 0 || !bytes.Equal(sum, rec.GetMade()) {
		rec.Progress++
	}
	rec.Made = sum
}

// rework sends agents back after the failing verdict of a gate, or of its repeat in the
// final check. What agents have landed stays, and they go on from it.
func (r *run) rework(judge int, agents []int, now time.Time) {
	_, gate := r.work.Repeats(judge)
	verdict := r.recordOf(gate)
	verdict.Reworks++
	verdict.ProgressAtRework = new(r.rounds().progressUnder(gate))
	findings := &record.Findings{Gate: uint32(judge), Attempt: r.recordOf(judge).GetAttempts()}
	r.redo(agents, findings, now, fmt.Sprintf("gate %s asked for rework (%d of %d)",
		r.taskID(judge), verdict.GetReworks(), r.spec(gate).GetRework()))
}

// redo starts a new round for some tasks, which are sorted, and for all downstream of them
// that has started. All of this shares one Change, however large that gets, so that no
// restart can find half a round. findings may be nil.
func (r *run) redo(tasks []int, findings *record.Findings, now time.Time, reason string) {
	var running []*lease
	for i, affected := range r.work.Graph.Downstream(tasks) {
		t := &r.tasks[i]
		switch {
		case !affected || t.record == nil:
		case t.lease != nil:
			running = append(running, t.lease)
		// A person's cancellation stands, and reschedule sees what is still blocked.
		case t.state == heddlev1.TaskState_TASK_STATE_CANCELLED || t.state == heddlev1.TaskState_TASK_STATE_BLOCKED:
		default:
			if _, sentBack := slices.BinarySearch(tasks, i); sentBack {
				t.record.Findings = findings
			}
			r.startRound(i, now, reason)
		}
	}
	r.reschedule(now, reason)
	for _, held := range running {
		if !held.cancelled() || held.record.GetLimited() {
			r.leases.cancel(held, now, "superseded: "+reason, true)
		}
	}
}

// startRound leaves of a task's record only what outlasts a round.
func (r *run) startRound(i int, now time.Time, reason string) {
	t, before := &r.tasks[i], r.recordOf(i)
	r.unready(i)
	r.noteTakeBack(i)
	event := &heddlev1.Event{
		Kind:      heddlev1.EventKind_EVENT_KIND_ROUND_STARTED,
		Task:      r.taskID(i),
		TaskState: heddlev1.TaskState_TASK_STATE_WAITING,
		Reason:    reason,
	}
	if t.state == heddlev1.TaskState_TASK_STATE_WAITING || t.state == heddlev1.TaskState_TASK_STATE_RUNNING {
		r.withWaits(i, now, event)
	}
	t.waiting = waiting{kind: forDependency, since: now, held: t.waiting.held}
	t.decided = false
	if stays(before) {
		before.BeganAt = timestamppb.New(now)
		r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
		return
	}
	t.record = &record.Task{
		Status:           r.work.Describe(i),
		BeganAt:          timestamppb.New(now),
		Attempts:         before.GetAttempts(),
		EarlierRounds:    before.GetEarlierRounds(),
		Landed:           before.GetLanded(),
		LandedShared:     before.GetLandedShared(),
		TakenBack:        before.GetTakenBack(),
		Reworks:          before.GetReworks(),
		Findings:         before.GetFindings(),
		Progress:         before.GetProgress(),
		Made:             before.GetMade(),
		ProgressAtRework: before.ProgressAtRework,
	}
	t.record.ConversationSha256 = before.GetConversationSha256()
	t.record.Status.Reservations = before.GetStatus().GetReservations()
	t.record.Status.Messages = before.GetStatus().GetMessages()
	if before.GetCheck() != nil {
		t.record.Check = &record.Check{Head: r.head()}
	}
	if hasStarted(before) {
		t.record.EarlierRounds++
	}
	r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
	event.Round = r.round(i)
	r.journal(now, event)
}

// reschedule goes on from the tasks' latest rounds, and lets those that are no
// longer blocked start a new one.
func (r *run) reschedule(now time.Time, reason string) {
	// Only blocked tasks can be in the backlog of a run that is leasing, and they are derived again.
	r.backlog = nil
	r.resetScheduler()
	stillBlocked := make([]bool, len(r.tasks))
	for _, i := range r.replayEnds() {
		stillBlocked[i] = true
	}
	for i := range r.tasks {
		if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_BLOCKED && !stillBlocked[i] {
			r.startRound(i, now, reason)
		}
		if r.tasks[i].ready && !r.isReady(i) {
			r.waitFor(i, now, forDependency)
			r.unready(i)
		}
	}
}
