package dag

import (
	"math/bits"
	"slices"
)

// Covered marks the tasks that a gate judges: all that it needs, directly or not.
func (g *Graph) Covered(gate int) []bool {
	covered := make([]bool, g.Len())
	for _, i := range slices.Backward(g.order) {
		if i == gate || covered[i] {
			for _, need := range g.nodes[i].Needs {
				covered[need] = true
			}
		}
	}
	return covered
}

// Downstream marks tasks, and all that need them or come after them, directly or not.
func (g *Graph) Downstream(tasks []int) []bool {
	marked := make([]bool, g.Len())
	for _, i := range tasks {
		marked[i] = true
	}
	for _, i := range g.order {
		if marked[i] {
			for _, e := range g.dependents[i] {
				marked[e.task] = true
			}
		}
	}
	return marked
}

// Covers marks the tasks that need, directly or not, a task that matches.
func (g *Graph) Covers(matches func(task int) bool) []bool {
	covers := make([]bool, g.Len())
	for _, i := range g.order {
		covers[i] = slices.ContainsFunc(g.nodes[i].Needs, func(need int) bool { return covers[need] || matches(need) })
	}
	return covers
}

// Followed marks the tasks that a matching task needs or comes after, directly or not.
func (g *Graph) Followed(matches func(task int) bool) []bool {
	followed := make([]bool, g.Len())
	for _, i := range slices.Backward(g.order) {
		followed[i] = slices.ContainsFunc(g.dependents[i], func(e edge) bool { return followed[e.task] || matches(e.task) })
	}
	return followed
}

// Pass is a task whose check passed on the head with this many landings.
type Pass struct{ Task, Head int }

// Unseen names, for each pass, up to limit tasks that landed later, the latest first. It
// leaves out the task itself and all downstream of it, which the plan puts later. landedBy
// has the task of each landing.
func (g *Graph) Unseen(passes []Pass, landedBy []int, limit int) [][]int {
	unseen := make([][]int, len(passes))
	open := make([]int, len(passes))
	for n := range open {
		open[n] = n
	}
	// One walk of the graph answers for a word's worth of landings. Bit k is landing top-k.
	expected := make([]uint64, g.Len())
	for top := len(landedBy); ; top -= 64 {
		open = slices.DeleteFunc(open, func(n int) bool { return passes[n].Head >= top || len(unseen[n]) == limit })
		if len(open) == 0 {
			return unseen
		}
		clear(expected)
		for k := range min(64, top) {
			expected[landedBy[top-1-k]] |= 1 << k
		}
		for _, i := range slices.Backward(g.order) {
			for _, e := range g.dependents[i] {
				expected[i] |= expected[e.task]
			}
		}
		for _, n := range open {
			later := uint64(1)<<min(64, top-passes[n].Head) - 1
			for rest := later &^ expected[passes[n].Task]; rest != 0 && len(unseen[n]) < limit; rest &= rest - 1 {
				if by := landedBy[top-1-bits.TrailingZeros64(rest)]; !slices.Contains(unseen[n], by) {
					unseen[n] = append(unseen[n], by)
				}
			}
		}
	}
}

// FollowedByWriter marks the tasks that one which writes the workspace needs or comes after.
func (g *Graph) FollowedByWriter() []bool {
	return g.Followed(func(task int) bool {
		relative, _ := g.nodes[task].Scope.Split()
		return len(relative) > 0 || g.nodes[task].Shares
	})
}
