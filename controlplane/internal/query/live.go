package query

import (
	"maps"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
)

// Live is the unfinished runs and their leases as of the last commit, so that
// finding one does not enter the loop. The loop keeps it up to date.
type Live struct {
	loop *loop.Loop

	mu     sync.RWMutex
	leases map[string]ledger.LiveLease // by attempt id
	runs   map[string]*liveRun         // by id
}

type liveRun struct {
	work    *ledger.Work
	running map[string]int // the task of each attempt
}

// NewLive returns a Live for this loop, which must give it every Output.
func NewLive(itsLoop *loop.Loop) *Live {
	return &Live{loop: itsLoop, leases: map[string]ledger.LiveLease{}, runs: map[string]*liveRun{}}
}

// Apply takes in a committed Output. It must come before anyone else hears of that.
func (v *Live) Apply(output ledger.Output) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, run := range output.Started {
		if v.runs[run.ID] == nil {
			v.runs[run.ID] = &liveRun{running: map[string]int{}}
		}
		v.runs[run.ID].work = run.Work
	}
	for _, lease := range output.Held {
		v.leases[lease.Attempt] = lease
		v.runs[lease.Run].running[lease.Attempt] = lease.Task
	}
	for _, ended := range output.Ended {
		delete(v.leases, ended.Attempt.GetId())
		delete(v.runs[ended.Run].running, ended.Attempt.GetId())
	}
	for _, run := range output.Finished {
		delete(v.runs, run.GetId())
	}
}

// Lease returns a running attempt. That it finds none is only a hint: see OwnLease.
func (v *Live) Lease(attempt string) (ledger.LiveLease, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	lease, found := v.leases[attempt]
	if !found {
		return lease, refusal.New(refusal.ErrState, "attempt %.40q holds no lease", attempt)
	}
	return lease, nil
}

// OwnLease returns a running attempt if this member holds it.
func (v *Live) OwnLease(member, attempt string) (ledger.LiveLease, error) {
	lease, err := v.Lease(attempt)
	if err != nil {
		// This answer makes a runner give up, so it must be true. The loop may have
		// yet to make its first commit, or be that of a leader which has been deposed.
		if err := v.loop.Sync(); err != nil {
			return lease, err
		}
		lease, err = v.Lease(attempt)
	}
	if err == nil && lease.Member != member {
		return lease, refusal.New(refusal.ErrDenied, "attempt %s is leased to another runner", attempt)
	}
	return lease, err
}

// work returns the plan of an unfinished run, or nil.
func (v *Live) work(runID string) *ledger.Work {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if run := v.runs[runID]; run != nil {
		return run.work
	}
	return nil
}

// running lists the tasks of a run that hold leases, in the plan's order.
func (v *Live) running(runID string) (tasks []int) {
	v.mu.RLock()
	if run := v.runs[runID]; run != nil {
		tasks = slices.Collect(maps.Values(run.running))
	}
	v.mu.RUnlock()
	slices.Sort(tasks)
	return tasks
}
