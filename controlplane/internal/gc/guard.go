// Package gc owns what may be thrown away: which runs are due, which blobs the
// records name, and which others somebody is counting on.
package gc

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/base/digest"
)

// Set is a set of blobs.
type Set map[digest.Digest]struct{}

// Guard keeps a sweep from taking what is about to be used. It knows only of
// its own lifetime: the ledger says whether promises from before may be open.
//
// A blob is safe if a record named it when the sweep read that record, if it
// was promised, or if it was touched since the sweep began. Whoever touches a
// blob in order to name it does both between Enter and leave, so a sweep sees
// either the touch or the record.
type Guard struct {
	// exclusive is held by one sweep or backup at a time.
	exclusive *semaphore.Weighted

	mu       sync.Mutex
	entered  *sync.WaitGroup
	promises map[string]*promise // by holder
	sweep    *Sweep
}

type promise struct {
	blobs Set
	until time.Time
}

// NewGuard returns a Guard that has promised nothing.
func NewGuard() *Guard {
	return &Guard{exclusive: semaphore.NewWeighted(1), entered: &sync.WaitGroup{}, promises: map[string]*promise{}}
}

// Enter never waits.
func (g *Guard) Enter() (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.entered.Add(1)
	return g.entered.Done
}

// Touch must come before looking a blob up.
func (g *Guard) Touch(d digest.Digest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sweep != nil {
		g.sweep.spared[d] = struct{}{}
	}
}

// TouchRun must come before building on a finished run. It reports false if
// that run is being removed.
func (g *Guard) TouchRun(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sweep == nil {
		return true
	}
	if _, settled := g.sweep.removing[id]; !settled {
		g.sweep.removing[id] = false
	}
	return !g.sweep.removing[id]
}

// Promise keeps blobs, and all that holder was promised before, until Settle or for a term.
func (g *Guard) Promise(holder string, term time.Duration, digests ...digest.Digest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.promises[holder]
	if p == nil {
		g.expire()
		p = &promise{blobs: Set{}}
		g.promises[holder] = p
	}
	p.until = time.Now().Add(term)
	for _, d := range digests {
		p.blobs[d] = struct{}{}
		if g.sweep != nil {
			g.sweep.spared[d] = struct{}{}
		}
	}
}

func (g *Guard) expire() {
	now := time.Now()
	maps.DeleteFunc(g.promises, func(_ string, p *promise) bool { return now.After(p.until) })
}

// Settle ends the promises to a holder, once the records that use them are stored.
func (g *Guard) Settle(holder string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.promises, holder)
}

// Pause returns once no sweep is under way, and lets none begin until resume.
func (g *Guard) Pause(ctx context.Context) (resume func(), err error) {
	if err := g.exclusive.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { g.exclusive.Release(1) }), nil
}

// Sweep is one collection. It implements blob.Sieve.
type Sweep struct {
	guard  *Guard
	resume func()
	// These belong to guard.mu.
	spared   Set
	removing map[string]bool // by run id; false for one that has been touched
}

// Begin starts a sweep, once all who had entered have left. The caller must End it.
func (g *Guard) Begin(ctx context.Context) (*Sweep, error) {
	resume, err := g.Pause(ctx)
	if err != nil {
		return nil, err
	}
	s := &Sweep{guard: g, resume: resume, spared: Set{}, removing: map[string]bool{}}
	g.mu.Lock()
	g.expire()
	for _, p := range g.promises {
		maps.Copy(s.spared, p.blobs)
	}
	earlier, later := g.entered, &sync.WaitGroup{}
	g.sweep, g.entered = s, later
	left := make(chan struct{})
	// If this sweep gives up, the next must wait for the same callers.
	later.Go(func() {
		earlier.Wait()
		close(left)
	})
	g.mu.Unlock()
	select {
	case <-left:
		return s, nil
	case <-ctx.Done():
		s.End()
		return nil, ctx.Err()
	}
}

// End lets the next sweep begin.
func (s *Sweep) End() {
	s.guard.mu.Lock()
	s.guard.sweep = nil
	s.guard.mu.Unlock()
	s.resume()
}

// MarkForRemoval reports whether a run may be removed. If so, nobody can build on it any more.
func (s *Sweep) MarkForRemoval(run string) bool {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	if _, touched := s.removing[run]; !touched {
		s.removing[run] = true
	}
	return s.removing[run]
}

// Spare keeps the blobs that records name. The sweep then owns named.
func (s *Sweep) Spare(named Set) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	maps.Copy(named, s.spared)
	s.spared = named
}

// Wanted implements blob.Sieve.
func (s *Sweep) Wanted(d digest.Digest) bool {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	_, spared := s.spared[d]
	return spared
}

// Drop implements blob.Sieve.
func (s *Sweep) Drop(digests []digest.Digest, forget func()) bool {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	for _, d := range digests {
		if _, spared := s.spared[d]; spared {
			return false
		}
	}
	forget()
	return true
}

// HeldTerm bounds a promise that is settled by an event, should that be missed.
const HeldTerm = 30 * 24 * time.Hour
