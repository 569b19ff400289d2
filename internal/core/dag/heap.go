package dag

import "container/heap"

// ranked is a member of at most one rankHeap.
type ranked interface {
	rank() int
	// position holds the member's index plus one, so zero means outside.
	position() *int
}

// member gives a struct the position that ranked asks for.
type member struct{ at int }

func (m *member) position() *int { return &m.at }

// rankHeap keeps the member with the lowest rank at index 0.
type rankHeap[T ranked] []T

// set adds m, moves it after its rank changed or, if it does not belong,
// takes it out.
func (h *rankHeap[T]) set(m T, belongs bool) {
	switch at := *m.position() - 1; {
	case belongs && at < 0:
		heap.Push(h, m)
	case belongs:
		heap.Fix(h, at)
	case at >= 0:
		heap.Remove(h, at)
	}
}

func (h *rankHeap[T]) Len() int           { return len(*h) }
func (h *rankHeap[T]) Less(i, j int) bool { return (*h)[i].rank() < (*h)[j].rank() }

func (h *rankHeap[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	*s[i].position(), *s[j].position() = i+1, j+1
}

func (h *rankHeap[T]) Push(m any) {
	*h = append(*h, m.(T))
	*m.(T).position() = len(*h)
}

func (h *rankHeap[T]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	*last.position() = 0
	return last
}
