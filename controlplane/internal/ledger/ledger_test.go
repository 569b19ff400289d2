package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// story drives a ledger by hand, on a clock that moves only when told to.
type story struct {
	tb      testing.TB
	now     time.Time
	disk    *memoryDisk
	ledger  *Ledger
	ids     int
	streams map[string]StreamID
	// leases are those sent and not yet answered, oldest first.
	leases []*heddlev1.Lease
	holder map[string]string
	// keyless names the producer whose key a runner lacks.
	keyless map[string]string
	// largest is the size of the largest Change so far.
	largest int
	laptop  bool
	notify  bool
}

func newStory(tb testing.TB) *story {
	s := &story{tb: tb, now: time.Unix(1e9, 0), disk: newMemoryDisk(tb), holder: map[string]string{}}
	s.restart()
	return s
}

func (s *story) restart() {
	s.streams = map[string]StreamID{}
	config := Config{LostAfter: time.Minute, Laptop: s.laptop, MachineSlots: 2, Notify: s.notify}
	config.NewAttemptID = func() string {
		s.ids++
		return fmt.Sprintf("attempt%06d", s.ids)
	}
	s.ledger = New(config, s.disk.stored(), s.now)
}

// settle flushes until nothing is left to do. Runners resolve each path to itself.
func (s *story) settle() {
	for more := true; more; {
		output := s.ledger.Flush(s.now)
		deadline, armed := s.ledger.NextDeadline()
		more = output.More || armed && !deadline.After(s.now)
		if output.Change != nil {
			s.disk.commit(output.Change)
			s.largest = max(s.largest, proto.Size(output.Change))
		}
		for _, m := range output.Messages {
			for _, lease := range m.Body.GetLeases().GetLeases() {
				s.leases = append(s.leases, lease)
				s.holder[lease.GetAttempt()] = s.ledger.Fleet.byStream[m.To].name()
			}
			if roster := m.Body.GetRoster(); len(roster.GetProducers()) > 0 {
				s.ledger.RosterChecked(m.To, checkRoster(roster, s.keyless[s.ledger.Fleet.byStream[m.To].name()]))
				more = true
			}
			if ask := m.Body.GetResolvePaths(); ask != nil {
				answer := &heddlev1.PathsResolved{Run: ask.GetRun(), Task: ask.GetTask()}
				for _, path := range ask.GetPaths() {
					answer.Paths = append(answer.Paths, &heddlev1.RealPath{Asked: path, Resolved: path})
				}
				s.ledger.PathsResolved(s.now, m.To, answer)
				more = true
			}
		}
	}
}

func checkRoster(roster *heddlev1.Roster, keyless string) *heddlev1.RosterChecked {
	checked := &heddlev1.RosterChecked{}
	for _, p := range roster.GetProducers() {
		check := &heddlev1.ProducerCheck{Name: p.GetName(), Version: p.GetVersion()}
		if p.GetName() == keyless {
			check.Problem = "KEY is not set"
		}
		checked.Producers = append(checked.Producers, check)
	}
	return checked
}

func (s *story) advance(d time.Duration) {
	s.now = s.now.Add(d)
	s.settle()
}

func (s *story) tryAttach(name string, hello *heddlev1.Hello) error {
	s.ids++
	stream := StreamID(s.ids)
	_, err := s.ledger.Attach(s.now, stream, Caller{ID: name, Name: name, Kind: heddlev1.CallerKind_CALLER_KIND_RUNNER},
		hello)
	if err == nil {
		s.streams[name] = stream
	}
	s.settle()
	return err
}

func (s *story) attach(name string, slots uint32, tools ...string) {
	hello := &heddlev1.Hello{Features: feature.Supported(), Incarnation: "first", MachineId: "machine", Slots: slots}
	for _, tool := range tools {
		hello.Tools = append(hello.Tools, &heddlev1.Tool{Name: tool})
	}
	for _, lease := range s.leases {
		if s.holder[lease.GetAttempt()] == name {
			hello.Attempts = append(hello.Attempts, lease.GetAttempt())
		}
	}
	if err := s.tryAttach(name, hello); err != nil {
		s.tb.Fatal(err)
	}
}

func (s *story) detach(name string) {
	s.ledger.Detach(s.now, s.streams[name], s.now)
	s.settle()
}

func shell(id string, writes ...string) *heddlev1.TaskSpec {
	return &heddlev1.TaskSpec{
		Id: id, Work: &heddlev1.TaskSpec_Run{Run: "true"}, Writes: writes, QueueTimeout: durationpb.New(time.Hour),
	}
}

func many(n int, spec func(id string) *heddlev1.TaskSpec) (tasks []*heddlev1.TaskSpec) {
	for i := range n {
		tasks = append(tasks, spec(fmt.Sprint("t", i)))
	}
	return tasks
}

func (s *story) submit(id string, tasks ...*heddlev1.TaskSpec) {
	s.submitPlan(id, &heddlev1.Plan{Tasks: tasks})
}

func (s *story) submitPlan(id string, p *heddlev1.Plan) {
	work, err := Prepare(p)
	if err != nil {
		s.tb.Fatal(err)
	}
	s.submitWork(id, work)
}

func (s *story) submitWork(id string, work *Work) {
	s.disk.work[id] = work
	s.ledger.Runs.Submit(s.now, Submission{Caller: simOwner, Request: &heddlev1.SubmitRunRequest{Id: id}, Work: work})
	s.settle()
}

// finish answers the oldest lease, with a success unless another result is given.
func (s *story) finish(results ...*heddlev1.AttemptResult) (accepted bool) {
	lease := s.leases[0]
	s.leases = s.leases[1:]
	result := append(results, succeeded(lease))[0]
	result.Attempt = lease.GetAttempt()
	accepted = s.ledger.Leases.Finish(s.now, s.holder[lease.GetAttempt()], Report{Result: result})
	s.settle()
	return accepted
}

// wantLeases compares the open leases, each as "run/task@runner".
func (s *story) wantLeases(want ...string) {
	s.tb.Helper()
	var got []string
	for _, lease := range s.leases {
		got = append(got, lease.GetRun()+"/"+lease.GetTask().GetId()+"@"+s.holder[lease.GetAttempt()])
	}
	if !slices.Equal(got, want) {
		s.tb.Fatalf("the open leases are %v, want %v", got, want)
	}
}

func (s *story) wantTask(run string, task int, state heddlev1.TaskState, reason string) {
	s.tb.Helper()
	stored := s.disk.byID(run)
	got := stored.tasks[task].GetStatus().GetReason() + s.disk.waits(s.ledger, run, s.now)[task].Reason
	if stored.state(task) != state || !strings.Contains(got, reason) {
		s.tb.Fatalf("task %d of %s is %v (%s), want %v (%s)", task, run, stored.state(task), got, state, reason)
	}
}

const (
	isWaiting   = heddlev1.TaskState_TASK_STATE_WAITING
	isRunning   = heddlev1.TaskState_TASK_STATE_RUNNING
	isSucceeded = heddlev1.TaskState_TASK_STATE_SUCCEEDED
	isFailed    = heddlev1.TaskState_TASK_STATE_FAILED
	isCancelled = heddlev1.TaskState_TASK_STATE_CANCELLED
)

func TestTaskGoesToTheLeastLoadedRunnerThatHasItsTool(t *testing.T) {
	s := newStory(t)
	s.attach("small", 1)
	s.attach("large", 4, "kilo")
	agent := shell("agent")
	agent.Tool = "kilo"
	s.submit("r", agent, shell("a"), shell("b"))
	s.wantLeases("r/agent@large", "r/b@large", "r/a@small")
}

func TestLargeRunDoesNotStarveASmallOne(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.submit("large", many(100, func(id string) *heddlev1.TaskSpec { return shell(id) })...)
	s.submit("small", shell("only"))
	s.finish()
	s.wantLeases("small/only@one")
}

func TestResultAndTheLeaseItUnlocksShareAChange(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	second := shell("second")
	second.Needs = []string{"first"}
	s.submit("r", shell("first"), second)
	before := s.disk.revision
	s.finish()
	s.wantLeases("r/second@one")
	if commits := s.disk.revision - before; commits != 1 {
		t.Errorf("one step of a chain took %d commits", commits)
	}
}

func TestQueueTimeoutCountsOnlyTimeWithoutAnAbleRunner(t *testing.T) {
	s := newStory(t)
	tasks := many(2, func(id string) *heddlev1.TaskSpec {
		task := shell(id)
		task.Tool, task.QueueTimeout = "kilo", durationpb.New(30*time.Second)
		return task
	})
	s.attach("plain", 1)
	s.submit("r", tasks...)
	s.wantTask("r", 1, isWaiting, "a runner with tool kilo")
	s.advance(20 * time.Second)
	s.attach("able", 1, "kilo")
	s.advance(time.Hour)
	s.wantTask("r", 1, isWaiting, "free slot")
	s.detach("able")
	s.advance(9 * time.Second)
	s.wantTask("r", 1, isWaiting, "tool kilo")
	s.advance(time.Second)
	s.wantTask("r", 1, isFailed, "queue_timeout")
}

func TestRetriesBackOffAndAreToldWhy(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	task := shell("flaky")
	task.MaxRetries = new(uint32(2))
	s.submit("r", task)
	for _, pause := range []time.Duration{time.Second, 2 * time.Second} {
		s.finish(failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED))
		s.advance(pause - time.Millisecond)
		s.wantLeases()
		s.advance(time.Millisecond)
		if s.leases[0].GetLastFailure() != "it went wrong" {
			t.Errorf("the retry's lease is %v", s.leases[0])
		}
	}
	s.finish(failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED))
	s.wantTask("r", 0, isFailed, "it went wrong")
}

func TestWhatIsRetried(t *testing.T) {
	agent := &heddlev1.TaskSpec_Prompt{Prompt: "work"}
	failure := &heddlev1.Failure{Message: "no"}
	lost := &heddlev1.Attempt{Termination: heddlev1.Termination_TERMINATION_LOST, Failure: failure}
	for _, tc := range []struct {
		name     string
		spec     *heddlev1.TaskSpec
		attempt  *heddlev1.Attempt
		failures uint32
		want     heddlev1.TaskState
	}{
		{"a lost agent", &heddlev1.TaskSpec{Work: agent}, lost, 1, isWaiting},
		{"an agent lost twice", &heddlev1.TaskSpec{Work: agent}, lost, 2, isFailed},
		{"a lost agent with max_retries 0", &heddlev1.TaskSpec{Work: agent, MaxRetries: new(uint32(0))}, lost, 1,
			isFailed},
		{"a lost command", &heddlev1.TaskSpec{}, lost, 1, isFailed},
		{"an agent that failed", &heddlev1.TaskSpec{Work: agent}, &heddlev1.Attempt{Failure: failure}, 1, isFailed},
		{"a gate without a verdict", &heddlev1.TaskSpec{MaxRetries: new(uint32(3))}, &heddlev1.Attempt{Failure: failure},
			1, isWaiting},
		{"a failing verdict", &heddlev1.TaskSpec{MaxRetries: new(uint32(3))},
			&heddlev1.Attempt{Failure: failure, Verdict: heddlev1.Verdict_VERDICT_FAIL}, 1, isFailed},
	} {
		if got := nextState(tc.spec, tc.attempt, tc.failures, false); got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}

func TestGateWithoutAVerdictHasFailed(t *testing.T) {
	s := newStory(t)
	s.attach("one", 2)
	gate, behind := shell("gate"), shell("behind")
	gate.Gate, behind.Needs = true, []string{"gate"}
	s.submit("r", gate, behind)
	result := succeeded(s.leases[0])
	result.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
	s.finish(result)
	s.wantTask("r", 0, isFailed, "without a passing verdict")
	s.wantTask("r", 1, heddlev1.TaskState_TASK_STATE_BLOCKED, "gate")
}

func TestAgentWithoutAnAnswerHasFailed(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1, "kilo")
	agent := shell("agent")
	agent.Work, agent.Tool = &heddlev1.TaskSpec_Prompt{Prompt: "Work."}, "kilo"
	s.submit("r", agent)
	result := succeeded(s.leases[0])
	result.Outputs = slices.DeleteFunc(result.Outputs, func(o *heddlev1.Output) bool {
		return o.GetReceipt().GetKind() == heddlev1.OutputKind_OUTPUT_KIND_ANSWER
	})
	s.finish(result)
	s.wantTask("r", 0, isFailed, "no answer")
}

func TestRestartGivesEveryLeaseAFreshTerm(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.submit("r", shell("long"))
	s.now = s.now.Add(time.Hour)
	s.restart()
	s.advance(59 * time.Second)
	s.wantTask("r", 0, isRunning, "")
	s.advance(time.Second)
	s.wantTask("r", 0, isFailed, "not heard from")
	if s.finish() {
		t.Error("a result was accepted after its lease was lost")
	}
}

func TestSilentRunnerHasAGracePeriodToConfirmACancel(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	s.submit("r", shell("long"))
	if err := s.ledger.Runs.Cancel(s.now, Caller{ID: "other", Kind: heddlev1.CallerKind_CALLER_KIND_USER},
		"r", ""); !errors.Is(err, refusal.ErrDenied) {
		t.Errorf("another user's cancel gave %v", err)
	}
	if err := s.ledger.Runs.Cancel(s.now, simOwner, "r", ""); err != nil {
		t.Fatal(err)
	}
	s.advance(stopGrace - time.Second)
	s.wantTask("r", 0, isRunning, "")
	s.advance(time.Second)
	s.wantTask("r", 0, isCancelled, "cancelled by owner")
	if got := s.disk.byID("r").attempts[s.leases[0].GetAttempt()].GetStatus().GetCleanup(); got != heddlev1.Cleanup_CLEANUP_UNCONFIRMED {
		t.Errorf("the cleanup is %v", got)
	}
}

func TestQuarantineHoldsUntilTheRunnerConfirms(t *testing.T) {
	s := newStory(t)
	s.attach("cut-off", 1)
	s.submit("first", shell("a", "/srv/data"))
	s.detach("cut-off")
	s.advance(time.Minute)
	s.restart()
	s.attach("other", 1)
	s.submit("second", shell("b", "/srv/data/x"))
	s.wantTask("second", 0, isWaiting, "heddle claims release")

	s.attach("cut-off", 1)
	s.wantTask("second", 0, isWaiting, "quarantine")
	s.finish()
	s.wantLeases("second/b@other")
}

func TestWideRealClaimIsNotStarvedByAnotherRun(t *testing.T) {
	s := newStory(t)
	s.attach("one", 3)
	s.submit("narrow", many(20, func(id string) *heddlev1.TaskSpec { return shell(id, "/srv/"+id) })...)
	s.submit("wide", shell("all", "/srv"))
	// The first free slot has the wide claim's path resolved, and a narrow task takes it meanwhile.
	s.finish()
	for range 3 {
		s.finish()
	}
	s.wantLeases("wide/all@one")
}

func TestClonedRunnerIsRefusedAndASuccessorIsNot(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	hello := func(incarnation string, earlier ...string) *heddlev1.Hello {
		return &heddlev1.Hello{Features: feature.Supported(), Incarnation: incarnation, EarlierIncarnations: earlier, Slots: 1}
	}
	if _, contested := errors.AsType[*ContestedError](s.tryAttach("one", hello("copy", "first"))); !contested {
		t.Error("a successor got in beside a stream that is still open")
	}
	s.detach("one")
	if err := s.tryAttach("one", hello("second", "first")); err != nil {
		t.Errorf("the successor was refused: %v", err)
	}
	s.detach("one")
	s.restart()
	if err := s.tryAttach("one", hello("copy again", "first", "copy")); !errors.Is(err, refusal.ErrState) {
		t.Errorf("the clone took its turn: %v", err)
	}
}

func TestDelayedHelloCannotTakeBackARunningLease(t *testing.T) {
	s := newStory(t)
	hello := func(stream uint64) *heddlev1.Hello {
		return &heddlev1.Hello{Features: feature.Supported(), Incarnation: "first", StreamNumber: stream, Slots: 1}
	}
	if err := s.tryAttach("one", hello(2)); err != nil {
		t.Fatal(err)
	}
	s.submit("r", shell("once"))
	if err := s.tryAttach("one", hello(1)); !errors.Is(err, refusal.ErrState) {
		t.Errorf("the overtaken Hello gave %v", err)
	}
	s.wantLeases("r/once@one")
}

func TestLongCascadeContinuesOverSeveralChanges(t *testing.T) {
	s := newStory(t)
	s.attach("one", 1)
	tasks := many(30_000, func(id string) *heddlev1.TaskSpec {
		task := shell(id)
		task.Needs = []string{"root"}
		return task
	})
	s.submit("r", append(tasks, shell("root"))...)
	s.finish(failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED))
	if status := s.disk.byID("r").record.GetStatus(); status.GetCounts().GetBlocked() != 30_000 ||
		status.GetState() != heddlev1.RunState_RUN_STATE_FAILED {
		t.Errorf("the run is %v", status)
	}
	if s.largest > 2*changeBudget || !s.ledger.Runs.Idle() {
		t.Errorf("the largest Change has %d bytes, and the ledger is idle: %v", s.largest, s.ledger.Runs.Idle())
	}
}

func TestTokens(t *testing.T) {
	s := newStory(t)
	create := func(secret string, uses uint32) {
		s.ledger.Tokens.Create(s.now, simOwner, &heddlev1.CreateTokenRequest{
			Secret: []byte(secret),
			Kind:   heddlev1.CallerKind_CALLER_KIND_RUNNER,
			Uses:   uses,
			Ttl:    durationpb.New(time.Hour),
		})
	}
	create("twice", 2)
	create("late", 1)
	for _, tc := range []struct {
		secret, key string
		runner      bool
		wait        time.Duration
		want        string
	}{
		{"wrong", "k1", true, 0, "does not know"},
		{"twice", "k1", false, 0, "is for `heddle runner --join`"},
		{"twice", "k1", true, 0, "named host"},
		{"twice", "k1", true, 0, "named host"},
		{"twice", "k2", true, 0, "named host-2"},
		{"twice", "k3", true, 0, "used up"},
		{"late", "k3", true, time.Hour, "expired"},
	} {
		s.advance(tc.wait)
		s.restart()
		member, err := s.ledger.Enrol(s.now, tc.key,
			&heddlev1.EnrolRequest{Secret: []byte(tc.secret), Name: "host", NameIsDefault: true, Runner: tc.runner},
			24*time.Hour)
		if err == nil && "named "+member.GetName() != tc.want ||
			err != nil && (!errors.Is(err, refusal.ErrBadToken) || !strings.Contains(err.Error(), tc.want)) {
			t.Errorf("%+v: got %v, %v", tc, member, err)
		}
	}
}

func BenchmarkLedger(b *testing.B) {
	for b.Loop() {
		s := newStory(b)
		s.attach("one", 8)
		s.submit("r", many(10_000, func(id string) *heddlev1.TaskSpec { return shell(id, id) })...)
		for len(s.leases) > 0 {
			s.finish()
		}
		s.wantTask("r", 9_999, isSucceeded, "")
	}
}

func TestResultsThatFillAChangeStillShareItWithTheirLeases(t *testing.T) {
	const slots = 4000
	s := newStory(t)
	s.attach("one", slots)
	s.submit("r", many(2*slots, func(id string) *heddlev1.TaskSpec { return shell(id) })...)
	freed := 0
	for ; !s.ledger.Full(); freed++ {
		result := succeeded(s.leases[freed])
		result.Attempt = s.leases[freed].GetAttempt()
		s.ledger.Leases.Finish(s.now, "one", Report{Result: result})
	}
	if granted := len(s.ledger.Flush(s.now).Granted); granted != freed {
		t.Errorf("%d results unlocked %d leases", freed, granted)
	}
}
