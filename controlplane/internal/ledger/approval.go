package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// askApproval puts a ready approval to the run's followers, once, and starts its timeout.
func (l *Ledger) askApproval(r *run, i int, now time.Time) {
	rec := r.recordOf(i)
	if rec.GetAskedAt() == nil {
		rec.AskedAt = timestamppb.New(now)
		l.writeTask(r, i, heddlev1.TaskState_TASK_STATE_WAITING)
		l.journalWait(r, i, now, heddlev1.WaitKind_WAIT_KIND_APPROVAL, r.approvalWait(i))
		l.notify(r, now, &record.Notice{Task: r.taskID(i), Question: r.spec(i).GetApproval()})
	}
	asked, limit := rec.GetAskedAt(), r.spec(i).GetTimeout().AsDuration()
	if limit == 0 {
		return
	}
	l.later(r, now.Add(asked.AsTime().Add(limit).Sub(now)), func(r *run, now time.Time) {
		if t := &r.tasks[i]; !t.decided && t.record.GetAskedAt() == asked {
			l.endTask(r, i, now, heddlev1.TaskState_TASK_STATE_FAILED, fmt.Sprintf("nobody decided within %v", limit))
		}
	})
}

func (r *run) approvalWait(i int) string {
	return fmt.Sprintf("waits for `heddle approve %s %s`, or `reject`: %.500s", r.id(), r.taskID(i), r.spec(i).GetApproval())
}

// Decide records a person's verdict on an approval that is waiting for one.
func (l *Ledger) Decide(now time.Time, caller Caller, req *heddlev1.DecideApprovalRequest) error {
	r := l.runsByID[req.GetRun()]
	if r == nil {
		return refuse(ErrRefused, fmt.Sprintf("run %s has ended, so there is nothing to decide", req.GetRun()))
	}
	i, ok := r.work.Graph.Index(req.GetTask())
	if !ok || r.spec(i).GetApproval() == "" {
		return refuse(ErrRefused, fmt.Sprintf("task %.80q is not an approval; nothing can overrule any other gate", req.GetTask()))
	}
	switch t := &r.tasks[i]; {
	case t.decided:
		return refuse(ErrRefused, fmt.Sprintf("%s has ended; `heddle status %s` says how", req.GetTask(), r.id()))
	case !t.ready || r.record.GetInheritanceSha256() != "":
		return refuse(ErrRefused, fmt.Sprintf("%s cannot be decided before the work that it covers is done; `heddle attach %s` shows when", req.GetTask(), r.id()))
	case req.GetAttempt() != t.record.GetAttempts()+1:
		return refuse(ErrRefused, fmt.Sprintf("%s has been decided meanwhile, and now waits in a later round; look at the change again", req.GetTask()))
	}

	rec := r.recordOf(i)
	rec.Attempts++
	rec.Status.Verdict = req.GetVerdict()
	attempt := &heddlev1.Attempt{
		Id: l.config.NewAttemptID(), Number: rec.GetAttempts(), Round: rec.GetEarlierRounds() + 1, Head: r.record.GetStatus().GetHead(),
		StartedAt: rec.GetAskedAt(), FinishedAt: timestamppb.New(now),
		Verdict: req.GetVerdict(), DecidedBy: caller.Name, Comment: req.GetComment(),
	}
	next := sequel{state: heddlev1.TaskState_TASK_STATE_SUCCEEDED, reason: "approved by " + caller.Name}
	if req.GetVerdict() != heddlev1.Verdict_VERDICT_PASS {
		attempt.Failure = &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_GATE, Message: "rejected by " + caller.Name}
		if req.GetComment() != "" {
			attempt.Failure.Message += ": " + req.GetComment()
		}
		next = r.afterFailingVerdict(i, headline(attempt.GetFailure()), nil)
	}
	l.out.put(record.Table_TABLE_ATTEMPTS, record.AttemptKey(r.number(), i, attempt.GetNumber()), &record.Attempt{Status: attempt})
	l.journal(r, now, &heddlev1.Event{
		Kind: heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED, Task: req.GetTask(), Attempt: attempt.GetNumber(), Round: attempt.GetRound(),
		TaskState: next.state, Actor: caller.Name, Reason: headline(attempt.GetFailure()),
	})
	l.carryOn(r, i, now, next)
	return nil
}
