package session

import heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"

// tell passes on what people have said to an attempt's agent.
func (s *session) tell(told *heddlev1.Told) {
	s.mu.Lock()
	h := s.held[told.GetAttempt()]
	s.mu.Unlock()
	if h != nil && h.inbox != nil {
		h.inbox.Put(told.GetMessages())
	}
}

// reportHeard says which of that the agent has been given, and says it again on every new stream.
func (s *session) reportHeard(attempt string, number uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.held[attempt]; h != nil {
		heard := &heddlev1.Heard{Attempt: attempt, Number: number}
		h.heard = &heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Heard{Heard: heard}}
		s.outgoing.push(h.heard)
	}
}
