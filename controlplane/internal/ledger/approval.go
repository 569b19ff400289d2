package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/member"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxRedo = 100

// askApproval puts a ready approval to the run's followers, once, and starts its timeout.
func (r *run) askApproval(i int, now time.Time) {
	rec := r.recordOf(i)
	if rec.GetAskedAt() == nil {
		rec.AskedAt = timestamppb.New(now)
		r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
		r.journalWait(i, now, heddlev1.WaitKind_WAIT_KIND_APPROVAL, r.work.approvalWait(r.id(), i, r.round(i)))
		question := r.work.shown(r.spec(i).GetApproval())
		r.notify(now, &record.Notice{
			Task: r.taskID(i), Question: question, Round: r.round(i), Approvers: r.spec(i).GetApprovers(),
		})
	}
	asked, limit := rec.GetAskedAt(), r.spec(i).GetTimeout().AsDuration()
	if limit == 0 {
		return
	}
	r.later(monotonic(asked.AsTime().Add(limit), now), func(r *run, now time.Time) {
		if t := &r.tasks[i]; !t.decided && t.record.GetAskedAt() == asked {
			r.endTask(i, now, heddlev1.TaskState_TASK_STATE_FAILED, fmt.Sprintf("nobody decided within %v", limit))
		}
	})
}

// round is the number of a task's latest round, from 1.
func (r *run) round(i int) uint32 { return r.tasks[i].record.GetEarlierRounds() + 1 }

// checkRound refuses a decision that may have been made on another change than the one that waits.
func (r *run) checkRound(i int, req *heddlev1.DecideApprovalRequest) error {
	var problem string
	switch waiting := r.round(i); {
	case req.GetRound() == 0 && waiting > 1:
		problem = fmt.Sprintf("has been reworked, and waits in round %d", waiting)
	case req.GetRound() != 0 && req.GetRound() != waiting:
		problem = fmt.Sprintf("waits in round %d, not in round %d", waiting, req.GetRound())
	case req.GetAttempt() != 0 && req.GetAttempt() != r.tasks[i].record.GetAttempts()+1:
		problem = fmt.Sprintf("has been decided meanwhile, and waits in round %d", waiting)
	default:
		return nil
	}
	verb := "approve"
	if req.GetVerdict() != heddlev1.Verdict_VERDICT_PASS {
		verb = "reject"
	}
	return errcode.RoundNotSeen.Wrap(
		refusal.New(refusal.ErrState, "%s %s", r.taskID(i), problem),
		r.id(), r.taskID(i), fmt.Sprint(r.round(i)), verb)
}

// checkRedo refuses a rejection that names a task which it could not send back. An agent's verdict
// with such a name falls back on all that wrote, but a person can be asked again.
func (rs rounds) checkRedo(approval int, req *heddlev1.DecideApprovalRequest) error {
	id, allowed := rs.work.taskID(approval), rs.work.Spec(approval).GetRework()
	switch {
	case len(req.GetRedo()) == 0:
		return nil
	case req.GetVerdict() != heddlev1.Verdict_VERDICT_FAIL:
		return refusal.Invalid("only a rejection sends tasks back")
	case len(req.GetRedo()) > maxRedo:
		return refusal.Invalid("a rejection may name at most %d tasks; name their for_each", maxRedo)
	case rs.tasks[approval].record.GetReworks() >= allowed:
		return refusal.New(refusal.ErrState, "%s has no rework left, so it can send nothing back; "+
			"reject it without naming tasks, and go on with `heddle revise`", id)
	}
	reworkable := rs.reworkable(approval)
	for _, name := range req.GetRedo() {
		if !slices.ContainsFunc(reworkable, func(i int) bool { return rs.names(name, i) }) {
			return refusal.Invalid("%.80q is no agent that %s covers, so nothing was decided", name, id)
		}
	}
	return nil
}

// Decider is the caller as an approval sees them.
func (c Caller) Decider() member.Decider {
	return member.Decider{Name: c.Name, NameFixed: c.NameFixed, CI: c.CI}
}

// Decide records a person's verdict on an approval that is waiting for one.
func (rs *Runs) Decide(now time.Time, caller Caller, req *heddlev1.DecideApprovalRequest) error {
	r := rs.byID[req.GetRun()]
	if r == nil {
		return refusal.New(refusal.ErrState, "run %s has ended, so there is nothing to decide", req.GetRun())
	}
	i, ok := r.work.Graph.Index(req.GetTask())
	if !ok || r.spec(i).GetApproval() == "" {
		return refusal.New(refusal.ErrState, "task %.80q is not an approval; nothing can overrule any other gate",
			req.GetTask())
	}
	if err := member.CheckApprover(r.spec(i).GetApprovers(), caller.Decider()); err != nil {
		return refusal.New(refusal.ErrDenied, "you cannot decide %s: %v", req.GetTask(), err)
	}
	switch t := &r.tasks[i]; {
	case t.decided:
		return errcode.AlreadyEnded.Wrap(refusal.New(refusal.ErrState, "%s has ended", req.GetTask()), r.id())
	case !t.ready || r.record.GetInheritanceSha256() != "":
		return errcode.ApprovalNotReady.Wrap(
			refusal.New(refusal.ErrState, "%s cannot be decided before the work that it covers is done", req.GetTask()),
			r.id())
	}
	if err := r.checkRound(i, req); err != nil {
		return err
	}
	if err := r.rounds().checkRedo(i, req); err != nil {
		return err
	}

	rec := r.recordOf(i)
	rec.Attempts++
	rec.Status.Verdict = req.GetVerdict()
	attempt := &heddlev1.Attempt{
		Id:         rs.leases.newID(),
		Number:     rec.GetAttempts(),
		Round:      r.round(i),
		Head:       r.record.GetStatus().GetHead(),
		StartedAt:  rec.GetAskedAt(),
		FinishedAt: timestamppb.New(now),
		Verdict:    req.GetVerdict(),
		DecidedBy:  caller.Name,
		Comment:    req.GetComment(),
	}
	next := nextStep{state: heddlev1.TaskState_TASK_STATE_SUCCEEDED, reason: "approved by " + caller.Name}
	if req.GetVerdict() == heddlev1.Verdict_VERDICT_PASS {
		r.succeed(i, attempt, "", 0)
	} else {
		attempt.Failure = &heddlev1.Failure{
			Kind: heddlev1.FailureKind_FAILURE_KIND_GATE, Message: "rejected by " + caller.Name,
		}
		if req.GetComment() != "" {
			attempt.Failure.Message += ": " + req.GetComment()
		}
		next = r.rounds().afterFailingVerdict(i, headline(attempt.GetFailure()), req.GetRedo())
	}
	rs.out.put(record.Table_TABLE_ATTEMPTS, record.AttemptKey(r.number(), i,
		attempt.GetNumber()), &record.Attempt{Status: attempt})
	r.moved = movement{i, now}
	r.journal(now, r.withWaits(i, now, &heddlev1.Event{
		Kind:      heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED,
		Task:      req.GetTask(),
		Attempt:   attempt.GetNumber(),
		Round:     attempt.GetRound(),
		TaskState: next.state,
		Actor:     caller.Name,
		Reason:    headline(attempt.GetFailure()),
	}))
	r.proceed(i, now, next)
	return nil
}
