package submit

import (
	"context"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// retryPlan returns the plan of source if that gives one, and otherwise the earlier run's own.
func retryPlan(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, source Source) (*heddlev1.Plan, error) {
	switch {
	case source.Workspace != "":
		return nil, caller.Invalid("a retry keeps the workspace of the run it retries; submit a new run to use another")
	case source.File != "" || source.Data != nil:
		source.Workspace = earlier.GetWorkspace().GetPath()
		source.retried = true
		return Compile(source, conn.Laptop())
	case len(source.Vars) > 0:
		return nil, caller.Invalid("run %s keeps its plan with the vars filled in; "+
			"to change one, name the plan file too (--plan)", earlier.GetId())
	case source.Profile != "" || source.Routing != heddlev1.RoutingMode_ROUTING_MODE_UNSPECIFIED:
		return nil, caller.Invalid("run %s keeps its plan with the routing decided; "+
			"to change the profile or the mode, name the plan file too (--plan)", earlier.GetId())
	}
	p, err := runs.Plan(ctx, conn, earlier)
	if err == nil && source.MaxParallel > 0 {
		p.MaxParallel = uint32(source.MaxParallel)
	}
	return p, err
}

// idsNamed is TasksNamed for a plan. A name that stands for nothing stays, for
// the controller to refuse.
func idsNamed(p *heddlev1.Plan, name string) (ids []string) {
	for _, task := range p.GetTasks() {
		if task.GetId() == name {
			return []string{name}
		}
		if plan.InGroup(task.GetId(), name) {
			ids = append(ids, task.GetId())
		}
	}
	if ids == nil {
		return []string{name}
	}
	return ids
}
