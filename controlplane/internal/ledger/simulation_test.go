package ledger

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var (
	simSeed  = flag.Uint64("sim.seed", 1, "the seed of the simulation's first episode")
	simSteps = flag.Int("sim.steps", 250_000, "how many faulty steps to simulate")
)

const (
	episodeSteps = 1000
	simLostAfter = time.Minute
	simCap       = 1
)

// TestSimulation runs the real ledger against modelled runners, on a fake
// clock, with seeded faults. The promises are checked after every step, and
// once the faults stop every run must finish.
func TestSimulation(t *testing.T) {
	episodes := max(1, *simSteps/episodeSteps)
	t.Logf("seeds %d to %d, %d steps each", *simSeed, *simSeed+uint64(episodes)-1, episodeSteps)
	seen := map[string]int{}
	for episode := range episodes {
		newWorld(t, *simSeed+uint64(episode), seen).play()
	}
	t.Log(seen)
	if episodes < 250 {
		return
	}
	// A simulation that never reaches a fault proves nothing about it.
	for _, what := range []string{
		"crash before commit", "crash before send", "stale result", "overtaken hello", "late landing refused",
		"kept task", "kept checkpoint", "superseded", "decision", "producer leased", "finished in place",
		"new folder", "wait compared", "abort", "reservation named", "final check passed", "final check failed",
		"items added", "tasks planned", "empty list", "task superseded", "item again", "addition refused", "kept segment",
		"question answered", "question unanswered", "heard while running",
		heddlev1.EventKind_EVENT_KIND_MESSAGE_TOO_LATE.String(),
		"stopped at a limit", "waits at a limit", "command at a limit", "late usage",
		"winner merged", "judge obeyed", "loser stopped", "contest called off",
		"strayed", "task widened", "added task widened", "candidate's task widened",
		"merge landed", "regenerated", "run again after a conflict", "earlier run's change merged",
		"final rework", "baseline under an overlay", "unseen change named", "rewriter redone", "nothing changed",
		heddlev1.EventKind_EVENT_KIND_CHANGE_TAKEN_BACK.String(),
		heddlev1.EventKind_EVENT_KIND_ROUND_STARTED.String(),
		heddlev1.EventKind_EVENT_KIND_LEASE_RETURNED.String(), heddlev1.EventKind_EVENT_KIND_CLAIM_QUARANTINED.String(),
		heddlev1.EventKind_EVENT_KIND_CHANGE_LANDED.String(), heddlev1.Termination_TERMINATION_LOST.String(),
		heddlev1.TaskState_TASK_STATE_BLOCKED.String(), heddlev1.RunState_RUN_STATE_SUCCEEDED.String(),
	} {
		if seen[what] == 0 {
			t.Errorf("the simulation never met: %s", what)
		}
	}
}

func TestSimulationIsDeterministic(t *testing.T) {
	for _, seed := range []uint64{7, 207} {
		first, second := newWorld(t, seed, map[string]int{}), newWorld(t, seed, map[string]int{})
		first.play()
		second.play()
		if !slices.Equal(first.trace, second.trace) {
			t.Errorf("two episodes with the seed %d went differently", seed)
		}
	}
}

// world is one episode: a controller, its disk, and the runners around it.
type world struct {
	t      *testing.T
	seed   uint64
	rng    *rand.Rand
	now    time.Time
	faulty bool
	trace  []string
	seen   map[string]int

	disk   *memoryDisk
	ledger *Ledger
	// acks run once the commands so far are committed, like the loop's replies.
	acks      []func()
	takeBacks []TakeBack
	runners   []*simRunner
	wires     []*wire
	ids       int

	// planned has the Work of each run as it was submitted.
	planned map[string]*Work
	truth   truth
	// said are the messages that were acknowledged, and heard has by attempt what its agent was given.
	said  []*heddlev1.TellRequest
	heard map[string]uint32
	// spending is nil in an episode without limits.
	spending *spendTruth
}

func newWorld(t *testing.T, seed uint64, seen map[string]int) *world {
	w := &world{
		t: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), seen: seen, truth: newTruth(),
	}
	if (seed-1)%250 >= 200 {
		w.beginSpending()
	}
	w.disk = newMemoryDisk(t)
	w.planned = map[string]*Work{}
	w.heard = map[string]uint32{}
	w.runners = []*simRunner{
		newSimRunner(w, "a", "m1", 2, "kilo"), newSimRunner(w, "b", "m1", 1), newSimRunner(w, "c", "m2", 3, "kilo"),
	}
	w.boot()
	return w
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func (w *world) fatalf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n%s\nrepeat with -sim.seed=%d -sim.steps=%d",
		strings.Join(w.trace[max(0, len(w.trace)-60):], "\n"), fmt.Sprintf(format, args...), w.seed, episodeSteps)
}

func (w *world) newID(prefix string) string {
	w.ids++
	return fmt.Sprintf("%s%06d", prefix, w.ids)
}

// chance is true about once in n calls, and never once the faults have stopped.
func (w *world) chance(n int) bool { return w.faulty && w.rng.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

func (w *world) boot() {
	w.ledger = New(Config{LostAfter: simLostAfter, NewAttemptID: func() string {
		return w.newID("attempt")
	}}, w.disk.stored(), w.now)
	// A small budget spreads cascades over several Changes, with crashes between them.
	w.ledger.out.budget = pick(w, 200, 1000, changeBudget)
}

func (w *world) play() {
	w.faulty = true
	for range episodeSteps {
		w.step()
		w.checkProcesses()
		w.checkCounts()
	}
	w.faulty = false
	for i := 0; len(w.disk.live) > 0 || !w.ledger.Runs.Idle(); i++ {
		if i == 200*episodeSteps {
			r := w.disk.liveRuns()[0]
			w.fatalf("run %v never finished: %v", r.record, w.disk.waits(w.ledger, r.record.GetStatus().GetId(), w.now))
		}
		w.step()
		w.checkProcesses()
		w.checkCounts()
	}
	w.checkEnd()
	w.checkMessages()
}

func (w *world) step() {
	switch n := w.rng.IntN(100); {
	case n < 22:
		w.flush()
	case n < 50 && len(w.wires) > 0:
		pick(w, w.wires...).carry()
	case n < 55 && len(w.takeBacks) > 0:
		w.answerTakeBack()
	case n < 88:
		pick(w, w.runners...).step()
	case n < 95:
		pause := pick(w, 100*time.Millisecond, time.Second, 3*time.Second)
		if w.chance(12) {
			pause = simLostAfter
		}
		w.now = w.now.Add(pause)
	case n < 97:
		w.operate()
		w.approve()
		w.tell()
		w.editRoster()
		w.editLimits()
		w.workInPlace()
	case w.faulty && len(w.disk.live) < 3:
		w.submit()
	case w.chance(5):
		w.cancel()
	}
}

// flush does what the loop does, and may crash on either side of the commit.
func (w *world) flush() {
	output := w.ledger.Flush(w.now)
	if w.chance(120) {
		w.crash("crash before commit")
		return
	}
	if output.Change != nil {
		w.disk.commit(output.Change)
		w.checkDisk(output)
		w.checkSpending(output)
	}
	if w.chance(120) {
		w.crash("crash before send")
		return
	}
	w.takeBacks = append(w.takeBacks, output.TakeBacks...)
	for _, m := range output.Messages {
		if i := slices.IndexFunc(w.wires, func(c *wire) bool { return c.id == m.To }); i >= 0 {
			w.wires[i].deliver(proto.CloneOf(m.Body))
		}
	}
	for _, ack := range w.acks {
		ack()
	}
	w.acks = nil
}

func (w *world) crash(how string) {
	w.logf("controller: %s", how)
	w.seen[how]++
	for _, c := range w.wires {
		c.broken = true
	}
	w.wires, w.acks, w.takeBacks = nil, nil, nil
	w.boot()
}

var simOwner = Caller{ID: "owner", Name: "owner", NameFixed: true, Kind: heddlev1.CallerKind_CALLER_KIND_USER}

func (w *world) submit() {
	id := w.newID("run")
	s := Submission{Caller: simOwner, Request: &heddlev1.SubmitRunRequest{Id: id}}
	if w.chance(8) {
		s.Request.Timeout = durationpb.New(2 * time.Minute)
	}
	if last := w.disk.runs[uint64(1+w.rng.IntN(len(w.disk.runs)+
		1))]; last != nil && !w.disk.live[last.record.GetNumber()] && w.chance(2) {
		s.Work, s.Inheritance = w.inheritance(id, last)
		s.InheritanceSHA256 = "inheritance"
	} else {
		var err error
		if s.Work, err = Prepare(w.randomPlan()); err != nil {
			w.t.Fatal(err)
		}
		w.planned[id] = s.Work
	}
	w.disk.work[id], w.disk.inheritance[id] = s.Work, s.Inheritance
	w.logf("submit %s", id)
	first, again := w.ledger.Runs.Submit(w.now, s), w.ledger.Runs.Submit(w.now, s)
	if first.GetNumber() != again.GetNumber() {
		w.fatalf("submitting %s twice made two runs", id)
	}
	w.acks = append(w.acks, func() { w.truth.acknowledged = append(w.truth.acknowledged, id) })
}

// SimRetry is the controller's own logic for what a retry keeps. simretry_test.go sets it.
var SimRetry func(SimRetryInput) (*Work, *record.Inheritance, error)

// SimRetryInput is a finished run that is retried with the same plan.
type SimRetryInput struct {
	Record *record.Run
	// Plan is what it was submitted as, and Work what that had become.
	Plan, Work *Work
	Segments   []*heddlev1.Segment
	Tasks      map[int]*record.Task
	Landings   []*heddlev1.Landing
	Redo       []string
	Allow      []string
	Put        func(segment []byte) (string, error)
	Attempt    func(task int, number uint32) (*record.Attempt, error)
	Paths      func(changeset string) ([]string, error)
}

func (w *world) inheritance(id string, earlier *diskRun) (*Work, *record.Inheritance) {
	planned := w.planned[earlier.record.GetStatus().GetId()]
	grown := w.disk.work[earlier.record.GetStatus().GetId()]
	input := SimRetryInput{
		Record: earlier.record, Plan: planned, Work: grown, Tasks: earlier.tasks, Landings: earlier.landings, Paths: w.changedPaths,
	}
	input.Attempt = func(task int, _ uint32) (*record.Attempt, error) {
		own := standing(earlier.landings, grown.taskID(task))
		_, in := w.lastAttempt(earlier, task)
		return in.attempts[own[0]], nil
	}
	input.Put = func(data []byte) (string, error) {
		name, segment := w.newID("segment"), &heddlev1.Segment{}
		w.disk.segments[name] = segment
		return name, proto.Unmarshal(data, segment)
	}
	for _, ref := range grown.Segments() {
		input.Segments = append(input.Segments, w.disk.segments[ref.GetSha256()])
	}
	if w.chance(3) || earlier.record.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED {
		task := w.rng.IntN(grown.Graph.Len())
		// Later changes to shared files then have to be merged anew, which chance seldom brings about.
		if len(earlier.landings) > 1 && w.chance(2) {
			task, _ = grown.Graph.Index(earlier.landings[0].GetTask())
		}
		if grown.closes(task) {
			task = 0
		}
		input.Redo = []string{grown.taskID(task)}
	}
	if rare := rarelyRedone(earlier, grown); rare != nil && w.rng.IntN(4) > 0 {
		input.Redo = []string{pick(w, rare...)}
	}
	if wider, ok := w.allow(input); ok {
		// It is refused for a gate, and for a task that will be made anew.
		if _, _, err := SimRetry(wider); err == nil {
			input = wider
		}
	}
	work, inheritance, err := SimRetry(input)
	if err != nil {
		w.fatalf("retry: %v", err)
	}
	w.planned[id] = input.Plan
	w.seen["kept segment"] += len(work.Segments())
	w.checkAllowed(input, work)
	for _, task := range inheritance.GetTasks() {
		if task.GetKept() != nil {
			w.seen["kept task"]++
		}
		if task.GetCheckpointSha256() != "" {
			w.seen["kept checkpoint"]++
		}
	}
	return work, inheritance
}

// changedPaths has an attempt change one file under each entry of its scope.
func (w *world) changedPaths(attempt string) (paths []string, _ error) {
	attempt = strings.TrimPrefix(attempt, undoPrefix)
	for _, run := range w.disk.runs {
		if stored := run.attempts[attempt]; stored != nil {
			work := w.disk.work[run.record.GetStatus().GetId()]
			i, _ := work.Graph.Index(stored.GetStatus().GetReceipts()[0].GetTask())
			relative, _ := work.Graph.Node(i).Scope.Split()
			paths = w.sharedPaths(attempt)
			for _, entry := range relative {
				paths = append(paths, path.Join(entry, "file"))
			}
			return paths, nil
		}
	}
	return nil, fmt.Errorf("no attempt made the changeset %s", attempt)
}

func (w *world) cancel() {
	if len(w.disk.live) == 0 {
		return
	}
	run := pick(w, w.disk.liveRuns()...)
	id, task := run.record.GetStatus().GetId(), pick(w, "", "t0")
	w.logf("cancel %s %s", id, task)
	// A task that has ended is left as it is, and rework may lease it again before the answer.
	if r := w.ledger.Runs.byID[id]; r != nil && task != "" {
		if i, _ := r.work.Graph.Index(task); r.tasks[i].decided {
			return
		}
	}
	if err := w.ledger.Runs.Cancel(w.now, simOwner, id, task); err != nil {
		w.fatalf("cancel: %v", err)
	}
	w.acks = append(w.acks, func() {
		for i, rec := range run.tasks {
			if rec.GetLease() != nil && (task == "" || w.disk.work[id].Graph.Node(i).ID == task) {
				w.truth.fenced[rec.GetLease().GetAttempt().GetId()] = true
			}
		}
	})
}

// operate is an operator who ends stray processes, and only then releases their claim.
func (w *world) operate() {
	for _, id := range slices.Sorted(maps.Keys(w.disk.claims)) {
		held := slices.ContainsFunc(w.runners, func(r *simRunner) bool { return r.attempts[id] != nil })
		if w.disk.claims[id].GetStarted() && !held && w.ledger.claims.byID[id] != nil {
			delete(w.truth.processes, id)
			_, err := w.ledger.ReleaseClaim(id)
			w.logf("release %s: %v", id, err)
		}
	}
}

// workInPlace is the owner's harness, which takes what it can, and finishes,
// releases or forgets what it holds.
func (w *world) workInPlace() {
	for _, task := range w.ledger.InPlace.List(simOwner, "", "") {
		switch id := task.GetAttempt().GetId(); {
		case id == "":
			req := &heddlev1.TakeTaskRequest{
				Features:  feature.Supported(),
				RequestId: w.newID("request"), Run: task.GetRun(), Task: task.GetTask(), MachineId: "m1",
			}
			for _, path := range task.GetRealPaths() {
				req.RealPaths = append(req.RealPaths, &heddlev1.RealPath{Asked: path, Resolved: simResolve(path)})
			}
			_, err := w.ledger.InPlace.Take(w.now, simOwner, req)
			w.logf("take %s %s: %v", task.GetRun(), task.GetTask(), err)
		case w.chance(3):
		case w.chance(4):
			_ = w.ledger.InPlace.Release(w.now, simOwner, id)
		default:
			open, _ := w.ledger.InPlace.Taken(simOwner, id)
			report := Report{Result: succeeded(open.GetLease())}
			if len(open.GetLease().GetTask().GetWrites()) > 0 {
				report.Changed = &heddlev1.PathSample{Total: 1}
			}
			w.addUsage(report.Result)
			w.addTo(&report)
			w.share(&report)
			w.truth.leases[id] = open.GetLease()
			key := [2]string{task.GetRun(), task.GetTask()}
			w.truth.succeeded[id], w.truth.rounds[id], w.truth.starts[key] = true, open.GetLease().GetRound(), append(
				w.truth.starts[key], id)
			if w.ledger.InPlace.Finish(w.now, simOwner, "", report) == nil {
				w.seen["finished in place"]++
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.ledger.claims.byID)) {
		if w.ledger.Leases.byID[id] == nil {
			_ = w.ledger.InPlace.Release(w.now, simOwner, id)
		}
	}
}

// editRoster is a person who adds, replaces or removes a producer.
func (w *world) editRoster() {
	if !w.chance(3) {
		return
	}
	p := &heddlev1.Producer{
		Name:      pick(w, "p1", "p2", "other"),
		Model:     w.newID("model"),
		Cap:       simCap,
		Strengths: pick(w, nil, []string{"vision"}),
	}
	if current := w.ledger.Roster.state(p); current != nil {
		p.Version = current.spec.GetVersion()
	}
	var err error
	if w.chance(4) {
		err = w.ledger.RemoveProducer(p.GetName(), p.GetVersion())
	} else {
		_, err = w.ledger.PutProducer(p)
	}
	if err != nil {
		w.fatalf("edit the roster: %v", err)
	}
}

// approve is a person who decides the approvals that they have been asked about.
func (w *world) approve() {
	for _, run := range w.disk.liveRuns() {
		for _, i := range slices.Sorted(maps.Keys(run.tasks)) {
			if rec := run.tasks[i]; rec.GetAskedAt() != nil &&
				w.ledger.Runs.Decide(w.now, simOwner, &heddlev1.DecideApprovalRequest{
					Run: run.record.GetStatus().GetId(), Task: rec.GetStatus().GetId(), Round: rec.GetEarlierRounds() + 1,
					Verdict: pick(w, heddlev1.Verdict_VERDICT_PASS, heddlev1.Verdict_VERDICT_FAIL),
				}) == nil {
				w.seen["decision"]++
			}
		}
	}
}
