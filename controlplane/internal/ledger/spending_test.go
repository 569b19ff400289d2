package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// worker is an agent with the default retries, which are none for a failure.
func worker(id string, writes ...string) *heddlev1.TaskSpec {
	task := agent(id, writes...)
	task.MaxRetries = nil
	return task
}

// newEvening starts ten minutes before the end of a day.
func newEvening(t *testing.T) *story {
	s := newStory(t)
	s.now = time.Date(2026, 3, 30, 23, 50, 0, 0, time.UTC)
	s.notify = true
	s.restart()
	return s
}

func (s *story) limit(member string, per heddlev1.LimitPeriod, usd float64) {
	s.tb.Helper()
	if _, _, err := s.ledger.SetLimit(s.now, simOwner, &heddlev1.Limit{Member: member, Per: per, Usd: &usd}); err != nil {
		s.tb.Fatal(err)
	}
	s.settle()
}

func (s *story) submitAs(owner Caller, id string, tasks ...*heddlev1.TaskSpec) {
	work, err := Prepare(&heddlev1.Plan{Tasks: tasks})
	if err != nil {
		s.tb.Fatal(err)
	}
	s.disk.work[id] = work
	s.ledger.Runs.Submit(s.now, Submission{Caller: owner, Request: &heddlev1.SubmitRunRequest{Id: id}, Work: work})
	s.settle()
}

// joinAs returns a user, whose token fixes the name or leaves it free.
func (s *story) joinAs(id, name string, fixed bool) Caller {
	req := &heddlev1.CreateTokenRequest{
		Secret: []byte(id), Kind: heddlev1.CallerKind_CALLER_KIND_USER, Uses: 1, Ttl: durationpb.New(time.Hour),
	}
	if fixed {
		req.Name = name
	}
	s.ledger.Tokens.Create(s.now, simOwner, req)
	member, err := s.ledger.Enrol(s.now, id, &heddlev1.EnrolRequest{Secret: []byte(id), Name: name}, time.Hour)
	if err != nil {
		s.tb.Fatal(err)
	}
	return Caller{ID: id, Name: member.GetName(), Kind: member.GetKind()} // As a trigger's, it says nothing of the name.
}

func costing(usd float64) *heddlev1.Usage { return &heddlev1.Usage{InputTokens: 10, CostUsd: &usd} }

func stoppedAfter(usd float64) *heddlev1.AttemptResult {
	result := failed(heddlev1.Termination_TERMINATION_CANCELLED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
	result.Usage = costing(usd)
	return result
}

// wantBooks compares the stored rows, each as "day owner model cost".
func (s *story) wantBooks(want ...string) {
	s.tb.Helper()
	var got []string
	for _, row := range s.disk.usage {
		got = append(got, fmt.Sprint(row.GetDay()[5:], " ", row.GetOwner(), " ", row.GetModel(), " ", usage.Cost(row.GetSpent())))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.tb.Fatalf("the books have %q, want %q", got, want)
	}
}

func (s *story) limitNotices() (n int) {
	for _, notice := range s.disk.notices {
		if notice.GetLimit() != nil {
			n++
		}
	}
	return n
}

func TestACallCountsOnceAndOnItsOwnDay(t *testing.T) {
	s := newEvening(t)
	s.attach("one", 1, "kilo")
	s.submit("r", agent("a"))
	lease := s.leases[0]
	s.ask("one", lease, 1)
	s.restart()
	s.attach("one", 1, "kilo")
	s.ask("one", lease, 1) // Sent again on the new stream.
	s.advance(time.Hour)
	s.ask("one", lease, 1.5)
	s.wantBooks("03-30 owner kilo $1.00", "03-31 owner kilo $0.50")

	s.detach("one")
	s.advance(time.Minute)
	s.wantTask("r", 0, isFailed, "not heard from")
	s.advance(48 * time.Hour)
	s.restart()
	late := stoppedAfter(4)
	late.Attempt = lease.GetAttempt()
	late.Routing = &heddlev1.Routing{Ran: &heddlev1.RanModel{Model: "big"}}
	s.ledger.Leases.Finish(s.now, "another", Report{Result: late})
	s.settle()
	s.wantBooks("03-30 owner kilo $1.00", "03-31 owner kilo $0.50")
	for range 2 {
		s.ledger.Leases.Finish(s.now, "one", Report{Result: late})
		s.settle()
		s.wantBooks("03-30 owner big $1.00", "03-31 owner big $3.00")
	}
	if len(s.disk.tabs) != 0 {
		t.Errorf("the tabs %v are left", s.disk.tabs)
	}
}

func TestTheLastWordOnAnAttemptCorrectsTheBooks(t *testing.T) {
	s := newEvening(t)
	s.attach("one", 1, "kilo")
	s.submit("r", agent("a"))
	s.ledger.Leases.ReportUsage(s.now, "one", &heddlev1.UsageReport{
		Attempt: s.leases[0].GetAttempt(), Usage: &heddlev1.Usage{InputTokens: 50},
	})
	s.settle()
	s.wantBooks("03-30 owner kilo unknown")
	result := succeeded(s.leases[0])
	result.Models = []*heddlev1.ModelUsage{
		{Model: "big", Usage: costing(2)},
		{Model: "big", Usage: &heddlev1.Usage{InputTokens: 5}},
		{Model: "odd", Usage: costing(math.NaN())},
	}
	s.finish(result)
	s.wantBooks("03-30 owner big $2.00+", "03-30 owner odd unknown")
}

func TestAgentsShareWhatIsLeftOfALimitAndGoOnWhenTheDayTurns(t *testing.T) {
	s := newEvening(t)
	s.limit("", perDay, 1)
	s.attach("one", 2, "kilo")
	s.submit("r", worker("a"))
	s.submit("other", worker("b"), worker("c", "x"))
	a, b := s.leases[0], s.leases[1]
	if !a.GetCounting().GetPriced() || !s.ask("one", a, 0.5) || !s.ask("one", b, 0.25) || s.ask("one", b, 0.5) {
		t.Fatal("the calls did not end just where the limit does")
	}
	if s.ledger.Leases.byID[a.GetAttempt()].cancelled() || s.ask("one", a, 0.75) {
		t.Fatal("an agent must finish its call, and begin no other")
	}
	s.finish(stoppedAfter(0.75))
	s.finish(stoppedAfter(0.5))
	const reason = "waits until 2026-03-31 00:00 UTC, or until an admin raises the fleet's limit of $1.00 a day"
	s.wantTask("r", 0, isWaiting, reason)
	s.wantTask("other", 1, isWaiting, reason)

	s.restart()
	s.attach("one", 2, "kilo")
	s.submit("commands", worker("first", "x"), shell("second", "x"))
	s.wantLeases("commands/second@one")
	s.finish()
	s.advance(10*time.Minute - time.Second)
	s.wantLeases()
	s.advance(time.Second)
	if task := s.disk.byID("r").tasks[0]; len(s.leases) != 2 || task.GetFailures() != 0 || s.limitNotices() != 1 {
		t.Errorf("on the next day there are the leases %v, the task %v and %d notices", s.leases, task, s.limitNotices())
	}
}

func TestRaisingALimitWakesEveryAgentHoweverMany(t *testing.T) {
	s := newEvening(t)
	s.ledger.out.budget = 1000
	s.limit("", perDay, 0)
	s.limit("", perMonth, 0)
	s.attach("one", 100, "kilo")
	s.submit("r", many(100, func(id string) *heddlev1.TaskSpec { return worker(id) })...)
	s.wantTask("r", 99, isWaiting, "until 2026-04-01 00:00 UTC")
	s.limit("", perMonth, 5)
	s.wantTask("r", 99, isWaiting, "until 2026-03-31 00:00 UTC")
	s.wantLeases()
	s.limit("", perDay, 5)
	if len(s.leases) != 100 {
		t.Errorf("%d agents went on", len(s.leases))
	}
}

func TestAnAgentThatCannotBeHeldBackIsStoppedAtOnce(t *testing.T) {
	s := newEvening(t)
	s.attach("one", 3, "kilo")
	gate := worker("gate")
	gate.Gate = true
	s.submit("r", gate, agent("once"), shell("command"))
	s.limit("", perDay, 0)
	verdict := stoppedAfter(1)
	verdict.Verdict = heddlev1.Verdict_VERDICT_FAIL
	s.finish(verdict)
	s.finish(stoppedAfter(1))
	s.finish()
	s.wantTask("r", 0, isWaiting, "limit of $0.00 a day")
	s.wantTask("r", 1, isFailed, "with `max_retries: 0` only `heddle retry` starts it again")
	s.wantTask("r", 2, isSucceeded, "")
	if got := s.disk.byID("r").tasks[0].GetStatus().GetVerdict(); got != 0 {
		t.Errorf("the gate that was stopped has the verdict %v", got)
	}
}

func TestAMembersLimitIsForTheFixedName(t *testing.T) {
	s := newEvening(t)
	s.attach("one", 4, "kilo")
	namesake := s.joinAs("namesake", "ada", false)
	wanted := &heddlev1.Limit{Member: "ada", Per: perMonth, Usd: new(1.0)}
	if _, _, err := s.ledger.SetLimit(s.now, simOwner, wanted); !errors.Is(err, refusal.ErrNotFound) {
		t.Fatalf("a limit that caps nobody gave %v", err)
	}
	laptop, desk := s.joinAs("laptop-id", "ada", true), s.joinAs("desk-id", "ada", true)
	if _, warnings, err := s.ledger.SetLimit(s.now, simOwner, wanted); err != nil || len(warnings) != 1 {
		t.Fatal(warnings, err)
	}
	s.submitAs(laptop, "first", worker("a"))
	s.submitAs(desk, "second", worker("a"))
	s.submitAs(namesake, "third", worker("a"))
	if _, err := s.ledger.Revoke(s.now, simOwner, "desk-id", false); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.restart()
	s.attach("one", 4, "kilo")
	if !s.ask("one", s.leases[2], 5) || !s.ask("one", s.leases[0], 0.5) || s.ask("one", s.leases[1], 0.5) ||
		!s.ask("one", s.leases[2], 6) {
		t.Error("the limit must cover both of her machines, the revoked one too, and not her namesake")
	}
	s.wantBooks("03-30 ada kilo $1.00", "03-30 ada kilo $6.00")
}

func TestARunsTimeoutGoesOnAtALimit(t *testing.T) {
	s := newEvening(t)
	s.limit("", perMonth, 0)
	work, err := Prepare(&heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{worker("a")}})
	if err != nil {
		t.Fatal(err)
	}
	s.disk.work["r"] = work
	request := &heddlev1.SubmitRunRequest{Id: "r", Timeout: durationpb.New(3 * time.Hour)}
	s.ledger.Runs.Submit(s.now, Submission{Caller: simOwner, Request: request, Work: work})
	s.settle()
	s.advance(2 * time.Hour) // Past its queue_timeout, with no runner.
	s.wantTask("r", 0, isWaiting, "a month")
	s.advance(time.Hour)
	if reason := s.disk.byID("r").record.GetStatus().GetReason(); !strings.Contains(reason, "waited at the fleet's limit") {
		t.Errorf("the run ended with %q", reason)
	}
}
