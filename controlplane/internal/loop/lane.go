package loop

import (
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
)

// Lane carries one runner's commands. Those that come while an earlier one still
// waits run together with it. So the busier the loop is, the more of a runner's
// slots are freed together, and filled again with one message.
type Lane struct {
	loop    *Loop
	mu      sync.Mutex
	waiting []request
}

// NewLane returns a lane into the loop. The caller bounds what it queues.
func (p *Loop) NewLane() *Lane { return &Lane{loop: p} }

// Enqueue is Loop.Enqueue, but committed may not be nil.
func (n *Lane) Enqueue(command Command, committed func()) {
	n.mu.Lock()
	n.waiting = append(n.waiting, request{command: command, committed: committed})
	first := len(n.waiting) == 1
	n.mu.Unlock()
	if !first {
		return
	}
	var batch []request
	run := func(l *ledger.Ledger, now time.Time) {
		n.mu.Lock()
		batch = n.waiting
		n.waiting = nil
		n.mu.Unlock()
		for _, r := range batch {
			r.command(l, now)
		}
	}
	n.loop.Enqueue(run, func() {
		for _, r := range batch {
			r.committed()
		}
	})
}
