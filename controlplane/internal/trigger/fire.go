package trigger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxSleep makes good a wall clock that is set, or a machine that was suspended.
	maxSleep = time.Minute
	// maxIssueBytes leaves room for the text in a variable of a process.
	maxIssueBytes = 64 << 10
)

// keepTime fires the cron triggers until ctx ends.
func (k *Keeper) keepTime(ctx context.Context) {
	for {
		var due []*record.Trigger
		var next time.Time
		if k.Loop.Inspect(func(l *ledger.Ledger) { due, next = l.Triggers.Due(time.Now()) }) != nil {
			return
		}
		sleep := maxSleep
		if !next.IsZero() {
			sleep = min(sleep, time.Until(next))
		}
		for _, t := range due {
			sleep = min(sleep, time.Until(k.fireOnTime(t)))
		}
		select {
		case <-ctx.Done():
			return
		case <-k.rescheduled:
		case <-time.After(sleep):
		}
	}
}

// fireOnTime deals with a trigger that is due, and returns when to look at it again. Its next
// time counts from now, so all the times that were missed are this one firing.
func (k *Keeper) fireOnTime(t *record.Trigger) (again time.Time) {
	spec, later := t.GetStatus().GetSpec(), time.Now().Add(k.Poll)
	next, err := NextTime(spec, time.Now())
	if err != nil {
		k.note(func(l *ledger.Ledger, now time.Time) { l.Triggers.Hold(now, t, problemOf(err)) })
		return later
	}
	firing := ledger.Firing{Trigger: t, Next: next}
	switch obstacle := k.obstacle(firing); {
	case obstacle.PullRequest && !k.looks.known(spec.GetRepo()):
		return later // It may have been merged while no controller was up.
	case obstacle.Reason != "":
		k.note(func(l *ledger.Ledger, _ time.Time) { l.Triggers.Skip(firing, obstacle) })
	case !k.fireByItself(firing, ""):
		return later
	}
	return next
}

func (k *Keeper) obstacle(firing ledger.Firing) (obstacle ledger.Obstacle) {
	k.note(func(l *ledger.Ledger, _ time.Time) { obstacle = l.Triggers.Obstacle(firing) })
	return obstacle
}

// fireByItself reports whether the firing has been dealt with. If not, it is to be tried again.
func (k *Keeper) fireByItself(firing ledger.Firing, issueText string) bool {
	_, err := k.fire(firing, link.NewRunID(), issueText, func(*ledger.Ledger, time.Time) {})
	if err == nil || overtaken(err) {
		return err == nil
	}
	k.Logger.Warn("a trigger cannot fire", "trigger", firing.Trigger.GetStatus().GetSpec().GetName(), "error", err)
	// An issue has only one firing, so that is kept for when it can start.
	passes := refusal.Is(err) && firing.Issue == 0
	k.note(func(l *ledger.Ledger, now time.Time) {
		if passes {
			l.Triggers.Fail(now, firing, problemOf(err))
		} else {
			l.Triggers.Hold(now, firing.Trigger, problemOf(err))
		}
	})
	return passes
}

// fire starts a firing's run. also shares that commit.
func (k *Keeper) fire(firing ledger.Firing, run, issueText string, also loop.Command) (*heddlev1.Run, error) {
	t := firing.Trigger
	spec := t.GetStatus().GetSpec()
	request := &heddlev1.SubmitRunRequest{
		Id: run, Repo: spec.GetRepo(), Ref: spec.GetRef(), PlanPath: spec.GetPlanPath(), Vars: maps.Clone(spec.GetVars()),
	}
	return k.start(t.GetOwner(), t.GetStatus().GetOwner(), request, admit.Origin{
		Trigger: spec.GetName(), Issue: firing.Issue, IssueText: issueText,
		Record: func(l *ledger.Ledger, now time.Time) error {
			err := l.Triggers.Fire(now, firing, run)
			if err == nil {
				also(l, now)
			}
			return err
		},
	})
}

// fireForIssues fires a label's trigger for as many of the issues as it may.
func (k *Keeper) fireForIssues(ctx context.Context, t *record.Trigger, sighting *heddlev1.Sighting) {
	var fresh []*heddlev1.LabelledIssue
	var refused []*heddlev1.RefusedIssue
	for _, issue := range sighting.GetIssues() {
		switch {
		case issue.GetLabel() != t.GetStatus().GetSpec().GetIssueLabel() || ledger.HasFired(t, issue.GetNumber()):
		case issue.GetRefusal() != "":
			refused = append(refused, &heddlev1.RefusedIssue{Number: issue.GetNumber(), Reason: issue.GetRefusal()})
		default:
			fresh = append(fresh, issue)
		}
	}
	waiting := k.fireInTurn(ctx, t, fresh)
	k.note(func(l *ledger.Ledger, now time.Time) {
		l.Triggers.NoteIssues(now, t, refused, waiting, len(sighting.GetProblems()) == 0)
	})
}

func (k *Keeper) fireInTurn(ctx context.Context, t *record.Trigger, issues []*heddlev1.LabelledIssue) (waiting int) {
	tried := false
	for i, issue := range issues {
		firing := ledger.Firing{Trigger: t, Issue: issue.GetNumber()}
		switch obstacle := k.obstacle(firing); {
		case obstacle.Crowded:
			return len(issues) - i
		case obstacle.Reason != "":
			k.note(func(l *ledger.Ledger, _ time.Time) { l.Triggers.Skip(firing, obstacle) })
		case !tried && !k.stillWorks(ctx, t), !k.fireByItself(firing, textOf(issue)):
			return len(issues) - i
		default:
			tried = true
		}
	}
	return 0
}

// stillWorks keeps a plan that has been broken from using up every issue's one firing.
func (k *Keeper) stillWorks(ctx context.Context, t *record.Trigger) bool {
	_, err := k.probe(ctx, t.GetStatus().GetSpec())
	if ctx.Err() == nil {
		k.note(func(l *ledger.Ledger, now time.Time) { l.Triggers.Hold(now, t, problemOf(err)) })
	}
	return err == nil
}

func textOf(issue *heddlev1.LabelledIssue) string {
	text := strings.ReplaceAll(issue.GetTitle()+"\n\n"+issue.GetBody(), "\x00", "")
	return plain.Shorten(strings.TrimSpace(text), maxIssueBytes)
}

// Fire starts a trigger's run because a person asks for it.
func (k *Keeper) Fire(ctx context.Context, caller ledger.Caller, req *heddlev1.FireTriggerRequest) (*heddlev1.Run, error) {
	t, err := loop.Decide(k.Loop, func(l *ledger.Ledger, _ time.Time) (*record.Trigger, error) {
		return l.Triggers.Usable(caller, req.GetName())
	})
	if err != nil {
		return nil, err
	}
	spec := t.GetStatus().GetSpec()
	if earlier, err := k.Runs.Run(req.GetRun()); err == nil {
		if earlier.GetStatus().GetTrigger() != spec.GetName() {
			return nil, refusal.New(refusal.ErrExists, "the run id %s is taken; choose another", req.GetRun())
		}
		return earlier.GetStatus(), nil
	}
	issueText, err := k.issueText(ctx, spec, req.GetIssue())
	if err != nil {
		return nil, err
	}
	firing := ledger.Firing{Trigger: t, Issue: req.GetIssue(), ByHand: true}
	if k.obstacle(firing).PullRequest {
		k.forgetClosed(ctx, spec.GetRepo()) // The caller may have merged it a moment ago.
	}
	run := cmp.Or(req.GetRun(), link.NewRunID())
	return k.fire(firing, run, issueText, func(l *ledger.Ledger, now time.Time) {
		l.History.Record(now, caller, heddlev1.ActKind_ACT_KIND_TRIGGER_FIRED, fmt.Sprintf("%s: run %s", spec.GetName(), run))
	})
}

// issueText reads an issue that a person names, and holds it to the rules of any other.
func (k *Keeper) issueText(ctx context.Context, spec *heddlev1.TriggerSpec, number uint64) (string, error) {
	label := spec.GetIssueLabel()
	switch {
	case label == "" && number == 0:
		return "", nil
	case label == "":
		return "", refusal.Invalid("trigger %s has a cron line, and takes no issue", spec.GetName())
	case number == 0:
		return "", refusal.Invalid("trigger %s fires for an issue; name one that has the label %s, as with --issue",
			spec.GetName(), label)
	}
	sighting, err := k.Errands.Look(ctx, spec.GetRepo(), &heddlev1.Look{Labels: []*heddlev1.LabelWatch{{Label: label}}})
	if err != nil {
		return "", err
	}
	issues := sighting.GetIssues()
	switch i := slices.IndexFunc(issues, func(issue *heddlev1.LabelledIssue) bool { return issue.GetNumber() == number }); {
	case i < 0 && len(sighting.GetProblems()) > 0:
		return "", refusal.New(refusal.ErrState, "issue %d was not seen: %s", number, sighting.GetProblems()[0])
	case i < 0:
		return "", refusal.New(refusal.ErrState, "no open issue %d has the label %s; set that first", number, label)
	case issues[i].GetRefusal() != "":
		return "", refusal.New(refusal.ErrState, "issue %d cannot fire: %s", number, issues[i].GetRefusal())
	default:
		return textOf(issues[i]), nil
	}
}
