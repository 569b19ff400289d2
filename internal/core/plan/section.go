package plan

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// vocabulary is the keys of one kind of section.
type vocabulary []string

var (
	planKeys = vocabulary{
		"name", "objective", "max_parallel", "vars", "defaults", "workspace", "budget", "profile", "routing", "deliver",
		"tasks",
	}
	workspaceKeys = vocabulary{
		"path", "repo", "ref", "mode", "setup", "cache", "setup_inputs", "history", "include", "secrets", "sandbox",
		"shared",
	}
	deliverKeys = vocabulary{"branch", "pull_request", "rounds"}
	sandboxKeys = vocabulary{"read", "write", "ports", "network"}
	serviceKeys = vocabulary{"run", "port"}
	budgetKeys  = vocabulary{"usd", "tokens"}
	taskKeys    = vocabulary{
		"id", "run", "prompt", "tool", "model", "needs", "after", "writes", "scratch", "gate", "runs_on", "env",
		"artifacts", "verify", "timeout", "idle_timeout", "queue_timeout", "max_retries", "allow_failure", "for_each",
		"approval", "rework", "panel", "fallback", "role", "complexity", "skills", "strengths", "inputs", "recheck",
		"services", "secrets", "sandbox", "plans", "answer_timeout", "protect", "candidates", "pick", "approvers",
	}
	// ownKeys make a task what it is, so defaults cannot set them.
	ownKeys = []string{"id", "run", "prompt", "approval", "for_each"}
)

// section is one map of the file: the top, the workspace, the defaults or a
// task as written.
type section struct {
	line   int
	fields []yamlfile.Field
	// defaults supplies the keys that the section leaves out. It may be nil.
	defaults *section
	// faulted remembers who first reported each key, so that a fault is not
	// repeated for every item of a for_each, nor again by a later rule.
	faulted map[string]reporter
}

// reporter is one pass over one compiled task.
type reporter struct {
	task     int
	checking bool
}

// wholePlan is what faults call the top section.
const wholePlan = "the plan"

// newSection reports the keys that the vocabulary lacks.
func newSection(report *textfile.Report, what string, n *yamlfile.Node, keys vocabulary) (s *section, ok bool) {
	fields, err := n.AsKeywords(report)
	if err != nil {
		report.Addf(n.Line, "%s %v", what, err)
	}
	s = &section{line: n.Line}
	for _, f := range fields {
		switch {
		case slices.Contains(keys, f.Key):
			s.fields = append(s.fields, f)
		case what != wholePlan || !f.IsAside():
			report.Addf(f.Line, "unknown key %.80q in %s; %s", f.Typed(), what, keys.hint(f))
		}
	}
	return s, err == nil
}

// otherNames are what similar tools call a key. No spelling leads from them to ours.
var otherNames = map[string]string{
	"depends_on": "needs", "depends": "needs", "deps": "needs", "dependencies": "needs", "requires": "needs",
	"command": "run", "cmd": "run", "script": "run", "name": "id", "retries": "max_retries", "retry": "max_retries",
	"environment": "env", "matrix": "for_each", "jobs": "tasks", "steps": "tasks", "variables": "vars",
	"writes": "write", "hosts": "network", "domains": "network", "ports": "port",
	"repository": "repo", "url": "repo", "branch": "ref", "push": "branch", "pr": "pull_request",
	"merge_request": "pull_request",
}

func (v vocabulary) hint(f yamlfile.Field) string {
	key := f.Key
	nearest := otherNames[key]
	if !slices.Contains(v, nearest) {
		nearest = words.Nearest(key, v)
	}
	if slices.Contains(sandboxKeys, key) && !slices.Contains(v, otherNames[key]) && key != "write" {
		return "it belongs under sandbox"
	}
	if slices.Contains(taskKeys, key) && !slices.Contains(v, otherNames[key]) {
		return "it belongs in a task"
	}
	if slices.Contains(deliverKeys, key) && !slices.Contains(v, otherNames[key]) {
		return "it belongs under deliver"
	}
	if key == "repo" || key == "ref" {
		return "it belongs under workspace"
	}
	if slices.Equal(v, plannedKeys) && slices.Contains(planKeys, key) {
		return "a task plans only tasks, and the rest is as in its own plan"
	}
	if slices.Contains(planKeys, key) && !slices.Contains(v, otherNames[key]) {
		return "it belongs at the top of the plan"
	}
	if f.Value.Anchored {
		return fmt.Sprintf(`did you mean %q? A place for anchors is a key at the top that starts with "x-"`, nearest)
	}
	return fmt.Sprintf("did you mean %q?", nearest)
}

// written returns a key of the section itself, even an empty one.
func (s *section) written(key string) (yamlfile.Field, bool) {
	if s != nil {
		for _, f := range s.fields {
			if f.Key == key {
				return f, true
			}
		}
	}
	return yamlfile.Field{}, false
}

// own returns the value that the section itself gives a key, or nil.
func (s *section) own(key string) *yamlfile.Node {
	if f, ok := s.written(key); ok && f.Value.Kind != yamlfile.Null {
		return f.Value
	}
	return nil
}

// value returns a key's own or default value, or nil.
func (s *section) value(key string) *yamlfile.Node {
	if n := s.own(key); n != nil {
		return n
	}
	return s.defaults.own(key)
}

// lineOf finds an entry of a key or, failing that, the key or the section.
func (s *section) lineOf(key, entry string) int {
	line := s.line
	for _, from := range []*section{s.defaults, s} {
		f, ok := from.written(key)
		if !ok {
			continue
		}
		line = f.Line
		if i := slices.IndexFunc(f.Value.Items, func(n *yamlfile.Node) bool { return n.Text == entry }); i >= 0 {
			line = f.Value.Items[i].Line
		}
		if i := slices.IndexFunc(f.Value.Fields, func(f yamlfile.Field) bool { return f.Key == entry }); i >= 0 {
			line = f.Value.Fields[i].Line
		}
	}
	return line
}

// claim reports whether by may report faults of this key.
func (s *section) claim(key string, by reporter) bool {
	if s.faulted == nil {
		s.faulted = map[string]reporter{}
	}
	first, taken := s.faulted[key]
	if !taken {
		s.faulted[key] = by
	}
	return !taken || first == by
}
