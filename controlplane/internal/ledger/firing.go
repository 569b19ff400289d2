package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what happens to a trigger by itself: its firings, and its problems.

const (
	// maxIssueRuns is how many runs of one label go on at once. The other issues wait.
	maxIssueRuns = 3
	// maxFired is how many issues a trigger remembers one by one.
	maxFired = 10_000
	// maxRefused is how many refused issues it shows.
	maxRefused = 20
)

// ErrStale means that what was seen outside the loop has changed since, so nothing was done.
var ErrStale = errors.New("it has changed meanwhile")

// Firing is one occasion for a trigger to start a run.
type Firing struct {
	// Trigger is as it was when the occasion was seen.
	Trigger *record.Trigger
	// Next is the time of a cron line's next firing.
	Next time.Time
	// Issue is the one that has the label.
	Issue uint64
	// ByHand says that a person asks for it. That leaves the times as they are.
	ByHand bool
}

func isActive(t *record.Trigger) bool {
	return !t.GetStatus().GetPaused() && t.GetStatus().GetStopped() == ""
}

// Due returns the cron triggers whose time has come, and when the first of the others' does.
func (ts *Triggers) Due(now time.Time) (due []*record.Trigger, next time.Time) {
	for _, t := range ts.all() {
		switch at := t.GetStatus().GetNextAt(); {
		case at == nil:
		case !at.AsTime().After(now):
			due = append(due, proto.CloneOf(t))
		case next.IsZero() || at.AsTime().Before(next):
			next = at.AsTime()
		}
	}
	return due, next
}

// Labels returns the triggers that wait for a label.
func (ts *Triggers) Labels() (labels []*record.Trigger) {
	for _, t := range ts.all() {
		if isActive(t) && t.GetStatus().GetSpec().GetIssueLabel() != "" {
			labels = append(labels, proto.CloneOf(t))
		}
	}
	return labels
}

// HasFired reports whether a trigger has had its one firing for an issue.
func HasFired(t *record.Trigger, issue uint64) bool {
	_, found := slices.BinarySearch(t.GetFired(), issue)
	return found || issue <= t.GetForgotten()
}

// current returns the trigger that seen was, or nil if that has been removed.
func (ts *Triggers) current(seen *record.Trigger) *record.Trigger {
	t := ts.byKey[entryKey(triggerName(seen))]
	if t == nil || !proto.Equal(t.GetStatus().GetAddedAt(), seen.GetStatus().GetAddedAt()) {
		return nil
	}
	return t
}

// open returns the trigger of a firing that is still to be dealt with, or nil.
func (ts *Triggers) open(f Firing) *record.Trigger {
	t := ts.current(f.Trigger)
	switch {
	case t == nil || t.GetStatus().GetStopped() != "":
		return nil
	case f.ByHand:
		return t
	case !isActive(t) || f.Issue != 0 && HasFired(t, f.Issue):
		return nil
	case !proto.Equal(t.GetStatus().GetNextAt(), f.Trigger.GetStatus().GetNextAt()):
		return nil
	}
	return t
}

// Obstacle is why a firing may not start now. The zero value is none.
type Obstacle struct {
	Reason string
	// PullRequest says that only a forge can tell when it is gone.
	PullRequest bool
	// Crowded says that an issue only has to wait its turn.
	Crowded bool
}

// Obstacle looks for an earlier run or an open pull request of the same trigger and issue.
func (ts *Triggers) Obstacle(f Firing) Obstacle {
	spec := f.Trigger.GetStatus().GetSpec()
	issueRuns := 0
	for _, r := range ts.runs.live {
		switch status := r.record.GetStatus(); {
		case status.GetTrigger() != spec.GetName() || status.GetUpkeepOf() != 0:
		case status.GetIssue() == f.Issue:
			return Obstacle{Reason: fmt.Sprintf("its run %s goes on", r.id())}
		default:
			issueRuns++
		}
	}
	for _, p := range ts.pulls.of(spec.GetRepo()) {
		if pull := p.GetStatus(); pull.GetTrigger() == spec.GetName() && pull.GetIssue() == f.Issue {
			return Obstacle{Reason: fmt.Sprintf("its pull request %d is open", pull.GetNumber()), PullRequest: true}
		}
	}
	if issueRuns >= maxIssueRuns && !f.ByHand {
		return Obstacle{Reason: fmt.Sprintf("%d of its runs go on", issueRuns), Crowded: true}
	}
	return Obstacle{}
}

// Fire notes that a run starts for a firing. It belongs in the command that submits the
// run, so that no firing has two runs, or none.
func (ts *Triggers) Fire(now time.Time, f Firing, run string) error {
	t := ts.open(f)
	if t == nil {
		return refusal.New(refusal.ErrConflict, "trigger %s did not fire: %w", triggerName(f.Trigger), ErrStale)
	}
	if obstacle := ts.Obstacle(f); obstacle.Reason != "" {
		return refusal.New(refusal.ErrConflict, "trigger %s does not fire while %s", triggerName(t), obstacle.Reason)
	}
	status := t.GetStatus()
	status.LastRun = run
	status.LastRunState = heddlev1.RunState_RUN_STATE_RUNNING
	status.LastFiredAt = timestamppb.New(now)
	status.Skipped = ""
	ts.settle(t, f)
	return nil
}

// Skip lets a firing pass without a run, because of its obstacle.
func (ts *Triggers) Skip(f Firing, obstacle Obstacle) {
	if t := ts.open(f); t != nil {
		t.Status.Skipped = obstacle.Reason
		if f.Issue != 0 {
			t.Status.Skipped += fmt.Sprint(", for issue ", f.Issue)
		}
		ts.settle(t, f)
	}
}

// Fail lets a firing pass whose run was refused.
func (ts *Triggers) Fail(now time.Time, f Firing, problem string) {
	if t := ts.open(f); t != nil {
		t.Status.Skipped = ""
		ts.setProblem(now, t, &t.Status.Problem, problem)
		ts.settle(t, f)
	}
}

// settle stores that a firing has been dealt with.
func (ts *Triggers) settle(t *record.Trigger, f Firing) {
	switch {
	case f.Issue == 0 && !f.ByHand:
		t.Status.NextAt = timestampOrNil(f.Next)
	case f.Issue != 0 && !HasFired(t, f.Issue):
		i, _ := slices.BinarySearch(t.GetFired(), f.Issue)
		t.Fired = slices.Insert(t.Fired, i, f.Issue)
		if len(t.Fired) > maxFired {
			t.Forgotten = t.Fired[0]
			t.Fired = t.Fired[1:]
		}
	}
	ts.put(t)
}

// Hold notes why a trigger cannot fire for now, or with an empty problem that it can. No firing passes.
func (ts *Triggers) Hold(now time.Time, seen *record.Trigger, problem string) {
	if t := ts.current(seen); t != nil && ts.setProblem(now, t, &t.Status.Problem, problem) {
		ts.put(t)
	}
}

// setProblem changes one of a trigger's problems, and tells the webhook of one that is new.
func (ts *Triggers) setProblem(now time.Time, t *record.Trigger, field *string, problem string) (changed bool) {
	if sameProblem(*field, problem) {
		return false
	}
	*field = problem
	if problem != "" {
		ts.news.post(now, &record.Notice{Trigger: t.GetStatus(), Problem: problem})
	}
	return true
}

// NoteForge notes how a look at a repository went, for the triggers that depend on it.
// An empty problem is none.
func (ts *Triggers) NoteForge(now time.Time, url, problem string) {
	key := repo.Key(url)
	for _, t := range ts.all() {
		if !sameProblem(t.GetStatus().GetForgeProblem(), problem) && repo.Key(t.GetStatus().GetSpec().GetRepo()) == key &&
			(problem == "" || ts.needsForge(t)) {
			ts.setProblem(now, t, &t.Status.ForgeProblem, problem)
			ts.put(t)
		}
	}
}

// needsForge reports whether a trigger waits for a label, or has a pull request.
func (ts *Triggers) needsForge(t *record.Trigger) bool {
	spec := t.GetStatus().GetSpec()
	return isActive(t) && spec.GetIssueLabel() != "" ||
		slices.ContainsFunc(ts.pulls.of(spec.GetRepo()), func(p *record.Pull) bool {
			return p.GetStatus().GetTrigger() == spec.GetName()
		})
}

// NoteIssues notes the labelled issues that have not fired: those that are refused, and how
// many wait their turn. Unless the look was whole, earlier refusals stand too.
func (ts *Triggers) NoteIssues(
	now time.Time, seen *record.Trigger, refused []*heddlev1.RefusedIssue, waiting int, whole bool,
) {
	t := ts.current(seen)
	if t == nil {
		return
	}
	status := t.GetStatus()
	before := proto.CloneOf(status)
	status.RefusedIssues = slices.DeleteFunc(status.RefusedIssues, func(old *heddlev1.RefusedIssue) bool {
		same := func(r *heddlev1.RefusedIssue) bool { return r.GetNumber() == old.GetNumber() }
		i := slices.IndexFunc(refused, same)
		return HasFired(t, old.GetNumber()) || i < 0 && whole || i >= 0 && refused[i].GetReason() != old.GetReason()
	})
	for _, issue := range refused {
		same := func(old *heddlev1.RefusedIssue) bool { return old.GetNumber() == issue.GetNumber() }
		if len(status.RefusedIssues) < maxRefused && !slices.ContainsFunc(status.RefusedIssues, same) {
			status.RefusedIssues = append(status.RefusedIssues, issue)
			ts.news.post(now, &record.Notice{Trigger: before, Issue: issue.GetNumber(), Problem: issue.GetReason()})
		}
	}
	status.WaitingIssues = uint32(waiting)
	if !proto.Equal(before, status) {
		ts.put(t)
	}
}

// NoteStalls gives a problem to each cron trigger whose run cannot fetch so far. That run
// keeps trying, and may fail only much later.
func (ts *Triggers) NoteStalls(now time.Time) {
	for _, t := range ts.all() {
		status := t.GetStatus()
		r := ts.runs.byID[status.GetLastRun()]
		if r == nil || r.record.GetStatus().GetSnapshot() != nil || status.GetProblem() != "" ||
			status.GetSpec().GetCron() == "" {
			continue
		}
		connected, away := ts.runs.fleet.Messengers(status.GetSpec().GetRepo())
		switch failure := r.tasks[0].record.GetLastFailure(); {
		case failure != "":
			ts.Hold(now, t, "its run has yet to start: "+words.Reason(failure))
		case connected == nil && now.Sub(status.GetLastFiredAt().AsTime()) > redialGrace:
			ts.Hold(now, t, "its run waits for a granted runner, and these are offline or drained: "+plain.Some(away))
		}
	}
}

// noteEnd keeps how a trigger's last run ended. One that failed without a snapshot never got going.
func (ts *Triggers) noteEnd(now time.Time, run *heddlev1.Run) {
	t := ts.byKey[entryKey(run.GetTrigger())]
	if t == nil || t.GetStatus().GetLastRun() != run.GetId() {
		return
	}
	t.Status.LastRunState = run.GetState()
	switch {
	case run.GetSnapshot() != nil:
		t.Status.Problem = ""
	case run.GetState() == heddlev1.RunState_RUN_STATE_FAILED:
		ts.setProblem(now, t, &t.Status.Problem, run.GetReason())
	}
	ts.put(t)
}
