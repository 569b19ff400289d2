package supervise

import (
	"sync"
	"time"
)

// Deadline is a moment that can be moved while commands run under it. The zero
// value never passes. It is safe for concurrent use.
type Deadline struct {
	mu    sync.Mutex
	at    time.Time
	moved chan struct{}
}

// Set moves the deadline for every command that runs under it.
func (d *Deadline) Set(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at = at
	if d.moved != nil {
		close(d.moved)
		d.moved = nil
	}
}

// Passed reports whether the deadline lies in the past.
func (d *Deadline) Passed() bool {
	left, _ := d.watch()
	return left < 0
}

// watch returns the time left, which is zero only if there is no deadline, and
// a channel that the next Set closes.
func (d *Deadline) watch() (time.Duration, <-chan struct{}) {
	if d == nil {
		return 0, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.moved == nil {
		d.moved = make(chan struct{})
	}
	if d.at.IsZero() {
		return 0, d.moved
	}
	if left := time.Until(d.at); left > 0 {
		return left, d.moved
	}
	return -1, d.moved
}
