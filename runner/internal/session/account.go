package session

import (
	"context"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// account is the agent.Account of an attempt. Its latest report is sent again on every new stream.
type account struct {
	*session
	attempt string
}

func (a account) Report(used *heddlev1.Usage, direct bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.held[a.attempt]; h != nil && used != nil {
		h.usage = &heddlev1.UsageReport{Attempt: a.attempt, Usage: used, Calls: h.usage.GetCalls()}
		if direct && h.usage.GetCalls() > 0 {
			h.usage.Calls++ // The next call is as good as asked for.
		}
		a.outgoing.pushUsage(h.usage)
	}
}

func (a account) Allow(ctx context.Context) error {
	allowed := a.ask()
	if allowed == nil {
		return fault.ErrCancelled
	}
	select {
	case <-allowed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ask returns nil if the attempt is over.
func (a account) ask() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.held[a.attempt]
	if h == nil {
		return nil
	}
	h.usage = &heddlev1.UsageReport{Attempt: a.attempt, Usage: h.usage.GetUsage(), Calls: h.usage.GetCalls() + 1}
	allowed := make(chan struct{})
	h.waiting[h.usage.GetCalls()] = allowed
	a.outgoing.pushUsage(h.usage)
	return allowed
}

// allow lets the calls begin that had asked by the time of the report that is answered.
func (s *session) allow(answer *heddlev1.CallAllowed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.held[answer.GetAttempt()]
	if h == nil {
		return
	}
	for number, allowed := range h.waiting {
		if number <= answer.GetCalls() {
			close(allowed)
			delete(h.waiting, number)
		}
	}
}
