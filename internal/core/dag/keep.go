package dag

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Past is what a finished run did.
type Past struct {
	// Landed is in landing order.
	Landed []Landed
	// Heads has, for each task that succeeded, how many landings its attempt started from.
	Heads []int
}

// Landed is one changeset of a run.
type Landed struct {
	// Task is -1 for a task that is no longer in the plan.
	Task  int
	Paths []string
	// Scope is the one that it was made under.
	Scope scope.Scope
	// TakesBack says that it undoes the task's landing before it.
	TakesBack bool
}

// Partial chooses what to apply of a run that did not succeed. It keeps a
// succeeded task if no gate covers it, or if one that covers it passed and
// none failed, unless it needs, took turns after or builds on a task that is
// left out. A pass counts only if all that its gate covers is kept.
func Partial(g *Graph, states []heddlev1.TaskState, past Past) (keep []bool, gatesNeverRan []int) {
	succeeded := func(task int) bool { return states[task] == heddlev1.TaskState_TASK_STATE_SUCCEEDED }
	failed := func(task int) bool { return states[task] == heddlev1.TaskState_TASK_STATE_FAILED }
	gated := g.underGate(func(int) bool { return true })
	rejected := g.underGate(failed)
	keep = make([]bool, g.Len())
	for task, n := range g.nodes {
		// An allowed failure landed nothing, so what needs it lacks nothing.
		keep[task] = n.passes(states[task]) && (!succeeded(task) || !rejected[task])
		if n.Gate && !succeeded(task) && !failed(task) {
			gatesNeverRan = append(gatesNeverRan, task)
		}
	}
	// Unless it failed in a round of rework, and an earlier round has landed.
	for _, l := range past.Landed {
		if l.Task != none && !succeeded(l.Task) {
			keep[l.Task] = false
		}
	}
	// A gate that is left out vouches for nothing, which may leave more out.
	for dropped := true; dropped; {
		leaveOut(g, keep, past, func(e edge) bool { return e.needs })
		passed := g.underGate(func(gate int) bool { return keep[gate] })
		dropped = false
		for task := range keep {
			if keep[task] && succeeded(task) && gated[task] && !passed[task] {
				keep[task] = false
				dropped = true
			}
		}
	}
	for task := range keep {
		keep[task] = keep[task] && succeeded(task)
	}
	return keep, gatesNeverRan
}

// underGate marks the matching gates, and all that they cover.
func (g *Graph) underGate(matches func(gate int) bool) []bool {
	under := make([]bool, g.Len())
	for _, task := range slices.Backward(g.order) {
		under[task] = under[task] || g.nodes[task].Gate && matches(task)
		for _, need := range g.nodes[task].Needs {
			under[need] = under[need] || under[task]
		}
	}
	return under
}

// Retry chooses which of the reusable tasks a new run keeps: those that neither need,
// come after, took turns after nor build on a task that runs again or is gone. A gate
// is kept only with every landing that it saw.
func Retry(g *Graph, reusable []bool, past Past) (keep []bool) {
	keep = slices.Clone(reusable)
	for dropped := true; dropped; {
		leaveOut(g, keep, past, func(edge) bool { return true })
		firstGone := slices.IndexFunc(past.Landed, func(l Landed) bool { return l.Task == none || !keep[l.Task] })
		dropped = false
		for task, n := range g.nodes {
			if keep[task] && n.Gate && firstGone >= 0 && past.Heads[task] > firstGone {
				keep[task] = false
				dropped = true
			}
		}
	}
	return keep
}

// leaveOut spreads each false in keep along the edges to follow, to the tasks that took
// turns after it, and to those of later changesets that touch the same paths.
func leaveOut(g *Graph, keep []bool, past Past, follow func(edge) bool) {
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
	landed := past.Landed
	touches, turns := newTouches(landed), newTurns(g, past.Heads)
	landingsOf := map[int][]int{}
	// Nobody builds on a change that was taken back, but for those who touched its paths.
	undone := make([]bool, len(landed))
	for i, l := range landed {
		if earlier := landingsOf[l.Task]; l.TakesBack && l.Task != none && len(earlier) > 0 {
			undone[i] = true
			undone[earlier[len(earlier)-1]] = true
		}
		landingsOf[l.Task] = append(landingsOf[l.Task], i)
	}
	dropLater := func(task int) {
		for _, i := range landingsOf[task] {
			touches.takeLater(i, landed[i].Paths, func(later int) { drop(landed[later].Task) })
			if !undone[i] {
				turns.takeLater(i, landed[i].Scope, drop)
			}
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

// turns finds the tasks that started after a landing, with a scope that overlaps its own.
type turns struct {
	// scopes has the latest start first, which is the holder that it names.
	scopes *scope.Index[int]
	heads  []int
}

func newTurns(g *Graph, heads []int) turns {
	t := turns{scopes: scope.NewIndex[int](), heads: heads}
	tasks := slices.Clone(g.order)
	slices.SortFunc(tasks, func(a, b int) int { return heads[b] - heads[a] })
	for _, task := range tasks {
		relative, _ := g.nodes[task].Scope.Split()
		t.scopes.Add(task, relative)
	}
	return t
}

// takeLater forgets what it has reported, which keeps the whole search linear.
func (t turns) takeLater(landing int, held scope.Scope, report func(task int)) {
	for i := range held {
		for {
			c, found := t.scopes.Conflict(held[i : i+1])
			if !found || t.heads[c.Key] <= landing {
				break
			}
			t.scopes.Remove(c.Key)
			report(c.Key)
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
			for dir := range manifest.Parents(path) {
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
		for dir := range manifest.Parents(path) {
			take(t.at, dir)
		}
	}
}
