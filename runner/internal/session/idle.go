package session

import "time"

// idleTimer tells when the session has held no attempt for a while. Errands do not count, since
// a trigger's looks at its forge never end. Without a limit it does nothing. The session's lock guards it.
type idleTimer struct {
	limit time.Duration
	timer *time.Timer
}

func newIdleTimer(limit time.Duration) idleTimer {
	t := idleTimer{limit: limit, timer: time.NewTimer(limit)}
	if limit == 0 {
		t.timer.Stop()
	}
	return t
}

// note takes the number of attempts that are held now.
func (t idleTimer) note(held int) {
	if held > 0 || t.limit == 0 {
		t.timer.Stop()
		return
	}
	t.timer.Reset(t.limit)
}
