package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// truth is what really happened, kept apart from what the ledger believes.
// Its maps are by attempt id, but for starts.
type truth struct {
	acknowledged []string
	// fenced were running when a cancellation was acknowledged.
	// excused failed in a way that spends no retry.
	succeeded, accepted, fenced, excused map[string]bool
	rounds                               map[string]uint32
	// starts has the attempts that were executed, by run and task.
	starts    map[[2]string][]string
	processes map[string]process
	// saw has the changesets that each attempt started from, and leases what it was told.
	saw    map[string][]string
	leases map[string]*heddlev1.Lease
	// shared has the entries that each changeset touches, and merged the one that each merge was given.
	shared     map[string]uint64
	merged     map[string]string
	conflicted map[string]bool
	// picks has the changeset that each judge chose.
	picks map[string]string
}

type process struct {
	machine string
	paths   scope.Scope
}

func newTruth() truth {
	return truth{
		succeeded: map[string]bool{}, accepted: map[string]bool{}, fenced: map[string]bool{}, excused: map[string]bool{},
		saw: map[string][]string{}, leases: map[string]*heddlev1.Lease{},
		rounds: map[string]uint32{}, picks: map[string]string{},
		shared: map[string]uint64{}, merged: map[string]string{}, conflicted: map[string]bool{},
		starts: map[[2]string][]string{}, processes: map[string]process{},
	}
}

// started records an execution, and checks promise 6.
func (w *world) started(r *simRunner, lease *heddlev1.Lease) {
	id, spec := lease.GetAttempt(), lease.GetTask()
	w.logf("%s: starts %s, task %s of %s", r.name, id, spec.GetId(), lease.GetRun())
	p := process{machine: r.hello.GetMachineId()}
	_, absolute := scope.Scope(spec.GetWrites()).Split()
	for _, path := range absolute {
		p.paths = append(p.paths, simResolve(path))
	}
	w.truth.processes[id] = p

	if name := lease.GetProducer().GetName(); name != "" && name == simKeyless[r.name] {
		w.fatalf("%s went to %s, which has no key for %s", id, r.name, name)
	}

	key := [2]string{lease.GetRun(), spec.GetId()}
	if slices.Contains(w.truth.starts[key], id) {
		w.fatalf("%s started twice", id)
	}
	w.truth.starts[key] = append(w.truth.starts[key], id)
	allowed := 1 + int(spec.GetMaxRetries())
	if spec.MaxRetries == nil && isAgent(spec) {
		allowed++
	}
	w.truth.rounds[id] = lease.GetRound()
	if lease.GetMerge() != nil {
		w.startedMerge(lease)
	}
	counted := slices.DeleteFunc(slices.Clone(w.truth.starts[key]), func(other string) bool {
		return w.truth.excused[other] || w.truth.rounds[other] != lease.GetRound()
	})
	if len(counted) > allowed && lease.GetMerge() == nil {
		w.fatalf("%v was started by %v, and may be started %d times", key, w.truth.starts[key], allowed)
	}

	if w.disk.byID(lease.GetRun()) == nil {
		w.fatalf("%s was sent before it was committed", id)
	}
	w.noteFiles(lease)
}

// checkNeeds holds promise 3 for a task that runs or has succeeded. It must go
// on holding, so rework has to take along all that built on what it repeats.
func (w *world) checkNeeds(run *diskRun, work *Work, i int) {
	for _, need := range work.Graph.Node(i).Needs {
		state := run.state(need)
		tolerated := state == heddlev1.TaskState_TASK_STATE_FAILED && work.Graph.Node(need).AllowFailure
		if state != heddlev1.TaskState_TASK_STATE_SUCCEEDED && !tolerated || behindFailedGate(run, work, need) {
			w.fatalf("%v has gone ahead, but needs %s, which is %v or behind a failed gate",
				run.tasks[i], work.Graph.Node(need).ID, state)
		}
	}
}

// behindFailedGate reports whether a task needs, or comes after, a gate that did not pass.
func behindFailedGate(run *diskRun, work *Work, task int) bool {
	node := work.Graph.Node(task)
	if node.Gate && run.state(task) != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		return true
	}
	return slices.ContainsFunc(slices.Concat(node.Needs, node.After), func(earlier int) bool {
		return behindFailedGate(run, work, earlier)
	})
}

// checkProcesses holds promise 1 for real paths, against processes and not leases.
func (w *world) checkProcesses() {
	for a, first := range w.truth.processes {
		for b, second := range w.truth.processes {
			if a < b && first.machine == second.machine && first.paths.Overlaps(second.paths) {
				w.fatalf("%s and %s both have processes in %v on %s", a, b, first.paths, first.machine)
			}
		}
	}
}

// checkCounts holds what the ledger counts to the leases that it has. An attempt
// that ends twice, or never, shows here at once.
func (w *world) checkCounts() {
	busy, free := map[string]int{}, 0
	for _, held := range w.ledger.Leases.byID {
		if name := held.record.GetAttempt().GetProducer(); name != "" {
			busy[name]++
		}
	}
	for _, host := range w.ledger.Fleet.online {
		free += host.free()
	}
	if !maps.Equal(busy, w.ledger.Roster.busy) || free != w.ledger.Fleet.freeSlots {
		w.fatalf("the ledger counts the loads %v and %d free slots, and has %v and %d",
			w.ledger.Roster.busy, w.ledger.Fleet.freeSlots, busy, free)
	}
}

// checkCaps holds every producer to its cap, over all runs.
func (w *world) checkCaps() {
	busy := map[string]int{}
	for _, run := range w.disk.liveRuns() {
		for _, task := range run.tasks {
			if name := task.GetLease().GetAttempt().GetProducer(); name != "" {
				w.seen["producer leased"]++
				busy[name]++
				if busy[name] > simCap {
					w.fatalf("producer %s holds more leases than its cap", name)
				}
			}
		}
	}
}

func (w *world) checkDisk(output Output) {
	w.checkCaps()
	for _, id := range output.Journaled {
		run := w.disk.byID(id)
		w.checkTasks(run, w.disk.work[id])
		w.checkLandings(run)
		w.checkTurns(run)
		w.checkWhatPassed(run)
		if status := run.record.GetStatus(); int(status.GetLastSeq()) != len(run.events) ||
			int(status.GetHead()) != len(run.landings) {
			w.fatalf("%v has %d events and %d landings", status, len(run.events), len(run.landings))
		}
		w.checkWaits(id, !output.More)
	}
}

// checkWaits holds what status says to what the run's scheduler says, once the ledger has nothing left over.
func (w *world) checkWaits(id string, level bool) {
	waits := w.disk.waits(w.ledger, id, w.now)
	for _, i := range slices.Sorted(maps.Keys(waits)) {
		wait, r := waits[i], w.ledger.Runs.byID[id]
		if wait.Kind == heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED || wait.Reason == "" {
			w.fatalf("task %d of %s waits and does not say what for", i, id)
		}
		if !level || r.tasks[i].hasTurn() || r.tasks[i].hasContest() || strings.Contains(wait.Reason, "is taken back") && len(r.record.GetTakeBack()) > 0 {
			continue
		}
		if exact := r.graphWait(i); exact.Kind == heddlev1.WaitKind_WAIT_KIND_SCOPE {
			w.checkNamedObstacle(r, i, wait.Reason)
		}
		w.seen["wait compared"]++
		if wait.Kind != r.waitKind(i) {
			w.fatalf("task %s of %s is said to wait for %v, and waits for %v", r.taskID(i), id, wait, r.waitKind(i))
		}
	}
}

// checkNamedObstacle holds that a task which waits for a scope names one that holds or has reserved it.
func (w *world) checkNamedObstacle(r *run, i int, reason string) {
	id, _, _ := strings.Cut(strings.TrimPrefix(reason, "waits for "), ",")
	other, named := r.work.Graph.Index(id)
	holds := r.tasks[other].lease != nil || r.tasks[other].hasTurn() || r.tasks[other].hasContest()
	if !named || other == i || !r.work.Graph.Node(other).Scope.Overlaps(r.work.Graph.Node(i).Scope) ||
		!holds && !slices.Contains(r.scheduler.Reserving(), other) {
		w.fatalf("task %s waits for a scope, and says that it %s", r.taskID(i), reason)
	}
	if !holds {
		w.seen["reservation named"]++
	}
}

// checkTasks holds promises 1 and 5, max_parallel, and the run's counts.
func (w *world) checkTasks(run *diskRun, work *Work) {
	counts := &heddlev1.TaskCounts{Total: uint32(work.Graph.Len())}
	var held scope.Scope
	for i, spec := range work.Specs() {
		*count(counts, run.state(i))++
		rec := run.tasks[i]
		keepsScope := rec.GetTurn() != nil || rec.GetContest() != nil
		if work.isContestant(i) {
			w.checkContestant(run, work, i)
		} else if rec.GetLease() != nil || keepsScope && run.record.GetStopping() == 0 {
			if work.IsGroup(i) || w.isSuperseded(run, work, i) && rec.GetLease().GetCancelled() == "" {
				w.fatalf("%s holds a lease, and is a group or superseded", spec.GetId())
			}
			claimed := slices.DeleteFunc(slices.Clone(spec.GetWrites()), func(entry string) bool { return entry == "lock" })
			if held.Overlaps(claimed) {
				w.fatalf("%s holds %v beside %v", spec.GetId(), spec.GetWrites(), held)
			}
			held = append(held, claimed...)
		}
		if rec.GetLease().GetSuperseded() {
			w.seen["superseded"]++
		}
		// A cancelled lease may outlast what it built on, so it must land nothing.
		if rec.GetLease().GetCancelled() != "" {
			w.truth.fenced[rec.GetLease().GetAttempt().GetId()] = true
		} else if rec.GetLease() != nil ||
			run.state(i) == heddlev1.TaskState_TASK_STATE_SUCCEEDED && rec.GetKept() == nil {
			w.checkNeeds(run, work, i)
		}
		key := [2]string{run.record.GetStatus().GetId(), spec.GetId()}
		switch run.state(i) {
		case heddlev1.TaskState_TASK_STATE_SUCCEEDED:
			inThisRound := func(id string) bool {
				return w.truth.succeeded[id] && !w.truth.fenced[id] && w.truth.rounds[id] == rec.GetEarlierRounds()+1
			}
			if rec.GetKept() == nil && spec.GetApproval() == "" && ran(run, work, i) &&
				!slices.ContainsFunc(w.truth.starts[key], inThisRound) {
				w.fatalf("%v succeeded, and none of its attempts did", key)
			}
		case heddlev1.TaskState_TASK_STATE_FAILED, heddlev1.TaskState_TASK_STATE_BLOCKED,
			heddlev1.TaskState_TASK_STATE_CANCELLED:
			if rec.GetStatus().GetReason() == "" {
				w.fatalf("%v ended without a reason", key)
			}
		}
	}
	if !proto.Equal(counts, run.record.GetStatus().GetCounts()) {
		w.fatalf("the run counts %v, and its tasks %v", run.record.GetStatus().GetCounts(), counts)
	}
	if limit := work.Plan.GetMaxParallel(); limit > 0 && counts.GetRunning() > limit {
		w.fatalf("%d tasks run, and max_parallel is %d", counts.GetRunning(), limit)
	}
}

// checkLandings holds promise 2.
func (w *world) checkLandings(run *diskRun) {
	inherited := len(w.disk.inheritance[run.record.GetStatus().GetId()].GetLandings())
	landed := map[string]bool{}
	for n, landing := range run.landings {
		if landing.GetTakesBack() {
			continue
		}
		id := landing.GetChangesetSha256()
		round := fmt.Sprint(landing.GetTask(), " ", w.truth.rounds[id])
		if n >= inherited && landed[round] || !w.truth.succeeded[id] || w.truth.fenced[id] {
			w.fatalf("%v landed twice, without succeeding, or after it was cancelled", landing)
		}
		landed[round] = n >= inherited
		if n >= inherited && run.attempts[id].GetStatus().GetLanding() != landing.GetNumber() {
			w.fatalf("%v landed without its lease", landing)
		}
		if n >= inherited {
			w.checkFresh(run, landing)
		}
	}
}

// checkEnd holds promise 6: all that was acknowledged is on the disk.
func (w *world) checkEnd() {
	for _, id := range w.truth.acknowledged {
		if w.disk.byID(id) == nil {
			w.fatalf("%s was acknowledged and is gone", id)
		}
	}
	for _, run := range w.disk.runs {
		status := run.record.GetStatus()
		if strings.Contains(status.GetReason(), "says to abort") {
			w.seen["abort"]++
		}
		for id := range run.attempts {
			delete(w.truth.accepted, id)
		}
		for _, event := range run.events {
			for _, what := range []string{
				event.GetKind().String(), event.GetTermination().String(), event.GetTaskState().String(),
				event.GetRunState().String(),
			} {
				w.seen[what]++
			}
		}
		w.checkJournaledWaits(run.events)
		if last := run.events[len(run.events)-1]; last.GetKind() != heddlev1.EventKind_EVENT_KIND_RUN_FINISHED {
			w.fatalf("the journal of %s ends with %v", status.GetId(), last)
		}
		for i, spec := range w.disk.work[status.GetId()].Specs() {
			if spec.GetContestant() != nil {
				continue
			}
			succeeded := run.state(i) == heddlev1.TaskState_TASK_STATE_SUCCEEDED
			landed := slices.ContainsFunc(run.landings, func(l *heddlev1.Landing) bool {
				return l.GetTask() == spec.GetId()
			})
			work := w.disk.work[status.GetId()]
			w.checkAdded(run, work, i)
			if ran(run, work, i) && len(spec.GetWrites()) > 0 && !landed ||
				landed && !succeeded && run.tasks[i].GetEarlierRounds() == 0 {
				w.fatalf("%v, and has landed: %v", run.tasks[i], landed)
			}
			tolerated := run.state(i) == heddlev1.TaskState_TASK_STATE_FAILED &&
				(spec.GetAllowFailure() || w.cannotBeRepeated(run, i))
			if status.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED && !succeeded && !tolerated {
				w.fatalf("%s succeeded, and its task %s is %v", status.GetId(), spec.GetId(), run.state(i))
			}
		}
	}
	if len(w.truth.accepted) > 0 {
		w.fatalf("these results were accepted and are gone: %v", w.truth.accepted)
	}
}
