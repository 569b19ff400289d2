package builtin

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

// How long one step goes on asking. Until the model has answered once, nothing is lost
// by giving up, and another producer is the better remedy.
const (
	// paidPatience is for any passing failure after that.
	paidPatience = 10 * time.Minute
	// askedPatience is for a server that says how long to wait.
	askedPatience = time.Minute
	// overloadPatience is for one that only says that it is busy.
	overloadPatience = 20 * time.Second
	// Other failures get maxRetries within retryPeriod.
	maxRetries  = 3
	retryPeriod = 5 * time.Second

	firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second
)

// patience decides whether one step's failed request is made again.
type patience struct {
	// paid says that the model has had a turn, which another producer might have to make again.
	paid   bool
	jitter func(time.Duration) time.Duration

	firstFailure time.Time
	pause        time.Duration
	// asked is the time waited at the server's word, and retries are the other waits.
	asked   time.Duration
	retries int
}

// spread lengthens a wait by up to a quarter, so that the tasks that an overload
// has hit together do not come back together.
func spread(wait time.Duration) time.Duration { return wait + rand.N(wait/4+1) }

func (p *patience) next(e *chat.Error, now time.Time) (wait time.Duration, again bool) {
	if !passes(e) {
		return 0, false
	}
	if p.pause == 0 {
		p.firstFailure = now
	}
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	wait = max(e.RetryAfter, p.jitter(p.pause))
	total := now.Add(wait).Sub(p.firstFailure)
	switch {
	case p.paid:
		return wait, total <= paidPatience
	case e.RetryAfter > 0:
		p.asked += wait
		return wait, p.asked <= askedPatience
	case e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable ||
		e.Status == chat.StatusOverloaded:
		return wait, total-p.asked <= overloadPatience
	}
	p.retries++
	return wait, p.retries <= maxRetries && total-p.asked <= retryPeriod
}

// passes reports whether the same request may succeed later.
func passes(e *chat.Error) bool {
	if e.Fault != chat.Refused {
		return e.Fault == chat.Disconnected
	}
	midStream := e.Status < http.StatusMultipleChoices
	return !e.Unpaid && (midStream || e.Status >= http.StatusInternalServerError ||
		e.Status == http.StatusTooManyRequests || e.Status == http.StatusRequestTimeout)
}
