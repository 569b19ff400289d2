// Package plan owns the plan file: it compiles one into a heddlev1.Plan, and
// holds the rules that every Plan must meet, whoever made it. It does no I/O.
package plan

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxCompiledBytes is the size of the largest marshalled Plan.
	MaxCompiledBytes = 64 << 20
	// MaxTasks is the most tasks in a plan, with for_each expanded.
	MaxTasks = 200_000

	maxEdges     = 2_000_000
	maxValues    = yamlfile.MaxValues // as package bounded counts them
	maxItems     = 100_000            // of one for_each
	maxTextBytes = 1 << 20            // one script, prompt or objective
	// maxSpecBytes keeps a lease well within one gRPC message.
	maxSpecBytes = 2 << 20
	// maxEnvBytes is the most that Linux passes on in one variable.
	maxEnvBytes  = 128<<10 - 1
	maxIDBytes   = 128
	maxNameBytes = profile.MaxNameBytes // a plan's name, a model or a label
	maxRetries   = profile.MaxRetries
	maxRework    = 20
	maxModels    = 16 // of one panel or fallback list
	maxSkills    = 32 // that one task names
	maxDuration  = profile.MaxDuration

	maxWarnings     = 50
	maxWarningBytes = 8 << 10

	defaultTimeout      = 30 * time.Minute
	defaultQueueTimeout = time.Hour
	defaultIdleTimeout  = 15 * time.Minute // for agents
)

// Faults is the error of Parse and Validate.
type Faults = textfile.Faults

// Options is what a plan file does not say.
type Options struct {
	// Vars override the values that the plan declares.
	Vars map[string]string
	// MaxParallel overrides the plan's when it is above zero.
	MaxParallel int
	// Routing overrides the plan's mode, unless it is unspecified.
	Routing heddlev1.RoutingMode
	// Profile, as "FILE" or "FILE#KEY", overrides the plan's.
	Profile string
	// ReadProfile returns a profile's file, and its name for faults. declared
	// says that the path is the plan's own, and so starts at the plan's folder.
	ReadProfile func(path string, declared bool) (file string, data []byte, err error)
	// Workspace turns the plan's workspace path, "" if it has none, into the
	// absolute root and a reader of its links. If it is nil, the path is kept
	// as written and no link is followed.
	Workspace func(declared string, mode heddlev1.WorkspaceMode) (root string, readlink scope.Readlink, err error)
	// Repo and Ref override the workspace's keys. With a repository, Workspace is not asked.
	Repo, Ref string
	// Folder is the plan's own in that repository, from its top.
	Folder string
	// RepoLinks, if set, returns the reader of the links below a folder of that repository.
	RepoLinks func(folder string) scope.Readlink
	// Push overrides deliver.branch, and PullRequest, if set, deliver.pull_request.
	Push        string
	PullRequest *heddlev1.PullRequestMode
	// Issue is the number of the issue that has fired a label, and IssueText the var `issue`.
	Issue     uint64
	IssueText string
	// Tools describes the options of the tools that have an adapter.
	Tools launch.Dialects
	// CanRun, if set, may refuse a task. Its error is reported at that key,
	// once for each task as written.
	CanRun func(*heddlev1.TaskSpec) (key string, err error)

	// parent is set for the tasks that another has planned.
	parent *Parent
}

// KindOf says who carries a task out.
func KindOf(t *heddlev1.TaskSpec) heddlev1.TaskKind {
	if IsGroup(t) {
		return heddlev1.TaskKind_TASK_KIND_GROUP
	}
	if t.GetByHand() {
		return heddlev1.TaskKind_TASK_KIND_IN_PLACE
	}
	return KindOfWork(t)
}

// KindOfWork is KindOf, but for a group says who carries its items out.
func KindOfWork(t *heddlev1.TaskSpec) heddlev1.TaskKind {
	switch {
	case t.GetApproval() != "":
		return heddlev1.TaskKind_TASK_KIND_APPROVAL
	case t.GetFetch() != nil:
		return heddlev1.TaskKind_TASK_KIND_FETCH
	case t.GetDeliver() != nil:
		return heddlev1.TaskKind_TASK_KIND_DELIVERY
	case t.GetPrompt() == "":
		return heddlev1.TaskKind_TASK_KIND_COMMAND
	case t.GetTool() != "":
		return heddlev1.TaskKind_TASK_KIND_TOOL
	case t.GetRole() != "":
		return heddlev1.TaskKind_TASK_KIND_IN_PLACE
	}
	return heddlev1.TaskKind_TASK_KIND_PRODUCER
}

// StartsOnce reports whether a task has max_retries: 0, so that nothing starts it again by itself.
func StartsOnce(t *heddlev1.TaskSpec) bool { return t.MaxRetries != nil && t.GetMaxRetries() == 0 }

// ByID returns tasks by their ids.
func ByID(tasks []*heddlev1.TaskSpec) map[string]*heddlev1.TaskSpec {
	byID := make(map[string]*heddlev1.TaskSpec, len(tasks))
	for _, task := range tasks {
		byID[task.GetId()] = task
	}
	return byID
}

// InPlace returns the tasks whose role has no tool.
func InPlace(p *heddlev1.Plan) (tasks []*heddlev1.TaskSpec) {
	for _, task := range p.GetTasks() {
		if KindOfWork(task) == heddlev1.TaskKind_TASK_KIND_IN_PLACE {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

// CheckInPlace refuses what a harness cannot do.
func CheckInPlace(p *heddlev1.Plan) error {
	if _, known := heddlev1.InPlaceMode_name[int32(p.GetInPlace())]; !known {
		return fmt.Errorf("the plan's in_place is none of %v", words.All[heddlev1.InPlaceMode]())
	}
	if p.GetInPlace() == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER {
		return nil
	}
	for _, task := range InPlace(p) {
		var fault string
		switch {
		case p.GetWorkspace().GetRepo() != "":
			fault = "a role with no tool, and a harness works only in a folder of yours"
		case len(task.GetPanel()) > 0:
			fault = "a panel of models, which one harness cannot be"
		case len(task.GetCandidates()) > 0:
			fault = "candidates, which one harness cannot be"
		case len(task.GetServices()) > 0:
			fault = "services, which Heddle cannot keep up for a harness"
		case narrowsNetwork(p.GetWorkspace(), task):
			fault = "sandbox.network, which Heddle cannot hold a harness to"
		default:
			continue
		}
		return fmt.Errorf("task %s has %s; give its role a tool, or use --in-place producer", task.GetId(), fault)
	}
	return nil
}
