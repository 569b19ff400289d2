package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	firstBackoff = time.Second
	maxBackoff   = time.Minute

	// A provider that does not say when to come back is asked again at growing intervals.
	firstQuotaPause = 30 * time.Second
	maxQuotaPause   = 15 * time.Minute
	// maxQuotaWait outlasts the usual five-hour window, and still ends within a night.
	maxQuotaWait = 6 * time.Hour
)

// nextStep is what follows an attempt.
type nextStep struct {
	state  heddlev1.TaskState
	reason string
	// For a task that waits again: for how long, and what for.
	pause time.Duration
	wait  heddlev1.WaitKind
	// rework are the agents that a gate sends back to work.
	rework []int
	// superseded says that the task has a new round to run.
	superseded bool
}

func tryAgain(pause time.Duration) nextStep {
	return nextStep{state: heddlev1.TaskState_TASK_STATE_WAITING, pause: pause, wait: heddlev1.WaitKind_WAIT_KIND_BACKOFF}
}

func failure(reason string) nextStep {
	return nextStep{state: heddlev1.TaskState_TASK_STATE_FAILED, reason: reason}
}

func headline(f *heddlev1.Failure) string { return words.Reason(f.GetMessage()) }

// decideNext decides what follows an attempt, and notes in the task's record
// what the next one must know.
func (ls *Leases) decideNext(held *lease, result *heddlev1.AttemptResult, now time.Time) nextStep {
	r, i, attempt := held.run, held.task, held.record.GetAttempt()
	spec, rec, failed := r.spec(i), r.recordOf(i), attempt.GetFailure()
	if next, decided := r.afterTurn(held); decided {
		return next
	}
	switch {
	case held.record.GetSuperseded():
		return nextStep{state: heddlev1.TaskState_TASK_STATE_WAITING, superseded: true}
	case held.record.GetLimited():
		return r.afterLimit(held, now)
	case held.cancelled():
	case failed == nil:
		rec.Findings = nil // They have been dealt with.
	case r.asks(held, result):
		return r.afterQuestion(i, result.GetQuestion())
	case attempt.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL:
		rec.LastFailure = failed.GetMessage()
		return r.rounds().afterFailingVerdict(i, headline(failed), result.GetRework())
	case failed.GetKind() == heddlev1.FailureKind_FAILURE_KIND_REFUSED:
		return failure(headline(failed))
	case keyRefused(attempt, result) && ls.passToAnotherKey(held):
		return tryAgain(0)
	case passToAnotherProducer(held):
		next := tryAgain(0)
		next.wait = heddlev1.WaitKind_WAIT_KIND_PRODUCER
		next.reason = fmt.Sprintf("moves on from producer %s: %s", attempt.GetProducer(), headline(failed))
		return next
	case keyRefused(attempt, result):
		return failure(headline(failed)) // A retry would meet the same answer.
	case isAgent(spec) && failed.GetKind() == heddlev1.FailureKind_FAILURE_KIND_QUOTA:
		return afterQuota(spec, rec, headline(failed), result.GetRetryAfter().AsDuration(), now)
	case spec.GetTool() != "" && failed.GetKind() == heddlev1.FailureKind_FAILURE_KIND_TOOL:
		return ls.afterToolFailure(held, headline(failed), now)
	}
	if failed != nil {
		rec.Failures++
		rec.LastFailure = failed.GetMessage()
		rec.LastRunner = held.host.record.GetKey()
		rec.OutOfQuotaSince, rec.QuotaWaits = nil, 0
	}
	state := nextState(spec, attempt, rec.GetFailures(), held.cancelled())
	if state != heddlev1.TaskState_TASK_STATE_WAITING {
		return nextStep{state: state, reason: headline(failed)}
	}
	return tryAgain(backoff(rec.GetFailures()))
}

// proceed does what a nextStep says to a task that holds no lease.
func (r *run) proceed(i int, now time.Time, next nextStep) {
	switch {
	case next.rework != nil:
		r.rework(i, next.rework, now)
	case next.superseded:
		const reason = "what it builds on is being reworked"
		r.startRound(i, now, reason)
		// What it needs may have failed while it was being stopped.
		r.reschedule(now, reason)
	case next.state == heddlev1.TaskState_TASK_STATE_WAITING:
		r.requeue(i, now, next)
	default:
		r.endTask(i, now, next.state, next.reason)
	}
}

// afterQuota moves a task to its next fallback model, or else lets it wait. No
// retry is spent, since the task has done nothing wrong.
func afterQuota(
	spec *heddlev1.TaskSpec, rec *record.Task, cause string, retryAfter time.Duration, now time.Time,
) nextStep {
	next := nextStep{state: heddlev1.TaskState_TASK_STATE_WAITING, wait: heddlev1.WaitKind_WAIT_KIND_QUOTA}
	if moved := int(rec.GetFallbacks()); moved < len(spec.GetFallback()) {
		rec.Fallbacks++
		next.reason = fmt.Sprintf("moves to its fallback %s: %s", spec.GetFallback()[moved], cause)
		return next
	}
	rec.OutOfQuotaSince = cmp.Or(rec.GetOutOfQuotaSince(), timestamppb.New(now))
	left := rec.GetOutOfQuotaSince().AsTime().Add(maxQuotaWait).Sub(now)
	if left <= 0 {
		return failure(fmt.Sprintf("waited %v for a quota; give it a `fallback` model, or retry later: %s",
			maxQuotaWait, cause))
	}
	next.pause = min(maxQuotaPause, firstQuotaPause<<min(rec.GetQuotaWaits(), 16))
	if retryAfter > 0 {
		// Rising with each wait, so that a provider that always says "one second" is not asked all night.
		next.pause = max(retryAfter, min(next.pause, time.Second<<min(rec.GetQuotaWaits(), 16)))
	}
	next.pause = min(next.pause, left)
	rec.QuotaWaits++
	rec.Fallbacks = 0
	next.reason = fmt.Sprintf("waits for a quota until %s: %s", now.Add(next.pause).UTC().Format(time.RFC3339), cause)
	return next
}

// afterToolFailure withdraws the tool on that runner for a while, and lets the
// task move on to another without spending a retry.
func (ls *Leases) afterToolFailure(held *lease, cause string, now time.Time) nextStep {
	r, host := held.run, held.host
	tool, rec := r.spec(held.task).GetTool(), r.recordOf(held.task)
	ls.fleet.withdraw(host, tool, cause, now)
	if !hasRefused(host, rec) {
		rec.RefusedBy = append(rec.RefusedBy, host.record.GetKey())
	}
	if len(ls.untried(r, held.task)) > 0 {
		return tryAgain(0)
	}
	if len(rec.GetRefusedBy()) > 1 {
		cause = fmt.Sprintf("%s cannot work on any of %d runners; on %s: %s",
			tool, len(rec.GetRefusedBy()), host.name(), cause)
	}
	return failure(cause)
}

func hasRefused(host *runner, rec *record.Task) bool {
	return slices.Contains(rec.GetRefusedBy(), host.record.GetKey())
}

// untried lists the runners that a task can move on to. A withdrawal passes by itself. Any other
// obstacle may last, and the task would meanwhile keep going back to a runner that has refused it.
func (ls *Leases) untried(r *run, i int) []*runner {
	k := r.classOf(i)
	return slices.DeleteFunc(slices.Clone(ls.fleet.online), func(host *runner) bool {
		return hasRefused(host, r.tasks[i].record) || !r.fits(k, host) || r.lastingObstacle(k, host) != ""
	})
}

// nextState returns a task's state after an attempt. WAITING means a retry.
func nextState(spec *heddlev1.TaskSpec, attempt *heddlev1.Attempt, failures uint32, cancelled bool) heddlev1.TaskState {
	retries := spec.GetMaxRetries()
	if spec.MaxRetries == nil && isAgent(spec) && attempt.GetTermination() == heddlev1.Termination_TERMINATION_LOST {
		retries = 1
	}
	switch {
	case cancelled:
		return heddlev1.TaskState_TASK_STATE_CANCELLED
	case attempt.GetFailure() == nil:
		return heddlev1.TaskState_TASK_STATE_SUCCEEDED
	// A failing verdict is an answer; asking again until it passes would defeat the gate.
	case attempt.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL || failures > retries:
		return heddlev1.TaskState_TASK_STATE_FAILED
	}
	return heddlev1.TaskState_TASK_STATE_WAITING
}

func backoff(failures uint32) time.Duration {
	return min(maxBackoff, firstBackoff<<min(failures-1, 16))
}

// passToAnotherKey notes the runner whose key a producer has refused, and reports whether the task
// moves on without spending a retry: another runner serves that producer, and has not been tried.
func (ls *Leases) passToAnotherKey(held *lease) bool {
	r, attempt := held.run, held.record.GetAttempt()
	rec := r.recordOf(held.task)
	p := ls.roster.byKey[entryKey(attempt.GetProducer())]
	if p == nil || hasRefused(held.host, rec) || plan.StartsOnce(r.spec(held.task)) && attempt.GetUsage() != nil {
		return false
	}
	rec.RefusedBy = append(rec.RefusedBy, held.host.record.GetKey())
	rec.LastRunner = held.host.record.GetKey()
	return slices.ContainsFunc(ls.untried(r, held.task), func(other *runner) bool { return other.serves(p.spec) })
}

// passToAnotherProducer notes the producer of a failed attempt, and reports
// whether the task moves on without spending a retry: the fault was that
// producer's, and there is one that the task has not tried.
func passToAnotherProducer(held *lease) bool {
	r, attempt := held.run, held.record.GetAttempt()
	spec := r.spec(held.task)
	rec := r.recordOf(held.task)
	c := &r.classes[r.classOf(held.task)]
	name := attempt.GetProducer()
	if name == "" || !r.demandOf(held.task).Draw.Wanted {
		return false
	}
	triedBefore := slices.Contains(rec.GetFailedProducers(), name)
	rec.FailedProducers = append(slices.DeleteFunc(rec.FailedProducers, func(other string) bool {
		return other == name
	}), name)
	neverTwice := plan.StartsOnce(spec) && attempt.GetFailure().GetKind() != heddlev1.FailureKind_FAILURE_KIND_QUOTA
	return producerFailed(attempt) && !triedBefore && !neverTwice &&
		slices.ContainsFunc(servedBy(c.able, c.producers), func(p *heddlev1.Producer) bool {
			return !slices.Contains(rec.GetFailedProducers(), p.GetName())
		})
}
