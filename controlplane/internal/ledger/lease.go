package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/tracing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds a lease from its grant to its end without a result: cancelled,
// given up or handed back. dispatch.go chooses who gets one, and result.go ends the others.

const (
	// stopGrace is how long a runner has to confirm a cancellation. It covers
	// the five seconds between TERM and KILL, and saving the checkpoint.
	stopGrace = 20 * time.Second
	// redialGrace is how long a live runner may take to find a restarted controller.
	redialGrace = 6 * time.Second
	// maxReturns keeps a task that every runner hands back from going round forever.
	maxReturns = 10
	// returnPause is how long a task that was handed back sits out.
	returnPause = 200 * time.Millisecond
)

// Leases are the running attempts. Each is counted against its runner, its
// producer and its claims from hold to release, which happens once.
type Leases struct {
	byID  map[string]*lease // by attempt id
	newID func() string

	fleet  *Fleet
	roster *Roster
	claims *claims
	tabs   *tabs
	out    *outbox
	timers *timers
}

// lease is a running attempt. Its id is the fence: once the lease has left the
// ledger, nothing under that id can land.
type lease struct {
	run    *run
	task   int
	host   *runner
	record *record.Lease
	// inherited says that it was granted before this ledger was built.
	inherited bool
	// callsAllowed is how many model calls its agent has been allowed. It is not stored.
	callsAllowed uint64
}

func (h *lease) id() string      { return h.record.GetAttempt().GetId() }
func (h *lease) cancelled() bool { return h.record.GetCancelled() != "" }

// stopping reports that the task will end with this attempt, whatever its result.
func (h *lease) stopping() bool {
	return h.cancelled() && !h.record.GetSuperseded() && !h.record.GetLimited()
}

func (h *lease) event(kind heddlev1.EventKind, state heddlev1.TaskState, reason string) *heddlev1.Event {
	attempt := h.record.GetAttempt()
	return &heddlev1.Event{
		Kind:        kind,
		Task:        h.run.taskID(h.task),
		Attempt:     attempt.GetNumber(),
		Round:       attempt.GetRound(),
		Runner:      attempt.GetRunner(),
		TaskState:   state,
		Termination: attempt.GetTermination(),
		Landing:     attempt.GetLanding(),
		Producer:    attempt.GetProducer(),
		Reason:      reason,
		Merging:     attempt.GetMerges() || attempt.GetHeld(),
		TaskSince:   h.run.tasks[h.task].record.GetBeganAt(),
	}
}

// open starts an attempt. complete adds to its record what depends on the holder.
func (ls *Leases) open(r *run, i int, host *runner, now time.Time, complete func(*record.Lease)) *lease {
	r.noteStart(i, now)
	r.unready(i)
	rec := r.recordOf(i)
	rec.Attempts++
	rec.Lease = &record.Lease{RunnerKey: host.record.GetKey(), Attempt: &heddlev1.Attempt{
		Id:        ls.newID(),
		Number:    rec.GetAttempts(),
		Round:     r.round(i),
		Runner:    host.name(),
		Head:      r.filesFor(i).head,
		StartedAt: timestamppb.New(now),
		Merges:    merges(rec),
	}}
	rec.Lease.Attempt.LogsOrdered = slices.Contains(host.record.GetHello().GetFeatures(), feature.LogOrder)
	complete(rec.GetLease())
	held := ls.hold(r, i, host)
	var note string
	if merges(rec) {
		note = "merges " + r.work.heldChange(rec)
	} else if held.checkpoint() != "" {
		note = "resumes from the change of its last attempt"
	}
	event := r.withWaits(i, now,
		held.event(heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED, heddlev1.TaskState_TASK_STATE_RUNNING, note))
	r.writeTask(i, heddlev1.TaskState_TASK_STATE_RUNNING)
	r.journal(now, event)
	return held
}

// checkpoint is the change that an attempt goes on from. A command always starts from the
// head, though a record of format 1 may have a checkpoint for it.
func (h *lease) checkpoint() string {
	if rec := h.run.tasks[h.task].record; merges(rec) {
		return changesetOf(rec.GetTurn().GetWork().GetStatus())
	}
	if !isAgent(h.run.spec(h.task)) {
		return ""
	}
	return h.run.tasks[h.task].record.GetCheckpointSha256()
}

// conversation is the one that an attempt's agent goes on with.
func (h *lease) conversation() string {
	if rec := h.run.tasks[h.task].record; !merges(rec) && !h.host.isHarness() {
		return rec.GetConversationSha256()
	}
	return ""
}

// noteConversation keeps the one that an attempt has left, if it left one. A task that judges keeps none.
func (r *run) noteConversation(i int, attempt *heddlev1.Attempt) {
	for _, receipt := range attempt.GetReceipts() {
		if receipt.GetKind() == heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION && plan.Converses(r.spec(i)) {
			r.recordOf(i).ConversationSha256 = receipt.GetSha256()
		}
	}
}

// message is what the lease's holder is told.
func (h *lease) message() *heddlev1.Lease {
	r, attempt := h.run, h.record.GetAttempt()
	spec, rec := plan.AsLeased(r.spec(h.task)), r.tasks[h.task].record
	if merges(rec) {
		spec = plan.MergeTask(spec)
	}
	message := &heddlev1.Lease{
		Attempt:          attempt.GetId(),
		Run:              r.id(),
		Owner:            r.record.GetOwner(),
		Task:             withoutEdges(spec),
		Number:           attempt.GetNumber(),
		Round:            attempt.GetRound(),
		Workspace:        r.work.Plan.GetWorkspace(),
		Snapshot:         r.record.GetStatus().GetSnapshot(),
		Head:             attempt.GetHead(),
		LatestLandings:   r.latestLandings,
		CheckpointSha256: h.checkpoint(),
		LastFailure:      rec.GetLastFailure(),
		RealPaths:        h.record.GetRealPaths(),
		Traceparent:      tracing.OfAttempt(r.record.GetStatus(), attempt.GetId()),
	}
	if merges(rec) {
		message.Merge = r.mergeOf(rec.GetTurn())
		return message
	}
	if isAgent(spec) {
		message.Objective = r.work.Plan.GetObjective()
		message.Profile = r.work.Plan.GetProfile()
		message.Budget = r.work.Plan.GetBudget()
		message.Counting = r.obeyed.message()
		message.Messages = messagesFor(rec)
		message.MayAsk = r.answerTimeout(h.task) > 0
	}
	message.ConversationSha256 = h.conversation()
	_, source := r.work.Contestant(h.task)
	message.Offers = r.offersFor(h.task)
	message.Lists = !plan.IsJudge(spec) && slices.ContainsFunc(r.work.Parents(source), r.work.IsGroup)
	if spec.GetPlans() {
		_, depth := r.work.Planner(h.task)
		message.Depth = uint32(depth)
		message.AgentsLeft = r.work.AgentsLeft()
	}
	check, _ := r.work.Repeats(h.task)
	files := r.filesFor(h.task)
	message.CheckOf = check.GetOf()
	message.OverlaySha256 = files.overlay
	if files.run != r.id() {
		message.HeadOf = files.run
	}
	if attempt.GetHead() < r.head() || message.GetHeadOf() != "" {
		message.LatestLandings = nil
	}
	if moved := rec.GetFallbacks(); moved > 0 {
		message.FallbackModel = spec.GetFallback()[moved-1]
	}
	return message
}

// withoutEdges leaves out the lists that grow with the plan. The copy shares
// its other fields with spec, which nobody changes.
func withoutEdges(spec *heddlev1.TaskSpec) *heddlev1.TaskSpec {
	if len(spec.GetNeeds())+len(spec.GetAfter()) == 0 {
		return spec
	}
	bare := shallowCopy(spec)
	bare.Needs, bare.After = nil, nil
	return bare
}

// hold enters the lease that is in a task's record.
func (ls *Leases) hold(r *run, i int, host *runner) *lease {
	held := &lease{run: r, task: i, host: host, record: r.tasks[i].record.GetLease()}
	r.tasks[i].lease = held
	ls.byID[held.id()] = held
	ls.roster.countLoad(held, 1)
	ls.fleet.change(host, func() { host.leases[held.id()] = held })
	ls.out.held = append(ls.out.held, held.describe())
	return held
}

func (ls *Leases) release(held *lease, now time.Time, hasLogs bool) {
	held.run.noteLetGo(held.task, now)
	t := &held.run.tasks[held.task]
	t.lease, t.record.Lease = nil, nil
	delete(ls.byID, held.id())
	ls.roster.countLoad(held, -1)
	ls.fleet.change(held.host, func() { delete(held.host.leases, held.id()) })
	ls.out.ended = append(ls.out.ended, EndedAttempt{
		Run: held.run.id(), Task: held.run.taskID(held.task), Attempt: held.record.GetAttempt(), HasLogs: hasLogs,
	})
}

// cancel fences the landing at once. The attempt itself ends when its
// processes are reported gone, or when no such report can be expected.
//
// It never ends the attempt itself. The end of one attempt may cancel others, so
// that would end attempts inside each other. Only a command or a timer ends one.
func (ls *Leases) cancel(held *lease, now time.Time, reason string, superseded bool) {
	held.record.Cancelled = reason
	held.record.Superseded = superseded
	held.record.Limited = false
	held.run.writeTask(held.task, heddlev1.TaskState_TASK_STATE_RUNNING)
	ls.awaitStop(held, now)
	host := held.host
	if host.connected() {
		stop := &heddlev1.StopAttempt{Attempt: held.id()}
		ls.out.send(host.stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Stop{Stop: stop}})
		return
	}
	// This is due at the next Flush, unless the runner has had no chance to connect.
	// Then its processes would be left running, and a laptop's controller would be
	// gone before it could be told.
	due := now
	if host.expectedBy.After(now) {
		due = host.expectedBy
	}
	ls.timers.add(due, func(now time.Time) {
		if ls.byID[held.id()] != nil && !host.connected() {
			ls.giveUp(held, now, held.record.GetCancelled())
		}
	})
}

func (ls *Leases) awaitStop(held *lease, now time.Time) {
	id := held.id()
	ls.timers.add(now.Add(stopGrace), func(now time.Time) {
		if held := ls.byID[id]; held != nil {
			ls.giveUp(held, now, held.record.GetCancelled())
		}
	})
}

// giveUp ends an attempt without its runner's word.
func (ls *Leases) giveUp(held *lease, now time.Time, reason string) {
	termination := heddlev1.Termination_TERMINATION_LOST
	if held.cancelled() {
		termination = heddlev1.Termination_TERMINATION_CANCELLED
	}
	ls.conclude(held, now, Report{Result: &heddlev1.AttemptResult{
		Termination: termination,
		Cleanup:     heddlev1.Cleanup_CLEANUP_UNCONFIRMED,
		Failure:     &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_HOST, Message: reason},
	}}, false)
}

// handBack takes back a lease that its runner could not start.
func (ls *Leases) handBack(held *lease, now time.Time, reason string) {
	r, host := held.run, held.host
	t, c := &r.tasks[held.task], &r.classes[r.classOf(held.task)]
	// A runner that has said what is wrong with it gets no more leases, so only
	// the returns of one that claims to be well could go on forever.
	if host.problem() == "" {
		if slices.Contains(t.declinedBy, host) {
			t.returns++
		} else {
			t.declinedBy = append(t.declinedBy, host)
		}
	}
	// An answer with a problem is being asked again already, and the class would
	// never learn that the runner has become able if that question were forgotten.
	if c.resolved[host.stream].problem() == "" {
		delete(c.resolved, host.stream)
	}
	ls.takeBack(held, now, reason, returnPause)
}

// takeBack ends a lease that never started. It leaves no attempt on record and
// spends no retry.
func (ls *Leases) takeBack(held *lease, now time.Time, reason string, pause time.Duration) {
	r, i := held.run, held.task
	t := &r.tasks[i]
	ls.release(held, now, true)
	ls.claims.drop(held.id())
	r.spend(held, nil)
	ls.tabs.close(held.id())
	t.record.Attempts--
	r.journal(now, held.event(heddlev1.EventKind_EVENT_KIND_LEASE_RETURNED, heddlev1.TaskState_TASK_STATE_WAITING,
		reason))
	switch {
	case held.record.GetSuperseded():
		r.proceed(i, now, nextStep{superseded: true})
	case held.stopping():
		r.endTask(i, now, heddlev1.TaskState_TASK_STATE_CANCELLED, held.record.GetCancelled())
	case t.returns >= maxReturns:
		r.endTask(i, now, heddlev1.TaskState_TASK_STATE_FAILED,
			fmt.Sprintf("handed back %d times without starting, last by %s: %s",
				int(t.returns)+len(t.declinedBy), held.host.name(), reason))
	default:
		r.requeue(i, now, tryAgain(pause))
	}
}

func (ls *Leases) awaitDeadline(held *lease, now time.Time) {
	id := held.id()
	ls.timers.add(monotonic(held.record.GetDeadline().AsTime(), now), func(now time.Time) {
		if held := ls.byID[id]; held != nil {
			limit := plan.AsLeased(held.run.spec(held.task)).GetTimeout().AsDuration()
			ls.conclude(held, now, Report{Result: &heddlev1.AttemptResult{
				Termination: heddlev1.Termination_TERMINATION_TIMED_OUT,
				Failure: &heddlev1.Failure{
					Kind:    heddlev1.FailureKind_FAILURE_KIND_PROCESS,
					Message: fmt.Sprintf("timed out: it was taken, and not finished within %v", limit),
				},
			}}, false)
		}
	})
}
