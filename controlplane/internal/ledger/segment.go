package ledger

import (
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has how a Work grows by what its tasks find or plan. A parent is a task with
// `plans`, or a group. Its maker is the task whose success adds a segment for it: the
// parent itself, or the one that lists the group's items.

// growth is what a Work knows of its parents and their segments.
type growth struct {
	segments []*heddlev1.SegmentRef
	// makers has the maker of each parent, and parents the parents of each maker.
	makers  map[int]int
	parents map[int][]int
	// rounds counts each parent's segments.
	rounds map[int]int
	// dropped has the tasks that their parent's latest segment lacks.
	dropped map[int]bool
	// agents counts those of the segments that were made in this run.
	agents int
}

// with notes the parents among new tasks, of which the first has this index.
func (g growth) with(graph *dag.Graph, first int, tasks []*heddlev1.TaskSpec) growth {
	if !slices.ContainsFunc(tasks, plan.IsParent) {
		return g
	}
	g.makers = cloned(g.makers)
	g.parents = cloned(g.parents)
	for n, task := range tasks {
		if !plan.IsParent(task) {
			continue
		}
		maker := first + n
		if plan.IsGroup(task) {
			maker, _ = graph.Index(task.GetForEach().GetFrom()) // It is among its needs.
		}
		g.makers[first+n] = maker
		g.parents[maker] = append(slices.Clip(g.parents[maker]), first+n)
	}
	return g
}

// cloned is maps.Clone that never returns nil.
func cloned[V any](m map[int]V) map[int]V {
	copied := make(map[int]V, len(m))
	maps.Copy(copied, m)
	return copied
}

// Parents lists those for which a task's success adds a segment, in no order.
func (w *Work) Parents(maker int) []int { return w.growth.parents[maker] }

// Rounds counts the segments that a parent has.
func (w *Work) Rounds(parent int) int { return w.growth.rounds[parent] }

// Segments lists all of them, oldest first.
func (w *Work) Segments() []*heddlev1.SegmentRef { return w.growth.segments }

// IsGroup reports whether a task only stands for the items of a list.
func (w *Work) IsGroup(task int) bool { return w.demands[w.Graph.Node(task).Class].Group }

// Members lists the tasks of a parent's latest segment.
func (w *Work) Members(parent int) []int {
	return slices.DeleteFunc(w.Graph.Children(parent), func(task int) bool { return w.growth.dropped[task] })
}

// Planner returns the nearest task with `plans` that a task has come from, and how many there are.
func (w *Work) Planner(task int) (nearest, depth int) {
	nearest = noTask
	for parent, added := w.Graph.Parent(task); added; parent, added = w.Graph.Parent(parent) {
		if w.IsGroup(parent) {
			continue
		}
		depth++
		if depth == 1 {
			nearest = parent
		}
	}
	return nearest, depth
}

// Addition is a segment that is durable, and ready to join a Work.
type Addition struct {
	segment *heddlev1.Segment
	sha256  string
	kept    bool
	entries []entry
}

// NewAddition does the slow part of adding a segment, so it is called outside the loop. kept says
// that an earlier run made the segment.
func (w *Work) NewAddition(segment *heddlev1.Segment, sha256 string, kept bool) Addition {
	a := Addition{segment: segment, sha256: sha256, kept: kept}
	needs := feature.Of(w.Plan)
	for _, task := range segment.GetTasks() {
		a.entries = append(a.entries, w.entryOf(task, needs.Task))
	}
	return a
}

// Extend returns a Work with one more segment, which supersedes its parent's earlier ones.
func (w *Work) Extend(a Addition) (*Work, error) {
	parent, found := w.Graph.Index(a.segment.GetParent())
	if _, adds := w.growth.makers[parent]; !found || !adds {
		return nil, fmt.Errorf("%q is no task that adds others", a.segment.GetParent())
	}
	grown, err := w.with(a.segment.GetTasks(), func(n int) entry { return a.entries[n] })
	if err != nil {
		return nil, err
	}
	g := &grown.growth
	g.segments = append(slices.Clip(g.segments),
		&heddlev1.SegmentRef{Sha256: a.sha256, First: uint32(w.Graph.Len()), Kept: a.kept})
	g.rounds = cloned(g.rounds)
	g.rounds[parent]++
	g.dropped = cloned(g.dropped)
	for _, earlier := range w.Graph.Children(parent) {
		g.dropped[earlier] = true
	}
	for _, id := range a.segment.GetAgain() {
		if again, found := w.Graph.Index(id); found {
			delete(g.dropped, again)
		}
	}
	if !a.kept {
		g.agents += plan.CountAgents(a.segment.GetTasks())
	}
	return grown, nil
}

// AgentsLeft is how many more agent tasks the run may add. It is nil with a budget, which is the limit then.
func (w *Work) AgentsLeft() *uint32 {
	if budget := w.Plan.GetBudget(); budget.GetUsd() > 0 || budget.GetTokens() > 0 {
		return nil
	}
	return new(uint32(max(0, plan.MaxAddedAgents-w.growth.agents)))
}

// admit returns a Work with all that one result adds, or why none of it may be.
func (w *Work) admit(additions []Addition) (_ *Work, err error) {
	for _, a := range additions {
		tasks := a.segment.GetTasks()
		switch {
		case len(w.growth.segments) >= plan.MaxSegments:
			return nil, fmt.Errorf("a run may add tasks at most %d times; have fewer tasks plan or list", plan.MaxSegments)
		case w.Graph.Len()+len(tasks) > plan.MaxTasks:
			return nil, fmt.Errorf("with %d more the run would be over the limit of %d tasks", len(tasks), plan.MaxTasks)
		}
		if err := plan.CheckAgents(tasks, w.AgentsLeft()); err != nil {
			return nil, err
		}
		if w, err = w.Extend(a); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Rebuild returns a run's Work from its plan, its segments and the records of its closing tasks.
func Rebuild(
	p *heddlev1.Plan, segments []*heddlev1.Segment, run *heddlev1.Run, recordOf func(task int) (*record.Task, error),
) (*Work, error) {
	work, err := Prepare(p)
	for n, ref := range run.GetSegments() {
		if err == nil {
			work, err = work.Close(int(ref.GetFirst()), recordOf)
		}
		if err == nil {
			work, err = work.Extend(work.NewAddition(segments[n], ref.GetSha256(), ref.GetKept()))
		}
	}
	if err != nil {
		return nil, err
	}
	return work.Close(int(run.GetCounts().GetTotal()), recordOf)
}
