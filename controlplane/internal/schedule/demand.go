package schedule

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Demand is all that placement knows of a task. Tasks with equal demands form
// a class, and are decided about together.
type Demand struct {
	Need plan.Need
	// Features are those that its runner must list.
	Features     []string
	Sandbox      plan.SandboxNeed
	Draw         roster.Draw
	QueueTimeout time.Duration
	RealPaths    scope.Scope
	// Directory must exist on the runner, for a direct workspace.
	Directory string
	// Repo must have been granted to the runner, for a task that fetches or delivers.
	Repo string
	// Approval is set for the tasks that a person decides, and no runner takes.
	Approval bool
	// Group is set for those that only stand for the items of a list.
	Group bool
	// Harness is set for those that the submitter's harness takes, and OwnRunner for
	// those that only the run's own runner does.
	Harness, OwnRunner bool
}

// DemandOf returns what a task of a plan asks for.
func DemandOf(p *heddlev1.Plan, task *heddlev1.TaskSpec, features []string) Demand {
	if plan.IsGroup(task) {
		return Demand{Group: true}
	}
	if task.GetApproval() != "" {
		return Demand{Approval: true}
	}
	relative, absolute := scope.Scope(task.GetWrites()).Split()
	d := Demand{
		Need:         plan.NeedOf(task),
		Features:     features,
		Sandbox:      plan.SandboxNeedOf(p.GetWorkspace(), task),
		Draw:         roster.DrawOf(task, p.GetProfile()),
		QueueTimeout: task.GetQueueTimeout().AsDuration(),
		RealPaths:    absolute,
		Repo:         plan.RepoOf(task),
	}
	if plan.KindOf(task) == heddlev1.TaskKind_TASK_KIND_IN_PLACE {
		d.Need = plan.Need{}
		d.OwnRunner = p.GetInPlace() == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER && !task.GetByHand()
		d.Harness = !d.OwnRunner
		if d.Harness {
			d.Draw = roster.Draw{}
		}
	}
	if workspace := p.GetWorkspace(); workspace.GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
		d.Directory = workspace.GetPath()
		for _, entry := range relative {
			d.RealPaths = append(d.RealPaths, scope.Escape(d.Directory)+"/"+entry)
		}
	}
	return d
}

// Key is the same for the equal demands of one plan.
func (d Demand) Key() string {
	return fmt.Sprintf("%q %q %q %d %q %t %t %t %t %q %q %v %q %t",
		d.Need.Tool, d.Need.Labels, d.Features, d.QueueTimeout, d.RealPaths, d.Approval, d.Harness, d.OwnRunner,
		d.Draw.Wanted, d.Draw.Models, d.Draw.Floor, d.Sandbox, d.Repo, d.Group)
}

// Unmet says which of its features a runner lacks, or is empty.
func (d Demand) Unmet(listed []string) string {
	if missing := feature.Missing(d.Features, listed); missing != nil {
		return "it lacks " + feature.Describe(missing) + "; upgrade Heddle there"
	}
	return ""
}

// Refused says why a runner's sandbox rules it out, or is empty.
func (d Demand) Refused(sandbox *heddlev1.RunnerSandbox) string {
	if err := d.Sandbox.Refusal(sandbox); err != nil {
		return err.Error()
	}
	return ""
}

// Placed reports whether such tasks are given to runners.
func (d Demand) Placed() bool { return !d.Approval && !d.Group && !d.Harness }

// NeedsResolving reports whether a runner must be asked about paths before it gets such a task.
func (d Demand) NeedsResolving() bool { return len(d.RealPaths) > 0 || d.Directory != "" }
