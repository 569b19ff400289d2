package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file compiles and checks a group: a task whose for_each is found at run time. It is one
// task with itemMark for {{item}}, from which items.go makes the real ones.

const itemMark = "⟨item⟩"

var forEachKeys = vocabulary{"from"}

// IsGroup reports whether a task only stands for the items of a list.
func IsGroup(t *heddlev1.TaskSpec) bool { return t.GetForEach() != nil }

// IsParent reports whether tasks are added under this one at run time.
func IsParent(t *heddlev1.TaskSpec) bool { return IsGroup(t) || t.GetPlans() }

func marked(text string) bool { return strings.Contains(text, itemMark) }

func (r *reader) readGroup(n *yamlfile.Node) {
	keys, _ := newSection(r.report, "for_each", n, forEachKeys)
	from := r.inner("for_each", keys).text("from")
	if from == "" {
		r.fault(n.Line, "for_each", errors.New("is a list of items, or {from: TASK} for those that a task prints"))
	}
	if id := r.own("id"); id != nil && strings.Contains(id.Text, "{{item}}") {
		r.fault(id.Line, "id", errors.New("cannot hold {{item}} with for_each.from: each task is named ID.ITEM"))
	}
	id := r.text("id")
	r.item = &value{text: itemMark, outside: "an item", later: true}
	r.add(id, id)
	if r.tooBig != nil {
		return
	}
	t := r.plan.Tasks[r.task]
	each := &heddlev1.ForEach{From: from}
	t.ForEach = each
	t.Needs, each.Needs = splitMarked(t.GetNeeds())
	t.After, each.After = splitMarked(t.GetAfter())
	for _, input := range t.GetInputs() {
		if marked(input) && !slices.Contains(each.GetAfter(), input) {
			each.Needs = distinct(append(each.Needs, input))
		}
	}
	if from != "" {
		t.Needs = distinct(append(t.Needs, from))
	}
}

func splitMarked(names []string) (plain, withItem []string) {
	for _, name := range names {
		if marked(name) {
			withItem = append(withItem, name)
		} else {
			plain = append(plain, name)
		}
	}
	return plain, withItem
}

// pairGroups notes which groups each one's items wait for, as in `needs: build.{{item}}`.
func (c *compiler) pairGroups() {
	if !slices.ContainsFunc(c.plan.Tasks, IsGroup) {
		return
	}
	byID := ByID(c.plan.Tasks)
	for i, t := range c.plan.Tasks {
		each := t.GetForEach()
		if c.groups[each.GetFrom()] != nil {
			c.broken(place{task: i, key: "for_each"}, fmt.Errorf("takes its items from one task, and %s is several", each.GetFrom()))
		}
		for _, name := range slices.Concat(each.GetNeeds(), each.GetAfter()) {
			group, paired := strings.CutSuffix(name, "."+itemMark)
			switch other := byID[group]; {
			case IsGroup(other):
				each.PairsWith = distinct(append(each.PairsWith, group))
				// The other's items must be known first.
				source, before := byID[each.GetFrom()], other.GetForEach().GetFrom()
				if source != nil && source.GetId() != before && !slices.Contains(source.GetNeeds(), before) {
					source.After = distinct(append(source.After, before))
				}
			case paired && c.groups[group] == nil:
				c.broken(place{task: i, key: "needs"}, fmt.Errorf("pairs it with %.80q, which is no task with for_each", group))
			}
		}
	}
}

func (c *checker) checkGroups(tasks []*heddlev1.TaskSpec) {
	if !slices.ContainsFunc(tasks, IsGroup) {
		return
	}
	byID := ByID(tasks)
	for i, t := range tasks {
		if !IsGroup(t) {
			continue
		}
		from := t.GetForEach().GetFrom()
		switch source := byID[from]; {
		case !slices.Contains(t.GetNeeds(), from):
			c.rule(i, "for_each", errors.New("must name a task that it needs"))
		case source.GetGate() || IsGroup(source):
			c.rule(i, "for_each", fmt.Errorf("takes its items from a command or an agent, and %s is a gate or has for_each", from))
		}
	}
}

// GrowthWarnings foresees what only a run would otherwise show of its groups.
func GrowthWarnings(p *heddlev1.Plan) (warnings []string) {
	for _, t := range p.GetTasks() {
		relative, _ := scope.Scope(t.GetWrites()).Split()
		if n := slices.IndexFunc(relative, func(entry string) bool { return !marked(entry) }); IsGroup(t) && n >= 0 {
			warnings = append(warnings, fmt.Sprintf("the tasks of %s will all take turns, since each writes %s; "+
				"put {{item}} in `writes`, and name a file that they all change in workspace.shared", t.GetId(), relative[n]))
		}
	}
	return warnings
}
