package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Report is a result whose evidence has been checked: every receipt's bytes
// are durable, and its changeset may land in the task's scope.
type Report struct {
	Result *heddlev1.AttemptResult
	// Changed samples the paths of the changeset. It is nil if that is empty.
	Changed *heddlev1.PathSample
	// Shared has the entries of the workspace's `shared` that it changes, one bit for each. Stale says
	// that some such file was not as the change had found it, when that was examined.
	Shared uint64
	Stale  bool
	// Fetched is set for a fetching task that has succeeded.
	Fetched *Fetched
	// Added is set for one that lists items or plans tasks, and has succeeded.
	Added *Added
}

// Finish takes a runner's result, which the ledger then owns. It reports false
// if that runner no longer holds the lease; such a result lands nothing.
func (ls *Leases) Finish(now time.Time, runnerKey string, report Report) (accepted bool) {
	result := report.Result
	held := ls.heldBy(runnerKey, result.GetAttempt())
	if held == nil {
		ls.claims.settleLate(runnerKey, result)
		ls.tabs.late(now, runnerKey, result)
		return false
	}
	if !result.GetHandedBack() {
		ls.conclude(held, now, report, true)
		return true
	}
	ls.handBack(held, now, result.GetFailure().GetMessage())
	return true
}

// conclude ends an attempt: it releases the lease and its claims, lands the
// change or keeps an agent's as a checkpoint, and ends the task or queues it again.
func (ls *Leases) conclude(held *lease, now time.Time, report Report, reported bool) {
	r, i, result := held.run, held.task, report.Result
	spec, rec := r.spec(i), r.recordOf(i)
	if merges(rec) {
		r.judgeMerge(held, report)
		result = WithWork(result, rec.GetTurn().GetWork())
		report.Result = result
	}
	held.noteHeard(now, result.GetHeard())
	extended := r.extended(i, report)
	stored := held.complete(now, report)
	stored.Reported = reported
	attempt := stored.GetStatus()

	ls.release(held, now, hasLogs(result))
	// Only now, since a producer that the runner found was never counted as load.
	attempt.Producer = cmp.Or(attempt.GetProducer(), result.GetProducer())
	if p := ls.roster.byKey[entryKey(attempt.GetProducer())]; p != nil && keyRefused(attempt, result) {
		ls.fleet.setAside(held.host, p.spec, headline(attempt.GetFailure()), now)
	} else {
		ls.roster.judge(attempt, result.GetRetryAfter().AsDuration(), now)
	}
	r.tasks[i].returns = 0
	r.tasks[i].declinedBy = nil
	r.tasks[i].toldOfWait = false
	r.spend(held, attempt.GetUsage())
	ls.tabs.settle(held, now, result, reported)
	rec.Status.Verdict = attempt.GetVerdict()
	r.noteConversation(i, attempt)

	var changeset string
	if report.Changed != nil {
		changeset = output(result, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET).GetSha256()
	}
	// An attempt that started from the checkpoint and ended with no change has undone it.
	undone := result.GetResumed() && output(result, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET) != nil
	switch {
	case attempt.GetFailure() == nil && spec.GetContestant() != nil:
		r.notePart(i, stored, report)
	case attempt.GetFailure() == nil && r.mustHold(held, report):
		r.hold(i, stored, report.Shared)
	case attempt.GetFailure() == nil:
		r.succeed(i, attempt, changeset, report.Shared)
		if spec.GetDeliver() != nil {
			r.record.Status.Delivered = result.GetDelivered()
		}
	case attempt.GetMerges(): // The checkpoint stays that of the work.
	case rec.GetCheck() != nil:
		rec.Check.Refused = refuses(attempt)
	case isAgent(spec) && (changeset != "" || undone):
		rec.CheckpointSha256 = changeset
	}
	ls.out.put(record.Table_TABLE_ATTEMPTS, record.AttemptKey(r.number(), i, attempt.GetNumber()), stored)

	next := ls.decideNext(held, result, now)
	r.journal(now, held.event(heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED, next.state, headline(attempt.GetFailure())))
	if attempt.GetLanding() != 0 {
		r.journal(now, held.event(heddlev1.EventKind_EVENT_KIND_CHANGE_LANDED, next.state,
			words.Count(report.Changed.GetTotal(), "path")))
	}
	ls.claims.settle(held, now, reported)
	if extended != nil && attempt.GetFailure() == nil && !attempt.GetHeld() {
		r.addSegments(i, extended, now)
	}
	r.proceed(i, now, next)
	r.advanceContests(now)
	if spec.GetFetch() != nil && attempt.GetFailure() == nil {
		r.adopt(report.Fetched, now)
	}
	if !r.work.closes(i) {
		r.enforceBudget(now)
	}
}

// succeed lands an attempt's change, if it has one, and notes what the attempt saw and made.
func (r *run) succeed(i int, attempt *heddlev1.Attempt, changeset string, shared uint64) {
	rec := r.recordOf(i)
	if changeset != "" {
		attempt.Landing = r.land(
			&heddlev1.Landing{Task: r.taskID(i), ChangesetSha256: changeset, Attempt: attempt.GetNumber()})
		rec.Landed = true
		rec.TakenBack = false
		rec.LandedShared = rec.GetLandedShared() || shared != 0
		r.noteShared(shared)
	}
	if merges(rec) {
		rec.Success = successOfMerge(rec.GetTurn(), attempt)
	} else if r.work.IsSnapshot() {
		rec.Success = SuccessOf(attempt)
	}
	if r.work.reworks {
		r.noteProgress(i, attempt)
	}
}

// SuccessOf says which files a successful attempt saw.
func SuccessOf(attempt *heddlev1.Attempt) *record.Success {
	success := &record.Success{Head: attempt.GetHead(), Landing: attempt.GetLanding()}
	if attempt.GetLanding() != 0 {
		success.ChangesetSha256 = changesetOf(attempt)
	}
	return success
}

// complete fills in the lease's attempt from its result, and binds each
// receipt to it.
func (h *lease) complete(now time.Time, report Report) *record.Attempt {
	result := report.Result
	spec := h.run.spec(h.task)
	a := h.record.GetAttempt()
	a.FinishedAt, a.Duration = timestamppb.New(now), result.GetDuration()
	a.Termination = result.GetTermination()
	a.ExitCode = result.ExitCode
	a.Signal = result.GetSignal()
	a.Cleanup = cmp.Or(result.GetCleanup(), heddlev1.Cleanup_CLEANUP_UNCONFIRMED)
	a.Sandbox = result.GetSandbox()
	a.Network = result.GetNetwork()
	if h.host.isHarness() {
		a.Cleanup = heddlev1.Cleanup_CLEANUP_UNSUPERVISED
		a.Sandbox = heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
		a.Network = nil
	}
	a.Changed = report.Changed
	a.Discarded = result.GetDiscarded()
	a.LeftOut = result.GetLeftOut()
	a.Unchanged = result.GetUnchanged()
	a.CommitMessage = result.GetCommitMessage()
	a.Resumed = result.GetResumed()
	a.Continued = result.GetContinued()
	a.NotContinued = result.GetNotContinued()
	a.SecondChance = result.GetSecondChance()
	// What a lost attempt had reported was spent all the same.
	a.Usage = cmp.Or(result.GetUsage(), a.GetUsage())
	a.Routing = routingOf(plan.AsLeased(spec), result.GetRouting())
	a.Votes = result.GetVotes()
	a.Reservations = result.GetReservations()
	a.Failure = judge(spec, report)
	if h.cancelled() {
		a.Failure = cancellation(h.record)
	}
	// A pass counts only from an attempt that succeeded as a whole.
	if spec.GetGate() && !h.record.GetSuperseded() && !h.record.GetLimited() &&
		(a.GetFailure() == nil || result.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL) {
		a.Verdict = result.GetVerdict()
	}

	stored := &record.Attempt{Status: a, RequestId: h.record.GetRequestId(), ModelCalls: h.run.callsToTrace(result)}
	for _, out := range result.GetOutputs() {
		receipt := out.GetReceipt()
		receipt.Run = h.run.id()
		receipt.Task = spec.GetId()
		receipt.Attempt = a.GetId()
		receipt.Runner = a.GetRunner()
		receipt.Head = a.GetHead()
		a.Receipts = append(a.Receipts, receipt)
		if len(out.GetInline()) > 0 {
			if stored.Inline == nil {
				stored.Inline = map[int32][]byte{}
			}
			stored.Inline[int32(receipt.GetKind())] = out.GetInline()
		}
	}
	return stored
}

// routingOf joins what was requested at submission, which no runner can
// rewrite, with what the runner says became of it.
func routingOf(spec *heddlev1.TaskSpec, reported *heddlev1.Routing) *heddlev1.Routing {
	routing := proto.CloneOf(spec.GetRoute().GetRecord())
	if routing == nil {
		return reported
	}
	if later := reported.GetAdjustments(); len(later) > len(routing.GetAdjustments()) {
		routing.Adjustments = append(routing.Adjustments, later[len(routing.GetAdjustments()):]...)
	}
	routing.Resolved = reported.GetResolved()
	routing.Ran = reported.GetRan()
	return routing
}

// judge returns why an attempt failed, or nil. That the runner names no
// failure is not enough: success needs evidence.
func judge(spec *heddlev1.TaskSpec, report Report) *heddlev1.Failure {
	result := report.Result
	lacking := func(what string) *heddlev1.Failure {
		return &heddlev1.Failure{
			Kind: heddlev1.FailureKind_FAILURE_KIND_EVIDENCE, Message: "the runner's result has " + what,
		}
	}
	switch {
	case result.GetFailure().GetMessage() != "":
		return result.GetFailure()
	case result.GetFailure() != nil:
		return lacking("a failure without a message")
	case result.GetTermination() != heddlev1.Termination_TERMINATION_EXITED || result.ExitCode == nil:
		return lacking("no exit status")
	// An agent tool's exit code misleads, so its adapter has weighed that with its stream.
	case !isAgent(spec) && result.GetExitCode() != 0:
		return &heddlev1.Failure{
			Kind: heddlev1.FailureKind_FAILURE_KIND_PROCESS, Message: fmt.Sprintf("exit status %d", result.GetExitCode()),
		}
	case !hasLogs(result):
		return lacking("no receipt for stdout or stderr")
	case isAgent(spec) && output(result, heddlev1.OutputKind_OUTPUT_KIND_ANSWER) == nil:
		return lacking("no answer")
	case plan.IsJudge(spec) && result.GetPick() == 0:
		return lacking("no choice among the candidates")
	case spec.GetFetch() != nil && report.Fetched == nil:
		return lacking("no snapshot")
	case spec.GetDeliver() != nil && result.GetDelivered() == nil:
		return lacking("no word of what was pushed")
	case spec.GetGate() && result.GetVerdict() != heddlev1.Verdict_VERDICT_PASS:
		return &heddlev1.Failure{
			Kind: heddlev1.FailureKind_FAILURE_KIND_GATE, Message: "the gate ended without a passing verdict",
		}
	}
	return nil
}

func hasLogs(result *heddlev1.AttemptResult) bool {
	return output(result, heddlev1.OutputKind_OUTPUT_KIND_STDOUT) != nil &&
		output(result, heddlev1.OutputKind_OUTPUT_KIND_STDERR) != nil
}

func output(result *heddlev1.AttemptResult, kind heddlev1.OutputKind) *heddlev1.ArtifactReceipt {
	outputs := result.GetOutputs()
	if i := slices.IndexFunc(outputs, func(o *heddlev1.Output) bool { return o.GetReceipt().GetKind() == kind }); i >= 0 {
		return outputs[i].GetReceipt()
	}
	return nil
}

const landingsPerLease = 4

// land appends a landing to the run, and gives it its number.
func (r *run) land(landing *heddlev1.Landing) uint32 {
	r.record.Status.Head++
	r.dirty = true
	landing.Number = r.head()
	r.out.put(record.Table_TABLE_LANDINGS, record.LandingKey(r.number(), r.head()), landing)
	r.noteLanding(landing)
	// A new slice, since leases that are under way share the old one.
	r.latestLandings = slices.Concat(r.latestLandings[max(0, len(r.latestLandings)+1-landingsPerLease):],
		[]*heddlev1.Landing{landing})
	return r.head()
}

func (r *run) noteLanding(landing *heddlev1.Landing) {
	if len(r.work.checks) > 0 || len(r.work.growth.makers) > 0 {
		task, _ := r.work.Graph.Index(landing.GetTask())
		r.landedBy = append(r.landedBy, task)
	}
}
