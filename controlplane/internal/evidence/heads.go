package evidence

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxHeads = 256
	// maxHeadFiles is for all the trees together, at some 300 bytes a file.
	maxHeadFiles = 200_000
	// A tree that was used this recently stays even past that, since a checkout asks many times in a row.
	headInUse = 500 * time.Millisecond
)

// heads keeps the trees of the runs that were looked at last, by run id.
type heads struct {
	mu     sync.Mutex
	recent *simplelru.LRU[string, *head]
	files  int
}

// cached is what heads notes of a head, under its own lock.
type cached struct {
	kept  bool
	files int
	used  time.Time
}

func newHeads() *heads {
	hs := &heads{}
	// It fails only for a size below one.
	hs.recent, _ = simplelru.NewLRU(maxHeads, func(_ string, h *head) {
		hs.files -= h.cached.files
		h.cached = cached{}
	})
	return hs
}

// get returns an empty head for a run that it does not have.
func (hs *heads) get(run string, now time.Time) *head {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h, known := hs.recent.Get(run)
	if !known {
		h = &head{cached: cached{kept: true}}
		hs.recent.Add(run, h)
	}
	h.cached.used = now
	return h
}

// weigh notes the size of a head, and lets go of others to make room for it.
func (hs *heads) weigh(h *head, files int, now time.Time) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h.cached.kept {
		hs.files += files - h.cached.files
		h.cached.files = files
		h.cached.used = now
	}
	for hs.files > maxHeadFiles {
		_, oldest, _ := hs.recent.GetOldest()
		if now.Sub(oldest.cached.used) < headInUse {
			return
		}
		hs.recent.RemoveOldest()
	}
}

func (hs *heads) forget(run string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.recent.Remove(run)
}
