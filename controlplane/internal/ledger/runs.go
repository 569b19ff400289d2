package ledger

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Runs are the unfinished runs. One that finishes leaves memory.
type Runs struct {
	live []*run // oldest first
	byID map[string]*run
	// lastNumber is the highest that any run has had.
	lastNumber uint64

	notifies bool
	supply   supply
	leases   *Leases
	fleet    *Fleet
	members  *Members
	limits   *Limits
	out      *outbox
	timers   *timers
}

// Submission is a run that has passed preflight, and whose blobs are durable.
type Submission struct {
	Caller  Caller
	Request *heddlev1.SubmitRunRequest
	Work    *Work
	Inherited
	// EarlierUsage is that of the runs that it retries.
	EarlierUsage *heddlev1.Usage
	// Revision has the agents that go on, and the others are as in a Run.
	Revision        *heddlev1.Revision
	Trigger         string
	Issue, UpkeepOf uint64
	Trace           Trace
}

// Submit starts a run, or returns the unfinished one that has its id or its
// idempotency key. The caller has looked among the finished ones.
func (rs *Runs) Submit(now time.Time, s Submission) *record.Run {
	req := s.Request
	if r := rs.byID[req.GetId()]; r != nil {
		return proto.CloneOf(r.record)
	}
	if key := req.GetIdempotencyKey(); key != "" {
		for _, r := range rs.live {
			if r.record.GetIdempotencyKey() == key && r.record.GetOwner() == s.Caller.ID {
				return proto.CloneOf(r.record)
			}
		}
	}

	rs.lastNumber++
	total := uint32(s.Work.Graph.Len())
	rec := &record.Run{
		Number:            rs.lastNumber,
		Owner:             s.Caller.ID,
		MachineId:         req.GetMachineId(),
		IdempotencyKey:    req.GetIdempotencyKey(),
		InheritanceSha256: s.InheritanceSHA256,
		Status: &heddlev1.Run{
			Id:           req.GetId(),
			State:        heddlev1.RunState_RUN_STATE_RUNNING,
			Owner:        s.Caller.Name,
			OwnerFixed:   s.Caller.NameFixed,
			SubmittedAt:  timestamppb.New(now),
			Counts:       &heddlev1.TaskCounts{Total: total, Waiting: total},
			PlanSha256:   req.GetPlanSha256(),
			Snapshot:     req.GetSnapshot(),
			RetryOf:      req.GetRetryOf(),
			Rebase:       req.GetRebase(),
			Revision:     s.Revision,
			EarlierUsage: s.EarlierUsage,
			Trigger:      s.Trigger,
			Issue:        s.Issue,
			UpkeepOf:     s.UpkeepOf,
		},
	}
	rec.Status.EnvironmentDigest = req.GetEnvironmentDigest()
	if req.GetRebase() {
		rec.Rebase = &record.Rebase{Fresh: req.GetFresh(), NameFixed: s.Caller.NameFixed, Ci: s.Caller.CI}
	}
	s.Work.describeRun(rec.GetStatus())
	if timeout := req.GetTimeout().AsDuration(); timeout > 0 {
		rec.Deadline = timestamppb.New(now.Add(timeout))
	}
	rs.index(rec)
	rs.beginTrace(rec, s.Trace)
	r := rs.load(StoredRun{Record: rec, Work: s.Work, Inheritance: s.Inheritance}, now)
	r.journal(now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_RUN_SUBMITTED, Tasks: total, Actor: s.Caller.Name})
	return proto.CloneOf(rec)
}

func (rs *Runs) index(rec *record.Run) {
	number := record.RunKey(rec.GetNumber())
	rs.out.putBytes(record.Table_TABLE_RUN_IDS, []byte(rec.GetStatus().GetId()), number)
	rs.out.putBytes(record.Table_TABLE_LIVE_RUNS, number, nil)
	for _, key := range record.LatestKeys(rec) {
		rs.out.putBytes(record.Table_TABLE_LATEST, key, number)
	}
	if key := rec.GetIdempotencyKey(); key != "" {
		rs.out.putBytes(record.Table_TABLE_IDEMPOTENCY, record.IdempotencyKey(rec.GetOwner(), key), number)
	}
}

// Cancel stops an unfinished run, or one of its tasks. From now on nothing of
// it can land. A run or task that has ended is left as it is.
func (rs *Runs) Cancel(now time.Time, caller Caller, runID, taskID string) error {
	r := rs.byID[runID]
	if r == nil {
		return nil
	}
	if !caller.Owns(r.record.GetOwner()) {
		return refusal.New(refusal.ErrDenied, "run %s belongs to %s; ask them or an admin to cancel it",
			runID, r.record.GetStatus().GetOwner())
	}
	reason := "cancelled by " + caller.Name
	if taskID == "" {
		r.stop(now, heddlev1.RunState_RUN_STATE_CANCELLED, reason, caller.Name)
		return nil
	}

	i, ok := r.work.Graph.Index(taskID)
	if !ok {
		return NoTask(runID, taskID)
	}
	t := &r.tasks[i]
	if t.decided || t.lease != nil && t.lease.stopping() {
		return nil
	}
	r.journal(now, &heddlev1.Event{
		Kind:      heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED,
		Task:      taskID,
		TaskState: t.state,
		Actor:     caller.Name,
		Reason:    reason,
	})
	if t.lease != nil {
		rs.leases.cancel(t.lease, now, reason, false)
	} else {
		r.endTask(i, now, heddlev1.TaskState_TASK_STATE_CANCELLED, reason)
	}
	return nil
}

// write stores the runs that have changed, and finishes those whose tasks have all
// ended. It reports whether some run has work left for the next Change.
func (rs *Runs) write(now time.Time) (finished []*record.Run, leftOver bool) {
	live := rs.live[:0]
	for _, r := range rs.live {
		if r.rests() {
			live = append(live, r)
			continue
		}
		r.settle()
		if r.work.inPlace == heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS {
			r.callHarness(now)
		}
		r.noteHoldup(now)
		if r.ended() && r.checked {
			rs.finish(r, now)
			finished = append(finished, r.record)
		} else {
			live = append(live, r)
			leftOver = leftOver || r.ended() || len(r.backlog) > 0 || len(r.newlyReady) > 0
		}
		if r.dirty {
			r.dirty = false
			rs.out.put(record.Table_TABLE_RUNS, record.RunKey(r.number()), r.record)
			rs.out.journaled = append(rs.out.journaled, r.id())
		}
	}
	clear(rs.live[len(live):])
	rs.live = live
	return finished, leftOver
}

// finish records the end of a run whose tasks have all ended, and lets go of it.
func (rs *Runs) finish(r *run, now time.Time) {
	status := r.record.GetStatus()
	status.State, status.Reason = r.outcome()
	status.FinishedAt = timestamppb.New(now)
	r.journal(now, &heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_RUN_FINISHED, Reason: status.GetReason()})
	r.notify(now, &record.Notice{})
	rs.out.delete(record.Table_TABLE_LIVE_RUNS, record.RunKey(r.number()))
	rs.out.finished = append(rs.out.finished, status)
	delete(rs.byID, r.id())
	r.handle.run = nil
	rs.fleet.dismissRunnerOf(r.id())
}

// Idle reports whether every run has finished.
func (rs *Runs) Idle() bool { return len(rs.live) == 0 }

// LiveRun is an unfinished run.
type LiveRun struct {
	ID   string
	Work *Work
}

// Neighbours lists the other unfinished runs from the workspace of rec.
func (rs *Runs) Neighbours(rec *record.Run) (neighbours []LiveRun) {
	for _, r := range rs.live {
		if r.number() != rec.GetNumber() && !r.stopping() && r.record.GetMachineId() == rec.GetMachineId() &&
			!r.work.Fetches &&
			r.work.Plan.GetWorkspace().GetPath() == rec.GetStatus().GetWorkspace().GetPath() {
			neighbours = append(neighbours, LiveRun{r.id(), r.work})
		}
	}
	return neighbours
}

// NoTask refuses an id that names no task of a run.
func NoTask(runID, id string) error {
	return errcode.TaskNotFound.Wrap(refusal.New(refusal.ErrNotFound, "run %s has no task %.80q", runID, id), runID)
}
