// Package wake lets readers sleep until what they read has changed. It carries
// no data, so a slow reader costs the writer nothing.
package wake

import "sync"

// Hub wakes the subscribers of a key. The zero value is ready.
type Hub struct {
	mu          sync.Mutex
	subscribers map[string]map[chan struct{}]bool
}

// Subscribe returns a channel that is ready after any later Notify of key.
// Subscribe before the first read, so that no change falls between the two.
func (h *Hub) Subscribe(key string) (changed <-chan struct{}, cancel func()) {
	signal := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscribers == nil {
		h.subscribers = map[string]map[chan struct{}]bool{}
	}
	if h.subscribers[key] == nil {
		h.subscribers[key] = map[chan struct{}]bool{}
	}
	h.subscribers[key][signal] = true
	return signal, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.subscribers[key], signal)
		if len(h.subscribers[key]) == 0 {
			delete(h.subscribers, key)
		}
	}
}

// Notify wakes the subscribers of key, and never blocks.
func (h *Hub) Notify(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for signal := range h.subscribers[key] {
		Signal(signal)
	}
}

// Signal makes a channel with a buffer of one ready, if it is not.
func Signal(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
