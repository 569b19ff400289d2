package session

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/runner/internal/attempt"
)

// slots hands out the slot that was used last, so that no more supervisors start
// than attempts run side by side.
type slots struct {
	available *semaphore.Weighted
	mu        sync.Mutex
	free      []*attempt.Slot
}

func newSlots(host *attempt.Host, count int) *slots {
	s := &slots{available: semaphore.NewWeighted(int64(count))}
	for number := count - 1; number >= 0; number-- {
		s.free = append(s.free, host.NewSlot(number))
	}
	return s
}

// take returns nil if ctx ends first.
func (s *slots) take(ctx context.Context) *attempt.Slot {
	if s.available.Acquire(ctx, 1) != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return slot
}

func (s *slots) give(slot *attempt.Slot) {
	s.mu.Lock()
	s.free = append(s.free, slot)
	s.mu.Unlock()
	s.available.Release(1)
}

// close needs every slot to be free.
func (s *slots) close() {
	for _, slot := range s.free {
		slot.Close()
	}
}
