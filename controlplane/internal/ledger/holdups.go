package ledger

import (
	"slices"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxHoldups bounds the waits in one event. Without it, a cause that came and went with each
// task would make the journal grow with the square of their number.
const maxHoldups = 16

// holdups is the history of what has kept a group of tasks, oldest first. Its latest half is
// exact. Of what came before, it keeps the longest stretches.
type holdups []holdup

type holdup struct {
	since time.Time
	// kind is unspecified while nothing keeps them.
	kind heddlev1.WaitKind
}

// set notes what keeps them from now on.
func (h *holdups) set(now time.Time, kind heddlev1.WaitKind) {
	if n := len(*h); n > 0 && !(*h)[n-1].since.Before(now) {
		*h = (*h)[:n-1]
	}
	if h.at(now) == kind {
		return
	}
	*h = append(*h, holdup{now, kind})
	if len(*h) <= maxHoldups {
		return
	}
	length := func(n int) time.Duration { return (*h)[n+1].since.Sub((*h)[n].since) }
	shortest := 0
	for n := range maxHoldups / 2 {
		if length(n) < length(shortest) {
			shortest = n
		}
	}
	*h = slices.CompactFunc(slices.Delete(*h, shortest, shortest+1), func(a, b holdup) bool { return a.kind == b.kind })
}

// at returns what kept them at a time.
func (h holdups) at(t time.Time) heddlev1.WaitKind {
	for _, entry := range slices.Backward(h) {
		if !entry.since.After(t) {
			return entry.kind
		}
	}
	return heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED
}

// appendTimes appends those at which it has changed.
func (h holdups) appendTimes(times []time.Time) []time.Time {
	for _, entry := range h {
		times = append(times, entry.since)
	}
	return times
}
