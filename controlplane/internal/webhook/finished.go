package webhook

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the message about a finished run, which may be all that somebody reads of it.

const (
	maxReservations = 20
	// toldReservations is how many of them the text has.
	toldReservations = 3
)

// outcome is what a finished run has come to.
type outcome struct {
	Counts counts       `json:"counts"`
	Usage  report.Usage `json:"usage"`
	// Reservations has the first ones, and those that say the same as one.
	Reservations []reservation `json:"reservations"`
	// AllAgentsFailed may be set although the run has succeeded.
	AllAgentsFailed bool   `json:"all_agents_failed"`
	Unchanged       bool   `json:"unchanged"`
	UpkeepOf        uint64 `json:"upkeep_of,omitempty"`
}

type counts struct {
	Total        uint32 `json:"total"`
	Succeeded    uint32 `json:"succeeded"`
	Failed       uint32 `json:"failed"`
	Blocked      uint32 `json:"blocked"`
	Cancelled    uint32 `json:"cancelled"`
	Reservations int    `json:"reservations"`
}

type reservation struct {
	// Of names its tasks, or the run.
	Of         string `json:"of"`
	Concern    string `json:"concern"`
	Suggestion string `json:"suggestion"`
}

func outcomeOf(run *heddlev1.Run) *outcome {
	concerns := report.Concerns(run.GetReservations())
	tally := run.GetCounts()
	o := &outcome{
		Counts: counts{
			Total: tally.GetTotal(), Succeeded: tally.GetSucceeded(), Failed: tally.GetFailed(),
			Blocked: tally.GetBlocked(), Cancelled: tally.GetCancelled(), Reservations: len(concerns),
		},
		Usage:           report.UsageOf(run.GetUsage()),
		Reservations:    []reservation{},
		AllAgentsFailed: allAgentsFailed(run),
		Unchanged:       unchanged(run),
		UpkeepOf:        run.GetUpkeepOf(),
	}
	for _, c := range concerns[:min(len(concerns), maxReservations)] {
		o.Reservations = append(o.Reservations, reservation{Of: plain.Some(c.Of), Concern: c.Text, Suggestion: c.Suggestion})
	}
	return o
}

// allAgentsFailed leaves the gates out, since one that passes does none of the work.
func allAgentsFailed(run *heddlev1.Run) (failed bool) {
	for _, task := range run.GetTasks() {
		if !report.IsAgent(task) || task.GetGate() {
			continue
		}
		if task.GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			return false
		}
		failed = failed || report.IsFailure(task)
	}
	return failed
}

// unchanged is false where no change is collected, since it is not known there.
func unchanged(run *heddlev1.Run) bool {
	if delivered := run.GetDelivered(); delivered != nil {
		return delivered.GetCommit() == ""
	}
	return run.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT && run.GetHead() == 0
}

func (m *message) tellOfEnd(run *heddlev1.Run) {
	delivered := run.GetDelivered()
	m.Type = "run.finished"
	m.outcome = outcomeOf(run)
	m.Repo = cmp.Or(delivered.GetRepo(), run.GetWorkspace().GetRepo())
	if delivered.GetCommit() != "" {
		m.Branch = delivered.GetBranch()
		m.Commit = delivered.GetCommit()
		m.PullRequest = delivered.GetPullRequest()
		m.URL = delivered.GetUrl()
	}

	succeeded := run.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED
	took := plain.Duration(m.Time.Sub(run.GetSubmittedAt().AsTime()))
	headline := fmt.Sprintf("%s %s after %s", subjectOf(run), words.Of(run.GetState()), took)
	switch {
	case m.Reason != "":
		headline += ": " + inert(m.Reason)
	case succeeded && m.AllAgentsFailed:
		headline = fmt.Sprintf("%s ended after %s, but all its agents failed, which allow_failure lets pass",
			subjectOf(run), took)
	case succeeded && m.Counts.Failed > 0:
		headline += ", with " + words.Count(m.Counts.Failed, "allowed failure")
	}
	if usage.Tokens(run.GetUsage()) > 0 {
		headline += " (" + usage.Text(run.GetUsage()) + ")"
	}

	lines := []string{headline, m.Counts.text()}
	switch {
	case m.URL != "":
		lines = append(lines, "Pull request: "+inert(m.URL))
	case m.Commit != "":
		lines = append(lines, fmt.Sprintf("Pushed to %s of %s", inert(m.Branch), inert(m.Repo)))
	case succeeded && m.Unchanged:
		lines = append(lines, "It changed nothing.")
	}
	m.Text = strings.Join(append(lines, m.reservationLines(run)...), "\n")
}

func (c counts) text() string {
	text := fmt.Sprintf("Tasks: %d of %d done", c.Succeeded, c.Total)
	add := func(n uint32, state heddlev1.TaskState) {
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, words.Of(state))
		}
	}
	add(c.Failed, heddlev1.TaskState_TASK_STATE_FAILED)
	add(c.Blocked, heddlev1.TaskState_TASK_STATE_BLOCKED)
	add(c.Cancelled, heddlev1.TaskState_TASK_STATE_CANCELLED)
	return text
}

func (o *outcome) reservationLines(run *heddlev1.Run) (lines []string) {
	if o.Counts.Reservations == 0 {
		return nil
	}
	lines = []string{words.Count(o.Counts.Reservations, "reservation") + ":"}
	for _, r := range o.Reservations[:min(len(o.Reservations), toldReservations)] {
		lines = append(lines, "- "+inert(r.Of+": "+r.Concern))
	}
	if more := o.Counts.Reservations - toldReservations; more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more, in `heddle report %s`", more, run.GetId()))
	}
	return lines
}
