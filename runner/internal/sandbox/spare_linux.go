package sandbox

import (
	"sync"
	"time"
)

// spareLife is how long after it was built a view may serve another attempt. Building one
// takes longer than a short task does, but it knows only the host of that moment.
const spareLife = 5 * time.Second

// spare holds the view of an earlier attempt that left no trace in it.
type spare struct {
	mu     sync.Mutex
	view   *view
	expiry *time.Timer
}

// keep closes the view when its life is over, since it keeps the host's filesystems busy.
func (s *spare) keep(v *view) {
	left := spareLife - time.Since(v.built)
	if left <= 0 {
		v.close()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = v
	s.expiry = time.AfterFunc(left, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.view == v {
			s.view = nil
			v.close()
		}
	})
}

// take returns nil if there is none.
func (s *spare) take() *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.view
	if v != nil {
		s.view = nil
		s.expiry.Stop()
	}
	return v
}
