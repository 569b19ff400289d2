package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gofrs/flock"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/sandbox/limits"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// Attempt is the sandbox of one lease.
type Attempt struct {
	box   *Box
	lease *heddlev1.Lease
	// level is that of the task's work.
	level heddlev1.SandboxLevel
	// cache is set once a confined attempt is open.
	cache *pool.Cache
	// coversProject says that the checkout stands at the path of the user's project.
	coversProject bool
	// doubt says that a process may have outlived its command.
	doubt bool
	// ownSetupHome says that setup has written to the box's folder for that.
	ownSetupHome bool
	leftInTemp   []string
	// serving says that its services run, and ports are the host's that it has for them.
	serving bool
	ports   []*flock.Flock
	// stale says that they hold on to an old version of a file of the host.
	stale bool
	findings
}

// Begin returns the sandbox for a lease. It does no I/O.
func (b *Box) Begin(lease *heddlev1.Lease) *Attempt {
	a := &Attempt{box: b, lease: lease, level: b.machine.level}
	if lease.GetTask().GetSandbox().GetOff() {
		a.level = None
	}
	return a
}

// Level returns how the task's work is confined.
func (a *Attempt) Level() heddlev1.SandboxLevel { return a.level }

// isOff reports whether somebody has chosen that the task is not confined.
func (a *Attempt) isOff() bool {
	return a.box.machine.config.Mode == heddlev1.SandboxMode_SANDBOX_MODE_OFF || a.lease.GetTask().GetSandbox().GetOff()
}

// Terms are what a workspace needs to know of the sandbox.
type Terms struct {
	// Project, if set, is the path of the user's project, and IsShown says that processes are to find a checkout there.
	Project string
	IsShown bool
	// Conditions differ wherever what setup has made may not hold.
	Conditions string
	// EmptyDir is the folder for a task that has no workspace.
	EmptyDir string
}

// Open readies the sandbox. home is the task's HOME.
func (a *Attempt) Open(home string) (Terms, error) {
	// The controller leases no such task, unless it is older than this runner.
	need := plan.SandboxNeedOf(a.lease.GetWorkspace(), a.lease.GetTask())
	if err := need.Refusal(a.box.machine.Describe()); err != nil {
		return Terms{}, err
	}
	if err := a.box.prepare(); err != nil {
		return Terms{}, err
	}
	terms := Terms{EmptyDir: a.box.folders.work()}
	if a.level == None {
		_ = a.box.plain.Prepare() // The first launch tries again, and reports a failure.
		return terms, nil
	}
	var err error
	// The levels keep their caches in different ways.
	a.cache, err = a.box.machine.config.Caches.Borrow(fmt.Sprintf("%q %q %d", a.lease.GetOwner(), ProjectKey(a.lease), a.level))
	if err != nil {
		return Terms{}, err
	}
	if policy.CanShowAt(a.project(), home) {
		terms.Project = a.project()
		a.coversProject = a.level == Full && a.isSnapshot() && !a.writesIntoProject(home)
		terms.IsShown = a.coversProject && !a.needsRealPath(home)
	}
	terms.Conditions = fmt.Sprintf("%d %q %t %s", a.level, terms.Project, terms.IsShown, a.cache.ID())
	return terms, nil
}

// Dir returns the folder with all that the attempt writes outside its workspace.
func (a *Attempt) Dir() string { return string(a.box.folders) }

// ScriptDir returns the folder for the files of a plan's scripts.
func (a *Attempt) ScriptDir() string { return a.box.folders.scripts() }

// start is one command on its way to a confiner.
type start struct {
	launch.Command
	// process has the paths by which the command knows its program and its folder.
	process supervise.Command
	// asked is what the plan says of its sandbox.
	asked *heddlev1.Sandbox
}

// Execute is the attempt's launch.Executor.
func (a *Attempt) Execute(ctx context.Context, c launch.Command, process supervise.Command) (supervise.Result, error) {
	s := start{Command: c, process: process, asked: a.lease.GetTask().GetSandbox()}
	if c.Role == launch.AsSetup {
		s.asked = a.lease.GetWorkspace().GetSandbox()
	}
	s.process.Dir = c.Paths.Inside(c.Paths.Dir)
	s.process.Path = c.Paths.Inside(c.Paths.Program)
	s.process.Args = slices.Concat([]string{c.Paths.Inside(process.Args[0])}, process.Args[1:])

	if c.Role == launch.AsSetup && a.level != None {
		if err := renew(a.setupHome(c.Paths), 0o700); err != nil {
			return supervise.Result{}, err
		}
	}
	a.serving = a.serving || process.Background != nil
	if c.Role == launch.AsSetup {
		defer a.watchTemp()()
	}
	run := a.runConfined
	if a.level == None || s.asked.GetOff() {
		run = a.runPlain
	}
	result, err := run(ctx, s)
	a.doubt = a.doubt || err == nil && !result.Confirmed
	return result, err
}

func (a *Attempt) runPlain(ctx context.Context, s start) (supervise.Result, error) {
	if a.level == None && !a.isOff() {
		a.giveTemp(&s, a.box.folders.temp())
	}
	return a.box.plain.Run(ctx, s.process)
}

func (a *Attempt) runConfined(ctx context.Context, s start) (supervise.Result, error) {
	if a.isDirect() {
		defer a.undoSteering(policy.AbsentGuards(s.Paths.Dir))
	}
	machine := a.box.machine.limits
	s.process.Threads = supervise.ThreadLimit{
		Max:    machine.Threads.Share(),
		Rlimit: machine.Threads.Rlimit(a.level == Full && limits.CountsPerNamespace()),
	}
	result, err := a.box.confiner.run(ctx, a, s)
	if failed := result.Ending == supervise.Signaled || result.Code != 0; failed {
		a.latest.OutOfMemory = machine.KilledForMemory()
		a.latest.MaxThreads = s.process.Threads.Max
	}
	return result, err
}

func (a *Attempt) isDirect() bool {
	return a.lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT
}

func (a *Attempt) isSnapshot() bool {
	return a.lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
}

// giveTemp points a command at dir for its temporary files, unless its plan or Heddle has chosen another.
func (a *Attempt) giveTemp(s *start, dir string) {
	for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
		_, chosen := a.lease.GetTask().GetEnv()[name]
		if !chosen && (name == "TMPDIR" || environ.Lookup(s.process.Env, name) != "") {
			s.process.Env = environ.Merge(s.process.Env, []string{name + "=" + cmp.Or(s.Paths.Temp, dir)})
		}
	}
}

// setupHome returns the folder with what setup wrote to its home, or "" if there is no setup.
func (a *Attempt) setupHome(paths launch.Paths) string {
	if a.lease.GetWorkspace().GetSetup() == "" {
		return ""
	}
	a.ownSetupHome = paths.SetupHome == ""
	return cmp.Or(paths.SetupHome, a.box.folders.setupHome())
}

// End removes what the attempt has left, and keeps its caches. Its error is no failure of the attempt.
func (a *Attempt) End() (err error) {
	for _, port := range a.ports {
		_ = port.Unlock()
	}
	if !a.box.ready {
		return nil
	}
	if a.cache != nil {
		err = a.box.confiner.end(a)
		a.cache.Release()
	}
	if a.level == None && !a.isOff() {
		err = errors.Join(err, a.box.folders.emptyTemp())
	}
	if a.ownSetupHome {
		err = errors.Join(err, disk.RemoveAll(a.box.folders.setupHome()))
	}
	// The next attempt must not find what this one left.
	a.box.ready = err == nil
	return errors.Join(err, a.box.tidy(a.doubt))
}
