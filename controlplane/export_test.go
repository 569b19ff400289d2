package controlplane

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// ServeCounting is Serve for a controller on its own, and counts how often its
// loop goes round. Each call that enters an idle loop makes it go round once.
func (s *Server) ServeCounting(ctx context.Context, rounds *atomic.Int64) error {
	err := s.serveTerm(ctx, s.only, s.listeners, func(change *record.Change) error {
		rounds.Add(1)
		return s.commitAlone(change)
	})
	return errors.Join(err, s.Close())
}
