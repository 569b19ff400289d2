package ledger

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestTasksFollowTheToolsOfAConnectedRunner(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2)
	s.submit("r", agent("t"))
	s.wantTask("r", 0, isWaiting, "kilo")
	s.ledger.Fleet.SetTools(s.streams["one"], &heddlev1.ToolsChanged{Tools: []*heddlev1.Tool{{Name: "kilo"}}})
	s.settle()
	s.wantLeases("r/t@one")

	s.ledger.Fleet.SetTools(s.streams["one"], &heddlev1.ToolsChanged{
		BrokenTools: []*heddlev1.Tool{{Name: "kilo", Problem: "no node"}},
	})
	s.submit("later", agent("u"))
	s.wantTask("r", 0, isRunning, "")
	s.wantTask("later", 0, isWaiting, "kilo")
	s.restart()
	if r := s.ledger.Fleet.byKey["one"].describe(); len(r.GetTools()) != 0 ||
		r.GetBrokenTools()[0].GetProblem() != "no node" {
		t.Errorf("after a restart the runner is %v", r)
	}
}

func TestLeavingRunnerIsToldThatNoLeaseFollows(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.ledger.Fleet.SetHealth(s.streams["one"], &heddlev1.Health{Problem: "finishing", Leaving: true})
	if messages := s.ledger.Flush(s.now).Messages; len(messages) != 1 || messages[0].Body.GetLeasingEnded() == nil {
		t.Errorf("it was sent %v", messages)
	}
	s.submit("r", shell("t"))
	s.wantTask("r", 0, isWaiting, "finishing")
}
