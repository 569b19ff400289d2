package ledger

import "testing"

func TestCancelJustAfterARestartWaitsForTheRunnerToRedial(t *testing.T) {
	for _, returns := range []bool{true, false} {
		s := newStory(t)
		s.attach("one", 1)
		s.submit("r", shell("a", "/srv/data"))
		s.restart()
		if err := s.ledger.Runs.Cancel(s.now, simOwner, "r", ""); err != nil {
			t.Fatal(err)
		}
		s.advance(redialGrace / 2)
		s.wantTask("r", 0, isRunning, "")
		if returns {
			s.attach("one", 1)
			s.advance(redialGrace)
			s.finish()
		} else {
			s.advance(redialGrace / 2)
		}
		s.wantTask("r", 0, isCancelled, "cancelled")
		if claims := s.ledger.Claims(); (len(claims) == 0) != returns {
			t.Errorf("the runner returns: %v; the claims are %v", returns, claims)
		}
	}
}
