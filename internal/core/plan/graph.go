package plan

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/dag"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Graph returns the graph of a valid plan, with tasks in plan order. class
// gives each task's dag class; nil puts all in class 0.
func Graph(p *heddlev1.Plan, class func(task int) int) (*dag.Graph, error) {
	return GraphWith(&dag.Graph{}, SharedOf(p.GetWorkspace()), p.GetTasks(), class)
}

// GraphWith returns a graph that has more tasks after those of another. class counts them from 0.
func GraphWith(
	earlier *dag.Graph, shared Shared, tasks []*heddlev1.TaskSpec, class func(task int) int,
) (*dag.Graph, error) {
	var err error
	nodes := graphNodes(earlier, tasks, func(task int, key, name string) {
		if err == nil {
			err = fmt.Errorf("task %q: %s names the unknown task %q", tasks[task].GetId(), key, name)
		}
	})
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		n := &nodes[i]
		claimed := shared.Claimed(n.Scope)
		n.Shares = len(claimed) < len(n.Scope)
		n.Scope = claimed
		if class != nil {
			n.Class = class(i)
		}
	}
	return earlier.With(nodes)
}

// graphNodes links tasks by id, among themselves and to those of an earlier graph. It reports
// the links that lead nowhere, and leaves them out.
func graphNodes(earlier *dag.Graph, tasks []*heddlev1.TaskSpec, unknown func(task int, key, name string)) []dag.Node {
	index := make(map[string]int, len(tasks))
	for i, t := range slices.Backward(tasks) {
		index[t.GetId()] = earlier.Len() + i
	}
	link := func(task int, key string, names ...string) (deps []int) {
		for _, name := range names {
			if dep, ok := index[name]; ok {
				deps = append(deps, dep)
			} else if dep, ok := earlier.Index(name); ok {
				deps = append(deps, dep)
			} else {
				unknown(task, key, name)
			}
		}
		return deps
	}
	nodes := make([]dag.Node, len(tasks))
	for i, t := range tasks {
		n := &nodes[i]
		*n = dag.Node{ID: t.GetId(), Needs: link(i, "needs", t.GetNeeds()...), After: link(i, "after", t.GetAfter()...)}
		if t.GetParent() != "" {
			n.Awaits = link(i, "parent", t.GetParent())
			n.Added = n.Awaits != nil
		}
		if IsGroup(t) {
			n.Awaits = append(n.Awaits, link(i, "needs", t.GetForEach().GetPairsWith()...)...)
		} else {
			n.Scope = t.GetWrites()
			n.Gate = t.GetGate()
			n.AllowFailure = t.GetAllowFailure()
		}
		if t.GetContestant() != nil {
			n.Scope = nil // The task with `candidates` holds the claim for all of them.
			n.First = true
		}
		if i > 0 && tasks[0].GetFetch() != nil && len(n.Needs)+len(n.Awaits) == 0 {
			n.Needs = []int{0} // Nothing can start before there are files.
		}
	}
	return nodes
}

// Whole returns a plan with the tasks that a run has added to it, for those who only read it. Every
// link is written out, and a group is left with what it was asked.
func Whole(p *heddlev1.Plan, segments []*heddlev1.Segment) (*heddlev1.Plan, error) {
	if len(segments) == 0 && !slices.ContainsFunc(p.GetTasks(), IsGroup) {
		return p, nil
	}
	whole := proto.CloneOf(p)
	for _, segment := range segments {
		whole.Tasks = append(whole.Tasks, proto.CloneOf(segment).GetTasks()...)
	}
	graph, err := Graph(whole, nil)
	if err != nil {
		return nil, err
	}
	ids := func(tasks []int) (names []string) {
		for _, task := range tasks {
			names = append(names, graph.Node(task).ID)
		}
		return names
	}
	for i, t := range whole.GetTasks() {
		if IsGroup(t) {
			t = &heddlev1.TaskSpec{Id: t.GetId(), Work: t.GetWork(), ForEach: &heddlev1.ForEach{From: t.GetForEach().GetFrom()}}
			whole.Tasks[i] = t
		}
		t.Parent = ""
		t.Needs = ids(graph.Node(i).Needs)
		t.After = ids(graph.Node(i).After)
	}
	return whole, nil
}
