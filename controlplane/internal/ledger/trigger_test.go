package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/upkeep"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const shop = "https://git.example.com/team/shop.git"

// repoStory has a member, and a runner that was granted the repository.
type repoStory struct{ *story }

func newRepoStory(t *testing.T) repoStory {
	s := repoStory{newStory(t)}
	s.notify = true
	s.ledger.Members.put(&record.Member{Id: simOwner.ID, Name: simOwner.Name})
	s.restart()
	return s
}

func (s repoStory) restart() {
	s.settle()
	s.story.restart()
	hello := &heddlev1.Hello{Features: feature.Supported(), Incarnation: "first", Slots: 8, Repos: []string{shop}}
	for _, lease := range s.leases {
		hello.Attempts = append(hello.Attempts, lease.GetAttempt())
	}
	s.must(s.tryAttach("one", hello))
}

func (s repoStory) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

func (s repoStory) add(spec *heddlev1.TriggerSpec, next time.Time) {
	spec.Name = "t"
	spec.Repo = shop
	_, err := s.ledger.Triggers.Add(s.now, simOwner, spec, next)
	s.must(err)
}

func (s repoStory) trigger() *heddlev1.Trigger { return s.ledger.Triggers.List()[0] }

// start submits a run of one task that delivers.
func (s repoStory) start(id string, submission Submission, rounds *uint32) {
	work, err := Prepare(&heddlev1.Plan{
		Tasks:   []*heddlev1.TaskSpec{shell("work")},
		Deliver: &heddlev1.Delivery{Repo: shop, Branch: fmt.Sprint("b", submission.Issue), Rounds: rounds},
	})
	s.must(err)
	s.disk.work[id] = work
	submission.Caller = simOwner
	submission.Request = &heddlev1.SubmitRunRequest{Id: id}
	submission.Work = work
	s.ledger.Runs.Submit(s.now, submission)
	s.settle()
}

func (s repoStory) fire(f Firing, run string) error {
	err := s.ledger.Triggers.Fire(s.now, f, run)
	if err == nil {
		s.start(run, Submission{Trigger: "t", Issue: f.Issue}, nil)
	}
	return err
}

// deliver ends the only run well, with pull request 7 at a commit.
func (s repoStory) deliver(commit string) {
	s.finish()
	result := succeeded(s.leases[0])
	result.Usage = nil
	result.Delivered = &heddlev1.Delivered{Commit: commit, PullRequest: 7}
	s.finish(result)
}

func (s repoStory) fail() {
	result := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	result.Usage = &heddlev1.Usage{InputTokens: 100}
	s.finish(result)
}

func (s repoStory) due() []Firing {
	var firings []Firing
	due, _ := s.ledger.Triggers.Due(s.now)
	for _, t := range due {
		firings = append(firings, Firing{Trigger: t, Next: s.now.Add(time.Hour)})
	}
	return firings
}

func (s repoStory) watch() Watch { return s.ledger.Pulls.Watches(shop)[0] }

func (s repoStory) round(w Watch, run string) error {
	err := s.ledger.Pulls.BeginRound(w, &upkeep.Round{Cause: &record.Cause{Reviews: []string{run}}}, run)
	if err == nil {
		s.start(run, Submission{UpkeepOf: 7}, nil)
	}
	return err
}

// wantNews compares the notices that tell of no run.
func (s repoStory) wantNews(want ...string) {
	s.tb.Helper()
	s.settle()
	var got []string
	for _, notice := range clones(s.disk.notices) {
		if notice.GetRun() == nil {
			got = append(got, notice.GetProblem()+notice.GetPullRequest().GetStopped())
		}
	}
	if !slices.Equal(got, want) {
		s.tb.Errorf("the notices are %q, want %q", got, want)
	}
}

func TestAFiringHasOneRunAndSkipsForTheLast(t *testing.T) {
	s := newRepoStory(t)
	s.add(&heddlev1.TriggerSpec{Cron: "@hourly"}, s.now.Add(time.Hour))
	if s.due() != nil {
		t.Fatal("it is due early")
	}
	s.advance(10 * time.Hour)
	s.restart()
	first := s.due()[0]
	s.must(s.fire(first, "r1"))
	s.restart()
	if s.due() != nil {
		t.Fatal("the times that were missed fire again")
	}

	wantSkip := func(reason string) {
		t.Helper()
		s.advance(time.Hour)
		f := s.due()[0]
		if err := s.fire(f, "skipped"); !errors.Is(err, refusal.ErrConflict) {
			t.Fatalf("a firing gave %v", err)
		}
		s.ledger.Triggers.Skip(f, s.ledger.Triggers.Obstacle(f))
		s.restart()
		if got := s.trigger(); got.GetSkipped() != reason || got.GetLastRun() != "r1" || s.due() != nil {
			t.Fatalf("the trigger is %v", got)
		}
	}
	wantSkip("its run r1 goes on")
	s.deliver("c1")
	wantSkip("its pull request 7 is open")
	s.ledger.Pulls.Stop(s.now, s.watch(), "so")
	wantSkip("its pull request 7 is open")

	s.ledger.Pulls.Close(s.now, s.watch())
	if err := s.fire(first, "twice"); !errors.Is(err, ErrStale) {
		t.Errorf("a firing that is over gave %v", err)
	}
	s.advance(time.Hour)
	s.must(s.fire(s.due()[0], "r2"))
}

func TestAFiringIsOvertakenByWhatPeopleDo(t *testing.T) {
	for name, act := range map[string]func(repoStory) error{
		"a pause": func(s repoStory) error {
			_, err := s.ledger.Triggers.Pause(simOwner, "t", true, time.Time{})
			return err
		},
		"another trigger of that name": func(s repoStory) error {
			next := s.trigger().GetNextAt().AsTime()
			_, err := s.ledger.Triggers.Remove(simOwner, "T")
			s.advance(time.Second)
			s.add(&heddlev1.TriggerSpec{Cron: "@daily"}, next)
			return err
		},
		"its owner's revocation": func(s repoStory) error {
			_, err := s.ledger.Revoke(s.now, Caller{}, simOwner.Name, false)
			return err
		},
	} {
		s := newRepoStory(t)
		s.add(&heddlev1.TriggerSpec{Cron: "@hourly"}, s.now)
		f := s.due()[0]
		s.must(act(s))
		s.restart()
		if err := s.fire(f, "r"); !errors.Is(err, ErrStale) {
			t.Errorf("after %s, a firing gave %v", name, err)
		}
	}
}

func TestALabelFiresOnceForEachIssueAndAFewAtATime(t *testing.T) {
	s := newRepoStory(t)
	s.add(&heddlev1.TriggerSpec{IssueLabel: "go"}, time.Time{})
	issue := func(n uint64) Firing { return Firing{Trigger: s.ledger.Triggers.Labels()[0], Issue: n} }
	for n := range uint64(maxIssueRuns) {
		s.must(s.fire(issue(n+1), fmt.Sprint("r", n)))
	}
	s.restart()
	if !s.ledger.Triggers.Obstacle(issue(9)).Crowded || s.fire(issue(9), "early") == nil {
		t.Fatal("one more issue does not wait")
	}
	s.fail()
	if err := s.fire(issue(1), "twice"); !errors.Is(err, ErrStale) {
		t.Errorf("an issue that has fired gave %v", err)
	}
	s.must(s.fire(issue(9), "late"))
	again := issue(1)
	again.ByHand = true
	s.must(s.fire(again, "asked"))

	stored := s.ledger.Triggers.byKey["t"]
	for n := range uint64(maxFired) {
		stored.Fired = append(stored.Fired, 100+n)
	}
	stored.Fired = stored.Fired[:maxFired]
	s.ledger.Triggers.Skip(issue(50), Obstacle{})
	if len(stored.GetFired()) != maxFired || !HasFired(stored, 1) || !HasFired(stored, 50) || HasFired(stored, 51) {
		t.Errorf("it remembers %d issues, and all up to %d", len(stored.GetFired()), stored.GetForgotten())
	}
}

func TestTheWebhookHearsOfEachProblemOnce(t *testing.T) {
	s := newRepoStory(t)
	s.add(&heddlev1.TriggerSpec{IssueLabel: "go"}, time.Time{})
	seen := s.ledger.Triggers.Labels()[0]
	for _, problem := range []string{"reset on port 4001", "reset on port 4002", "refused", "", "refused"} {
		s.ledger.Triggers.NoteForge(s.now, strings.TrimSuffix(shop, ".git"), problem)
		s.restart()
	}
	edited := []*heddlev1.RefusedIssue{{Number: 1, Reason: "edited"}}
	s.ledger.Triggers.NoteIssues(s.now, seen, edited, 0, true)
	s.ledger.Triggers.NoteIssues(s.now, seen, nil, 0, false)
	s.restart()
	s.ledger.Triggers.NoteIssues(s.now, seen, edited, 0, true)
	s.wantNews("reset on port 4001", "refused", "refused", "edited")
	s.ledger.Triggers.NoteIssues(s.now, seen, nil, 0, true)
	if got := s.trigger().GetRefusedIssues(); len(got) > 0 {
		t.Errorf("it still refuses %v", got)
	}
}

func TestARunThatCannotFetchIsAProblemBeforeItFails(t *testing.T) {
	for want, stall := range map[string]func(repoStory){
		"its run has yet to start: it went wrong": repoStory.fail,
		"its run waits for a granted runner, and these are offline or drained: one": func(s repoStory) {
			s.detach("one")
			s.advance(redialGrace + time.Second)
		},
	} {
		s := newRepoStory(t)
		s.add(&heddlev1.TriggerSpec{Cron: "@hourly"}, s.now)
		s.must(s.ledger.Triggers.Fire(s.now, s.due()[0], "r"))
		s.submitPlan("r", plan.Uncompiled(&heddlev1.Fetch{Repo: shop}))
		s.ledger.Triggers.NoteStalls(s.now)
		s.wantNews()
		stall(s)
		s.ledger.Triggers.NoteStalls(s.now)
		s.ledger.Triggers.NoteStalls(s.now)
		s.wantNews(want)
	}
}

func TestNothingResetsTheRoundsOrTheSpending(t *testing.T) {
	s := newRepoStory(t)
	s.start("r1", Submission{EarlierUsage: &heddlev1.Usage{InputTokens: 1000}}, nil)
	s.deliver("c1")
	s.must(s.round(s.watch(), "r2"))
	s.restart()
	s.fail()
	s.must(s.round(s.watch(), "r3"))
	s.deliver("c3")
	s.ledger.Pulls.Stop(s.now, s.watch(), "a person pushed")
	s.start("r4", Submission{EarlierUsage: &heddlev1.Usage{InputTokens: 1300}}, nil)
	s.deliver("c4")
	s.restart()

	p := s.watch().Pull
	if pull := p.GetStatus(); pull.GetRounds() != 2 || pull.GetMaxRounds() != 5 || pull.GetSpent().GetInputTokens() != 1400 ||
		pull.GetRun() != "r4" || pull.GetCommit() != "c4" || pull.GetStopped() != "" || pull.GetRoundRun() != "" ||
		!slices.Equal(p.GetEarlierCommits(), []string{"c3", "c1"}) ||
		!slices.Equal(p.GetKnown().GetReviews(), []string{"r2", "r3"}) {
		t.Errorf("the pull request is %v", p)
	}
	if got := s.ledger.Pulls.NeededRuns(); !slices.Equal(got, []string{"r4", "r2", "r3"}) {
		t.Errorf("before its replies it needs %v", got)
	}
	for _, reply := range p.GetReplies() {
		s.ledger.Pulls.Replied(s.watch(), reply.GetKey())
	}
	if got := s.ledger.Pulls.NeededRuns(); !slices.Equal(got, []string{"r4"}) {
		t.Errorf("after its replies it needs %v", got)
	}
}

func TestSomebodysOwnRunMayConflictWithTheSameBaseAgain(t *testing.T) {
	s := newRepoStory(t)
	conflict := func(commit string) *upkeep.Round {
		state := &heddlev1.PullState{Commit: commit, Conflict: true, BaseCommit: "base"}
		return upkeep.Decide(s.watch().Pull, state, s.now).Round
	}
	s.start("r1", Submission{}, nil)
	s.deliver("c1")
	s.must(s.ledger.Pulls.BeginRound(s.watch(), conflict("c1"), "r2"))
	s.start("r2", Submission{UpkeepOf: 7}, nil)
	s.deliver("c2")
	if conflict("c2") != nil {
		t.Error("upkeep rebases twice onto one base")
	}
	s.start("r3", Submission{}, nil)
	s.deliver("c3")
	if conflict("c3") == nil {
		t.Error("the new run's conflict is left as it is")
	}
}

func TestPushesThatNoRunHasConfirmedAreFoundInTurn(t *testing.T) {
	s := newRepoStory(t)
	s.start("r1", Submission{}, nil)
	s.deliver("c1")
	for _, n := range []string{"2", "3", "4"} {
		s.must(s.round(s.watch(), "r"+n))
		s.finish()
		s.must(s.ledger.Pulls.NotePush("r"+n, "c"+n))
		s.finish(&heddlev1.AttemptResult{Failure: &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_REFUSED, Message: "no"}})
		s.restart()
	}
	if s.ledger.Pulls.NotePush("r3", "late") == nil {
		t.Error("a run that has ended may push")
	}
	for _, n := range []string{"3", "4"} {
		w := s.watch()
		step := upkeep.Decide(w.Pull, &heddlev1.PullState{Commit: "c" + n}, s.now)
		if step.Arrived.GetRun() != "r"+n {
			t.Fatalf("the commit c%s calls for %v", n, step)
		}
		s.ledger.Pulls.ConfirmPush(s.now, w, &record.Run{Status: &heddlev1.Run{Id: "r" + n, UpkeepOf: 7}}, step.Arrived)
	}
	if p := s.watch().Pull; p.GetStatus().GetRun() != "r4" || p.GetStatus().GetCommit() != "c4" ||
		len(p.GetPushes()) > 0 || !slices.Equal(p.GetEarlierCommits(), []string{"c3", "c2", "c1"}) {
		t.Errorf("the pull request is %v", p)
	}
}

func TestNothingIsDecidedOnALookThatAPushMayHaveOvertaken(t *testing.T) {
	s := newRepoStory(t)
	s.start("r1", Submission{}, nil)
	s.deliver("c1")
	wantNothing := func(when string, w Watch) {
		t.Helper()
		s.ledger.Pulls.Stop(s.now, w, "a person pushed")
		if err := s.round(w, "round"); !errors.Is(err, ErrStale) || s.watch().Pull.GetStatus().GetStopped() != "" {
			t.Fatalf("%s: a round gave %v, and the pull request is %v", when, err, s.watch().Pull)
		}
	}
	before := s.watch()
	s.start("r2", Submission{}, nil)
	during := s.watch()
	wantNothing("while a person's run goes on", before)
	s.deliver("c2")
	wantNothing("a look from before that run", before)
	wantNothing("a look from during that run", during)
	s.must(s.round(s.watch(), "r3"))
	wantNothing("during a round", s.watch())
}

func TestClosingAPullRequestCancelsItsRoundForGood(t *testing.T) {
	s := newRepoStory(t)
	s.start("r1", Submission{}, nil)
	s.deliver("c1")
	s.must(s.round(s.watch(), "r2"))
	s.ledger.Pulls.Close(s.now, s.watch())
	s.finish()
	s.wantTask("r2", 0, isCancelled, "its pull request was closed")
	s.start("r3", Submission{UpkeepOf: 7}, nil)
	s.deliver("c3")
	s.restart()
	if got := s.ledger.Pulls.List(); got != nil {
		t.Errorf("it watches %v", got)
	}
}

func TestARoundGivesWayToSomebodysOwnRun(t *testing.T) {
	s := newRepoStory(t)
	s.start("r1", Submission{}, nil)
	s.deliver("c1")
	s.must(s.round(s.watch(), "r2"))
	s.start("elsewhere", Submission{Issue: 1}, nil)
	if s.ledger.Runs.byID["r2"].stopping() {
		t.Fatal("it gives way to a run for another branch")
	}
	s.start("mine", Submission{}, nil)
	s.finish()
	s.wantTask("r2", 0, isCancelled, "gave way to run mine")
}

func TestWhoGetsNoUpkeep(t *testing.T) {
	revoke := func(s repoStory) {
		_, err := s.ledger.Revoke(s.now, Caller{}, simOwner.Name, false)
		s.must(err)
	}
	s := newRepoStory(t)
	s.start("r", Submission{}, new(uint32(0)))
	s.deliver("c")
	if p := s.watch().Pull; p.GetStatus().GetStopped() == "" || p.GetReplies() != nil {
		t.Errorf("with no rounds it is %v", p)
	}

	s = newRepoStory(t)
	s.start("r", Submission{}, nil)
	s.deliver("c")
	revoke(s)
	s.wantNews("its owner owner was revoked")

	s = newRepoStory(t)
	s.start("r", Submission{}, nil)
	revoke(s)
	s.deliver("c")
	if p := s.watch().Pull; p.GetStatus().GetStopped() == "" {
		t.Errorf("after its owner has gone it is %v", p)
	}
	for range 2 {
		s.ledger.Pulls.NoteProblem(s.now, s.watch(), "away", false)
		s.advance(maxTrouble + time.Second)
	}
	if got := s.ledger.Pulls.List(); got != nil {
		t.Errorf("after a month out of sight it watches %v", got)
	}
}
