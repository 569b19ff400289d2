package web

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/internal/ui/web/layout"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxSingleFetches is how many tasks are asked for one by one. For more, listing them all is cheaper.
const maxSingleFetches = 48

// planIndex is what follows from a plan and the tasks added to it. It never changes, so streams share it.
type planIndex struct {
	plan       *heddlev1.Plan
	index      map[string]int
	dependents [][]int
	picture    func() *layout.Picture
	// fault says why the plan could not be read.
	fault string
}

func newPlanIndex(plan *heddlev1.Plan) *planIndex {
	specs := plan.GetTasks()
	c := &planIndex{plan: plan, index: make(map[string]int, len(specs)), dependents: make([][]int, len(specs))}
	for i, spec := range specs {
		c.index[spec.GetId()] = i
	}
	nodes := make([]layout.Task, len(specs))
	for i, spec := range specs {
		link := func(ids []string) (indexes []int) {
			for _, id := range ids {
				indexes = append(indexes, c.index[id])
				c.dependents[c.index[id]] = append(c.dependents[c.index[id]], i)
			}
			return indexes
		}
		nodes[i] = layout.Task{ID: spec.GetId(), Needs: link(spec.GetNeeds()), After: link(spec.GetAfter())}
	}
	c.picture = sync.OnceValue(func() *layout.Picture { return layout.Draw(nodes) })
	return c
}

func (s *Server) planIndexOf(ctx context.Context, run *heddlev1.Run) (*planIndex, error) {
	key := run.GetPlanSha256()
	if run.GetAdded() > 0 {
		key = fmt.Sprint(run.GetId(), " ", run.GetAdded())
	}
	if c, known := s.plans.Get(key); known {
		return c, nil
	}
	plan, err := runs.GrownPlan(ctx, s.conn, run)
	if err == nil {
		c := newPlanIndex(plan)
		s.plans.Add(key, c)
		return c, nil
	}
	if isLost(err) {
		return nil, err
	}
	// A plan that is lost must not hide the run.
	tasks, listErr := runs.Tasks(ctx, s.conn, run.GetId())
	plan = &heddlev1.Plan{}
	for _, task := range tasks {
		plan.Tasks = append(plan.Tasks, &heddlev1.TaskSpec{Id: task.GetId()})
	}
	c := newPlanIndex(plan)
	c.fault = err.Error()
	return c, listErr
}

// follower keeps one stream's copy of a run current.
type follower struct {
	*Server
	out     *stream
	run     *heddlev1.Run
	indexed *planIndex
	// stuck is why the run cannot go on, as far as this machine can tell.
	stuck atomic.Pointer[string]

	tasks []*heddlev1.Task
	// seq is the last event that tasks reflect.
	seq uint64
	// journal is kept only if wholeJournal is set.
	journal      []*heddlev1.Event
	wholeJournal bool
}

// refreshRun reads the run without its tasks. From the first time on, the
// run's events wake the stream.
func (f *follower) refreshRun() error {
	name := f.out.request.PathValue("run")
	if f.run != nil {
		name = f.run.GetId()
	}
	run, err := ask(f.out.ctx, func(ctx context.Context) (*heddlev1.Run, error) { return runs.Get(ctx, f.conn, name) })
	if err != nil {
		return err
	}
	if f.run == nil || run.GetAdded() != f.run.GetAdded() || run.GetPlanSha256() != f.run.GetPlanSha256() {
		if f.indexed, err = f.planIndexOf(f.out.ctx, run); err != nil {
			return err
		}
		f.tasks = nil
	}
	if f.run == nil && runs.Running(run) {
		f.out.helpers.Go(func() { f.watch(run) })
	}
	f.run = run
	return nil
}

func (f *follower) watch(run *heddlev1.Run) {
	for _, err := range runs.Watch(f.out.ctx, f.conn, run, run.GetLastSeq()) {
		if err != nil {
			f.stuck.Store(new(wording.Explain(err)))
		}
		f.out.nudge()
	}
}

// refreshTasks reads the tasks that may have changed, and puts all into the run.
func (f *follower) refreshTasks() error {
	ctx, cancel := context.WithTimeout(f.out.ctx, askTimeout+time.Duration(len(f.indexed.index))*time.Millisecond)
	defer cancel()
	if f.tasks == nil && !f.wholeJournal {
		f.seq = f.run.GetLastSeq()
	}
	var events []*heddlev1.Event
	if f.seq < f.run.GetLastSeq() {
		for event, err := range runs.Events(ctx, f.conn, f.run.GetId(), f.seq) {
			if err != nil {
				return err
			}
			events = append(events, event)
		}
	}
	if stale := f.stale(events); f.tasks == nil || len(stale) > maxSingleFetches {
		tasks, err := runs.Tasks(ctx, f.conn, f.run.GetId())
		if err != nil {
			return err
		}
		f.tasks = tasks[:min(len(tasks), len(f.indexed.index))] // More may have been added since the run was read.
	} else {
		for i := range stale {
			task, err := runs.Task(ctx, f.conn, f.run.GetId(), f.tasks[i].GetId())
			if err != nil {
				return err
			}
			f.tasks[i] = task
		}
	}
	f.seq += uint64(len(events))
	if f.wholeJournal {
		f.journal = append(f.journal, events...)
	}
	f.run.Tasks = f.tasks
	return nil
}

// stale finds the tasks that events name, and those whose wait can change with
// no event of their own: their dependents, and all that are ready.
func (f *follower) stale(events []*heddlev1.Event) map[int]bool {
	stale := map[int]bool{}
	for _, event := range events {
		if i, known := f.indexed.index[event.GetTask()]; known {
			stale[i] = true
			for _, dependent := range f.indexed.dependents[i] {
				stale[dependent] = true
			}
		}
	}
	for i, task := range f.tasks {
		if task.GetState() == heddlev1.TaskState_TASK_STATE_WAITING &&
			task.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_DEPENDENCY {
			stale[i] = true
		}
	}
	return stale
}
