package submit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// DefaultPlan is the plan file that is used when none is named.
const DefaultPlan = "heddle.yaml"

// Source is a plan file, and what overrides it.
type Source struct {
	// File names the plan in faults, and its folder anchors the workspace. The
	// default is DefaultPlan.
	File string
	// Data, if not nil, stands in for the file's content.
	Data        []byte
	Vars        map[string]string
	MaxParallel int
	// Profile replaces the plan's. It is "FILE" or "FILE#KEY", from the working directory.
	Profile string
	// Routing replaces the plan's mode, unless it is unspecified.
	Routing heddlev1.RoutingMode
	// Workspace replaces the plan's path. It is relative to the working directory.
	Workspace string
	// Repo replaces the plan's workspace with a repository that a runner fetches.
	Repo string
	// Ref replaces the plan's: a branch, tag or commit of that repository, or else of the user's own.
	Ref string
	// Push replaces deliver.branch, and PullRequest, if set, deliver.pull_request.
	Push        string
	PullRequest *heddlev1.PullRequestMode
	// retried says that Workspace is an earlier run's, and need not exist here.
	retried bool
}

// Compile reads and checks a plan, and reports every fault at once. On a
// laptop, a task that this machine cannot run is one.
func Compile(source Source, laptop bool) (*heddlev1.Plan, error) {
	source.File = cmp.Or(source.File, DefaultPlan)
	if source.Data == nil {
		var err error
		if source.Data, err = readPlan(source.File); err != nil {
			return nil, err
		}
	}
	chosen := source.Workspace != ""
	options := plan.Options{
		Repo: source.Repo, Ref: source.Ref, Folder: source.folderInRepository(),
		Push: source.Push, PullRequest: source.PullRequest,
		Vars: source.Vars, MaxParallel: source.MaxParallel, Tools: adapter.Dialects(),
		Profile: source.Profile, Routing: source.Routing, ReadProfile: source.readProfile,
		Workspace: func(declared string, mode heddlev1.WorkspaceMode) (string, scope.Readlink, error) {
			chosen = chosen || declared != "" || mode == heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE
			return source.workspace(declared, mode)
		},
	}
	if laptop {
		options.CanRun = home.ThisMachine()
	}
	compiled, err := plan.Parse(source.File, source.Data, options)
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	if url := compiled.GetWorkspace().GetRepo(); url != "" && source.Workspace != "" {
		return nil, caller.Invalid("the workspace is the repository %s, so it cannot be the folder %s too",
			url, manifest.Quote(source.Workspace))
	} else if url == "" && !chosen {
		compiled.Warnings = append(compiled.Warnings, warnOfStrayPlan(compiled.GetWorkspace().GetPath())...)
	}
	return compiled, nil
}

// warnOfStrayPlan warns of a default workspace that is in no repository, while the
// user is in one: a plan that is kept elsewhere is probably meant for that.
func warnOfStrayPlan(workspace string) (warnings []string) {
	if _, tracked := project.Root(workspace); tracked {
		return nil
	}
	if here, ok := project.Root("."); ok {
		return []string{
			fmt.Sprintf("the workspace is the plan's folder, %s; to work on the repository that you are in, "+
				"add --workspace %s", manifest.Quote(workspace), manifest.Quote(here)),
		}
	}
	return nil
}

// folderInRepository returns where the plan's file lies in the repository that holds it, if Repo
// stands in for that.
func (s Source) folderInRepository() string {
	if s.Repo == "" {
		return ""
	}
	folder, _ := caller.Absolute(".", filepath.Dir(s.File)) // Without one, it is at the top.
	folder, _ = caller.ExistingFolder(folder)
	root, _ := project.Root(folder)
	relative, _ := filepath.Rel(root, folder)
	return relative
}

func readPlan(name string) ([]byte, error) {
	data, err := readBounded(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errcode.PlanNotFound.Wrap(caller.NotFound("there is no plan file %s", manifest.Quote(name)))
	}
	if err != nil {
		return nil, caller.Invalid("cannot read the plan: %w", err)
	}
	return data, nil
}

func (s Source) readProfile(path string, declared bool) (file string, data []byte, err error) {
	if folder, _ := filepath.Split(s.File); declared && !filepath.IsAbs(path) {
		path = folder + path // Not cleaned: after a symlink, ".." is not the parent in the text.
	}
	data, err = readBounded(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("there is no profile file %s; a plan names it from its own folder, "+
			"and --profile from the working directory", manifest.Quote(path))
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the profile: %w", err)
	}
	return path, data, nil
}

func readBounded(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return textfile.ReadAll(file)
}

func (s Source) workspace(declared string, mode heddlev1.WorkspaceMode) (root string, _ scope.Readlink, err error) {
	if root, err = s.workspacePath(declared); err != nil {
		return "", nil, err
	}
	if mode != heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT && !s.retried {
		if root, err = caller.ExistingFolder(root); err != nil {
			return "", nil, err
		}
	}
	// Only a snapshot's links are those of this machine.
	if mode != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return root, nil, nil
	}
	return root, project.Readlink(root), project.CheckNotBare(root)
}

func (s Source) workspacePath(declared string) (string, error) {
	if s.Workspace != "" {
		return caller.Absolute(".", s.Workspace)
	}
	folder, _ := filepath.Split(s.File)
	// A plan that comes through a pipe has no folder of its own.
	if slices.Contains([]string{"/dev/", "/dev/fd/", "/proc/self/fd/"}, folder) {
		folder = "."
	}
	folder, err := caller.Absolute(".", folder)
	if err != nil || declared != "" {
		return caller.Absolute(folder, declared)
	}
	if repository, ok := project.Root(folder); ok {
		return repository, nil
	}
	return folder, nil
}
