package ledger

import (
	"container/heap"
	"time"
)

// timers is a heap of things to do later. None is ever cancelled: each looks
// up its subject by id when it fires, and does nothing if that has moved on.
type timers struct {
	heap  timerHeap
	added uint64
}

type timer struct {
	at    time.Time
	order uint64
	fire  func(now time.Time)
}

func (t *timers) add(at time.Time, fire func(now time.Time)) {
	t.added++
	heap.Push(&t.heap, timer{at, t.added, fire})
}

// monotonic returns a stored time with the monotonic reading of now, so that a timer for it does
// not move when the wall clock is set.
func monotonic(at, now time.Time) time.Time { return now.Add(at.Sub(now)) }

func (t *timers) next() (time.Time, bool) {
	if len(t.heap) == 0 {
		return time.Time{}, false
	}
	return t.heap[0].at, true
}

func (t *timers) fire(now time.Time) {
	for len(t.heap) > 0 && !t.heap[0].at.After(now) {
		heap.Pop(&t.heap).(timer).fire(now)
	}
}

type timerHeap []timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h timerHeap) Less(i, j int) bool {
	return h[i].at.Before(h[j].at) || h[i].at.Equal(h[j].at) && h[i].order < h[j].order
}
func (h *timerHeap) Push(t any) { *h = append(*h, t.(timer)) }
func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = timer{}
	*h = (*h)[:last]
	return t
}
