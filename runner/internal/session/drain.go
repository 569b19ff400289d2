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
func (d *session) drain(ctx context.Context) {
	d.mu.Lock()
	d.draining = true
	d.setProblem(finishing)
	d.Host.Logger.Info("taking no more work, and exiting once it is done; a second TERM or Ctrl-C stops it", "tasks", d.working)
	d.mu.Unlock()

	// A lease that is on its way must be handed back, or it would wait to be called lost.
	patience, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	d.await(patience, func() bool { return d.leasingEnded || d.outgoing == nil })
	d.await(ctx, func() bool { return len(d.held) == 0 || d.working == 0 && d.outOfReach })
}

func (d *session) endLeasing() {
	d.mu.Lock()
	d.leasingEnded = true
	d.mu.Unlock()
	wake.Signal(d.progress)
}
