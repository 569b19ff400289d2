package web

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/ui/web/layout"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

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

// patience is how long reading all tasks, or all events, may take.
func (c *planIndex) patience() time.Duration {
	return askTimeout + time.Duration(len(c.index))*time.Millisecond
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
