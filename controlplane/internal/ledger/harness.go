package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the tasks that the submitter's harness does in place. To the
// rest of the ledger that harness is a runner that is never connected.

const (
	harnessPrefix = "harness/"
	// maxListedInPlace bounds one listing of such tasks.
	maxListedInPlace = 500
)

// InPlace hands tasks to their submitter's harness, and takes them back.
type InPlace struct {
	runs   *Runs
	leases *Leases
	claims *claims
}

// HarnessKey is the runner key of a member's harness.
func HarnessKey(member string) string { return harnessPrefix + member }

func (h *runner) isHarness() bool { return strings.HasPrefix(h.record.GetKey(), harnessPrefix) }

func newHarness(run *record.Run) *runner {
	return &runner{leases: map[string]*lease{}, record: &record.Runner{
		Key: HarnessKey(run.GetOwner()), Member: run.GetOwner(), Hello: &heddlev1.Hello{Name: run.GetStatus().GetOwner()},
	}}
}

// takeable reports whether the harness could take a task now. Until it does, the
// task claims nothing, so a harness that is away holds up only what needs it.
func (r *run) takeable(i int) bool {
	return r.demandOf(i).Harness && r.tasks[i].ready && r.mayLease() &&
		(r.tasks[i].hasTurn() && !r.atMaxParallel() ||
			r.scheduler.Obstacle(i).Kind == heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED)
}

// eachTakeable visits the takeable tasks, longest ready first, while visit returns true.
func (r *run) eachTakeable(visit func(queued) bool) {
	for k, d := range r.work.demands {
		if !d.Harness {
			continue
		}
		c := &r.classes[k]
		r.oldest(c)
		for _, entry := range c.queue {
			if r.tasks[entry.task].readiness == entry.readiness && r.takeable(entry.task) && !visit(entry) {
				return
			}
		}
	}
}

// callHarness journals the first task that can be taken, whenever that is
// another than before. A follower needs no more to know that it is wanted.
func (r *run) callHarness(now time.Time) {
	var first queued
	r.eachTakeable(func(entry queued) bool {
		first = queued{task: entry.task, readiness: entry.readiness}
		return false
	})
	if first != r.offered && first != (queued{}) {
		r.journalWait(first.task, now, heddlev1.WaitKind_WAIT_KIND_HARNESS, r.work.harnessWait(r.id(), first.task))
	}
	r.offered = first
}

// List lists the caller's tasks that have been taken, and those that can be.
func (ip *InPlace) List(caller Caller, runID, taskID string) (tasks []*heddlev1.InPlaceTask) {
	for _, r := range ip.runs.live {
		if r.record.GetOwner() != caller.ID || runID != "" && r.id() != runID {
			continue
		}
		add := func(i int) bool {
			if spec := r.spec(i); len(tasks) < maxListedInPlace && (taskID == "" || spec.GetId() == taskID) {
				held := r.tasks[i].record.GetLease()
				tasks = append(tasks, &heddlev1.InPlaceTask{
					Run:       r.id(),
					Task:      spec.GetId(),
					Role:      spec.GetRole(),
					Gate:      spec.GetGate(),
					Model:     cmp.Or(spec.GetRoute().GetChoice().GetModel(), spec.GetRoute().GetRoleModel()),
					Attempt:   proto.CloneOf(held.GetAttempt()),
					Deadline:  held.GetDeadline(),
					RealPaths: r.demandOf(i).RealPaths,
				})
			}
			return len(tasks) < maxListedInPlace
		}
		r.eachTakeable(func(entry queued) bool { return add(entry.task) })
		for _, held := range r.harness.held() {
			add(held.task)
		}
	}
	return tasks
}

// Take leases a task to the harness of the run's owner.
func (ip *InPlace) Take(now time.Time, caller Caller, req *heddlev1.TakeTaskRequest) (*heddlev1.TakeTaskResponse, error) {
	r := ip.runs.byID[req.GetRun()]
	if r == nil {
		return nil, refusal.New(refusal.ErrState, "run %.40s has ended, so there is nothing to take", req.GetRun())
	}
	if r.record.GetOwner() != caller.ID {
		return nil, refusal.New(refusal.ErrDenied,
			"run %s belongs to %s, and only their harness does its in-place tasks", r.id(), r.harness.name())
	}
	i, ok := r.work.Graph.Index(req.GetTask())
	if !ok {
		return nil, NoTask(r.id(), req.GetTask())
	}
	if held := r.tasks[i].lease; held == nil || !held.host.isHarness() ||
		held.record.GetRequestId() != req.GetRequestId() {
		if err := ip.mayTake(r, i, req); err != nil {
			return nil, refusal.New(refusal.ErrState, "task %s %w", req.GetTask(), err)
		}
		r.scheduler.Start(i)
		held := ip.leases.open(r, i, r.harness, now, func(rec *record.Lease) {
			rec.RequestId, rec.RealPaths = req.GetRequestId(), req.GetRealPaths()
			rec.Deadline = timestamppb.New(now.Add(plan.AsLeased(r.spec(i)).GetTimeout().AsDuration()))
			rec.Attempt.Harness = cmp.Or(req.GetHarness(), "harness")
			rec.Attempt.Folder = req.GetFolder()
		})
		ip.claims.take(held, req.GetMachineId(), now)
		ip.leases.awaitDeadline(held, now)
	}
	held := r.tasks[i].lease
	return &heddlev1.TakeTaskResponse{Lease: held.message(), Deadline: held.record.GetDeadline()}, nil
}

// mayTake's error goes on from the task's name.
func (ip *InPlace) mayTake(r *run, i int, req *heddlev1.TakeTaskRequest) error {
	t, d := &r.tasks[i], r.demandOf(i)
	switch {
	case !d.Harness:
		return errcode.NotInPlace.Wrap(errors.New("is not one for a harness to take"))
	case t.decided:
		return errcode.AlreadyEnded.Wrap(errors.New("has ended"), r.id())
	case t.lease != nil:
		return errcode.TaskTaken.Wrap(errors.New("has been taken already"))
	case len(r.record.GetTakeBack()) > 0:
		return fmt.Errorf("cannot be taken yet: it %s", r.work.takeBackWait(r.record.GetTakeBack()))
	case !r.takeable(i):
		wait := r.work.describeWait(r.id(), i, t.record, r.graphWait(i), Wait{})
		return fmt.Errorf("cannot be taken yet: it %s", wait.Reason)
	case d.Unmet(req.GetFeatures()) != "":
		return fmt.Errorf("cannot be taken on this machine: %s", d.Unmet(req.GetFeatures()))
	case len(req.GetRealPaths()) != len(d.RealPaths):
		return errors.New("claims real paths, and the request did not resolve each")
	}
	if conflict, taken := ip.claims.machine(req.GetMachineId()).held.Conflict(realScope(req.GetRealPaths())); taken {
		return fmt.Errorf("cannot be taken yet: it %s", ip.claims.explain(conflict, "this machine"))
	}
	return nil
}

// taken returns an open lease of the caller's harness.
func (ip *InPlace) taken(caller Caller, attempt string) (*lease, error) {
	switch held := ip.leases.byID[attempt]; {
	case held == nil:
		return nil, refusal.New(refusal.ErrState, "the lease %.40q is not open", attempt)
	case held.host.record.GetKey() != HarnessKey(caller.ID):
		return nil, refusal.New(refusal.ErrDenied, "the lease %s is held by %s, and not by your harness",
			attempt, held.host.name())
	default:
		return held, nil
	}
}

// Taken returns an open lease of the caller's harness again.
func (ip *InPlace) Taken(caller Caller, attempt string) (*heddlev1.GetTakenTaskResponse, error) {
	held, err := ip.taken(caller, attempt)
	if err != nil {
		return nil, err
	}
	return &heddlev1.GetTakenTaskResponse{Lease: held.message(), Folder: held.record.GetAttempt().GetFolder()}, nil
}

// Finish ends a harness's lease with its result, which the ledger then owns.
func (ip *InPlace) Finish(now time.Time, caller Caller, requestID string, report Report) error {
	held, err := ip.taken(caller, report.Result.GetAttempt())
	if err != nil {
		return err
	}
	if held.cancelled() { // It ends at the next Flush.
		return refusal.New(refusal.ErrState, "the lease %s is not open: %s", held.id(), held.record.GetCancelled())
	}
	held.record.RequestId = requestID
	ip.leases.conclude(held, now, report, true)
	return nil
}

// Release takes a lease back from a harness. Even if the lease has ended, the
// holder has now let go of its real paths.
func (ip *InPlace) Release(now time.Time, caller Caller, attempt string) error {
	if ip.leases.byID[attempt] == nil {
		ip.claims.settleLate(HarnessKey(caller.ID), &heddlev1.AttemptResult{Attempt: attempt, HandedBack: true})
		return nil
	}
	held, err := ip.taken(caller, attempt)
	if err == nil {
		ip.leases.takeBack(held, now, "released by "+caller.Name, 0)
	}
	return err
}
