package dag

import (
	"iter"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Landed is one changeset of a run. Lists of them are in landing order.
type Landed struct {
	// Task is -1 for a task that is no longer in the plan.
	Task  int
	Paths []string
}

// Partial chooses what to apply of a run that did not succeed. It keeps a
// succeeded task if no gate covers it, or if one that covers it passed and
// none failed, unless it needs or builds on a task that is left out.
func Partial(g *Graph, states []heddlev1.TaskState, landed []Landed) (keep []bool, gatesNeverRan []int) {
	type cover struct{ exists, passed, failed bool }
	covers := make([]cover, g.Len())
	for _, task := range slices.Backward(g.order) {
		c := covers[task]
		if g.nodes[task].Gate {
			c.exists = true
			switch states[task] {
			case heddlev1.TaskState_TASK_STATE_SUCCEEDED:
				c.passed = true
			case heddlev1.TaskState_TASK_STATE_FAILED:
				c.failed = true
			default:
				gatesNeverRan = append(gatesNeverRan, task)
			}
		}
		for _, dep := range g.nodes[task].Needs {
			d := covers[dep]
			covers[dep] = cover{d.exists || c.exists, d.passed || c.passed, d.failed || c.failed}
		}
	}
	slices.Sort(gatesNeverRan)

	succeeded := func(task int) bool { return states[task] == heddlev1.TaskState_TASK_STATE_SUCCEEDED }
	keep = make([]bool, g.Len())
	for task, c := range covers {
		// An allowed failure landed nothing, so what needs it lacks nothing.
		rejected := succeeded(task) && c.exists && (c.failed || !c.passed)
		keep[task] = g.nodes[task].passes(states[task]) && !rejected
	}
	// Unless it failed in a round of rework, and an earlier round has landed.
	for _, l := range landed {
		if l.Task != none && !succeeded(l.Task) {
			keep[l.Task] = false
		}
	}
	leaveOut(g, keep, landed, func(e edge) bool { return e.needs })
	for task := range keep {
		keep[task] = keep[task] && succeeded(task)
	}
	return keep, gatesNeverRan
}

// Retry chooses which of the reusable tasks a new run keeps: those that
// neither need, come after nor build on a task that runs again or is gone.
func Retry(g *Graph, reusable []bool, landed []Landed) (keep []bool) {
	keep = slices.Clone(reusable)
	leaveOut(g, keep, landed, func(edge) bool { return true })
	return keep
}

// leaveOut spreads each false in keep along the edges to follow, and to the
// tasks of later changesets that touch the same paths.
func leaveOut(g *Graph, keep []bool, landed []Landed, follow func(edge) bool) {
	var todo []int
	for task, kept := range keep {
		if !kept {
			todo = append(todo, task)
		}
	}
	drop := func(task int) {
		if task != none && keep[task] {
			keep[task] = false
			todo = append(todo, task)
		}
	}
	touches := newTouches(landed)
	landingsOf := map[int][]int{}
	for i, l := range landed {
		landingsOf[l.Task] = append(landingsOf[l.Task], i)
	}
	dropLater := func(task int) {
		for _, i := range landingsOf[task] {
			touches.takeLater(i, landed[i].Paths, func(later int) { drop(landed[later].Task) })
		}
	}
	dropLater(none)
	for i := 0; i < len(todo); i++ {
		dropLater(todo[i])
		for _, e := range g.dependents[todo[i]] {
			if follow(e) {
				drop(e.task)
			}
		}
	}
}

// touches lists, in order, the landings that changed each path and those that
// changed something below it. Letter case is ignored, as no head may hold two
// paths that differ only by it.
type touches struct{ at, below map[string][]int }

func newTouches(landed []Landed) touches {
	t := touches{map[string][]int{}, map[string][]int{}}
	for i, l := range landed {
		for _, path := range l.Paths {
			path = strings.ToLower(path)
			t.at[path] = append(t.at[path], i)
			for dir := range folders(path) {
				if list := t.below[dir]; len(list) == 0 || list[len(list)-1] != i {
					t.below[dir] = append(list, i)
				}
			}
		}
	}
	return t
}

// takeLater reports the landings after this one that touch its paths, also as
// a file in place of a folder or the reverse. It forgets what it has reported,
// which keeps the whole search linear.
func (t touches) takeLater(landing int, paths []string, report func(later int)) {
	take := func(lists map[string][]int, path string) {
		for list := lists[path]; len(list) > 0 && list[len(list)-1] > landing; list = lists[path] {
			report(list[len(list)-1])
			lists[path] = list[:len(list)-1]
		}
	}
	for _, path := range paths {
		path = strings.ToLower(path)
		take(t.at, path)
		take(t.below, path)
		for dir := range folders(path) {
			take(t.at, dir)
		}
	}
}

// folders yields the folders above a path.
func folders(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}
