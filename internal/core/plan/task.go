package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (c *compiler) readTasks(top *reader) {
	defaults := c.readDefaults()
	n := top.own("tasks")
	if n == nil {
		return
	}
	tasks, err := n.AsList()
	if err != nil {
		top.fault(n.Line, "tasks", err)
	}
	if len(tasks) > MaxTasks {
		c.tooBig = errTooManyTasks
	}
	for _, task := range tasks {
		if c.tooBig != nil {
			return
		}
		s, ok := newSection(c.report, "a task", task, taskKeys)
		if !ok {
			top.claim("tasks", reporter{task: noTask})
			continue
		}
		s.defaults = defaults
		c.readTask(s)
	}
}

func (c *compiler) readDefaults() *section {
	n := c.top.own("defaults")
	if n == nil {
		return nil
	}
	s, _ := newSection(c.report, "defaults", n, taskKeys)
	s.fields = slices.DeleteFunc(s.fields, func(f yamlfile.Field) bool {
		own := slices.Contains(ownKeys, f.Key)
		if own {
			c.report.Addf(f.Line, "defaults cannot set %s: write it in each task", f.Key)
		}
		return own
	})
	return s
}

// readTask compiles one task as written: itself, or one for each item.
func (c *compiler) readTask(s *section) {
	r := reader{compiler: c, section: s, task: len(c.plan.Tasks)}
	r.owner = taskName("", r.task)
	if n := s.own("id"); n != nil {
		r.owner = taskName(n.Text, r.task)
	}
	if _, repeats := s.written("for_each"); !repeats {
		r.add(r.text("id"), "")
		return
	}
	if n := s.own("for_each"); n != nil && n.Kind == yamlfile.Map {
		r.readGroup(n)
		return
	}
	items := r.items()
	// An id that places the item itself gives the group no name.
	group, placesItem := "", s.own("id") != nil && strings.Contains(s.own("id").Text, "{{item}}")
	if !placesItem {
		group = r.text("id")
		if err := checkID(group); err != nil {
			r.fault(s.lineOf("id", ""), "id", err)
		} else if c.groups[group] != nil {
			r.fault(s.lineOf("id", ""), "id", duplicateID(group, group))
		}
	}
	var ids []string
	for _, item := range items {
		r.task = len(c.plan.Tasks)
		r.item = &value{text: item}
		id := group + "." + slug(item)
		if placesItem {
			id = r.forIDs().text("id")
		}
		r.add(id, group)
		if c.tooBig != nil {
			return
		}
		ids = append(ids, id)
	}
	if group != "" {
		c.groups[group] = append(c.groups[group], ids...)
	}
}

// InGroup reports whether id has the form of a task that the for_each named group makes.
func InGroup(id, group string) bool { return strings.HasPrefix(id, group+".") }

// items reads for_each. Where it has a fault, one made-up item lets the rest
// of the task be checked.
func (r *reader) items() (items []string) {
	byID := map[string]string{}
	r.each("for_each", func(item string, line int) {
		if strings.HasPrefix(item, "$(") || strings.HasPrefix(item, "`") {
			r.fault(line, "for_each", fmt.Errorf("has the command %.80q, which no shell runs here: list the items", item))
			return
		}
		id := foldID(slug(item))
		if other, taken := byID[id]; taken {
			r.fault(line, "for_each", fmt.Errorf("gives the items %.80q and %.80q the same id: remove or rename one", other, item))
			return
		}
		byID[id] = item
		items = append(items, item)
	})
	line := r.lineOf("for_each", "")
	if len(items) > maxItems {
		r.fault(line, "for_each", fmt.Errorf("has more than the limit of %d items", maxItems))
		return items[:1]
	}
	if len(items) > 0 {
		return items
	}
	if _, reported := r.faulted["for_each"]; !reported {
		r.fault(line, "for_each", errors.New("is empty: give it at least one item"))
	}
	return []string{"item"}
}

// forIDs returns a reader in which {{item}} is spelled as in a task's id.
func (r *reader) forIDs() *reader {
	if r.item == nil {
		return r
	}
	ids := *r
	ids.item = &value{text: itemMark}
	if !r.item.later {
		ids.item.text = slug(r.item.text)
	}
	return &ids
}

func (r *reader) add(id, group string) {
	if len(r.plan.Tasks) == MaxTasks {
		r.tooBig = errTooManyTasks
		return
	}
	t := &heddlev1.TaskSpec{Id: id, Needs: r.dependencies("needs", id, group), After: r.dependencies("after", id, group)}
	if r.own("approval") != nil {
		r.readApproval(t)
	} else {
		r.readLeased(t)
		t.Inputs = r.dependencies("inputs", id, group)
	}
	if r.applies("rework", t.Gate) {
		t.Rework, _ = parsed(r, "rework", yamlfile.ParseCount)
	}
	r.plan.Tasks = append(r.plan.Tasks, t)
	r.origins = append(r.origins, r.section)
}

// readLeased completes a task that a runner carries out.
func (r *reader) readLeased(t *heddlev1.TaskSpec) {
	t.RunsOn = r.pairs("runs_on")
	t.Env = r.pairs("env")
	t.Services = r.readServices()
	t.Secrets = r.readSecrets()
	t.Sandbox = r.readSandbox()
	t.Gate = r.flag("gate")
	t.Verify = r.script("verify")
	t.Timeout = r.duration("timeout", defaultTimeout)
	t.QueueTimeout = r.duration("queue_timeout", defaultQueueTimeout)
	if retries, ok := parsed(r, "max_retries", yamlfile.ParseCount); ok {
		t.MaxRetries = &retries
	}
	agent := r.readWork(t)
	// Either key gives an agent the tools to write, which a reviewer has to ask for itself.
	reviewer := agent && t.Gate
	if r.applies("scratch", !reviewer) {
		t.Scratch = r.resolved("scratch")
	}
	if r.applies("protect", !t.Gate) {
		t.Protect = r.readProtect(t.Gate)
	}
	if r.applies("artifacts", !reviewer) {
		t.Artifacts = r.resolved("artifacts")
	}
	role := r.readRole(t, agent)
	r.readAgent(t, agent, role)
	if parent := r.opts.parent; parent != nil {
		inheritBefore(t, parent.Task)
	}
	r.readComplexity(agent)
	if r.applies("panel", agent && t.Gate) {
		t.Panel = r.texts("panel")
	}
	if r.applies("fallback", agent && t.Panel == nil) {
		t.Fallback = r.texts("fallback")
	}
	if r.applies("skills", agent) {
		t.Skills = distinct(r.texts("skills"))
	}
	if r.applies("strengths", agent) {
		t.Strengths = roster.Strengths(r.texts("strengths"))
	}
	if r.applies("answer_timeout", agent && !t.Gate) && r.value("answer_timeout") != nil {
		t.AnswerTimeout = r.duration("answer_timeout", defaultAnswerTimeout)
	}
	if r.applies("recheck", t.Gate || t.Verify != "") {
		t.NoRecheck = !r.flag("recheck")
	}
	if r.applies("plans", !t.Gate) {
		t.Plans = r.flag("plans")
	}
	if r.applies("approvers", t.Plans) {
		t.Approvers = r.readApprovers()
	}
	if r.applies("allow_failure", !t.Gate) {
		t.AllowFailure = r.flag("allow_failure")
	}
	if r.applies("writes", !t.Gate && !t.ReadOnly) {
		t.Writes = r.resolved("writes")
	} else if agent && !t.Gate && !t.ReadOnly && r.plan.Workspace.Mode != heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE {
		t.Writes = []string{"."}
		t.ImpliedWrites = true
	}
	if r.applies("candidates", mayHaveCandidates(t, r.plan.Workspace) == nil) && r.value("candidates") != nil {
		r.readCandidates(t)
	}
	// With a count of one, which a var may give, there is nothing to judge.
	if r.applies("pick", t.Candidates != nil) && (t.Candidates != nil || r.value("candidates") == nil) {
		t.Pick = r.text("pick")
	}
	if role != nil {
		r.checkAuthority(t, role)
	}
	if agent && r.profile != nil {
		r.applyLimits(t)
	}
	if agent || r.value("idle_timeout") != nil {
		if idle := r.duration("idle_timeout", defaultIdleTimeout); idle.AsDuration() != 0 {
			t.IdleTimeout = idle
		}
	}
}

// applies reports whether a key is to be read. A default that does not suit
// the task is passed over, but the task's own key is read, and then refused.
func (r *reader) applies(key string, suits bool) bool {
	return r.own(key) != nil || suits && r.value(key) != nil
}

// readProtect adds a task's entries to the default ones, since to protect one file more must open no other.
// Only an empty list drops those.
func (r *reader) readProtect(gate bool) []string {
	entries := r.resolved("protect")
	own := r.own("protect")
	if gate || own == nil || r.defaults.own("protect") == nil || own.Kind == yamlfile.List && len(own.Items) == 0 {
		return entries
	}
	defaults := *r
	defaults.section = r.defaults
	defaults.owner = "defaults"
	return distinct(append(defaults.resolved("protect"), entries...))
}

func (r *reader) readWork(t *heddlev1.TaskSpec) (agent bool) {
	run, prompt := r.own("run"), r.own("prompt")
	if run != nil && prompt != nil {
		r.fault(max(run.Line, prompt.Line), "run", sentencef("it has both run and prompt: keep one, or put the command in verify"))
		r.claim("tool", reporter{task: r.task})
	}
	if prompt != nil {
		t.Work = &heddlev1.TaskSpec_Prompt{Prompt: r.text("prompt")}
	} else if run != nil {
		t.Work = &heddlev1.TaskSpec_Run{Run: r.script("run")}
	}
	return prompt != nil
}

func (r *reader) dependencies(key, id, group string) (names []string) {
	if r.value(key) == nil {
		return nil
	}
	r.forIDs().each(key, func(name string, _ int) {
		// A task that the defaults make all others wait for does not wait for itself.
		if r.own(key) != nil || name != id && name != group {
			names = append(names, name)
		}
	})
	return names
}

// expandGroups replaces the id of a for_each with the ids of its tasks.
func (c *compiler) expandGroups() {
	edges := 0
	expand := func(names []string) (ids []string) {
		for _, name := range distinct(names) {
			members, isGroup := c.groups[name]
			if !isGroup {
				members = []string{name}
			}
			edges += len(members)
			if edges > maxEdges {
				c.tooBig = errTooManyEdges
				return nil
			}
			ids = append(ids, members...)
		}
		return distinct(ids)
	}
	known := make(map[string]bool, len(c.plan.Tasks))
	for _, t := range c.plan.Tasks {
		known[t.Id] = true
	}
	taken := make(map[string]bool, len(c.groups))
	for group := range c.groups {
		taken[foldID(group)] = true
	}
	for i, t := range c.plan.Tasks {
		if c.tooBig != nil {
			return
		}
		if taken[foldID(t.Id)] {
			c.broken(place{task: i, key: "id"}, sentencef("duplicate id: a task with for_each has it too"))
		}
		t.Needs = expand(t.Needs)
		t.After = expand(t.After)
		t.Inputs = expand(t.Inputs)
		// A task needs its inputs, unless it is content to come after them.
		for _, id := range unawaitedInputs(t) {
			if known[id] {
				t.Needs = append(t.Needs, id)
			}
		}
	}
}
