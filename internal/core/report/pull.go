package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the report in short, as the description of a pull request.

// These keep it within what every forge takes.
const (
	maxPullRows  = 20
	maxPullBytes = 50_000
)

// PullRequest returns the description, in Markdown. issue is the one that the run is for, or zero.
func (r *Report) PullRequest(issue uint64) string {
	var l markdown
	var parts []string
	section := func(title string, paragraphs ...string) {
		if len(paragraphs) > 0 {
			parts = slices.Concat(parts, []string{l.heading(2, title)}, paragraphs)
		}
	}
	section("Agent instructions change", r.pullInstructions()...)
	section("Reservations", few(each(r.reservations().Concerns, l.concern))...)
	section("What was asked", r.pullAsked()...)
	section("What checked it", r.pullChecks())

	text := strings.Join(parts, "\n\n")
	for len(text) > maxPullBytes {
		parts = parts[:len(parts)-1]
		text = strings.Join(parts, "\n\n") + "\n\nThe rest is left out."
	}
	cost := cmp.Or(cmp.Or(r.WholeUsage, &r.Usage).text(), "no model was used")
	text += fmt.Sprintf("\n\n## Cost\n\n%s\n\nMade by Heddle for %s. `heddle report %s` has the whole report.\n",
		Escape(cost), Escape(r.Owner), r.Run)
	// A forge mentions people and links issues even after a backslash.
	const wordJoiner = "\u2060"
	text = strings.NewReplacer(`\@`, "@"+wordJoiner, `\#`, `\#`+wordJoiner).Replace(text)
	if issue != 0 {
		text = fmt.Sprintf("Closes #%d.\n\n%s", issue, text)
	}
	return text
}

// few joins the first items of a list.
func few(items []string) []string {
	if len(items) > maxPullRows {
		items = append(items[:maxPullRows:maxPullRows], fmt.Sprintf("- And %d more.", len(items)-maxPullRows))
	}
	if len(items) == 0 {
		return nil
	}
	return []string{strings.Join(items, "\n")}
}

func (r *Report) pullAsked() (paragraphs []string) {
	if r.Objective != "" {
		paragraphs = []string{markdown{}.quote(quote{"Objective", Shorten(r.Objective)})}
	}
	changed := map[string]int{}
	for _, change := range r.Changes {
		for _, task := range change.Tasks {
			changed[task]++
		}
	}
	tasks := table{Head: []string{"Task", "Asked", "Result"}}
	for _, task := range r.Tasks {
		switch n := changed[task.ID]; {
		case task.State.Value == heddlev1.TaskState_TASK_STATE_FAILED:
			tasks.add(task.ID, task.Asked, "failed: "+task.Reason)[2].Tone = bad
		case n > 0:
			tasks.add(task.ID, task.Asked, "changed "+words.Count(n, "file"))
		case task.Tool != "" && !task.Gate:
			tasks.add(task.ID, task.Asked, strings.TrimSuffix("changed nothing: "+task.Unchanged, ": "))
		}
	}
	return append(paragraphs, shortTable(tasks))
}

func (r *Report) pullChecks() string {
	checks := table{Head: []string{"Task", "Check", "Result", "What"}}
	for _, check := range r.Checks {
		result := cell{"no result", open}
		if n := len(check.Results); n > 0 {
			result = cell{Text: verdictWord(check.Results[n-1].Verdict.Value)}
			if check.Results[n-1].Verdict.Value != pass {
				result.Tone = bad
			}
		}
		checks.add(check.Task, string(check.Kind), "", check.What)[2] = result
	}
	if len(checks.Rows) == 0 {
		return "Nothing: the plan has no verify and no gate."
	}
	return shortTable(checks)
}

func shortTable(t table) string {
	first, rest := t.split(maxPullRows)
	if len(rest.Rows) > 0 {
		return markdown{}.table(first) + fmt.Sprintf("\n\nAnd %d more.", len(rest.Rows))
	}
	return markdown{}.table(first)
}

func (r *Report) pullInstructions() []string {
	var items []string
	for _, change := range r.Changes {
		if instructsAgents(strings.Trim(change.Path, `"`)) {
			items = append(items, "- "+Escape(change.Path)+", by "+Escape(plain.Some(change.Tasks)))
		}
	}
	if items == nil {
		return nil
	}
	return append([]string{"Later agents will obey these files, so read their change with care."}, few(items)...)
}

// These are in lower case, and count at any depth.
var (
	instructionFiles = []string{
		"agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md", "skill.md", "copilot-instructions.md",
		".cursorrules", ".clinerules", ".windsurfrules", ".mcp.json", "opencode.json", "opencode.jsonc", "kilo.json",
		"kilo.jsonc", "heddle.yaml", "codeowners",
	}
	instructionFolders = []string{
		".agents", ".claude", ".codex", ".cursor", ".gemini", ".heddle", ".kilo", ".kilocode", ".opencode", ".clinerules",
		".github/instructions",
	}
)

// instructsAgents reports whether a coding agent, or a forge that assigns reviews, takes its rules from a file.
func instructsAgents(file string) bool {
	file = strings.ToLower(file)
	return slices.Contains(instructionFiles, path.Base(file)) || slices.ContainsFunc(instructionFolders, func(folder string) bool {
		return strings.Contains("/"+file, "/"+folder+"/")
	})
}
