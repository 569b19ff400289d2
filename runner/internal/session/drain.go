package session

import (
	"context"
	"errors"

	"github.com/heddle-run/heddle/internal/base/wake"
)

const finishing = "the runner is finishing its tasks, and will then exit"

var errDrained = errors.New("drained")

// drain takes no more work, and returns once nothing is held or ctx has ended.
// It waits for a controller that is away for as long as the leases stand; after
// that the outbox keeps the results for the next start.
func (s *session) drain(ctx context.Context) {
	s.mu.Lock()
	s.draining = true
	s.setProblem(finishing)
	s.Host.Logger.Info("taking no more work, and exiting once it is done; a second TERM or Ctrl-C stops it", "tasks",
		s.working)
	s.mu.Unlock()

	// A lease that is on its way must be handed back, or it would wait to be called lost.
	patience, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	s.await(patience, func() bool { return s.leasingEnded || s.outgoing == nil })
	s.await(ctx, func() bool { return len(s.held) == 0 || s.working == 0 && s.outOfReach })
}

func (s *session) endLeasing() {
	s.mu.Lock()
	s.leasingEnded = true
	s.mu.Unlock()
	wake.Signal(s.progress)
}
