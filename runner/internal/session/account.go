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

func (a account) Report(used *heddlev1.Usage, models []*heddlev1.ModelUsage, direct bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.held[a.attempt]; h != nil && used != nil {
		h.usage = &heddlev1.UsageReport{Attempt: a.attempt, Usage: used, Models: models, Calls: h.usage.GetCalls()}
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

func (a account) Counting() *heddlev1.Counting {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.held[a.attempt]; h != nil {
		return h.counting
	}
	return nil
}

// recount is for a limit that is set or removed while an agent runs.
func (s *session) recount(changed *heddlev1.CountingChanged) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.held[changed.GetAttempt()]; h != nil {
		h.counting = changed.GetCounting()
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
	h.usage = &heddlev1.UsageReport{
		Attempt: a.attempt, Usage: h.usage.GetUsage(), Models: h.usage.GetModels(), Calls: h.usage.GetCalls() + 1,
	}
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
