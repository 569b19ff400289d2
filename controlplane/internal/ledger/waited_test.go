package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// wantWaits compares all that the journal of the run "r" says a task has waited for, in seconds from its start.
func (s *story) wantWaits(task, want string) {
	s.tb.Helper()
	events := s.disk.byID("r").events
	start := events[0].GetTime().GetSeconds()
	var got []string
	for _, event := range events {
		for _, w := range event.GetWaits() {
			if event.GetTask() == task {
				got = append(got, fmt.Sprintf("%s(%s) %d-%d", words.Dashed(w.GetKind()), w.GetOn(),
					w.GetBeganAt().GetSeconds()-start, w.GetEndedAt().GetSeconds()-start))
			}
		}
	}
	if joined := strings.Join(got, ", "); joined != want {
		s.tb.Errorf("%s waited for %q, want %q", task, joined, want)
	}
}

// finishEach ends n attempts, a second apart.
func (s *story) finishEach(n int) {
	for range n {
		s.advance(time.Second)
		s.finish()
	}
}

func TestTheJournalSaysWhatKeptAReadyTask(t *testing.T) {
	for _, tc := range []struct {
		name          string
		slots, limit  uint32
		first, second string
		want          string
	}{
		{"nothing", 2, 0, "a", "b", ""},
		{"a slot", 1, 0, "a", "b", "slot(first) 0-1"},
		{"a turn", 2, 1, "a", "b", "max-parallel(first) 0-1"},
		{"a scope", 2, 0, "api", "api/v1", "scope(first) 0-1"},
		{"a scope, with no slot free", 1, 0, "api", "api/*.go", "scope(first) 0-1"},
		{"a real path", 2, 0, "/srv/db", "/srv/db/x", "scope(first) 0-1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newStory(t)
			s.attach("one", tc.slots)
			s.submitPlan("r", &heddlev1.Plan{
				MaxParallel: tc.limit,
				Tasks:       []*heddlev1.TaskSpec{shell("first", tc.first), shell("second", tc.second)},
			})
			s.finishEach(2)
			s.wantWaits("second", tc.want)
		})
	}
}

func TestWaitsForOtherRunsNameNoTask(t *testing.T) {
	for path, want := range map[string]string{"/srv/db": "claim() 0-1", "/srv/other": ""} {
		s := newStory(t)
		s.attach("one", 2)
		s.submit("other", shell("holder", "/srv/db"))
		s.submit("r", shell("a", path))
		s.finishEach(2)
		s.wantWaits("a", want)
	}
}

func TestOneTasksWaitsFollowEachOther(t *testing.T) {
	s := newStory(t)
	flaky := shell("flaky")
	flaky.MaxRetries = new(uint32(1))
	ask := shell("ask")
	ask.Gate, ask.Work, ask.Needs = true, &heddlev1.TaskSpec_Approval{Approval: "Ship it?"}, []string{"flaky"}
	ship := shell("ship")
	ship.Needs = []string{"ask"}
	s.submit("r", flaky, ask, ship)
	s.advance(3 * time.Second)
	s.attach("one", 1)
	s.advance(time.Second)
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "no"))
	s.advance(10 * time.Second)
	s.finishEach(1)
	s.advance(20 * time.Second)
	s.restart()
	s.attach("one", 1)
	s.advance(20 * time.Second)
	approval := &heddlev1.DecideApprovalRequest{Run: "r", Task: "ask", Verdict: heddlev1.Verdict_VERDICT_PASS}
	if err := s.ledger.Runs.Decide(s.now, simOwner, approval); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.wantWaits("flaky", "runner() 0-3, backoff() 4-14")
	s.wantWaits("ask", "dependency(flaky) 0-15, approval() 15-55")
	s.wantWaits("ship", "dependency(ask) 0-55")
}

func TestARestartInventsNoCause(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	second, third := shell("second"), shell("third")
	second.Needs, third.Needs = []string{"first"}, []string{"first"}
	s.submit("r", shell("first"), second, third)
	s.finishEach(1)
	s.advance(5 * time.Second)
	s.restart()
	s.attach("one", 1)
	s.finishEach(1)
	s.wantWaits("third", "dependency(first) 0-1, unspecified() 1-6, slot(second) 6-7")
}

func TestReworkNamesTheGateThatAskedForIt(t *testing.T) {
	reworkedUnderAnApproval(t).wantWaits("code", "dependency(check) 0-0")
}

func TestACauseThatComesAndGoesKeepsEachEventSmall(t *testing.T) {
	var h holdups
	at := time.Unix(0, 0)
	h.set(at, forRunner)
	for n := range 1000 {
		h.set(at.Add(time.Hour+time.Duration(n)*time.Second), []heddlev1.WaitKind{forUnknown, forScope}[n%2])
	}
	if len(h) > maxHoldups || h.at(at.Add(time.Minute)) != forRunner || h.at(at.Add(time.Hour+998*time.Second)) != forUnknown {
		t.Errorf("the history is %v", h)
	}
}

func TestEachTaskOfALongQueueHasOneWait(t *testing.T) {
	s := newStory(t)
	s.attach("one", 8)
	s.submit("r", many(40, func(id string) *heddlev1.TaskSpec { return shell(id, "go.mod") })...)
	s.finishEach(40)
	s.wantWaits("t39", "scope(t38) 0-39")
	if events := len(s.disk.byID("r").events); events != 2+3*40 {
		t.Errorf("the journal has %d entries", events)
	}
}

// checkJournaledWaits holds a finished run's journal to this: no moment of a task is in two waits, or in a wait
// and an attempt, and none lies between a wait and what follows it.
func (w *world) checkJournaledWaits(events []*heddlev1.Event) {
	accounted := map[string]time.Time{}
	for _, event := range events {
		task, at := event.GetTask(), event.GetTime().AsTime()
		for n, wait := range event.GetWaits() {
			from, to := wait.GetBeganAt().AsTime(), wait.GetEndedAt().AsTime()
			gap := n > 0 && !from.Equal(accounted[task]) || n == len(event.GetWaits())-1 && !to.Equal(at)
			if gap || to.Before(from) || from.Before(accounted[task]) || wait.GetOn() == task {
				w.fatalf("%s is accounted for until %v, and then comes %v", task, accounted[task], event)
			}
			accounted[task] = to
			w.seen[wait.GetKind().String()]++
		}
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED {
			accounted[task] = at
		}
	}
}
