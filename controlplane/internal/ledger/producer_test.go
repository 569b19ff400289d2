package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func produced(id string, floor ...string) *heddlev1.TaskSpec {
	task := shell(id)
	task.Work, task.Strengths = &heddlev1.TaskSpec_Prompt{Prompt: "work"}, floor
	return task
}

func (s *story) addProducer(name, model string, limit uint32) *heddlev1.Producer {
	p, err := roster.Complete(&heddlev1.Producer{Name: name, Model: model, BaseUrl: "http://models.test/v1", Cap: limit})
	if err == nil {
		p, err = s.ledger.PutProducer(p)
	}
	if err != nil {
		s.tb.Fatal(err)
	}
	s.settle()
	return p
}

func (s *story) wantProducers(want ...string) {
	s.tb.Helper()
	var got []string
	for _, lease := range s.leases {
		got = append(got, lease.GetProducer().GetName())
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.tb.Fatalf("the open leases have the producers %q, want %q", got, want)
	}
}

func endpointDown() *heddlev1.AttemptResult {
	return failedWith(heddlev1.FailureKind_FAILURE_KIND_ENDPOINT, "answered 500")
}

func TestEightTasksAndEightProducersMakeOneEach(t *testing.T) {
	s := newStory(t)
	s.attach("one", 8)
	for i, model := range []string{"opus", "haiku", "gemma", "gpt-5", "qwen", "llama", "kimi", "grok"} {
		s.addProducer(fmt.Sprint("p", i), model, 0)
	}
	s.submit("r", many(8, func(id string) *heddlev1.TaskSpec { return produced(id) })...)
	s.wantProducers("p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7")
}

func TestLoadAndCapCountAcrossRunsAndRestarts(t *testing.T) {
	s := newStory(t)
	s.attach("one", 8)
	s.addProducer("only", "qwen", 2)
	s.submit("first", produced("a"), produced("b"))
	s.restart()
	s.attach("one", 8)
	s.submit("second", produced("c"))
	s.wantTask("second", 0, isWaiting, "only is at its cap of 2")
	s.finish()
	s.wantLeases("first/b@one", "second/c@one")
}

func TestFloorIsPreferredAndNeverBlocks(t *testing.T) {
	s := newStory(t)
	s.attach("one", 8)
	s.addProducer("sees", "gpt-4o", 2)
	s.addProducer("small", "gemma", 0)
	s.addProducer("strong", "deepseek", 0)
	s.submit("r", many(3, func(id string) *heddlev1.TaskSpec { return produced(id, "vision") })...)
	s.wantProducers("sees", "sees", "strong")
}

func TestFullRunnerIsNoReasonToGoBelowTheFloor(t *testing.T) {
	s := newStory(t)
	s.keyless = map[string]string{"other": "sees"}
	s.attach("keyed", 1)
	s.attach("other", 4)
	s.addProducer("sees", "gpt-4o", 0)
	s.addProducer("small", "gemma", 0)
	s.submit("r", produced("a", "vision"), produced("b", "vision"), produced("c"))
	s.wantLeases("r/a@keyed", "r/c@other")
	s.wantProducers("sees", "small")
}

func TestFailedProducerCoolsDownAndTheTaskMovesOn(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("a", "qwen", 0)
	s.addProducer("b", "qwen", 0)
	s.submit("r", many(4, func(id string) *heddlev1.TaskSpec { return produced(id) })...)
	s.wantProducers("a")
	s.finish(endpointDown())
	for range 2 {
		s.wantProducers("b")
		s.finish()
	}
	s.advance(firstCooldown)
	s.finish()
	s.wantProducers("a")
	s.finish()
	s.wantTask("r", 0, isSucceeded, "")
}

func TestTaskTriesEachFailingProducerOnceForFree(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("a", "qwen", 0)
	s.addProducer("b", "qwen", 0)
	task := produced("t")
	task.MaxRetries = new(uint32(1))
	s.submit("r", task)
	s.finish(endpointDown())
	s.finish(endpointDown())
	s.advance(firstBackoff)
	s.wantTask("r", 0, isWaiting, "waits for a producer: a cools down until")
	s.advance(firstCooldown)
	s.wantProducers("a")
	s.finish(endpointDown())
	s.wantTask("r", 0, isFailed, "answered 500")
}

func TestNoRetriesMeansNoSecondProducer(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("a", "qwen", 0)
	s.addProducer("b", "qwen", 0)
	task := produced("t")
	task.MaxRetries = new(uint32(0))
	s.submit("r", task)
	s.finish(endpointDown())
	s.wantTask("r", 0, isFailed, "answered 500")
}

func TestRetryAfterBadWorkPrefersAnotherProducer(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("cheap", "qwen", 0)
	s.addProducer("dear", "opus", 0)
	task := produced("t")
	task.MaxRetries = new(uint32(1))
	s.submit("r", task)
	s.wantProducers("cheap")
	s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_VERIFY, "verify failed"))
	s.advance(firstBackoff)
	s.wantProducers("dear")
}

func TestPinnedModelKeepsItsProducerUntilAQuotaMovesItToItsFallback(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("a", "qwen3", 0)
	s.addProducer("b", "kimi-k2", 0)
	s.addProducer("c", "glm-5", 0)
	task := produced("t")
	task.Model, task.Fallback = "kimi-k2", []string{"glm-5"}
	s.submit("r", task)
	s.wantProducers("b")
	s.finish(outOfQuota(time.Hour))
	s.wantProducers("c")
}

func TestTaskWaitsForAKeyAndSaysWhose(t *testing.T) {
	s := newStory(t)
	s.keyless = map[string]string{"one": "a"}
	s.attach("one", 2, "kilo")
	s.addProducer("a", "qwen", 0)
	driven := produced("driven", "vision")
	driven.Tool = "kilo"
	s.submit("r", produced("t"), driven)
	s.wantTask("r", 0, isWaiting, "one: producer a: KEY is not set")
	s.wantProducers("") // The tool has a model of its own.
	s.attach("two", 1)
	s.wantLeases("r/driven@one", "r/t@two")
}

func TestRosterGapOnlyWithoutAnyProducer(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	p := s.addProducer("a", "gemma", 0)
	s.submit("r", produced("t", "vision"), produced("u"))
	if err := s.ledger.RemoveProducer("a", p.GetVersion()); err != nil {
		t.Fatal(err)
	}
	s.finish()
	s.wantTask("r", 1, isWaiting, "ROSTER_GAP")
	s.addProducer("b", "gemma", 0)
	s.wantProducers("b")
}

func TestStaleWriteIsAConflictAndARepeatIsNot(t *testing.T) {
	s := newStory(t)
	first := s.addProducer("a", "qwen", 0)
	if again := s.addProducer("a", "qwen", 0); again.GetVersion() != first.GetVersion() {
		t.Errorf("a repeat made version %d of %d", again.GetVersion(), first.GetVersion())
	}
	if _, err := s.ledger.PutProducer(&heddlev1.Producer{Name: "A", Model: "other"}); !errors.Is(err,
		refusal.ErrConflict) {
		t.Errorf("a second new producer of that name: %v", err)
	}
	put := func(sum string, version uint64) (uint64, error) {
		skills, err := s.ledger.Library.Put([]*heddlev1.Skill{{Name: "s", Sha256: sum, Version: version}})
		s.settle()
		if err != nil {
			return 0, err
		}
		return skills[0].GetVersion(), nil
	}
	one, _ := put("one", 0)
	s.restart()
	two, _ := put("two", one)
	if repeated, err := put("two", one); err != nil || repeated != two {
		t.Errorf("a repeat gave version %d of %d, and %v", repeated, two, err)
	}
	if _, err := put("three", one); !errors.Is(err, refusal.ErrConflict) {
		t.Errorf("a stale put: %v", err)
	}
	if err := s.ledger.Library.Remove("s", one); !errors.Is(err, refusal.ErrConflict) {
		t.Errorf("a stale removal: %v", err)
	}
}

func TestRepeatedSkillNoteIsJournaledOnce(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	s.submit("r", agent("t"))
	before := len(s.disk.byID("r").events)
	for _, number := range []uint32{1, 1, 2, 3} {
		note := &heddlev1.NoteSkillRequest{
			Attempt: s.leases[0].GetAttempt(), Number: number, Skill: &heddlev1.SkillUse{Name: "s"}, Dropped: number == 2,
		}
		if err := s.ledger.Leases.NoteSkill(s.now, note); err != nil {
			t.Fatal(err)
		}
		s.settle()
		s.restart()
	}
	stored := s.disk.byID("r")
	if notes, listed := len(stored.events)-before, stored.tasks[0].GetLease().GetAttempt().GetSkills(); notes != 3 ||
		len(listed) != 1 {
		t.Errorf("%d notes are in the journal, and the attempt lists %v", notes, listed)
	}
}

func TestQuotaThatAnotherTaskMetDoesNotKeepATaskFromItsFallback(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("first", "opus", 0)
	s.addProducer("second", "qwen", 0)
	s.submit("r", many(3, func(id string) *heddlev1.TaskSpec {
		task := produced(id)
		task.Model, task.Fallback = "opus", []string{"qwen"}
		return task
	})...)
	for range 6 {
		if len(s.leases) != 1 {
			t.Fatalf("%d leases are open, want one", len(s.leases))
		}
		if s.leases[0].GetProducer().GetName() == "first" {
			s.finish(failedWith(heddlev1.FailureKind_FAILURE_KIND_QUOTA, "answered 429"))
		} else {
			s.finish()
		}
	}
	for i := range 3 {
		s.wantTask("r", i, isSucceeded, "")
	}
}

func TestPanelsFailureIsNotPutDownToTheMemberThatWasLeased(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.addProducer("sound", "qwen", 0)
	s.addProducer("broken", "opus", 0)
	gate := produced("gate")
	gate.Gate, gate.Panel = true, []string{"qwen", "opus"}
	s.submit("r", gate)
	s.wantProducers("sound")
	result := endpointDown()
	result.Votes = []*heddlev1.Vote{{Verdict: heddlev1.Verdict_VERDICT_PASS}, {Failure: result.GetFailure()}}
	s.finish(result)
	s.wantTask("r", 0, isFailed, "answered 500")
	s.submit("next", produced("t"))
	s.wantProducers("sound")
}

func TestARunnerThatKnowsOnlyChatServesNoOtherAPI(t *testing.T) {
	s := newStory(t)
	older := slices.DeleteFunc(feature.Supported(), func(name string) bool { return name == feature.ModelAPIs })
	if err := s.tryAttach("old", &heddlev1.Hello{Features: older, Incarnation: "first", MachineId: "machine", Slots: 1}); err != nil {
		t.Fatal(err)
	}
	claude := &heddlev1.Producer{Name: "claude", Model: "claude", BaseUrl: "https://api.anthropic.com/v1", Cap: 1}
	if _, err := s.ledger.PutProducer(claude); err != nil {
		t.Fatal(err)
	}
	s.submit("r", produced("a"))
	s.wantProducers()
	if why := s.whyWaits("r"); !strings.Contains(why, feature.ModelAPIs) {
		t.Errorf("it waits because %q", why)
	}
	s.attach("new", 1)
	s.wantLeases("r/a@new")
}
