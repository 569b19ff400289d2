package loop

import (
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
)

// Lane carries one runner's commands. Those that are posted while an earlier one
// still waits take their turn with it. So the busier the loop is, the more of a
// runner's slots are freed together, and filled again with one message.
type Lane struct {
	loop    *Loop
	mu      sync.Mutex
	waiting []request
}

// NewLane returns a lane into the loop. The caller bounds what it posts.
func (p *Loop) NewLane() *Lane { return &Lane{loop: p} }

// Post is Loop.Post, but committed may not be nil, and neither function may read
// the store: a busy loop runs a lane's commands while it commits earlier ones.
func (n *Lane) Post(command Command, committed func()) {
	n.mu.Lock()
	n.waiting = append(n.waiting, request{command: command, committed: committed})
	leads := len(n.waiting) == 1
	n.mu.Unlock()
	if !leads {
		return
	}
	var turn []request
	n.loop.post(request{fromLane: true, command: func(l *ledger.Ledger, now time.Time) {
		n.mu.Lock()
		turn, n.waiting = n.waiting, nil
		n.mu.Unlock()
		for _, r := range turn {
			r.command(l, now)
		}
	}, committed: func() {
		for _, r := range turn {
			r.committed()
		}
	}})
}
