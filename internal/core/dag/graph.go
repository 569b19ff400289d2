// Package dag owns the order of a run's tasks: which are ready, which go
// together in a batch, and what a failure blocks or leaves out.
//
// It knows no processes, runners, network, store or clock. Tasks are indexes
// into a Graph, and the same calls always give the same answers.
package dag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// none stands where there is no task to name.
const none = -1

// maxCycles bounds the search for more cycles after the first.
const maxCycles = 20

// Node is one task.
type Node struct {
	ID string
	// Needs must succeed first; After must only end.
	Needs, After []int
	// Awaits are needs too, but without the tasks that they add. A Graph's nodes have them in Needs as well.
	Awaits []int
	// Added says that the first of Awaits has added this task.
	Added              bool
	Scope              scope.Scope
	Gate, AllowFailure bool
	// First puts it ahead of the others, since a task that has begun waits for it.
	First bool
	// Shares says that it writes shared files beside Scope, over which it takes no turns.
	Shares bool
	// Tasks of one class are interchangeable to whoever places them. Classes
	// are dense from 0.
	Class int
}

// Graph is an acyclic set of tasks. It never changes, so it may be shared.
type Graph struct {
	// nodes are written, with the links to added tasks.
	nodes, written []Node
	index          map[string]int
	dependents     [][]edge
	order          []int  // every task comes after its dependencies
	rank           []int  // lower goes first
	gated          []bool // a gate, or downstream of one
}

// edge leads to a task that needs another, or only comes after it.
type edge struct {
	task  int
	needs bool
}

// CycleError names tasks that wait for each other.
type CycleError struct {
	// Each task in Path waits for the next. The last is the first again.
	Path []string
	// More lists further cycles, which share no task with this one.
	More []*CycleError
}

func (e *CycleError) Error() string { return strings.Join(e.Path, " -> ") }

// NewGraph takes ownership of nodes. A cycle is a *CycleError.
func NewGraph(written []Node) (*Graph, error) {
	nodes, err := link(written)
	if err != nil {
		return nil, err
	}
	g := &Graph{nodes: nodes, written: written, index: make(map[string]int, len(nodes)), dependents: make([][]edge, len(nodes))}
	for i, n := range nodes {
		if _, taken := g.index[n.ID]; taken {
			return nil, fmt.Errorf("two tasks have the id %q", n.ID)
		}
		if n.Class < 0 {
			return nil, fmt.Errorf("task %q has the negative class %d", n.ID, n.Class)
		}
		g.index[n.ID] = i
		for k, dep := range n.dependencies() {
			if dep < 0 || dep >= len(nodes) {
				return nil, fmt.Errorf("task %q depends on task number %d of %d", n.ID, dep, len(nodes))
			}
			g.dependents[dep] = append(g.dependents[dep], edge{task: i, needs: k < len(n.Needs)})
		}
	}
	if cycles := g.sort(); len(cycles) > 0 {
		cycles[0].More = cycles[1:]
		return nil, cycles[0]
	}
	g.rankByChain()
	g.gated = make([]bool, len(nodes))
	for _, task := range g.order {
		g.gated[task] = g.gated[task] || nodes[task].Gate
		for _, e := range g.dependents[task] {
			g.gated[e.task] = g.gated[e.task] || g.gated[task]
		}
	}
	return g, nil
}

// With returns a graph that has more tasks after those of g.
func (g *Graph) With(nodes []Node) (*Graph, error) { return NewGraph(slices.Concat(g.written, nodes)) }

// Len is the number of tasks.
func (g *Graph) Len() int { return len(g.nodes) }

// Node returns a task. Its slices belong to the graph.
func (g *Graph) Node(i int) Node { return g.nodes[i] }

// Index finds a task by its id.
func (g *Graph) Index(id string) (int, bool) {
	i, ok := g.index[id]
	return i, ok
}

func (n Node) dependencies() []int {
	if len(n.After) == 0 {
		return n.Needs
	}
	return slices.Concat(n.Needs, n.After)
}

// sort fills in g.order. Where it gets stuck it notes a cycle and goes on as
// if those tasks were in order.
func (g *Graph) sort() (cycles []*CycleError) {
	unmet, sorted := make([]int, g.Len()), make([]bool, g.Len())
	add := func(task int) {
		if !sorted[task] {
			sorted[task] = true
			g.order = append(g.order, task)
		}
	}
	for i, n := range g.nodes {
		unmet[i] = len(n.Needs) + len(n.After)
		if unmet[i] == 0 {
			add(i)
		}
	}
	for next := 0; next < g.Len() && len(cycles) < maxCycles; next++ {
		if next == len(g.order) {
			var path []string
			for _, task := range g.findCycle(sorted) {
				path = append(path, g.nodes[task].ID)
				add(task)
			}
			cycles = append(cycles, &CycleError{Path: append(path, path[0])})
		}
		for _, e := range g.dependents[g.order[next]] {
			unmet[e.task]--
			if unmet[e.task] == 0 {
				add(e.task)
			}
		}
	}
	return cycles
}

// findCycle returns a cycle from its earliest task on. Every unsorted task has
// an unsorted dependency, so following those must come round.
func (g *Graph) findCycle(sorted []bool) []int {
	var path []int
	seenAt := map[int]int{}
	for task := slices.Index(sorted, false); ; {
		if at, seen := seenAt[task]; seen {
			cycle := path[at:]
			first := slices.Index(cycle, slices.Min(cycle))
			return slices.Concat(cycle[first:], cycle[:first])
		}
		seenAt[task] = len(path)
		path = append(path, task)
		deps := g.nodes[task].dependencies()
		task = deps[slices.IndexFunc(deps, func(dep int) bool { return !sorted[dep] })]
	}
}

// rankByChain puts the longest remaining chain first, and ties in plan order.
func (g *Graph) rankByChain() {
	chain := make([]int, g.Len())
	for _, task := range slices.Backward(g.order) {
		for _, e := range g.dependents[task] {
			chain[task] = max(chain[task], chain[e.task]+1)
		}
	}
	for task, n := range g.nodes {
		if n.First {
			chain[task] = g.Len()
		}
	}
	tasks := slices.Clone(g.order)
	slices.SortFunc(tasks, func(a, b int) int { return cmp.Or(chain[b]-chain[a], a-b) })
	g.rank = make([]int, g.Len())
	for rank, task := range tasks {
		g.rank[task] = rank
	}
}
