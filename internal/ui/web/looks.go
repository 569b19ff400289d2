package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// look is how a state is shown. The glyph and the word say all that the colour does.
type look struct{ Class, Glyph, Word string }

func stateLook(state heddlev1.TaskState) look {
	l := look{Class: words.Dashed(state), Glyph: "○", Word: words.Of(state)}
	switch state {
	case heddlev1.TaskState_TASK_STATE_RUNNING:
		l.Glyph = "●"
	case heddlev1.TaskState_TASK_STATE_SUCCEEDED:
		l.Glyph = "✓"
	case heddlev1.TaskState_TASK_STATE_FAILED:
		l.Glyph = "✕"
	case heddlev1.TaskState_TASK_STATE_BLOCKED:
		l.Glyph = "⊘"
	case heddlev1.TaskState_TASK_STATE_CANCELLED:
		l.Glyph = "–"
	}
	return l
}

// runLook relies on each state of a run being named like one of a task.
func runLook(run *heddlev1.Run) look {
	if needs := run.GetNeeds(); len(needs) > 0 {
		return needView(run, needs[0]).Look()
	}
	state, _ := words.Parse[heddlev1.TaskState](words.Of(run.GetState()))
	return stateLook(state)
}

// share is the part of a run's tasks that are in one state, in percent.
type share struct {
	look
	Count    uint32
	X, Width float64
}

func shares(c *heddlev1.TaskCounts) (all []share) {
	var x float64
	add := func(state heddlev1.TaskState, count uint32) {
		width := 100 * float64(count) / float64(c.GetTotal())
		if count > 0 {
			all = append(all, share{stateLook(state), count, x, width})
			x += width
		}
	}
	add(heddlev1.TaskState_TASK_STATE_SUCCEEDED, c.GetSucceeded())
	add(heddlev1.TaskState_TASK_STATE_FAILED, c.GetFailed())
	add(heddlev1.TaskState_TASK_STATE_BLOCKED, c.GetBlocked())
	add(heddlev1.TaskState_TASK_STATE_CANCELLED, c.GetCancelled())
	add(heddlev1.TaskState_TASK_STATE_RUNNING, c.GetRunning())
	add(heddlev1.TaskState_TASK_STATE_WAITING, c.GetWaiting())
	return all
}

// period is a stretch of time. The script counts one that is open, so that its
// HTML does not change every second.
type period struct {
	// Since is in Unix milliseconds.
	Since int64
	// Took is empty while it lasts.
	Took string
}

func periodOf(from, to *timestamppb.Timestamp) *period {
	if from == nil {
		return nil
	}
	p := &period{Since: from.AsTime().UnixMilli()}
	if to != nil {
		p.Took = plain.Duration(to.AsTime().Sub(from.AsTime()))
	}
	return p
}

// taskView is a task with what the page says of it.
type taskView struct {
	*heddlev1.Task
	Run string
}

func (t taskView) Last() *heddlev1.Attempt { return report.LastAttempt(t.Task) }

func (t taskView) Asks() bool { return t.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL }

func (t taskView) HasQuestion() bool { return runs.Asks(t.Task) }

func (t taskView) AskingAttempt() uint32 { return t.Last().GetNumber() }

// Listens reports whether there is an agent to send a message to.
func (t taskView) Listens() bool {
	kind := t.GetKind()
	agent := kind == heddlev1.TaskKind_TASK_KIND_TOOL || kind == heddlev1.TaskKind_TASK_KIND_PRODUCER
	return agent && !t.GetGate() && t.GetState() == heddlev1.TaskState_TASK_STATE_RUNNING
}

func (t taskView) NeedsPerson() bool {
	return t.Asks() || t.HasQuestion() || t.Takeable() || t.Limited()
}

func (t taskView) Limited() bool { return t.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_LIMIT }

func (t taskView) Takeable() bool { return t.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS }

func (t taskView) Ended() bool { return runs.Ended(t.GetState()) }

// WaitingRound is the round that a decision made now is for. A controller that is
// yet to be upgraded does not say, and goes by attempts.
func (t taskView) WaitingRound() int { return cmp.Or(int(t.GetRound()), len(t.GetAttempts())+1) }

// TakeLine needs no quotes, since an id is one shell word.
func (t taskView) TakeLine() string { return "heddle task take " + t.Run + " " + t.GetId() }

func (t taskView) Look() look {
	l := stateLook(t.GetState())
	switch {
	case t.Asks():
		return look{"asks", "◆", "needs approval"}
	case t.HasQuestion():
		return look{"asks", "◆", "needs an answer"}
	case t.Takeable():
		return look{"asks", "◆", "to be taken"}
	case t.Limited():
		return look{"asks", "◆", "at a limit"}
	case t.GetKeptFrom() != "":
		l.Word = "kept"
	case t.GetState() == heddlev1.TaskState_TASK_STATE_FAILED && t.GetAllowFailure():
		l.Word = "failed, allowed"
	}
	return l
}

// Kind says who carries the task out.
func (t taskView) Kind() string {
	kind := words.Of(t.GetKind())
	if report.IsAgent(t.Task) {
		kind = report.Tool(t.Task)
	}
	if t.GetGate() && t.GetKind() != heddlev1.TaskKind_TASK_KIND_APPROVAL {
		return kind + " gate"
	}
	return kind
}

func (t taskView) Host() string { return hostOf(t.Last()) }

func hostOf(a *heddlev1.Attempt) string {
	if a.GetHarness() != "" {
		return a.GetRunner() + "'s " + a.GetHarness()
	}
	return cmp.Or(a.GetRunner(), a.GetDecidedBy())
}

// Model is the best that is known: what ran, or was resolved, or is requested.
func (t taskView) Model() string {
	if votes := t.Last().GetVotes(); len(votes) > 0 {
		return fmt.Sprintf("panel of %d", len(votes))
	}
	ran := routing.ModelThatRan(t.Last().GetRouting())
	// A harness uses its own model, whatever is requested.
	if t.Last().GetHarness() != "" {
		return ran
	}
	return cmp.Or(ran, t.GetRouting().GetRequested().GetModel())
}

// Status is the second line of its card.
func (t taskView) Status() string {
	word := t.Look().Word
	if t.GetState() != heddlev1.TaskState_TASK_STATE_WAITING {
		return joined(word, t.Host())
	}
	if !t.NeedsPerson() && t.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_DEPENDENCY {
		return joined(word, words.Of(t.GetWaiting()))
	}
	return word
}

// Worker is the third. A model's provider is left to the task's own view.
func (t taskView) Worker() string {
	model := t.Model()
	return cmp.Or(model[strings.LastIndex(model, "/")+1:], t.GetApproval(), t.Kind())
}

func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// record is a routing record in words.
type record struct {
	Requested, Resolved, Ran string
	// Basis, Source and Evidence say how each of those came about.
	Basis, Source, Evidence string
	Adjustments, Notes      []string
}

func recordOf(r *heddlev1.Routing) record {
	tier := func(t heddlev1.Tier) string {
		if t == heddlev1.Tier_TIER_UNSPECIFIED {
			return ""
		}
		return "tier " + words.Of(t)
	}
	rec := record{
		Requested: cmp.Or(joined(r.GetRequested().GetModel(), tier(r.GetRequested().GetTier())), "no particular model"),
		Source:    r.GetResolved().GetSource(),
		Ran:       r.GetRan().GetModel(),
		Notes:     slices.Clone(r.GetResolved().GetPassedOver()),
	}
	if r.GetMode() != heddlev1.RoutingMode_ROUTING_MODE_UNSPECIFIED {
		rec.Basis = joined(words.Of(r.GetMode())+" mode", r.GetProfile(), r.GetRole())
	}
	if c := r.GetComplexity(); c != nil && c.GetTier() == heddlev1.Tier_TIER_UNSPECIFIED {
		rec.Basis = joined(rec.Basis,
			fmt.Sprintf("points %d, criteria %d, depth %d", c.GetPoints(), c.GetCriteria(), c.GetDepth()))
	}
	if resolved := r.GetResolved(); resolved != nil {
		unnamed := "the tool's default"
		if resolved.GetSource() == "harness" {
			unnamed = "the harness's own"
			rec.Source = ""
		}
		rec.Resolved = joined(cmp.Or(resolved.GetModel(), unnamed), tier(resolved.GetTier()))
	}
	if rec.Ran != "" {
		rec.Evidence = words.Of(r.GetRan().GetEvidence())
	}
	for _, a := range r.GetAdjustments() {
		rec.Adjustments = append(rec.Adjustments, fmt.Sprintf("%s: %s → %s", a.GetKind(), a.GetFrom(), a.GetTo()))
	}
	if others := r.GetResolved().GetOtherMatches(); len(others) > 0 {
		rec.Notes = append(rec.Notes, "also matched "+plain.Some(others))
	}
	if reply := r.GetResolved().GetGatewayReply(); reply != "" {
		rec.Notes = append(rec.Notes, "the gateway said "+reply)
	}
	return rec
}
