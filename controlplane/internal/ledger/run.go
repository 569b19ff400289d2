package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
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
	// newlyReady are the tasks that reviewClasses has yet to see.
	newlyReady []int
	// reviewed is the fleetVersion that the classes were last compared with.
	reviewed uint64
	lastTurn uint64
	// spending is what running attempts have reported so far, by attempt id.
	spending map[string]*heddlev1.Usage
	// harness holds the leases that are done in place, and offered is the task that
	// it was last called to.
	harness *runner
	offered queued
	// latestLandings go out with each lease. A restart forgets them.
	latestLandings []*heddlev1.Landing
	// dirty says that record must be written at the next Flush.
	dirty bool
}

func (r *run) id() string                   { return r.record.GetStatus().GetId() }
func (r *run) number() uint64               { return r.record.GetNumber() }
func (r *run) counts() *heddlev1.TaskCounts { return r.record.GetStatus().GetCounts() }
func (r *run) taskID(i int) string          { return r.work.Graph.Node(i).ID }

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
func (r *run) ended() bool {
	return r.counts().GetWaiting()+r.counts().GetRunning() == 0 && len(r.backlog) == 0
}

// Submission is a run that has passed preflight, and whose blobs are durable.
type Submission struct {
	Caller  Caller
	Request *heddlev1.SubmitRunRequest
	Work    *Work
	// For a retry: what it takes over, and the blob that holds the same.
	Inheritance       *record.Inheritance
	InheritanceSHA256 string
}

// Submit starts a run, or returns the unfinished one that has its id or its
// idempotency key. The caller has looked among the finished ones.
func (l *Ledger) Submit(now time.Time, s Submission) *record.Run {
	req := s.Request
	if r := l.runsByID[req.GetId()]; r != nil {
		return proto.CloneOf(r.record)
	}
	if key := req.GetIdempotencyKey(); key != "" {
		for _, r := range l.runs {
			if r.record.GetIdempotencyKey() == key && r.record.GetOwner() == s.Caller.ID {
				return proto.CloneOf(r.record)
			}
		}
	}

	l.lastRunNumber++
	total := uint32(s.Work.Graph.Len())
	rec := &record.Run{
		Number:            l.lastRunNumber,
		Owner:             s.Caller.ID,
		MachineId:         req.GetMachineId(),
		IdempotencyKey:    req.GetIdempotencyKey(),
		InheritanceSha256: s.InheritanceSHA256,
		Status: &heddlev1.Run{
			Id:          req.GetId(),
			Name:        s.Work.Plan.GetName(),
			State:       heddlev1.RunState_RUN_STATE_RUNNING,
			Owner:       s.Caller.Name,
			Workspace:   s.Work.Plan.GetWorkspace(),
			SubmittedAt: timestamppb.New(now),
			Counts:      &heddlev1.TaskCounts{Total: total, Waiting: total},
			PlanSha256:  req.GetPlanSha256(),
			Snapshot:    req.GetSnapshot(),
			RetryOf:     req.GetRetryOf(),
			InPlace:     s.Work.inPlace,
			Budget:      s.Work.Plan.GetBudget(),
			Profile:     s.Work.Plan.GetProfile().GetName(),

			MinModelsRequired: s.Work.Plan.GetProfile().GetMinModelsRequired(),
		},
	}
	if timeout := req.GetTimeout().AsDuration(); timeout > 0 {
		rec.Deadline = timestamppb.New(now.Add(timeout))
	}
	l.indexRun(rec)
	r := l.loadRun(StoredRun{Record: rec, Work: s.Work, Inheritance: s.Inheritance}, now)
	l.journal(r, now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_RUN_SUBMITTED, Actor: s.Caller.Name})
	return proto.CloneOf(rec)
}

func (l *Ledger) indexRun(rec *record.Run) {
	number := record.RunKey(rec.GetNumber())
	l.out.putBytes(record.Table_TABLE_RUN_IDS, []byte(rec.GetStatus().GetId()), number)
	l.out.putBytes(record.Table_TABLE_LIVE_RUNS, number, nil)
	for _, key := range record.LatestKeys(rec) {
		l.out.putBytes(record.Table_TABLE_LATEST, key, number)
	}
	if key := rec.GetIdempotencyKey(); key != "" {
		l.out.putBytes(record.Table_TABLE_IDEMPOTENCY, record.IdempotencyKey(rec.GetOwner(), key), number)
	}
}

// Cancel stops an unfinished run, or one of its tasks. From now on nothing of
// it can land. A run or task that has ended is left as it is.
func (l *Ledger) Cancel(now time.Time, caller Caller, runID, taskID string) error {
	r := l.runsByID[runID]
	if r == nil {
		return nil
	}
	if !caller.Owns(r.record.GetOwner()) {
		return refusal.New(refusal.ErrDenied, "run %s belongs to %s; ask them or an admin to cancel it", runID, r.record.GetStatus().GetOwner())
	}
	reason := "cancelled by " + caller.Name
	if taskID == "" {
		l.stopRun(r, now, heddlev1.RunState_RUN_STATE_CANCELLED, reason, caller.Name)
		return nil
	}

	i, ok := r.work.Graph.Index(taskID)
	if !ok {
		return refusal.New(refusal.ErrNotFound, "run %s has no task %q; `heddle status %s` lists them", runID, taskID, runID)
	}
	t := &r.tasks[i]
	if t.decided || t.lease != nil && t.lease.stopping() {
		return nil
	}
	l.journal(r, now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED, Task: taskID, TaskState: t.state, Actor: caller.Name, Reason: reason})
	if t.lease != nil {
		l.cancelLease(t.lease, now, reason, false)
	} else {
		l.endTask(r, i, now, heddlev1.TaskState_TASK_STATE_CANCELLED, reason)
	}
	return nil
}

func (l *Ledger) timeOutRun(r *run, now time.Time) {
	limit := r.record.GetDeadline().AsTime().Sub(r.record.GetStatus().GetSubmittedAt().AsTime())
	l.stopRun(r, now, heddlev1.RunState_RUN_STATE_FAILED, fmt.Sprintf("the run timed out after %v", limit), "")
}

func (l *Ledger) stopRun(r *run, now time.Time, state heddlev1.RunState, reason, actor string) {
	if r.stopping() || r.ended() {
		return
	}
	r.record.Stopping, r.record.Status.Reason = state, reason
	l.journal(r, now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED, Actor: actor, Reason: reason})
	r.cancelWaiting()
	for i := range r.tasks {
		if held := r.tasks[i].lease; held != nil && !held.stopping() {
			l.cancelLease(held, now, reason, false)
		}
	}
}

// finishRun records the end of a run whose tasks have all ended, and lets go of it.
func (l *Ledger) finishRun(r *run, now time.Time) {
	status := r.record.GetStatus()
	status.State, status.Reason = r.outcome()
	status.FinishedAt = timestamppb.New(now)
	l.journal(r, now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_RUN_FINISHED, Reason: status.GetReason()})
	l.notify(r, now, &record.Notice{})
	l.out.delete(record.Table_TABLE_LIVE_RUNS, record.RunKey(r.number()))
	l.out.finished = append(l.out.finished, status)
	delete(l.runsByID, r.id())
	l.dismissRunnerOf(r.id())
}

func (r *run) outcome() (heddlev1.RunState, string) {
	if r.stopping() {
		return r.record.GetStopping(), r.record.GetStatus().GetReason()
	}
	var failed, cancelled []string
	for i, t := range r.tasks {
		switch {
		case t.state == heddlev1.TaskState_TASK_STATE_FAILED && !r.work.Graph.Node(i).AllowFailure:
			failed = append(failed, r.taskID(i))
		case t.state == heddlev1.TaskState_TASK_STATE_CANCELLED:
			cancelled = append(cancelled, r.taskID(i))
		}
	}
	switch {
	case failed != nil:
		return heddlev1.RunState_RUN_STATE_FAILED, someTasks(failed) + " failed"
	case cancelled != nil:
		return heddlev1.RunState_RUN_STATE_CANCELLED, someTasks(cancelled) + " cancelled"
	}
	return heddlev1.RunState_RUN_STATE_SUCCEEDED, ""
}

func someTasks(ids []string) string {
	if len(ids) == 1 {
		return "task " + ids[0]
	}
	return fmt.Sprintf("%s and %s", ids[0], words.Count(len(ids)-1, "more task"))
}
