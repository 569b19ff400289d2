package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/proto"
)

// This file holds promise 10 in the simulation. It goes by the changesets that attempts
// were given and made, and not by what the ledger has noted of them.

// undoPrefix goes before the name of a changeset in that of its undoing.
const undoPrefix = "undo-"

func changesetsOf(landings []*heddlev1.Landing) (names []string) {
	for _, landing := range landings {
		names = append(names, landing.GetChangesetSha256())
	}
	return names
}

// standing returns the changesets of a task that have not been taken back.
func standing(landings []*heddlev1.Landing, task string) (names []string) {
	for _, landing := range landings {
		undone, undoes := strings.CutPrefix(landing.GetChangesetSha256(), undoPrefix)
		switch {
		case landing.GetTask() != task:
		case undoes:
			names = slices.DeleteFunc(names, func(name string) bool { return name == undone })
		default:
			names = append(names, undone)
		}
	}
	return names
}

func (w *world) hasLanded(lease *heddlev1.Lease) bool {
	return len(standing(w.disk.byID(lease.GetRun()).landings, lease.GetTask().GetId())) > 0
}

// noteFiles records what an attempt starts from. A command finds nothing of its own there.
func (w *world) noteFiles(lease *heddlev1.Lease) {
	id, spec, run := lease.GetAttempt(), lease.GetTask(), w.disk.byID(cmp.Or(lease.GetHeadOf(), lease.GetRun()))
	landings := run.landings[:lease.GetHead()]
	w.truth.leases[id] = lease
	w.truth.saw[id] = changesetsOf(landings)
	if overlay := lease.GetOverlaySha256(); overlay != "" {
		w.seen["baseline under an overlay"]++
		w.truth.saw[id] = append(w.truth.saw[id], overlay)
	}
	if own := standing(landings, spec.GetId()); !isAgent(spec) && lease.GetMerge() == nil &&
		(len(own) > 0 || lease.GetCheckpointSha256() != "") {
		w.fatalf("the command %s starts from its own change %v%s", id, own, lease.GetCheckpointSha256())
	}
}

// answerTakeBack is the worker. Now and then it finds that the latest task to land is in the way.
func (w *world) answerTakeBack() {
	request := w.takeBacks[0]
	w.takeBacks = w.takeBacks[1:]
	landings := w.disk.byID(request.Run).landings
	var undoings []Undoing
	for _, task := range request.Tasks {
		own := standing(landings, task)
		if len(own) != 1 {
			w.fatalf("%s of %s is to be taken back, and has the changes %v", task, request.Run, own)
		}
		undoing := Undoing{Task: task, Changeset: undoPrefix + own[0]}
		if last := landings[len(landings)-1].GetTask(); last != task && w.chance(2) {
			undoing.Stuck = []string{"file"}
			undoing.Rewriters = []string{last}
		}
		undoings = append(undoings, undoing)
	}
	w.logf("take back %v of %s", request.Tasks, request.Run)
	r := w.ledger.Runs.byID[request.Run]
	if r == nil {
		return
	}
	head := r.head()
	w.ledger.Runs.TookBack(w.now, request, undoings, nil)
	if r.head() == head {
		return
	}
	for i := range r.tasks {
		_, source := r.work.Contestant(i)
		held, wanted := r.tasks[i].lease, r.work.Graph.Node(source).Scope
		for _, task := range request.Tasks {
			command, _ := r.work.Graph.Index(task)
			relative, _ := r.work.Graph.Node(command).Scope.Split()
			if held != nil && !held.cancelled() && wanted.Overlaps(relative) {
				w.fatalf("%s was taken back under the claim of %s", task, r.taskID(i))
			}
		}
	}
}

// lastAttempt returns that of a task, which for a kept one is in an earlier run.
func (w *world) lastAttempt(run *diskRun, i int) (last *heddlev1.Attempt, in *diskRun) {
	if kept := run.tasks[i].GetKept(); kept != nil {
		return w.lastAttempt(w.disk.runs[kept.GetRun()], int(kept.GetTask()))
	}
	for id, stored := range run.attempts {
		attempt := stored.GetStatus()
		if w.truth.leases[id].GetTask().GetId() == run.tasks[i].GetStatus().GetId() && attempt.GetNumber() > last.GetNumber() {
			last = attempt
		}
	}
	return last, run
}

// judgedFiles returns the changesets on which a task's checks last ran.
func (w *world) judgedFiles(run *diskRun, i int) []string {
	attempt, in := w.lastAttempt(run, i)
	landed := attempt.GetLanding() != 0
	for attempt.GetMerges() { // Its checks ran with its work, which may be an earlier run's.
		work := w.truth.merged[attempt.GetId()]
		in = w.disk.byID(w.truth.leases[work].GetRun())
		attempt = in.attempts[work].GetStatus()
	}
	files, started := w.truth.saw[attempt.GetId()]
	if !started {
		files = changesetsOf(in.landings[:attempt.GetHead()])
	}
	if landed {
		files = append(slices.Clip(files), attempt.GetId())
	}
	return files
}

// cannotBeRepeated reports that a task repeats a verify which also failed on the files on which it first passed.
func (w *world) cannotBeRepeated(run *diskRun, i int) bool {
	work := w.disk.work[run.record.GetStatus().GetId()]
	check, source := work.Repeats(i)
	baseline, tried := work.Graph.Index(work.Graph.Node(i).ID + "@baseline")
	if !ran(run, work, source) || !check.GetVerify() {
		return check != nil && !ran(run, work, source)
	}
	return tried && run.state(baseline) == isFailed && slices.Equal(w.judgedFiles(run, baseline), w.judgedFiles(run, source))
}

// checkWhatPassed holds that in a run that has succeeded, every check has passed on the final
// files, or has a reason not to be repeated and a reservation that names what it missed.
func (w *world) checkWhatPassed(run *diskRun) {
	status := run.record.GetStatus()
	if status.GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		return
	}
	w.countFinalEvents(run)
	if status.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED {
		return
	}
	work, final := w.disk.work[status.GetId()], changesetsOf(run.landings)
	for i, spec := range work.Specs() {
		if !ran(run, work, i) || work.closes(i) || work.isContestant(i) || spec.GetApproval() != "" {
			continue
		}
		if spec.GetGate() {
			w.checkPass(run, i, final, spec.GetRun() != "", func(other int) bool {
				check, source := work.Repeats(other)
				return source == i && !check.GetVerify()
			})
		}
		if spec.GetVerify() != "" && (!spec.GetGate() || spec.GetRun() == "") {
			w.checkPass(run, i, final, true, func(other int) bool {
				_, source := work.Repeats(other)
				twin := work.Spec(source)
				return twin.GetVerify() == spec.GetVerify() && maps.Equal(twin.GetEnv(), spec.GetEnv()) &&
					maps.Equal(twin.GetRunsOn(), spec.GetRunsOn()) && proto.Equal(twin.GetSandbox(), spec.GetSandbox()) &&
					proto.Equal(twin.GetSecrets(), spec.GetSecrets()) && len(twin.GetServices()) == len(spec.GetServices())
			})
		}
	}
}

// checkPass looks at one check of task i. runsIt reports whether a task runs that same check.
func (w *world) checkPass(run *diskRun, i int, final []string, isCommand bool, runsIt func(task int) bool) {
	work := w.disk.work[run.record.GetStatus().GetId()]
	spec, downstream := work.Spec(i), work.Graph.Downstream([]int{i})
	_, realPaths := scope.Scope(spec.GetWrites()).Split()
	excused := !isCommand || spec.GetNoRecheck() || spec.MaxRetries != nil && spec.GetMaxRetries() == 0 || len(realPaths) > 0 ||
		len(spec.GetSecrets().GetNames()) > 0 || len(spec.GetSandbox().GetWrite()) > 0 || spec.GetSandbox().GetOff()
	for other := range work.Graph.Len() {
		if work.isContestant(other) {
			continue
		}
		if runsIt(other) && ran(run, work, other) && slices.Equal(w.judgedFiles(run, other), final) {
			return
		}
		relative, _ := scope.Scope(work.Spec(other).GetWrites()).Split()
		excused = excused || other != i && downstream[other] && len(relative) > 0 && !work.IsGroup(other) ||
			runsIt(other) && run.state(other) == isFailed && w.cannotBeRepeated(run, other)
	}
	if !excused {
		w.fatalf("%v succeeded, and a check of %s saw only %v of %v", run.record, spec.GetId(), w.judgedFiles(run, i), final)
	}
	seen := w.judgedFiles(run, i)
	for _, landing := range run.landings {
		by, _ := work.Graph.Index(landing.GetTask())
		if downstream[by] || slices.Contains(seen, landing.GetChangesetSha256()) {
			continue
		}
		w.seen["unseen change named"]++
		if !slices.ContainsFunc(run.tasks[i].GetStatus().GetReservations(), func(r *heddlev1.Reservation) bool {
			names, _, full := strings.Cut(r.GetConcern(), " and more;")
			_, names, _ = strings.Cut(names, "did not see") // What comes before may have commas too.
			return strings.Contains(r.GetConcern(), " "+landing.GetTask()) || full && strings.Count(names, ",") == maxNamedLandings-1
		}) {
			w.fatalf("%v did not see %v, and does not say so", run.tasks[i], landing)
		}
	}
}

func (w *world) countFinalEvents(run *diskRun) {
	status := run.record.GetStatus()
	if status.GetAdded() > 0 && status.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED {
		w.seen["final check passed"]++
	}
	for _, event := range run.events {
		for part, what := range map[string]string{
			"the final check failed": "final check failed",
			"gate final.":            "final rework",
			"changed the lines":      "rewriter redone",
			"changed nothing":        "nothing changed",
		} {
			if strings.Contains(event.GetReason(), part) {
				w.seen[what]++
			}
		}
	}
}
