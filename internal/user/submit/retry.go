package submit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// retryPlan returns the plan of the request's Source if that gives one, and otherwise the earlier run's own.
func (r Request) retryPlan(ctx context.Context, conn *caller.Conn) (*heddlev1.Plan, error) {
	earlier, source := r.RetryOf, r.Source
	corrected := source.File != "" || source.Data != nil
	switch {
	case len(r.Allow) > 0 && len(r.Redo) == 0:
		return nil, caller.Invalid("name the task that the path is to be allowed to")
	case r.ByHand && len(r.Redo) == 0:
		return nil, caller.Invalid("name the task that you want to do by hand")
	case slices.ContainsFunc(r.Allow, func(entry string) bool { return !utf8.ValidString(entry) }):
		return nil, caller.Invalid("a path to allow must be UTF-8: name the folder above it")
	case source.Repo != "" || !r.Rebase && (source.Workspace != "" || source.Ref != ""):
		return nil, caller.Invalid("a retry keeps the workspace of the run it retries; submit a new run to use another")
	case source.Workspace != "" && earlier.GetWorkspace().GetRepo() != "":
		return nil, caller.Invalid("run %s is on a repository, so its rebase takes no folder", earlier.GetId())
	case !corrected && len(source.Vars) > 0:
		return nil, caller.Invalid("run %s keeps its plan with the vars filled in; "+
			"to change one, name the plan file too (--plan)", earlier.GetId())
	case !corrected && (source.Profile != "" || source.Routing != heddlev1.RoutingMode_ROUTING_MODE_UNSPECIFIED):
		return nil, caller.Invalid("run %s keeps its plan with the routing decided; "+
			"to change the profile or the mode, name the plan file too (--plan)", earlier.GetId())
	}
	var p *heddlev1.Plan
	var err error
	if corrected {
		p, err = r.correctedPlan(ctx, conn)
	} else if p, err = runs.Plan(ctx, conn, earlier); err == nil && source.MaxParallel > 0 {
		p.MaxParallel = uint32(source.MaxParallel)
	}
	if err != nil {
		return nil, err
	}
	source.continueDelivery(p, earlier)
	if r.Rebase {
		err = source.moveTo(p)
	}
	return p, err
}

// correctedPlan compiles the request's plan for the workspace of the earlier run.
func (r Request) correctedPlan(ctx context.Context, conn *caller.Conn) (*heddlev1.Plan, error) {
	source, workspace := r.Source, r.RetryOf.GetWorkspace()
	source.Workspace = workspace.GetPath()
	source.Repo = workspace.GetRepo()
	source.Ref = workspace.GetRef()
	source.retried = true
	// The plan's own ref counts only if the earlier one could not be fetched.
	if source.Repo != "" && r.RetryOf.GetSnapshot() != nil {
		before, err := runs.Plan(ctx, conn, r.RetryOf)
		if err != nil {
			return nil, err
		}
		source.Ref = plan.FetchOf(before).GetRef()
	}
	return Compile(source, conn.Laptop())
}

// moveTo gives the plan of a rebase the folder and the ref that it is to go onto.
func (s Source) moveTo(p *heddlev1.Plan) (err error) {
	if err := change.Collected(p.GetWorkspace()); err != nil {
		return err
	}
	if fetch := plan.FetchOf(p); fetch != nil {
		fetch.Ref = cmp.Or(s.Ref, fetch.GetRef())
		if s.Ref != "" && p.GetDeliver() != nil {
			p.Deliver.Base = strings.TrimPrefix(s.Ref, "refs/heads/")
		}
		return nil
	}
	workspace := p.GetWorkspace()
	workspace.Ref = cmp.Or(s.Ref, workspace.GetRef())
	folder, err := caller.Absolute(".", cmp.Or(s.Workspace, workspace.GetPath()))
	if err == nil {
		workspace.Path, err = caller.ExistingFolder(folder)
	}
	if err != nil {
		return caller.Invalid("%w; name your own clone with --workspace", err)
	}
	return nil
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
