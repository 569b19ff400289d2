package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// outline is a report in words. Text, Markdown and HTML only lay it out, so
// they cannot disagree.
type outline struct {
	Title    string
	State    cell
	Facts    [][2]string
	Sections []section
}

// section shows its parts in the order of its fields.
type section struct {
	ID, Title string
	Notes     []string
	Lead      []quote
	Concerns  []Concern
	Tables    []table
	Quotes    []quote
}

type table struct {
	Head []string
	Rows [][]cell
}

type quote struct{ Title, Text string }

// tone is how good a cell's news is, worst first. It is also a class of the page.
type tone string

const (
	bad  tone = "bad"
	open tone = "open"
	good tone = "good"
)

type cell struct {
	Text string
	Tone tone
}

// add appends a row of plain cells, and returns it.
func (t *table) add(texts ...string) []cell {
	row := each(texts, func(text string) cell { return cell{Text: text} })
	t.Rows = append(t.Rows, row)
	return row
}

// add takes the tables that have rows. A column that is empty throughout goes.
func (s *section) add(tables ...table) {
	for _, t := range tables {
		for column := len(t.Head) - 1; column >= 0; column-- {
			if !slices.ContainsFunc(t.Rows, func(row []cell) bool { return row[column].Text != "" }) {
				t.Head = slices.Delete(t.Head, column, column+1)
				t.Rows = each(t.Rows, func(row []cell) []cell { return slices.Delete(row, column, column+1) })
			}
		}
		if len(t.Rows) > 0 {
			s.Tables = append(s.Tables, t)
		}
	}
}

func (r *Report) running() bool { return r.State.Value == heddlev1.RunState_RUN_STATE_RUNNING }

func (r *Report) outline() outline {
	o := outline{
		Title:    "Product Quality Report: " + r.Name,
		State:    cell{r.State.String(), bad},
		Sections: []section{r.reservations(), r.asked(), r.delivered(), r.checked(), r.workers()},
	}
	switch {
	case r.running():
		o.State = cell{"still running", open}
	case r.State.Value == heddlev1.RunState_RUN_STATE_SUCCEEDED:
		o.State.Tone = good
	}
	if n := len(o.Sections[0].Concerns); n > 0 {
		o.State.Text += ", with " + words.Count(n, "reservation")
	}
	o.Facts = slices.DeleteFunc([][2]string{
		{"Reason", r.Reason},
		{"Run", r.Run},
		{"Retry of", r.RetryOf},
		{"Submitted", r.SubmittedAt.Format("2006-01-02 15:04:05 MST") + " by " + r.Owner},
		{"Time", plain.Duration(r.AsOf.Sub(r.SubmittedAt))},
		{"Tasks", r.tally()},
		{"Workspace", r.Workspace},
		{"Delivered", r.Delivered},
		{"Profile", r.Profile},
		{"Usage", r.Usage.text()},
		{"With the runs that it retries", cmp.Or(r.WholeUsage, &Usage{}).text()},
		{"Could not read", plain.Some(r.Unreadable)},
	}, func(fact [2]string) bool { return fact[1] == "" })
	return o
}

func (r *Report) tally() string {
	counts := map[string]int{}
	for _, task := range r.Tasks {
		counts[task.State.String()]++
	}
	var parts []string
	for _, state := range words.All[heddlev1.TaskState]() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	return strings.Join(parts, ", ")
}

func (u Usage) text() string {
	return usage.Text(&heddlev1.Usage{
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CostUsd: u.CostUSD, Estimated: u.Estimated,
	})
}

func (u Usage) cost() string {
	switch {
	case u.CostUSD == nil:
		return "unknown"
	case u.InputTokens+u.OutputTokens == 0 && *u.CostUSD == 0:
		return ""
	case u.Estimated:
		return fmt.Sprintf("$%.4f (estimated)", *u.CostUSD)
	}
	return fmt.Sprintf("$%.4f", *u.CostUSD)
}

func (r *Report) reservations() section {
	s := section{ID: "reservations",
		Title: "Reservations",
		Concerns: Concerns(each(r.Reservations, func(r Reservation) *heddlev1.Reservation {
			return &heddlev1.Reservation{Task: r.Task, Concern: r.Concern, Suggestion: r.Suggestion}
		}))}
	if r.running() {
		s.Notes = []string{"The run has not ended. Unchecked changes and the number of models are judged when it has."}
	} else if len(s.Concerns) == 0 {
		s.Notes = []string{"None."}
	}
	return s
}

func (r *Report) asked() section {
	s := section{ID: "asked", Title: "What was asked"}
	if r.Objective != "" {
		s.Lead = []quote{{"Objective", r.Objective}}
	}
	tasks := table{Head: []string{"Task", "State", "Asked", "Note"}}
	for _, task := range r.Tasks {
		s.Lead = append(s.Lead, task.said()...)
		note := task.Reason
		if task.KeptFrom != "" {
			note = "kept from run " + task.KeptFrom
		}
		if task.Contest != "" {
			note = strings.TrimSuffix(task.Contest+"; "+note, "; ")
		}
		if task.SecondChance != "" {
			note = strings.TrimPrefix(note+"; second chance: "+task.SecondChance, "; ")
		}
		if task.Unchanged != "" {
			note = strings.TrimPrefix(note+"; unchanged: "+task.Unchanged, "; ")
		}
		state := &tasks.add(task.ID, task.State.String(), task.Asked, note)[1]
		state.Tone = open
		switch task.State.Value {
		case heddlev1.TaskState_TASK_STATE_SUCCEEDED:
			state.Tone = good
		case heddlev1.TaskState_TASK_STATE_FAILED:
			state.Tone = bad
		}
	}
	s.add(tasks)
	return s
}

func (r *Report) delivered() section {
	s := section{ID: "delivered", Title: "What was delivered"}
	switch {
	case r.Mode.Value == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		s.Notes = []string{"Tasks wrote in the workspace itself, so their changes were not collected."}
	case len(r.Changes) > 0:
		s.Notes = []string{"A change to " + words.Count(len(r.Changes), "path") + " has landed."}
	case len(r.Unreadable) == 0:
		s.Notes = []string{"No change has landed."}
	}
	paths := table{Head: []string{"Path", "Change", "By"}}
	artifacts := table{Head: []string{"Artifact", "Size", "By"}}
	leftOut := table{Head: []string{"Left out", "By"}}
	for _, change := range r.Changes {
		action := "edited"
		if change.Added {
			action = "added"
		} else if change.Deleted {
			action = "deleted"
		}
		paths.add(change.Path, action, plain.Some(change.Tasks))
	}
	for _, task := range r.Tasks {
		for _, file := range task.Artifacts {
			artifacts.add(file.Path, humanize.IBytes(uint64(file.Size)), task.ID)
		}
		if task.LeftOut != "" {
			leftOut.add(task.LeftOut, task.ID)
		}
		if task.Answer != "" && !task.Gate {
			s.Quotes = append(s.Quotes, quote{fmt.Sprintf("Answer of %s (%s)", task.ID, task.State), task.Answer})
		}
	}
	s.add(paths, artifacts, leftOut)
	return s
}

func (r *Report) checked() section {
	s := section{ID: "checked", Title: "What checked it"}
	if len(r.Checks) == 0 {
		s.Notes = []string{"Nothing: there is no verify, no gate, and no command that needs another task."}
	}
	checks := table{Head: []string{"Task", "Check", "Result", "Attempt", "By", "Needs", "What"}}
	for _, check := range r.Checks {
		add := func(result cell, attempt, by string) {
			checks.add(check.Task, string(check.Kind), "", attempt, by, plain.Some(check.Needs), check.What)[2] = result
		}
		if len(check.Results) == 0 {
			add(cell{"no result", open}, "", "")
		}
		for _, result := range check.Results {
			verdict := cell{verdictWord(result.Verdict.Value), bad}
			when := ordinal(result.Attempt, result.Round)
			if result.Verdict.Value == pass {
				verdict.Tone = good
			}
			add(verdict, when, result.By)
			if result.Said != "" {
				s.Quotes = append(s.Quotes, quote{
					fmt.Sprintf("The %s %s, attempt %s: %s", check.Task, check.Kind, when, verdict.Text), result.Said,
				})
			}
		}
	}
	s.add(checks)
	return s
}

func ordinal(attempt, round uint32) string {
	if round > 1 {
		return fmt.Sprintf("%d (round %d)", attempt, round)
	}
	return fmt.Sprint(attempt)
}

func (r *Report) workers() section {
	s := section{ID: "workers", Title: "Who ran it, at what cost"}
	if r.Usage.CostUSD == nil {
		s.Notes = []string{"The whole cost is unknown, because a model's price is."}
	}
	models := table{Head: []string{"Model", "Attempts", "Tokens in", "Tokens out", "Cost"}}
	for _, m := range r.Models {
		models.add(m.Model, fmt.Sprint(m.Attempts), humanize.Comma(m.Usage.InputTokens),
			humanize.Comma(m.Usage.OutputTokens), m.Usage.cost())
	}
	attempts := table{
		Head: []string{
			"Task", "Attempt", "Runner", "Sandbox", "Agent", "Requested", "Resolved", "Ran", "Skills", "Time", "Cost",
		},
	}
	hosts := table{Head: []string{"Task", "Attempt", "Network"}}
	conversations := table{Head: []string{"Task", "Attempt", "Conversation", "Because"}}
	for _, task := range r.Tasks {
		for _, a := range task.Attempts {
			if task.Kind.Value != heddlev1.TaskKind_TASK_KIND_APPROVAL {
				attempts.addAttempt(task, a)
			}
			use := &heddlev1.NetworkUse{Reached: a.Reached, Refused: a.Refused, Omitted: a.HostsOmitted}
			if text := DescribeNetwork(use); text != "" {
				hosts.add(task.ID, ordinal(a.Number, a.Round), text)
			}
			if a.NotContinued != "" {
				conversations.add(task.ID, ordinal(a.Number, a.Round), "started again", a.NotContinued)
			} else if a.Continued {
				conversations.add(task.ID, ordinal(a.Number, a.Round), "resumed", "")
			}
		}
	}
	s.add(models, attempts, conversations, hosts)
	for _, note := range r.LowerLevels {
		s.Notes = append(s.Notes, note+".")
	}
	if len(s.Tables) == 0 {
		s.Notes = []string{"Nothing has run."}
	}
	return s
}

// agentOf says who did an attempt, or cast one vote in it.
func agentOf(task Task, a Attempt, m Model) string {
	producer := m.Producer
	if len(a.Models) < 2 {
		producer = cmp.Or(producer, a.Producer)
	}
	switch {
	case a.Merges:
		return "merge of shared files"
	case producer == "":
		return task.Tool
	case task.Kind.Value == heddlev1.TaskKind_TASK_KIND_PRODUCER:
		return "producer " + producer
	}
	return cmp.Or(task.Tool, producer) + " with producer " + producer
}

func (t *table) addAttempt(task Task, a Attempt) {
	skills := plain.Some(each(a.Skills, func(s Skill) string {
		return SkillName(&heddlev1.SkillUse{Name: s.Name, Project: s.Project})
	}))
	took := plain.Duration(time.Duration(a.Seconds * float64(time.Second)))
	add := func(agent, requested, resolved, ran, cost string) {
		t.add(task.ID, ordinal(a.Number, a.Round), a.Runner, Level(a.Sandbox.Value),
			agent, requested, resolved, ran, skills, took, cost)
	}
	if len(a.Models) == 0 {
		add(agentOf(task, a, Model{}), "", "", "", "")
	}
	for _, m := range a.Models {
		ran := "not known"
		cost := m.Usage.cost()
		if m.Ran != "" {
			ran = fmt.Sprintf("%s (%s)", m.Ran, m.Evidence)
		}
		if task.KeptFrom != "" {
			cost = "in run " + task.KeptFrom
		}
		add(agentOf(task, a, m), m.Requested, m.Resolved, ran, cmp.Or(cost, "not reported"))
	}
}
