package dag

import (
	"errors"
	"slices"
)

// maxEdges bounds what added tasks can make of a graph's links.
const maxEdges = 4_000_000

var errTooManyEdges = errors.New("the added tasks make too many links; put one task between two large groups")

// link spells out what added tasks mean for the others: what waits for a task also waits for all
// that this has added, directly or not. It leaves written as it is.
func link(written []Node) ([]Node, error) {
	added := map[int][]int{}
	for i, n := range written {
		if n.Added {
			added[n.Awaits[0]] = append(added[n.Awaits[0]], i)
		}
	}
	if !slices.ContainsFunc(written, func(n Node) bool { return len(n.Awaits) > 0 }) {
		return written, nil
	}
	edges := 0
	withAdded := func(tasks []int) []int {
		if slices.ContainsFunc(tasks, func(task int) bool { return added[task] != nil }) {
			tasks = slices.Clone(tasks)
			for n := 0; n < len(tasks) && edges+len(tasks) <= maxEdges; n++ {
				tasks = append(tasks, added[tasks[n]]...)
			}
			slices.Sort(tasks)
			tasks = slices.Compact(tasks)
		}
		edges += len(tasks)
		return tasks
	}
	nodes := slices.Clone(written)
	for i, n := range nodes {
		nodes[i].Needs = withAdded(n.Needs)
		if len(n.Awaits) > 0 {
			nodes[i].Needs = slices.Concat(n.Awaits, nodes[i].Needs)
		}
		nodes[i].After = withAdded(n.After)
		if edges > maxEdges {
			return nil, errTooManyEdges
		}
	}
	return nodes, nil
}

// Parent returns the task that added one, if any did.
func (g *Graph) Parent(task int) (parent int, added bool) {
	if n := g.nodes[task]; n.Added {
		return n.Awaits[0], true
	}
	return none, false
}

// Children lists the tasks that one has added itself.
func (g *Graph) Children(parent int) (tasks []int) {
	for _, e := range g.dependents[parent] {
		if by, _ := g.Parent(e.task); by == parent {
			tasks = append(tasks, e.task)
		}
	}
	return tasks
}

// Within reports whether a task was added by another, directly or not.
func (g *Graph) Within(task, ancestor int) bool {
	for parent, added := g.Parent(task); added; parent, added = g.Parent(parent) {
		if parent == ancestor {
			return true
		}
	}
	return false
}

// InOrder sorts tasks so that each comes after those that it waits for.
func (g *Graph) InOrder(tasks []int) []int {
	if len(tasks) < 2 {
		return tasks
	}
	return slices.DeleteFunc(slices.Clone(g.order), func(task int) bool { return !slices.Contains(tasks, task) })
}
