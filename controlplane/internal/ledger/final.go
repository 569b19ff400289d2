package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNamedLandings is how many tasks a message names of those that a check did not see.
const maxNamedLandings = 8

// finalCheck decides what is left to do for a snapshot run whose tasks have all ended well. It
// changes nothing: repeats.go carries its answers out. Each repeat is a task that the run
// gains, and nothing else is stored, so a restart comes to the same answer.
type finalCheck struct {
	work  *Work
	tasks []task
	head  uint32
	// landedBy has the task of each landing.
	landedBy []int
	// added has the repeats that the run has gained so far.
	added map[repeat]int
	// outOfBudget says that no agent may start any more.
	outOfBudget bool
}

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

func (f finalCheck) next() (step finalStep) {
	current := func(what repeat) bool {
		i, exists := f.added[what]
		if !exists {
			return false
		}
		check := f.tasks[i].record.GetCheck()
		return check.GetHead() == f.head && !check.GetSentBack()
	}
	// What has been repeated before runs on each new head, so that no failure of an old one stands.
	repeated := map[int]bool{}
	for _, c := range f.work.checks {
		what := repeat{source: c.task, verify: c.verify}
		if _, exists := f.added[what]; exists && f.success(c.task) != nil {
			repeated[c.group] = true
			if !current(what) {
				step.start = append(step.start, what)
			}
		}
	}
	for _, c := range f.staleChecks() {
		if !repeated[c.group] {
			step.start = append(step.start, repeat{source: c.task, verify: c.verify})
		}
	}
	if step.start != nil {
		return step
	}

	for _, i := range f.work.repeatTasks() {
		check, source := f.work.Repeats(i)
		baseline := repeat{source: source, verify: true, baseline: true}
		switch {
		case check.GetBaseline() || !f.refused(i) || f.success(source) == nil:
		case !check.GetVerify():
			if agents := f.agentsFor(i); agents != nil && !f.outOfBudget {
				return finalStep{failed: i, agents: agents}
			}
		case f.hasBaseline(source) && !current(baseline):
			step.start = append(step.start, baseline)
		}
	}
	return step
}

// agentsFor returns the agents that a gate's failed repeat goes back to.
func (f finalCheck) agentsFor(failed int) []int {
	_, gate := f.work.Repeats(failed)
	return rounds{f.work, f.tasks}.afterFinalCheck(failed, gate)
}

// success is nil unless the task's latest round has succeeded.
func (f finalCheck) success(i int) *record.Success { return f.tasks[i].record.GetSuccess() }

// hasBaseline reports whether a task's verify can be tried again as it first passed.
func (f finalCheck) hasBaseline(i int) bool {
	return !f.success(i).GetElsewhere() || f.success(i).GetOriginal() != nil
}

// refused reports whether a task of the final check has ended with its check saying no.
func (f finalCheck) refused(i int) bool {
	return f.tasks[i].state == heddlev1.TaskState_TASK_STATE_FAILED && f.tasks[i].record.GetCheck().GetRefused()
}

// sawHead reports whether a task's checks saw the run's files as they are. They saw the head
// that it started from and its own change, and nothing that landed between the two.
func (f finalCheck) sawHead(i int) bool {
	s := f.success(i)
	seen := s.GetHead()
	if s.GetLanding() != 0 {
		seen++
	}
	return s != nil && !s.GetElsewhere() && seen == f.head
}

// freshGroups marks the groups of which some check saw the run's files as they are.
func (f finalCheck) freshGroups() map[int]bool {
	fresh := map[int]bool{}
	for _, c := range f.work.checks {
		fresh[c.group] = fresh[c.group] || f.sawHead(c.task)
	}
	return fresh
}

// staleChecks returns one check to repeat of each group that has passed only on other files.
// It prefers one that has a baseline.
func (f finalCheck) staleChecks() (stale []check) {
	fresh := f.freshGroups()
	for _, withBaseline := range []bool{true, false} {
		for _, c := range f.work.checks {
			due := f.success(c.task) != nil && f.work.exemption(c) == (exemption{}) && !fresh[c.group]
			if due && f.hasBaseline(c.task) == withBaseline {
				fresh[c.group] = true
				stale = append(stale, c)
			}
		}
	}
	return stale
}

// repeatID puts a repeat in the group "final", under an id that neither the run nor taken has.
func (f finalCheck) repeatID(what repeat, taken map[string]bool) string {
	id := "final." + f.work.taskID(what.source)
	if what.baseline {
		id += "@baseline"
	}
	for {
		if _, exists := f.work.Graph.Index(id); !exists && !taken[id] {
			taken[id] = true
			return id
		}
		id += "+"
	}
}

func (f finalCheck) nameOf(what repeat) string {
	if what.verify {
		return "the verify of " + f.work.taskID(what.source)
	}
	return "gate " + f.work.taskID(what.source)
}

// describeUnseen says of each check what it did not see, as in "did not see the changes
// of a and b". That is empty if only what the plan puts after it has landed since.
func (f finalCheck) describeUnseen(repeats []repeat) []string {
	passes := make([]dag.Pass, len(repeats))
	for n, what := range repeats {
		passes[n] = dag.Pass{Task: what.source, Head: int(f.success(what.source).GetHead())}
	}
	texts := make([]string, len(repeats))
	for n, tasks := range f.work.Graph.Unseen(passes, f.landedBy, maxNamedLandings+1) {
		var names []string
		for _, task := range slices.Backward(tasks[:min(len(tasks), maxNamedLandings)]) {
			names = append(names, f.work.taskID(task))
		}
		if len(tasks) > maxNamedLandings {
			names = append(names, "more")
		}
		var parts []string
		if rec := f.tasks[repeats[n].source].record; rec.GetSuccess().GetElsewhere() {
			where := "an earlier run"
			if from := rec.GetStatus().GetKeptFrom(); from != "" {
				where = "run " + from
			}
			parts = append(parts, "passed on other files, in "+where)
		}
		switch {
		case len(names) == 1:
			parts = append(parts, "did not see the change of "+names[0])
		case len(names) > 1:
			parts = append(parts, "did not see the changes of "+words.And(names))
		}
		texts[n] = strings.Join(parts, ", and ")
	}
	return texts
}

// caveat is a reservation for a task.
type caveat struct {
	task        int
	reservation *heddlev1.Reservation
}

// conclude returns the repeats whose failure does not count, and a caveat for every check
// that has not seen the final files.
func (f finalCheck) conclude() (excused []int, caveats []caveat) {
	fresh := f.freshGroups()
	unrepeatable := map[int]bool{}
	for _, c := range f.work.checks {
		i, exists := f.added[repeat{source: c.task, verify: c.verify}]
		if !exists {
			continue
		}
		baseline, tried := f.added[repeat{source: c.task, verify: true, baseline: true}]
		switch {
		case f.success(c.task) == nil: // Its task has failed in rework since, as it was allowed to.
		case tried && f.refused(i) && f.refused(baseline):
			unrepeatable[c.group] = true
		default:
			fresh[c.group] = true
			continue
		}
		excused = append(excused, i)
	}

	var stale []check
	var repeats []repeat
	for _, c := range f.work.checks {
		if f.success(c.task) != nil && !fresh[c.group] {
			stale = append(stale, c)
			repeats = append(repeats, repeat{source: c.task})
		}
		rec := f.tasks[c.task].record
		if rec.GetSuccess() == nil && rec.GetLanded() && !rec.GetTakenBack() && !fresh[c.group] {
			caveats = append(caveats, caveat{c.task, &heddlev1.Reservation{
				Concern:    "an earlier round's change stays, but its verify is not repeated, since its last round failed",
				Suggestion: addGate,
			}})
		}
	}
	for n, unseen := range f.describeUnseen(repeats) {
		if unseen == "" {
			continue
		}
		c := stale[n]
		why, what, how := f.work.exemption(c), "verdict", "is not"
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
		caveats = append(caveats, caveat{c.task, reservation})
	}
	return excused, caveats
}

// failure is the reason of a run that these repeats have failed.
func (f finalCheck) failure(failed []int) string {
	check, source := f.work.Repeats(failed[0])
	what := repeat{source: source, verify: check.GetVerify()}
	reason := fmt.Sprintf("the final check failed: %s does not pass on the final files", f.nameOf(what))
	if !f.refused(failed[0]) {
		reason = fmt.Sprintf("the final check failed: %s could not be repeated on the final files", f.nameOf(what))
	}
	if unseen := f.describeUnseen([]repeat{what})[0]; unseen != "" {
		reason += "; at first it " + unseen
	}
	if !what.verify && f.outOfBudget && f.agentsFor(failed[0]) != nil {
		reason += "; the budget is used up, so its rework is left to `heddle retry`"
	}
	if what.verify && f.refused(failed[0]) && !f.hasBaseline(source) {
		reason += "; if it passes only right after its task, retry that task too"
	}
	if len(failed) > 1 {
		reason += fmt.Sprintf("; %d more failed", len(failed)-1)
	}
	return reason
}
