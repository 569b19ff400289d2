package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the final check. Whenever all tasks of a snapshot run have ended well,
// nextFinalStep looks at their records and says what is left to do. Each repeat is a task
// that the run gains, and nothing else is stored, so a restart comes to the same answer.

const (
	// maxRepeatsAtOnce bounds one Change. The rest follow when these have ended.
	maxRepeatsAtOnce = 2000
	// maxNamedLandings is how many tasks a message names of those that a check did not see.
	maxNamedLandings = 8
)

// repeat names a task of the final check, which the run may not have yet.
type repeat struct {
	source           int
	verify, baseline bool
}

// finalStep is what the final check does next. The zero value is nothing.
type finalStep struct {
	start []repeat
	// failed is a repeated gate whose verdict goes back to agents.
	failed int
	agents []int
}

func (s finalStep) none() bool { return s.start == nil && s.agents == nil }

// advanceFinalCheck takes the next step for a run whose tasks have all ended.
func (r *run) advanceFinalCheck(now time.Time) {
	switch step := r.nextFinalStep(); {
	case step.start != nil:
		r.startRepeats(step.start[:min(len(step.start), maxRepeatsAtOnce)], now)
	case step.agents != nil:
		r.recordOf(step.failed).Check.SentBack = true
		r.writeTask(step.failed, heddlev1.TaskState_TASK_STATE_FAILED)
		r.rework(step.failed, step.agents, now)
	default:
		r.checked = true
		if r.mayCheck() {
			r.concludeFinalCheck()
		}
	}
}

// mayCheck reports that only the final check can keep a run whose tasks have ended from succeeding.
func (r *run) mayCheck() bool {
	if len(r.work.checks) == 0 || r.stopping() || r.counts().GetCancelled() > 0 {
		return false
	}
	for i := range r.work.Planned {
		if r.fails(i) {
			return false
		}
	}
	return true
}

func (r *run) nextFinalStep() (step finalStep) {
	if !r.mayCheck() {
		return step
	}
	added := r.addedRepeats()
	current := func(what repeat) bool {
		i, exists := added[what]
		if !exists {
			return false
		}
		check := r.tasks[i].record.GetCheck()
		return check.GetHead() == r.head() && !check.GetSentBack()
	}
	// What has been repeated before runs on each new head, so that no failure of an old one stands.
	repeated := map[int]bool{}
	for _, c := range r.work.checks {
		what := repeat{source: c.task, verify: c.verify}
		if _, exists := added[what]; exists && r.success(c.task) != nil {
			repeated[c.group] = true
			if !current(what) {
				step.start = append(step.start, what)
			}
		}
	}
	for _, c := range r.staleChecks() {
		if !repeated[c.group] {
			step.start = append(step.start, repeat{source: c.task, verify: c.verify})
		}
	}
	if step.start != nil {
		return step
	}

	for i := r.work.Planned; i < len(r.tasks); i++ {
		check, source := r.work.Repeats(i)
		baseline := repeat{source: source, verify: true, baseline: true}
		switch {
		case check.GetBaseline() || !r.refused(i) || r.success(source) == nil:
		case !check.GetVerify():
			if agents := r.reworkAfterFinalCheck(i, source); agents != nil {
				return finalStep{failed: i, agents: agents}
			}
		case !r.success(source).GetElsewhere() && !current(baseline):
			step.start = append(step.start, baseline)
		}
	}
	return step
}

func (r *run) addedRepeats() map[repeat]int {
	added := map[repeat]int{}
	for i := r.work.Planned; i < len(r.tasks); i++ {
		check, source := r.work.Repeats(i)
		added[repeat{source, check.GetVerify(), check.GetBaseline()}] = i
	}
	return added
}

// success is nil unless the task's latest round has succeeded.
func (r *run) success(i int) *record.Success { return r.tasks[i].record.GetSuccess() }

// refused reports whether a task of the final check has ended with its check saying no.
func (r *run) refused(i int) bool {
	return r.tasks[i].state == heddlev1.TaskState_TASK_STATE_FAILED && r.tasks[i].record.GetCheck().GetRefused()
}

// sawHead reports whether a task's checks saw the run's files as they are. They saw the head
// that it started from and its own change, and nothing that landed between the two.
func (r *run) sawHead(i int) bool {
	s := r.success(i)
	seen := s.GetHead()
	if s.GetLanding() != 0 {
		seen++
	}
	return s != nil && !s.GetElsewhere() && seen == r.head()
}

// freshGroups marks the groups of which some check saw the run's files as they are.
func (r *run) freshGroups() map[int]bool {
	fresh := map[int]bool{}
	for _, c := range r.work.checks {
		fresh[c.group] = fresh[c.group] || r.sawHead(c.task)
	}
	return fresh
}

// staleChecks returns one check to repeat of each group that has passed only on other files.
// It prefers one that has a baseline in this run.
func (r *run) staleChecks() (stale []check) {
	fresh := r.freshGroups()
	for _, elsewhere := range []bool{false, true} {
		for _, c := range r.work.checks {
			if s := r.success(c.task); s != nil && s.GetElsewhere() == elsewhere && c.exempt == (exemption{}) && !fresh[c.group] {
				fresh[c.group] = true
				stale = append(stale, c)
			}
		}
	}
	return stale
}

// reworkAfterFinalCheck returns the agents that a gate's failed repeat goes back to. There are
// none once a command or an approval has acted on the gate's first pass.
func (r *run) reworkAfterFinalCheck(failed, gate int) []int {
	if r.tasks[failed].record.GetStatus().GetVerdict() != heddlev1.Verdict_VERDICT_FAIL || r.spec(gate).GetRework() == 0 {
		return nil
	}
	for i, needsGate := range r.work.Graph.Covers(func(task int) bool { return task == gate }) {
		if needsGate && hasStarted(r.tasks[i].record) && !isAgent(r.spec(i)) {
			return nil
		}
	}
	return r.afterFailingVerdict(gate, "", nil).rework
}

// startRepeats adds the tasks that the run lacks, and gives the others a new round.
func (r *run) startRepeats(repeats []repeat, now time.Time) {
	added, first := r.addedRepeats(), len(r.tasks)
	records, ids := map[int]*record.Task{}, map[string]bool{}
	unseen := r.describeUnseen(repeats)
	reasons := map[int]string{}
	for n, what := range repeats {
		i, exists := added[what]
		if !exists {
			i = first + len(records)
			check := &heddlev1.FinalCheck{Of: r.taskID(what.source), Verify: what.verify, Baseline: what.baseline}
			records[i] = &record.Task{Status: &heddlev1.Task{Id: r.repeatID(what, ids), FinalCheck: check}}
		}
		reasons[i] = "final check: " + r.nameOf(what) + " " + cmp.Or(unseen[n], "runs on the final files")
		if what.baseline {
			reasons[i] = "final check: tries " + r.nameOf(what) + " on the files on which it first passed"
		}
		if exists {
			r.startRound(i, now, reasons[i])
		}
	}
	work, err := r.work.Grow(first+len(records), records)
	if err != nil {
		panic(err) // The ids are free, and the sources are in the plan.
	}
	r.grow(work)
	for i := first; i < len(r.tasks); i++ {
		r.tasks[i].record = &record.Task{Status: work.Describe(i), Check: &record.Check{Head: r.head()}}
		r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
		r.journal(now, &heddlev1.Event{
			Kind:      heddlev1.EventKind_EVENT_KIND_TASK_ADDED,
			Task:      r.taskID(i),
			TaskState: heddlev1.TaskState_TASK_STATE_WAITING,
			Reason:    reasons[i],
		})
	}
	r.reschedule(now, "")
}

// repeatID puts a repeat in the group "final", under an id that neither the run nor taken has.
func (r *run) repeatID(what repeat, taken map[string]bool) string {
	id := "final." + r.taskID(what.source)
	if what.baseline {
		id += "@baseline"
	}
	for {
		if _, exists := r.work.Graph.Index(id); !exists && !taken[id] {
			taken[id] = true
			return id
		}
		id += "+"
	}
}

func (r *run) nameOf(what repeat) string {
	if what.verify {
		return "the verify of " + r.taskID(what.source)
	}
	return "gate " + r.taskID(what.source)
}

// describeUnseen says of each check what it did not see, as in "did not see the changes
// of a and b". That is empty if only what the plan puts after it has landed since.
func (r *run) describeUnseen(repeats []repeat) []string {
	passes := make([]dag.Pass, len(repeats))
	for n, what := range repeats {
		passes[n] = dag.Pass{Task: what.source, Head: int(r.success(what.source).GetHead())}
	}
	texts := make([]string, len(repeats))
	for n, tasks := range r.work.Graph.Unseen(passes, r.landedBy, maxNamedLandings+1) {
		var names []string
		for _, task := range slices.Backward(tasks[:min(len(tasks), maxNamedLandings)]) {
			names = append(names, r.taskID(task))
		}
		if len(tasks) > maxNamedLandings {
			names = append(names, "more")
		}
		var parts []string
		if rec := r.tasks[repeats[n].source].record; rec.GetSuccess().GetElsewhere() {
			parts = append(parts, "passed on other files, in run "+rec.GetStatus().GetKeptFrom())
		}
		switch last := len(names) - 1; {
		case last == 0:
			parts = append(parts, "did not see the change of "+names[0])
		case last > 0:
			parts = append(parts, "did not see the changes of "+strings.Join(names[:last], ", ")+" and "+names[last])
		}
		texts[n] = strings.Join(parts, ", and ")
	}
	return texts
}

// concludeFinalCheck excuses each verify that cannot be repeated, and gives a reservation to
// every check that has not seen the final files. Doing so again after a restart changes nothing.
func (r *run) concludeFinalCheck() {
	added, fresh := r.addedRepeats(), r.freshGroups()
	unrepeatable := map[int]bool{}
	for _, c := range r.work.checks {
		i, exists := added[repeat{source: c.task, verify: c.verify}]
		if !exists {
			continue
		}
		baseline, tried := added[repeat{source: c.task, verify: true, baseline: true}]
		switch {
		case r.success(c.task) == nil: // Its task has failed in rework since, as it was allowed to.
		case tried && r.refused(i) && r.refused(baseline):
			unrepeatable[c.group] = true
		default:
			fresh[c.group] = true
			continue
		}
		r.amend(i, func(status *heddlev1.Task) { status.AllowFailure = true })
	}

	var stale []check
	var repeats []repeat
	for _, c := range r.work.checks {
		if r.success(c.task) != nil && !fresh[c.group] {
			stale = append(stale, c)
			repeats = append(repeats, repeat{source: c.task})
		}
	}
	for n, unseen := range r.describeUnseen(repeats) {
		if unseen == "" {
			continue
		}
		c := stale[n]
		why, what, how := c.exempt, "verdict", "is not"
		if c.verify {
			what = "verify"
		}
		if unrepeatable[c.group] {
			how = "cannot be"
			why = exemption{
				"it also fails on the files on which it first passed",
				"let it depend only on files that land and on artifacts, or give the task recheck: false",
			}
		}
		reservation := &heddlev1.Reservation{
			Concern:    fmt.Sprintf("its %s %s; it %s repeated, since %s", what, unseen, how, why.because),
			Suggestion: why.suggestion,
		}
		r.amend(c.task, func(status *heddlev1.Task) { addReservation(status, reservation) })
	}
}

// amend changes the status of a task that has ended, when the Change has room.
func (r *run) amend(i int, change func(*heddlev1.Task)) {
	r.backlog = append(r.backlog, func(time.Time) {
		change(r.recordOf(i).GetStatus())
		r.writeTask(i, r.tasks[i].state)
	})
}

func addReservation(status *heddlev1.Task, reservation *heddlev1.Reservation) {
	same := func(other *heddlev1.Reservation) bool { return proto.Equal(other, reservation) }
	if !slices.ContainsFunc(status.GetReservations(), same) {
		status.Reservations = append(slices.Clip(status.Reservations), reservation)
	}
}

// finalFailure is the reason of a run that these repeats have failed.
func (r *run) finalFailure(failed []int) string {
	check, source := r.work.Repeats(failed[0])
	what := repeat{source: source, verify: check.GetVerify()}
	reason := fmt.Sprintf("the final check failed: %s does not pass on the final files", r.nameOf(what))
	if !r.refused(failed[0]) {
		reason = fmt.Sprintf("the final check failed: %s could not be repeated on the final files", r.nameOf(what))
	}
	if unseen := r.describeUnseen([]repeat{what})[0]; unseen != "" {
		reason += "; at first it " + unseen
	}
	if len(failed) > 1 {
		reason += fmt.Sprintf("; %d more failed", len(failed)-1)
	}
	return reason
}

// refuses reports whether a check ran and said no. What went wrong around it says nothing of the files.
func refuses(attempt *heddlev1.Attempt) bool {
	switch attempt.GetFailure().GetKind() {
	case heddlev1.FailureKind_FAILURE_KIND_SETUP, heddlev1.FailureKind_FAILURE_KIND_HOST,
		heddlev1.FailureKind_FAILURE_KIND_EVIDENCE:
		return false
	}
	ran := []heddlev1.Termination{
		heddlev1.Termination_TERMINATION_EXITED,
		heddlev1.Termination_TERMINATION_SIGNALED,
		heddlev1.Termination_TERMINATION_TIMED_OUT,
	}
	return attempt.GetFailure() != nil && slices.Contains(ran, attempt.GetTermination())
}

// filesFor returns the head that a task's attempt starts from, and a changeset to lay over it.
// A baseline gets exactly what its verify first saw. The head that its task made may hold a
// parallel change that breaks it, and would pass that off as a verify that cannot be repeated.
func (r *run) filesFor(i int) (head uint32, overlay string) {
	check, source := r.work.Repeats(i)
	if !check.GetBaseline() {
		return r.head(), ""
	}
	s := r.success(source)
	if s.GetLanding() == s.GetHead()+1 {
		return s.GetLanding(), ""
	}
	return s.GetHead(), s.GetChangesetSha256()
}
