package rig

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
)

const (
	raceReport = "race"
	// stopPatience covers a task's grace period, and the time for which a laptop's
	// controller lingers.
	stopPatience = 30 * time.Second
	// shownLog is how much of each process's stderr a failed test shows.
	shownLog = 6 << 10
)

// Process is a command that was started on a host.
type Process struct {
	site  *Site
	label string
	cmd   *exec.Cmd
	// output is the path of its two output files, without their endings.
	output string
	done   chan struct{}
}

func (h *Host) start(program string, args []string) *Process {
	s := h.site
	s.t.Helper()
	line := slices.Concat(h.Wrapper, []string{program}, args)
	p := &Process{
		site: s, label: fmt.Sprintf("%s: %s %.60s", h.Name, filepath.Base(program), strings.Join(args, " ")),
		cmd: exec.Command(line[0], line[1:]...), output: filepath.Join(h.dir, strconv.Itoa(len(s.processes))), done: make(chan struct{}),
	}
	// With pipes, a process that it left behind could keep Wait from returning.
	stdout, err := os.Create(p.output + ".out")
	Check(s.t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.output + ".err")
	Check(s.t, err)
	defer stderr.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = h.Project, h.Env, stdout, stderr
	Check(s.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // The status is in ProcessState.
	}()
	s.processes = append(s.processes, p)
	return p
}

// Log returns what the process has written to stderr so far.
func (p *Process) Log() string { return ReadFile(p.site.t, p.output+".err") }

// Output returns what the process has written to stdout so far.
func (p *Process) Output() string { return ReadFile(p.site.t, p.output+".out") }

// ID returns the process id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Process) mustLive() {
	p.site.t.Helper()
	if p.Ended() {
		p.site.t.Fatalf("%s ended early: %v", p.label, p.cmd.ProcessState)
	}
}

// AwaitLog waits until the process, which must go on running, has logged a
// match. It returns the match and its groups.
func (p *Process) AwaitLog(pattern *regexp.Regexp) (match []string) {
	p.site.t.Helper()
	p.site.Await(fmt.Sprintf("%s to log %s", p.label, pattern), func() bool {
		p.mustLive()
		match = pattern.FindStringSubmatch(p.Log())
		return match != nil
	})
	return match
}

// Wait returns the exit status, or -1 after a signal.
func (p *Process) Wait() int {
	p.site.t.Helper()
	select {
	case <-p.done:
	case <-interrupted.Done():
		p.site.t.Fatal("interrupted")
	case <-time.After(Patience):
		p.site.t.Fatalf("%s is still running after %v", p.label, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// PeakMegabytes returns the most memory that the process, or a child that it waited for, has held on Linux.
func (p *Process) PeakMegabytes() float64 {
	p.Wait()
	usage, _ := p.cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return float64(usage.Maxrss) * 1024 / 1e6
}

// Expect waits for an exit status, and returns the process's stdout.
func (p *Process) Expect(status int) string {
	p.site.t.Helper()
	got, stdout := p.Wait(), ReadFile(p.site.t, p.output+".out")
	if got != status {
		p.site.t.Fatalf("%s: %v, want status %d\n%s", p.label, p.cmd.ProcessState, status, lastPart(stdout))
	}
	return stdout
}

// Signal signals a process that must be running. After KILL it waits for the end.
func (p *Process) Signal(signal syscall.Signal) {
	p.site.t.Helper()
	p.mustLive()
	Check(p.site.t, p.cmd.Process.Signal(signal))
	if signal == syscall.SIGKILL {
		p.Wait()
	}
}

// Processes maps the id of each live process of the site to its command line,
// however it has detached itself: its program, folder or environment names the site.
func (s *Site) Processes() map[int]string {
	entries, err := os.ReadDir("/proc")
	Check(s.t, err)
	found := map[int]string{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// What cannot be read is another user's, or has ended.
		dir := filepath.Join("/proc", entry.Name())
		program, _ := os.Readlink(dir + "/exe")
		folder, _ := os.Readlink(dir + "/cwd")
		environment, _ := os.ReadFile(dir + "/environ")
		if strings.Contains(program+folder+string(environment), s.Dir+"/") {
			line, _ := os.ReadFile(dir + "/cmdline")
			found[pid] = strings.ReplaceAll(string(line), "\x00", " ")
		}
	}
	return found
}

// Stop sends TERM to what the site started. It fails the test if any process is
// left after that, or if one has reported a race.
func (s *Site) Stop() {
	// The last go first, so that a runner can still tell its controller.
	for _, p := range slices.Backward(s.processes) {
		// Errors mean that it has ended already.
		_ = p.cmd.Process.Signal(syscall.SIGCONT)
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		// A runner stops its tasks at the second signal, and two of a kind might merge.
		if slices.Contains(p.cmd.Args, "runner") {
			_ = p.cmd.Process.Signal(syscall.SIGINT)
		}
		select {
		case <-p.done:
		case <-time.After(stopPatience):
			s.t.Errorf("%s ignored TERM (killing it: %v)", p.label, p.cmd.Process.Kill())
		}
	}
	for deadline := time.Now().Add(stopPatience); len(s.Processes()) > 0 && time.Now().Before(deadline); {
		time.Sleep(pollInterval)
	}
	for pid, line := range s.Processes() {
		s.t.Errorf("process %d was left: %s (killing it: %v)", pid, line, syscall.Kill(pid, syscall.SIGKILL))
	}
	reports, _ := filepath.Glob(s.Path("*/" + raceReport + ".*"))
	for _, report := range reports {
		s.t.Error(ReadFile(s.t, report))
	}
	for _, p := range s.processes {
		if log := p.Log(); s.t.Failed() && log != "" {
			s.t.Logf("%s\n%s", p.label, lastPart(log))
		}
	}
	s.processes = nil
}

func lastPart(text string) string { return text[max(0, len(text)-shownLog):] }
