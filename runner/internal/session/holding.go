package session

import (
	"context"

	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// holding is an attempt between its lease and the answer to its result.
type holding struct {
	stop context.CancelCauseFunc
	// result is set once it may be sent.
	result *heddlev1.AttemptResult
	// usage is the latest report of a running agent.
	usage *heddlev1.UsageReport
}

// accept registers a lease before it returns, so that the next Hello lists it.
func (d *session) accept(lease *heddlev1.Lease) {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := lease.GetAttempt()
	if d.held[id] != nil || d.finished.has(id) {
		return
	}
	ctx, stop := context.WithCancelCause(context.Background())
	if d.leaving {
		stop(fault.Interrupted(shuttingDown))
	}
	d.held[id] = &holding{stop: stop}
	d.working++
	d.goroutines.Go(func() {
		result := d.carryOut(ctx, lease)
		stop(nil)
		d.mu.Lock()
		d.working--
		d.mu.Unlock()
		wake.Signal(d.progress)
		d.deliver(result)
	})
}

// carryOut has freed its slot when it returns, since the result will bring the
// next lease.
func (d *session) carryOut(ctx context.Context, lease *heddlev1.Lease) *heddlev1.AttemptResult {
	slot := d.slots.take(ctx)
	if slot == nil {
		return d.Host.Decline(lease, context.Cause(ctx))
	}
	defer d.slots.give(slot)
	if problem := d.checkHealth(); problem != "" {
		return d.Host.Decline(lease, fault.Interrupted(problem))
	}
	log := d.Host.Logger
	log.Debug("task started", "run", lease.GetRun(), "task", lease.GetTask().GetId(), "attempt", lease.GetNumber())
	result := d.Host.Run(ctx, slot, lease, func(used *heddlev1.Usage) { d.reportUsage(lease.GetAttempt(), used) })
	log.Debug("task ended", "run", lease.GetRun(), "task", lease.GetTask().GetId(), "termination", result.GetTermination())
	if result.GetFailure() != nil {
		d.checkHealth() // The controller should hear of a full disk before it leases again.
	}
	return result
}

func (d *session) reportUsage(id string, used *heddlev1.Usage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.held[id]; h != nil && used != nil {
		h.usage = &heddlev1.UsageReport{Attempt: id, Usage: used}
		d.outgoing.pushUsage(h.usage)
	}
}

func (d *session) deliver(result *heddlev1.AttemptResult) {
	result, err := d.Host.Uploader().Upload(d.online, result)
	if err != nil {
		return // The runner is leaving, and the outbox keeps it.
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.held[result.GetAttempt()]; h != nil {
		h.result = result
		d.outgoing.push(resultMessage(result))
	}
}

func resultMessage(result *heddlev1.AttemptResult) *heddlev1.AttachRequest {
	return &heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: result}}
}

func (d *session) acknowledged(id string) {
	d.mu.Lock()
	h := d.held[id]
	sent := h != nil && h.result != nil
	if sent {
		delete(d.held, id)
		d.finished.add(id)
	}
	d.mu.Unlock()
	if sent {
		d.Host.Forget(id)
		wake.Signal(d.progress)
	}
}

func (d *session) cancel(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.held[id]; h != nil {
		h.stop(fault.ErrCancelled)
	}
}

func (d *session) stopAll(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.held {
		h.stop(cause)
	}
}

// recentSize is far more attempts than can pass while one message is delayed.
const recentSize = 4096

// recent holds at least the last recentSize ids that were added.
type recent struct{ newer, older map[string]bool }

func (r *recent) has(id string) bool { return r.newer[id] || r.older[id] }

func (r *recent) add(id string) {
	if r.newer == nil || len(r.newer) == recentSize {
		r.newer, r.older = map[string]bool{}, r.newer
	}
	r.newer[id] = true
}
