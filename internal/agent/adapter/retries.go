package adapter

import (
	"sync"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The tools retry a failed call for minutes or for ever, and obey a Retry-After
// of any length in silence. These say how much of that is worth a slot.
const (
	// A login may be renewed after the first refusal.
	maxRefusals        = 2
	maxQuotaErrors     = 3
	maxConnectFailures = 4
	maxOtherErrors     = 12

	quotaPatience   = 15 * time.Second
	networkPatience = 30 * time.Second
	// blindPatience is twice the longest pause that a tool makes of its own accord.
	blindPatience = time.Minute
)

// retries follows a tool's failed calls, and stops it when more are of no use.
type retries struct {
	abort func()
	// blind says that the tool tells neither a call's status nor how long it will wait.
	blind bool

	mu    sync.Mutex
	last  providerError
	count int
	timer *time.Timer
	// gaveUp is final. waited says that silence was the reason.
	gaveUp, waited bool
}

// failed notes a call that the tool may try again.
func (r *retries) failed(e providerError) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gaveUp {
		return
	}
	r.stopTimer()
	r.last = e
	r.count++
	limit, patience := r.allowance(e.cause())
	if r.count >= limit || e.cause() == noQuota && e.wait() > quotaPatience {
		r.gaveUp = true
		r.abort()
	} else if patience > 0 {
		var timer *time.Timer
		timer = time.AfterFunc(patience, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.timer == timer {
				r.gaveUp, r.waited = true, true
				r.abort()
			}
		})
		r.timer = timer
	}
}

// allowance returns how many failures in a row end a launch, and how much
// silence after one does.
func (r *retries) allowance(c cause) (int, time.Duration) {
	switch {
	case c == unpaid:
		return 1, 0
	case c == badKey || c == noSuchModel:
		return maxRefusals, networkPatience
	case c == noQuota:
		return maxQuotaErrors, quotaPatience
	case c == unreachable:
		return maxConnectFailures, networkPatience
	case r.blind:
		return maxOtherErrors, blindPatience
	}
	return maxOtherErrors, 0
}

// over notes that the tool has moved on, one way or the other.
func (r *retries) over() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopTimer()
	if !r.gaveUp {
		r.count = 0
	}
}

func (r *retries) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// conclude explains a tool that was stopped among its retries, by whomever.
func (r *retries) conclude(advice remedies, exit Exit) (Trouble, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopTimer()
	if !r.gaveUp && (r.count == 0 || exit.Code >= 0) {
		return Trouble{}, false
	}
	t := advice.explain(r.last)
	if r.waited && r.last.cause() == otherCause {
		t = troublef(heddlev1.FailureKind_FAILURE_KIND_QUOTA, "%s was stopped after %s of silence, "+
			"which is how it obeys a long Retry-After; the provider had said: %s", advice.tool, blindPatience, r.last)
	}
	t.Retrying = true
	return t, true
}
