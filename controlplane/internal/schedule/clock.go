package schedule

import (
	"time"
)

// QueueClock measures queue_timeout for a class. It runs only while the class is
// stranded, that is, while no connected runner could take its tasks given a slot.
// The zero value stands still at zero.
type QueueClock struct {
	stranded bool
	since    time.Time
	before   time.Duration
}

// Stranded reports whether the clock runs.
func (c QueueClock) Stranded() bool { return c.stranded }

// Read returns how long the class has been stranded in all.
func (c QueueClock) Read(now time.Time) time.Duration {
	if c.stranded {
		return c.before + now.Sub(c.since)
	}
	return c.before
}

// Set returns the clock started or stopped.
func (c QueueClock) Set(stranded bool, now time.Time) QueueClock {
	return QueueClock{stranded: stranded, since: now, before: c.Read(now)}
}

// Left returns how much longer a task may be stranded that became ready when the clock read readyAt.
func (c QueueClock) Left(readyAt, limit time.Duration, now time.Time) time.Duration {
	return readyAt + limit - c.Read(now)
}
