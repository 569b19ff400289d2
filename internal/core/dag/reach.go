package dag

import "slices"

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
