package streams

import (
	"context"
	"errors"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ErrEnded means that a stream ended before its runner had answered.
var ErrEnded = errors.New("its connection has ended")

// Ask sends an errand under an id of the stream's own, and waits for the answer on that stream.
func (r *Registry) Ask(ctx context.Context, id ledger.StreamID, errand *heddlev1.Errand) (*heddlev1.ErrandDone, error) {
	s := r.find(id)
	if s == nil {
		return nil, ErrEnded
	}
	answer := make(chan *heddlev1.ErrandDone, 1)
	defer s.closeErrand(s.openErrand(errand, answer))
	select {
	case done := <-answer:
		return done, nil
	case <-s.ctx.Done():
		return nil, ErrEnded
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Stream) openErrand(errand *heddlev1.Errand, answer chan *heddlev1.ErrandDone) (id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.errands == nil {
		s.errands = map[uint64]chan *heddlev1.ErrandDone{}
	}
	s.lastErrand++
	s.errands[s.lastErrand] = answer
	numbered := &heddlev1.Errand{Id: s.lastErrand, Repo: errand.GetRepo(), Kind: errand.GetKind()}
	s.push(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Errand{Errand: numbered}})
	return s.lastErrand
}

// closeErrand returns nil if the errand is not open.
func (s *Stream) closeErrand(id uint64) chan *heddlev1.ErrandDone {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.errands[id]
	delete(s.errands, id)
	return answer
}

// Answer hands an errand's answer to whoever asked, and reports whether they still wait.
func (s *Stream) Answer(done *heddlev1.ErrandDone) bool {
	answer := s.closeErrand(done.GetId())
	if answer != nil {
		answer <- done
	}
	return answer != nil
}
