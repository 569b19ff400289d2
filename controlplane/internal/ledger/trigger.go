package ledger

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxTriggers is how many a controller keeps.
const MaxTriggers = 1000

// Triggers are what starts runs by itself. This file has what people do to them, and
// firing.go the rest. Whoever calls works out the times of a cron line.
type Triggers struct {
	byKey map[string]*record.Trigger // by entryKey

	runs  *Runs
	pulls *Pulls
	news  news
	out   *outbox
}

func newTriggers(stored []*record.Trigger, runs *Runs, pulls *Pulls, news news, out *outbox) *Triggers {
	ts := &Triggers{byKey: map[string]*record.Trigger{}, runs: runs, pulls: pulls, news: news, out: out}
	for _, t := range stored {
		ts.byKey[entryKey(triggerName(t))] = t
	}
	return ts
}

func triggerName(t *record.Trigger) string { return t.GetStatus().GetSpec().GetName() }

func (ts *Triggers) put(t *record.Trigger) {
	key := entryKey(triggerName(t))
	ts.byKey[key] = t
	ts.out.put(record.Table_TABLE_TRIGGERS, []byte(key), t)
}

// all returns them by name.
func (ts *Triggers) all() (triggers []*record.Trigger) {
	for _, key := range slices.Sorted(maps.Keys(ts.byKey)) {
		triggers = append(triggers, ts.byKey[key])
	}
	return triggers
}

// noteRestore keeps the issues that have fired since a backup from firing again.
func (ts *Triggers) noteRestore(now time.Time) {
	for _, t := range ts.all() {
		if t.GetStatus().GetSpec().GetIssueLabel() != "" {
			t.RestoredAt = timestamppb.New(now)
			ts.put(t)
		}
	}
}

// List lists the triggers, by name.
func (ts *Triggers) List() (triggers []*heddlev1.Trigger) {
	for _, t := range ts.all() {
		status := proto.CloneOf(t.GetStatus())
		// The record learns only at a run's end that it got going.
		if r := ts.runs.byID[status.GetLastRun()]; r != nil && r.record.GetStatus().GetSnapshot() != nil &&
			status.GetSpec().GetCron() != "" {
			status.Problem = ""
		}
		if status.GetForgeProblem() != "" && !ts.needsForge(t) {
			status.ForgeProblem = "" // No look will come to clear it.
		}
		triggers = append(triggers, status)
	}
	return triggers
}

// CheckRoom refuses what Add would. It returns the caller's trigger if that is there already.
func (ts *Triggers) CheckRoom(caller Caller, spec *heddlev1.TriggerSpec) (*heddlev1.Trigger, error) {
	switch t := ts.byKey[entryKey(spec.GetName())]; {
	case t == nil && len(ts.byKey) >= MaxTriggers:
		return nil, refusal.New(refusal.ErrState, "a controller keeps at most %d triggers; remove some first", MaxTriggers)
	case t == nil:
		return nil, nil
	case t.GetOwner() == caller.ID && t.GetStatus().GetStopped() == "" && proto.Equal(t.GetStatus().GetSpec(), spec):
		return proto.CloneOf(t.GetStatus()), nil
	default:
		return nil, errcode.TriggerExists.Wrap(refusal.New(refusal.ErrExists, "there is a trigger %s already, added by %s",
			triggerName(t), t.GetStatus().GetOwner()), triggerName(t))
	}
}

// Add gives the caller a trigger. next is zero for a label.
func (ts *Triggers) Add(
	now time.Time, caller Caller, spec *heddlev1.TriggerSpec, next time.Time,
) (*heddlev1.Trigger, error) {
	if same, err := ts.CheckRoom(caller, spec); same != nil || err != nil {
		return same, err
	}
	// A runner has been trying it out since the caller was let in.
	if !ts.pulls.members.has(caller.ID) {
		return nil, refusal.New(refusal.ErrDenied, "%s has been revoked", caller.Name)
	}
	status := &heddlev1.Trigger{Spec: spec, Owner: caller.Name, AddedAt: timestamppb.New(now), NextAt: timestampOrNil(next)}
	ts.put(&record.Trigger{Status: proto.CloneOf(status), Owner: caller.ID})
	return status, nil
}

func timestampOrNil(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func (ts *Triggers) owned(caller Caller, name string) (*record.Trigger, error) {
	t := ts.byKey[entryKey(name)]
	switch {
	case t == nil:
		return nil, errcode.TriggerNotFound.Wrap(refusal.New(refusal.ErrNotFound, "there is no trigger %.80q", name))
	case !caller.Owns(t.GetOwner()):
		return nil, refusal.New(refusal.ErrDenied, "trigger %s belongs to %s; ask them or an admin",
			triggerName(t), t.GetStatus().GetOwner())
	}
	return t, nil
}

// Usable returns a trigger that the caller may manage, and that has not stopped for good.
func (ts *Triggers) Usable(caller Caller, name string) (*record.Trigger, error) {
	t, err := ts.owned(caller, name)
	if stopped := t.GetStatus().GetStopped(); stopped != "" {
		return nil, refusal.New(refusal.ErrState, "trigger %s has stopped, since %s; remove it, and add it under your name",
			triggerName(t), stopped)
	}
	return proto.CloneOf(t), err
}

// Pause stops a trigger's firings, or with false lets them go on from next.
func (ts *Triggers) Pause(caller Caller, name string, paused bool, next time.Time) (*heddlev1.Trigger, error) {
	t, err := ts.Usable(caller, name)
	if err != nil {
		return nil, err
	}
	if status := t.GetStatus(); status.GetPaused() != paused {
		status.Paused = paused
		status.NextAt = timestampOrNil(next)
		status.Skipped = ""
		ts.put(t)
	}
	return proto.CloneOf(t.GetStatus()), nil
}

// Remove forgets a trigger. Its runs and the upkeep of its pull requests go on.
func (ts *Triggers) Remove(caller Caller, name string) (*heddlev1.Trigger, error) {
	t, err := ts.owned(caller, name)
	if err != nil {
		return nil, err
	}
	delete(ts.byKey, entryKey(name))
	ts.out.delete(record.Table_TABLE_TRIGGERS, []byte(entryKey(name)))
	return t.GetStatus(), nil
}

func (ts *Triggers) disown(now time.Time, member, reason string) {
	for _, t := range ts.all() {
		if status := t.GetStatus(); t.GetOwner() == member && status.GetStopped() == "" {
			status.Stopped = reason
			status.NextAt = nil
			status.Skipped = ""
			ts.put(t)
			ts.news.post(now, &record.Notice{Trigger: status, Problem: "it has stopped, since " + reason})
		}
	}
}
