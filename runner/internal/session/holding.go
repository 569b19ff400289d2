package session

import (
	"context"

	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/attempt"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// holding is an attempt between its lease and the answer to its result.
type holding struct {
	stop context.CancelCauseFunc
	// result is set once it may be sent.
	result *heddlev1.AttemptResult
	// usage is the latest report of a running agent.
	usage    *heddlev1.UsageReport
	counting *heddlev1.Counting
	// waiting has the model calls that the controller has yet to allow, by their numbers.
	waiting map[uint64]chan struct{}
	// inbox is nil for an attempt from before the runner's start. heard is its latest report.
	inbox *attempt.Inbox
	heard *heddlev1.AttachRequest
}

// accept registers a lease before it returns, so that the next Hello lists it.
func (s *session) accept(lease *heddlev1.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := lease.GetAttempt()
	if s.held[id] != nil || s.finished.Contains(id) {
		return
	}
	ctx, stop := context.WithCancelCause(context.Background())
	if s.leaving {
		stop(fault.Interrupted(shuttingDown))
	}
	inbox := attempt.NewInbox(lease.GetMessages(), func(number uint32) { s.reportHeard(id, number) })
	s.held[id] = &holding{stop: stop, inbox: inbox, counting: lease.GetCounting(), waiting: map[uint64]chan struct{}{}}
	s.idle.note(len(s.held))
	s.working++
	s.goroutines.Go(func() {
		result := s.carryOut(ctx, lease, inbox)
		stop(nil)
		s.mu.Lock()
		s.working--
		s.mu.Unlock()
		wake.Signal(s.progress)
		s.deliver(result)
	})
}

// carryOut has freed its slot when it returns, since the result will bring the
// next lease.
func (s *session) carryOut(ctx context.Context, lease *heddlev1.Lease, inbox *attempt.Inbox) *heddlev1.AttemptResult {
	slot := s.slots.take(ctx)
	if slot == nil {
		return s.Host.Decline(lease, context.Cause(ctx))
	}
	defer s.slots.give(slot)
	if problem := s.checkHealth(); problem != "" {
		return s.Host.Decline(lease, fault.Interrupted(problem))
	}
	log := s.Host.Logger
	log.Debug("task started", "run", lease.GetRun(), "task", lease.GetTask().GetId(), "attempt", lease.GetNumber())
	result := s.Host.Run(ctx, slot, lease, account{s, lease.GetAttempt()}, inbox)
	log.Debug("task ended", "run", lease.GetRun(), "task", lease.GetTask().GetId(), "termination", result.GetTermination())
	if result.GetFailure() != nil {
		s.checkHealth() // The controller should hear of a full disk before it leases again.
	}
	return result
}

func (s *session) deliver(result *heddlev1.AttemptResult) {
	result, err := s.Host.Uploader().Upload(s.online, result)
	if err != nil {
		return // The runner is leaving, and the outbox keeps it.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.held[result.GetAttempt()]; h != nil {
		h.result = result
		s.outgoing.push(resultMessage(result))
	}
}

func resultMessage(result *heddlev1.AttemptResult) *heddlev1.AttachRequest {
	return &heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: result}}
}

func (s *session) acknowledged(id string) {
	s.mu.Lock()
	h := s.held[id]
	sent := h != nil && h.result != nil
	if sent {
		delete(s.held, id)
		s.idle.note(len(s.held))
		s.finished.Add(id, struct{}{})
	}
	s.mu.Unlock()
	if sent {
		s.Host.Forget(id)
		wake.Signal(s.progress)
	}
}

func (s *session) cancel(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.held[id]; h != nil {
		h.stop(fault.ErrCancelled)
	}
}

func (s *session) stopAll(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.held {
		h.stop(cause)
	}
}
