package dispatch

import (
	"context"
	"sync"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// queue is what one stream has yet to send, in order. It stays short, because
// nearly every message answers one from the controller.
type queue struct {
	mu       sync.Mutex
	messages []*heddlev1.AttachRequest
	filled   chan struct{}
}

// push never blocks. A nil queue drops the message.
func (q *queue) push(message *heddlev1.AttachRequest) {
	if q == nil {
		return
	}
	q.mu.Lock()
	q.messages = append(q.messages, message)
	q.mu.Unlock()
	signal(q.filled)
}

// drain is the stream's only sender.
func (q *queue) drain(ctx context.Context, send func(*heddlev1.AttachRequest) error) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-q.filled:
		}
		q.mu.Lock()
		batch := q.messages
		q.messages = nil
		q.mu.Unlock()
		for _, message := range batch {
			if err := send(message); err != nil {
				return err
			}
		}
	}
}
