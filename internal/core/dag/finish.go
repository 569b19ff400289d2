package dag

import (
	"slices"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Effects is everything that follows from the end of one task.
type Effects struct {
	Ready   []int
	Blocked []Block
}

// Block is a task that will never start.
type Block struct {
	// By is a task that Task needs.
	Task, By int
	// Gate is the gate behind it that did not succeed, or -1.
	Gate int
}

// outcome is what a task has heard from its dependencies and told its
// dependents.
//
// A gate that did not succeed taints everything downstream of it. A tainted
// task may run if it only comes after the others, but what needs it is blocked.
// A task can end before the gates upstream of it do, by being blocked or
// cancelled or coming after such a task. What needs it then waits until it is
// settled, that is, tainted or known never to be. So the order in which tasks
// end, or are restored, never decides whether a gate holds.
type outcome struct {
	unmet     int  // dependencies that it still waits for
	unsettled int  // dependencies that could yet pass on a taint
	taint     int  // the gate, or none
	passes    bool // it ended in a way that lets what needs it go on
	announced bool // its dependents know that it has ended
	settled   bool // they know its taint too
}

func newOutcome(g *Graph, n Node) outcome {
	o := outcome{taint: none}
	for _, dep := range n.dependencies() {
		o.unmet++
		if g.gated[dep] {
			o.unsettled++
		}
	}
	return o
}

// Finish ends a task as succeeded, failed or cancelled, from any unfinished
// state, and releases its claims. It does nothing to a task that has ended or
// is blocked, and never readies or blocks one that runs or has ended.
func (s *Scheduler) Finish(task int, state heddlev1.TaskState) Effects {
	if s.tasks[task].phase == ended {
		return Effects{}
	}
	c := cascade{Scheduler: s}
	c.end(task, state)
	for i := 0; i < len(c.todo); i++ {
		c.tellDependents(&s.tasks[c.todo[i]])
	}
	return c.effects
}

// cascade follows one Finish through the graph, without recursion.
type cascade struct {
	*Scheduler
	todo    []int
	effects Effects
}

func (c *cascade) end(task int, state heddlev1.TaskState) {
	t, n := &c.tasks[task], c.graph.nodes[task]
	c.move(t, ended)
	t.passes = n.passes(state)
	// A gate that another one blocked goes on naming that one.
	if n.Gate && !t.passes && (t.taint == none || state == heddlev1.TaskState_TASK_STATE_FAILED) {
		t.taint = task
	}
	c.todo = append(c.todo, task)
}

// passes reports whether this ending lets what needs the task go on.
func (n Node) passes(state heddlev1.TaskState) bool {
	allowed := state == heddlev1.TaskState_TASK_STATE_FAILED && n.AllowFailure && !n.Gate
	return allowed || state == heddlev1.TaskState_TASK_STATE_SUCCEEDED
}

// tellDependents passes on what is new about an ended task. That happens at
// most twice: when it ends and when it is settled.
func (c *cascade) tellDependents(t *task) {
	announce := !t.announced
	settle := !t.settled && (t.taint != none || t.unsettled == 0)
	if !announce && !settle {
		return
	}
	t.announced = true
	t.settled = t.settled || settle
	for _, e := range c.graph.dependents[t.index] {
		d := &c.tasks[e.task]
		if settle && c.graph.gated[t.index] {
			d.unsettled--
			if d.taint == none {
				d.taint = t.taint
			}
			if d.phase == ended {
				c.todo = append(c.todo, e.task)
			}
		}
		if e.needs && settle || !e.needs && announce {
			d.unmet--
		}
		switch {
		case d.phase == running || d.phase == ended:
		case e.needs && (!t.passes || t.taint != none):
			c.effects.Blocked = append(c.effects.Blocked, Block{Task: e.task, By: t.index, Gate: t.taint})
			c.end(e.task, heddlev1.TaskState_TASK_STATE_BLOCKED)
		case d.phase == pending && d.unmet == 0:
			c.move(d, ready)
			c.effects.Ready = append(c.effects.Ready, e.task)
		}
	}
}

// awaited returns an unfinished task that a pending one waits for.
func (s *Scheduler) awaited(task int) int {
	n := s.graph.nodes[task]
	i := slices.IndexFunc(n.Needs, func(dep int) bool { return !s.tasks[dep].settled })
	if i < 0 {
		return n.After[slices.IndexFunc(n.After, func(dep int) bool { return !s.tasks[dep].announced })]
	}
	on := n.Needs[i]
	for s.tasks[on].phase == ended {
		deps := s.graph.nodes[on].dependencies()
		on = deps[slices.IndexFunc(deps, func(dep int) bool { return s.graph.gated[dep] && !s.tasks[dep].settled })]
	}
	return on
}
