// Package streams owns the open streams of runners: the queue of messages for
// each, and its heartbeats. None of this is stored.
package streams

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxQueued is where a runner that reads nothing is cut off. Reconnecting
	// makes good whatever it missed.
	maxQueued = 1 << 16
	// maxAcks is the most answers in one message.
	maxAcks = 16
	// missedHeartbeats is how many intervals of silence end a stream.
	missedHeartbeats = 3
	// probePatience is how long a contested stream has to show that it lives.
	probePatience = 3 * time.Second
)

var heartbeat = &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}}

// Registry finds streams by id. The zero value is ready.
type Registry struct {
	mu     sync.Mutex
	lastID ledger.StreamID
	open   map[ledger.StreamID]*Stream
}

// Stream is the controller's end of one Attach call.
type Stream struct {
	ID ledger.StreamID

	ctx  context.Context
	stop context.CancelCauseFunc
	// queued is ready when queue may have grown, and answered when a heartbeat came.
	queued, answered chan struct{}
	// closed is closed once the ledger has been told of the stream's end.
	closed chan struct{}

	mu    sync.Mutex
	queue []*heddlev1.AttachResponse
	heard time.Time
	// errands has where the answer to each open errand goes, by its id.
	errands    map[uint64]chan *heddlev1.ErrandDone
	lastErrand uint64
}

// Open registers a stream that ends with ctx at the latest. The caller must Close it.
func (r *Registry) Open(ctx context.Context) *Stream {
	s := &Stream{
		queued: make(chan struct{}, 1), answered: make(chan struct{}, 1), closed: make(chan struct{}), heard: time.Now(),
	}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil {
		r.open = map[ledger.StreamID]*Stream{}
	}
	r.lastID++
	s.ID = r.lastID
	r.open[s.ID] = s
	return s
}

// Close forgets a stream.
func (r *Registry) Close(s *Stream) {
	s.stop(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, s.ID)
	close(s.closed)
}

func (r *Registry) find(id ledger.StreamID) *Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open[id]
}

// LastHeard returns when a stream last carried anything, or zero if it has ended.
func (r *Registry) LastHeard(id ledger.StreamID) time.Time {
	if s := r.find(id); s != nil {
		return s.LastHeard()
	}
	return time.Time{}
}

// Deliver queues a message without blocking. One for a stream that has ended
// is dropped; the next Hello settles what the runner missed.
func (r *Registry) Deliver(m ledger.Message) {
	switch s := r.find(m.To); {
	case s == nil:
	case m.Body == nil:
		s.stop(status.Error(codes.Unavailable, "a newer stream of this runner has replaced this one"))
	default:
		s.Send(m.Body)
	}
}

// Answers reports whether a stream still answers heartbeats. If it does not,
// it is closed by the time Answers returns.
func (r *Registry) Answers(id ledger.StreamID) bool {
	s := r.find(id)
	if s == nil {
		return false
	}
	silence := time.AfterFunc(probePatience, func() {
		s.stop(status.Error(codes.Unavailable, "a successor has replaced this runner"))
	})
	defer silence.Stop()
	// The first answer may be to an old heartbeat, and the second may have been
	// on its way when the runner died. The third cannot be either.
	for range 3 {
		s.Send(heartbeat)
		select {
		case <-s.answered:
		case <-s.closed:
			return false
		}
	}
	return true
}

// Send queues a message without blocking.
func (s *Stream) Send(m *heddlev1.AttachResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.push(m)
}

// Acknowledge queues the answer to a result, with those just before it if they
// are still waiting.
func (s *Stream) Acknowledge(ack *heddlev1.ResultAck) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.queue); n > 0 {
		if open := s.queue[n-1].GetAcks(); open != nil && len(open.Acks) < maxAcks {
			open.Acks = append(open.Acks, ack)
			return
		}
	}
	s.push(&heddlev1.AttachResponse{
		Message: &heddlev1.AttachResponse_Acks{Acks: &heddlev1.AckBatch{Acks: []*heddlev1.ResultAck{ack}}},
	})
}

func (s *Stream) push(m *heddlev1.AttachResponse) {
	if len(s.queue) >= maxQueued {
		s.stop(status.Error(codes.Unavailable, "the runner is not reading its stream"))
		return
	}
	s.queue = append(s.queue, m)
	wake.Signal(s.queued)
}

// LastHeard returns when the runner last sent anything.
func (s *Stream) LastHeard() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard
}

// Serve moves messages both ways until the stream fails or falls silent, and
// returns why. handle gets each message that is not a heartbeat, and may fail too.
//
// A blocked Send or Recv ends only when the gRPC handler returns, so Serve
// cannot wait for its two goroutines. They end right after it.
func (s *Stream) Serve(
	wire heddlev1.RunnerService_AttachServer, interval time.Duration, handle func(*heddlev1.AttachRequest) error,
) error {
	go func() { s.stop(s.sendLoop(wire)) }()
	go func() { s.stop(s.receiveLoop(wire, handle)) }()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-ticker.C:
			if silence := time.Since(s.LastHeard()); silence > missedHeartbeats*interval {
				return status.Errorf(codes.Unavailable, "the runner has been silent for %v",
					silence.Round(time.Millisecond))
			}
			s.Send(heartbeat)
		}
	}
}

// sendLoop is the only caller of Send on the wire.
func (s *Stream) sendLoop(wire heddlev1.RunnerService_AttachServer) error {
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case <-s.queued:
		}
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, m := range batch {
			if err := wire.Send(m); err != nil {
				return err
			}
		}
	}
}

func (s *Stream) receiveLoop(wire heddlev1.RunnerService_AttachServer, handle func(*heddlev1.AttachRequest) error) error {
	for {
		m, err := wire.Recv()
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.heard = time.Now()
		s.mu.Unlock()
		if m.GetHeartbeat() != nil {
			wake.Signal(s.answered)
		} else if err := handle(m); err != nil {
			return err
		}
	}
}
