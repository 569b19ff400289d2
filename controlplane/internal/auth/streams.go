package auth

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errRevoked = status.Error(codes.Unauthenticated,
	"an admin has revoked these credentials, or they were replaced; join or log in again with a new token")

// Streams are the open streams of members, which outlast the check at their
// start. The zero value is ready.
type Streams struct {
	mu   sync.Mutex
	open map[string]map[*context.CancelCauseFunc]bool
}

// track returns a context that Cut ends. Call done when the stream has ended.
func (s *Streams) track(ctx context.Context, member string) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[string]map[*context.CancelCauseFunc]bool{}
	}
	if s.open[member] == nil {
		s.open[member] = map[*context.CancelCauseFunc]bool{}
	}
	s.open[member][&cancel] = true
	return ctx, func() {
		cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open[member], &cancel)
		if len(s.open[member]) == 0 {
			delete(s.open, member)
		}
	}
}

// Cut ends every stream of a member, or of a session.
func (s *Streams) Cut(member string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for cancel := range s.open[member] {
		(*cancel)(errRevoked)
	}
}
