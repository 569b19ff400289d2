package session

import (
	"context"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/base/wake"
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
	wake.Signal(q.filled)
}

// pushUsage replaces the attempt's report if that is still waiting, so a slow
// link gets fewer.
func (q *queue) pushUsage(report *heddlev1.UsageReport) {
	if q == nil {
		return
	}
	q.mu.Lock()
	q.messages = slices.DeleteFunc(q.messages, func(m *heddlev1.AttachRequest) bool {
		return m.GetUsage().GetAttempt() == report.GetAttempt()
	})
	q.mu.Unlock()
	q.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Usage{Usage: report}})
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
