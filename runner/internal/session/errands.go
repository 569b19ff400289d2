package session

import (
	"context"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxErrands is how many are carried out at once, and maxHeldErrands counts those that wait too.
	maxErrands     = 8
	maxHeldErrands = 1024
)

// takeErrand answers on this stream, and gives up with it. The controller then asks again.
func (s *stream) takeErrand(ctx context.Context, errand *heddlev1.Errand) {
	answer := func(done *heddlev1.ErrandDone) {
		s.queue.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_ErrandDone{ErrandDone: done}})
	}
	if !s.heldErrands.TryAcquire(1) {
		answer(&heddlev1.ErrandDone{Id: errand.GetId(), Problem: "the runner " + s.Host.Name + " has too many errands"})
		return
	}
	s.goroutines.Go(func() {
		defer s.heldErrands.Release(1)
		if s.errands.Acquire(ctx, 1) != nil {
			return
		}
		defer s.errands.Release(1)
		if done := s.Host.Answer(ctx, errand); ctx.Err() == nil {
			answer(done)
		}
	})
}
