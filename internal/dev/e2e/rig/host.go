package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// utilities are all that a host's PATH has, until a test installs more.
var utilities = strings.Fields("sh bash env git cat chmod cmp cp flock grep head id ls mkdir rm setsid sleep tee touch uname")

// Host is a pretend machine.
type Host struct {
	Name string
	// Home is its HOME, State its HEDDLE_HOME, and Project where its commands run.
	Home, State, Project string
	// Env is the whole environment of its commands.
	Env []string
	// Wrapper is put before each command. It must exec the command, not fork it.
	Wrapper []string

	site *Site
	dir  string
	// heddle is the program that Start runs.
	heddle string
}

// Host adds a machine to the site.
func (s *Site) Host(name string) *Host {
	s.t.Helper()
	h := &Host{Name: name, site: s, dir: s.Path(name), heddle: s.Path("heddle")}
	folder := func(name string) string {
		Check(s.t, os.MkdirAll(filepath.Join(h.dir, name), 0o755))
		return filepath.Join(h.dir, name)
	}
	h.Home, h.State, h.Project = folder("home"), folder("state"), folder("project")
	h.Env = []string{
		"HOME=" + h.Home, "HEDDLE_HOME=" + h.State, "PATH=" + folder("bin"), "TMPDIR=" + folder("tmp"),
		"GIT_CONFIG_NOSYSTEM=1",
		// A controller that lacks keys for S3 would ask this machine's cloud for some.
		"AWS_EC2_METADATA_DISABLED=true",
		// A race in a background process would otherwise go unread.
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(h.dir, raceReport),
	}
	h.Install(utilities...)
	return h
}

// Install puts programs of the real machine on the host's PATH.
func (h *Host) Install(programs ...string) {
	h.site.t.Helper()
	for _, program := range programs {
		Check(h.site.t, os.Symlink(Program(h.site.t, program), filepath.Join(h.dir, "bin", filepath.Base(program))))
	}
}

// UseBinary installs another build of heddle on the host, in place of the last.
func (h *Host) UseBinary(path string) {
	h.site.t.Helper()
	h.heddle = filepath.Join(h.dir, "heddle")
	Check(h.site.t, os.Link(path, h.heddle+".new"))
	Check(h.site.t, os.Rename(h.heddle+".new", h.heddle))
}

// Upgrade installs the build under test on the host again.
func (h *Host) Upgrade() { h.UseBinary(binary) }

// GiveTo makes a user the owner of the host's files and of its later commands.
func (h *Host) GiveTo(uid int) {
	h.site.t.Helper()
	// As a wrapper, so that an earlier one can still enter a namespace as root.
	h.Wrapper = append(h.Wrapper, Program(h.site.t, "setpriv"), fmt.Sprint("--reuid=", uid), fmt.Sprint("--regid=", uid), "--clear-groups")
	Check(h.site.t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, uid, uid)
	}))
}

// Write writes a file of the project.
func (h *Host) Write(name, text string) {
	h.site.t.Helper()
	WriteFile(h.site.t, filepath.Join(h.Project, name), text)
}

// Read returns a file of the project.
func (h *Host) Read(name string) string {
	h.site.t.Helper()
	return ReadFile(h.site.t, filepath.Join(h.Project, name))
}

// Git runs git in the project, and returns its stdout.
func (h *Host) Git(args ...string) string {
	h.site.t.Helper()
	identity := []string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}
	return h.start(filepath.Join(h.dir, "bin", "git"), append(identity, args...)).Expect(0)
}

// Start runs heddle in the background.
func (h *Host) Start(args ...string) *Process {
	h.site.t.Helper()
	return h.start(h.heddle, args)
}

// Heddle runs a command that must succeed, and returns its stdout.
func (h *Host) Heddle(args ...string) string {
	h.site.t.Helper()
	return h.Start(args...).Expect(0)
}

// Controller is a controller that can be started again where it was.
type Controller struct {
	*Process
	Host *Host

	address string
	flags   []string
}

// Listening finds a controller's address in its log.
var Listening = regexp.MustCompile(`listening.*?(\d+\.\d+\.\d+\.\d+:\d+)`)

// StartController returns once the controller listens. In place of port 0 it gets
// one that stays free for Restart.
func (h *Host) StartController(address string, flags ...string) *Controller {
	h.site.t.Helper()
	if ip, found := strings.CutSuffix(address, ":0"); found {
		address = fmt.Sprint(ip, ":", port.Reserve())
	}
	c := &Controller{Host: h, address: address, flags: flags}
	c.Restart()
	return c
}

// Restart follows a controller that has ended with a new one.
func (c *Controller) Restart() {
	c.Host.site.t.Helper()
	c.Process = c.Host.Start(append([]string{"controller", "--listen", c.address}, c.flags...)...)
	c.address = c.AwaitLog(Listening)[1]
}

// Token returns a new join token.
func (c *Controller) Token(kind string, flags ...string) string {
	c.Host.site.t.Helper()
	return strings.TrimSpace(c.Host.Heddle(append([]string{"token", "create", "--kind", kind}, flags...)...))
}

// Runner is a runner that can be started again as it was.
type Runner struct {
	*Process
	Host *Host
	// Lives are all its processes so far.
	Lives []*Process

	args []string
}

// Join starts a runner that is named after its host, and waits until it is
// online. Its tasks find the site's folder in $SITE.
func (c *Controller) Join(h *Host, token string, flags ...string) *Runner {
	h.site.t.Helper()
	r := &Runner{Host: h, args: append([]string{"runner", "--name", h.Name, "--env", "SITE=" + h.site.Dir}, flags...)}
	r.start("--join", token)
	h.site.Await("runner "+h.Name, func() bool {
		r.mustLive()
		return c.Host.Runner(h.Name).GetOnline()
	})
	return r
}

// Restart follows a runner that has ended with a new one. It does not wait,
// since the controller may be away.
func (r *Runner) Restart() { r.start() }

func (r *Runner) start(flags ...string) {
	r.Process = r.Host.Start(slices.Concat(r.args, flags)...)
	r.Lives = append(r.Lives, r.Process)
}

// InstallHeddle puts heddle on the host's PATH.
func (h *Host) InstallHeddle() { h.Install(binary) }

// StartProgram runs an installed program in the background.
func (h *Host) StartProgram(name string, args ...string) *Process {
	h.site.t.Helper()
	return h.start(filepath.Join(h.dir, "bin", name), args)
}

// Command returns a heddle command for the caller to connect and start.
func (h *Host) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = h.Project, h.Env
	return cmd
}

// PrintTooMuchToEnclose is a command after which a task's result needs an upload. It
// prints to stderr, and other bytes each time, so the controller never has them yet.
var PrintTooMuchToEnclose = fmt.Sprintf("head -c %d /dev/urandom >&2", link.EnclosedLimit+1)
