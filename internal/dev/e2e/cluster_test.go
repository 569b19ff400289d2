package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// patience is how long anything may take before its test is called stuck.
const patience = 90 * time.Second

type clusterKey struct{}

// cluster is the long-lived processes of one script. Each has a HEDDLE_HOME of
// its own under $WORK/hosts, as if on another machine.
type cluster struct {
	t         testscript.T
	work      string
	address   string
	processes map[string]*process
	survey    rig.Survey
}

type process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

func clusterOf(ts *testscript.TestScript) *cluster { return ts.Value(clusterKey{}).(*cluster) }

func (c *cluster) home(name string) string { return filepath.Join(c.work, "hosts", name) }

// command also gets the NAME=VALUE words in the script's MORE_ENV.
func (c *cluster) command(ts *testscript.TestScript, home string, args ...string) *exec.Cmd {
	cmd := exec.Command("heddle", args...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), []string{"HEDDLE_HOME=" + home}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "WORK", "GORACE", "GIT_CONFIG_NOSYSTEM", "SECRET"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	cmd.Env = append(cmd.Env, strings.Fields(ts.Getenv("MORE_ENV"))...)
	return cmd
}

// admin runs a command on the controller's machine, and returns its stdout.
func (c *cluster) admin(ts *testscript.TestScript, args ...string) string {
	out, err := c.command(ts, c.home("controller"), args...).Output()
	if exit, failed := err.(*exec.ExitError); failed { //nolint:errorlint // Output does not wrap it.
		ts.Fatalf("heddle %v: %v: %s", args, err, exit.Stderr)
	}
	ts.Check(err)
	return strings.TrimSpace(string(out))
}

// start runs heddle in the background, with its output in $WORK/NAME.log. Its
// stdin stays open, as a terminal's would.
func (c *cluster) start(ts *testscript.TestScript, name, home string, args ...string) *process {
	if old := c.processes[name]; old != nil && !old.exited() {
		ts.Fatalf("%s is still running", name)
	}
	p := &process{cmd: c.command(ts, home, args...), log: filepath.Join(c.work, name+".log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	ts.Check(err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	_, err = p.cmd.StdinPipe()
	ts.Check(err)
	ts.Check(p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // Scripts read the status from ProcessState.
	}()
	c.processes[name] = p
	return p
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// eventually waits for a state that other processes bring about.
func eventually(reached func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if reached() {
			return true
		}
	}
	return false
}

// alive reports whether a process exists and is no zombie.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && (err != nil || !strings.Contains(string(stat), ") Z "))
}

// laptopController returns the process id that the user's own controller left beside its database.
func (c *cluster) laptopController() (pid int, found bool) {
	holder, _ := os.ReadFile(filepath.Join(c.work, "home", "heddle", "controller", "ledger.db.holder"))
	match := regexp.MustCompile(`process (\d+)`).FindSubmatch(holder)
	if match == nil {
		return 0, false
	}
	pid, err := strconv.Atoi(string(match[1]))
	return pid, err == nil
}

func (c *cluster) stop() {
	var faults []string
	for _, p := range c.processes {
		// Errors mean that it has ended already.
		_ = p.cmd.Process.Signal(syscall.SIGCONT)
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		// A runner stops its tasks at the second signal, and two of a kind might merge.
		if slices.Contains(p.cmd.Args, "runner") {
			_ = p.cmd.Process.Signal(syscall.SIGINT)
		}
	}
	for name, p := range c.processes {
		if !eventually(p.exited) {
			faults = append(faults, fmt.Sprintf("%s ignored TERM (killing it: %v)", name, p.cmd.Process.Kill()))
		}
		c.t.Log(name + ":\n" + p.output())
	}
	if pid, found := c.laptopController(); found && !eventually(func() bool { return !alive(pid) }) {
		faults = append(faults, fmt.Sprintf("the laptop's controller never left (killing it: %v)", syscall.Kill(pid, syscall.SIGKILL)))
	}
	reports, _ := filepath.Glob(filepath.Join(c.work, "race.*"))
	for _, report := range reports {
		text, _ := os.ReadFile(report)
		faults = append(faults, string(text))
	}
	if faults != nil {
		c.t.Fatal(strings.Join(faults, "\n"))
	}
}
