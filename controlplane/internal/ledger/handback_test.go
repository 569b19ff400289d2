package ledger

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func handedBack() *heddlev1.AttemptResult {
	return &heddlev1.AttemptResult{HandedBack: true, Failure: &heddlev1.Failure{Message: "no room for the checkout"}}
}

func TestHandedBackTaskWaitsForAnotherRunner(t *testing.T) {
	s := newStory(t)
	s.attach("roomy", 1)
	s.attach("cramped", 1)
	s.submit("r", shell("a"), shell("b"))
	s.wantLeases("r/a@roomy", "r/b@cramped")
	s.leases[0], s.leases[1] = s.leases[1], s.leases[0]
	s.finish(handedBack())
	s.advance(returnPause)
	s.wantLeases("r/a@roomy")
	s.finish()
	s.wantLeases("r/b@roomy")
}

func TestTaskThatEveryRunnerHandsBackFails(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.attach("two", 1)
	s.submit("r", shell("a"))
	for range 2 + maxReturns {
		s.finish(handedBack())
		s.advance(returnPause)
	}
	s.wantLeases()
	s.wantTask("r", 0, isFailed, "handed back 12 times without starting, last by one: no room")
}

func TestRunnerIsAbleAgainOnceItsFolderIsBack(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.submit("r", shell("a", "/srv/data"))
	s.ledger.PathsResolved(s.now, s.streams["one"], &heddlev1.PathsResolved{
		Run: "r", Task: "a", Problem: "no such folder",
	})
	s.finish(handedBack())
	s.advance(askAgainAfter)
	s.wantLeases("r/a@one")
}
