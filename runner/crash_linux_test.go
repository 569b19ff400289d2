package runner_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// startProcess runs a runner of its own, behind the given wrapper if any.
func (c *controller) startProcess(wrapper ...string) *exec.Cmd {
	self, _ := os.Executable()
	words := slices.Concat(wrapper, []string{self, "runner", c.dir})
	cmd := exec.CommandContext(c.t.Context(), words[0], words[1:]...)
	must(c.t, cmd.Start())
	c.t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

func stat(pid int) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return string(data)
}

func alive(pid int) bool { return stat(pid) != "" && !strings.Contains(stat(pid), ") Z ") }

// processesOf finds a sleeper and its supervisor, whose ids are others inside a sandbox.
func processesOf(t *testing.T, sleeper *heddlev1.Lease) (supervisor, pid int) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		dirs, _ := filepath.Glob("/proc/[0-9]*")
		for _, dir := range dirs {
			variables, _ := os.ReadFile(dir + "/environ")
			if !strings.Contains(string(variables), "SLEEPER="+sleeper.GetAttempt()) {
				continue
			}
			line, _ := os.ReadFile(dir + "/stat")
			if _, err := fmt.Sscanf(string(line), "%d (sleep) S %d", &pid, &supervisor); err == nil {
				return supervisor, pid
			}
		}
	}
	t.Fatal("the sleeper has no process")
	return 0, 0
}

func TestRestartedRunnerReportsItsDeadAttempts(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		sandbox        *heddlev1.Sandbox
		supervisorDies bool
		want           heddlev1.Cleanup
	}{
		{nil, false, heddlev1.Cleanup_CLEANUP_CONFIRMED},
		{nil, true, heddlev1.Cleanup_CLEANUP_UNCONFIRMED},
		{unconfined, false, heddlev1.Cleanup_CLEANUP_CONFIRMED},
		{unconfined, true, heddlev1.Cleanup_CLEANUP_UNCONFIRMED},
	} {
		c := newController(t)
		process := c.startProcess()
		s := c.welcome()
		l := s.sleeperIn(tc.sandbox)
		supervisor, pid := processesOf(t, l)
		if tc.supervisorDies {
			must(t, process.Process.Signal(syscall.SIGSTOP))
			for !strings.Contains(stat(process.Process.Pid), ") T ") {
				time.Sleep(time.Millisecond)
			}
			must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		}
		must(t, process.Process.Kill())
		_ = process.Wait()

		c.startProcess()
		next := c.welcome()
		same(t, "a successor", slices.Contains(next.hello.GetEarlierIncarnations(), s.hello.GetIncarnation()), true)
		same(t, "listed", strings.Join(next.hello.GetAttempts(), " "), l.GetAttempt())
		result := next.result()
		expect(t, result, "LOST HOST: the runner died while the task ran")
		same(t, "cleanup", result.GetCleanup(), tc.want)
		same(t, "stdout", c.output(result, "stdout"), "asleep\n")
		same(t, "the sleeper lives", alive(pid), false)
	}
}

func TestResultSurvivesAKilledRunner(t *testing.T) {
	t.Parallel()
	c := newController(t)
	process := c.startProcess()
	s := c.welcome()
	s.lease(c.inSnapshot("echo second >a.txt", "a.txt"))
	first := s.unanswered()
	must(t, process.Process.Kill())
	_ = process.Wait()
	again := c.serve().result()
	expect(t, again, "EXITED 0")
	same(t, "the change", c.output(again, "changeset"), c.output(first, "changeset"))
}

// readableFS has nothing in a folder that only root can list, as an overlay's work folder is.
type readableFS struct{ fs.FS }

func (r readableFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.FS, name)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return entries, err
}

func TestCopyOfALiveStateFolderKillsNothing(t *testing.T) {
	t.Parallel()
	original, clone := newController(t), newController(t)
	s := original.serve()
	l := s.sleeper()
	_, pid := processesOf(t, l)
	must(t, os.CopyFS(clone.config.Dir, readableFS{os.DirFS(original.config.Dir)}))
	same(t, "the copy's word", clone.serve().result().GetCleanup(), heddlev1.Cleanup_CLEANUP_UNCONFIRMED)
	same(t, "the original's task lives", alive(pid), true)
	s.stop(l)
	same(t, "the original's word", s.result().GetCleanup(), heddlev1.Cleanup_CLEANUP_CONFIRMED)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	c := newController(t)
	must(t, os.Mkdir(c.config.Dir, 0o700))
	// The small disk exists only in the runner's own mount namespace.
	onSmallDisk := []string{"unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=40m small "$0" && exec "$@"`, c.config.Dir}
	if out, err := exec.Command(onSmallDisk[0], slices.Concat(onSmallDisk[1:], []string{"true"})...).CombinedOutput(); err != nil {
		t.Skipf("this user cannot mount a small disk: %v: %s", err, out)
	}
	process := c.startProcess(onSmallDisk...)
	s := c.welcome()
	const full = "HOST: *is full"

	expect(t, s.run(command("exec cat /dev/zero")), "SIGNALED SIGTERM "+full)
	gate := command(`cat /dev/zero >/tmp/filler 2>/dev/null`)
	gate.Task.Gate = true
	expect(t, s.run(gate), "EXITED 1 "+full)
	expect(t, s.run(command("true")), "EXITED 0")

	filler := fmt.Sprintf("/proc/%d/root%s/filler", process.Process.Pid, c.config.Dir)
	same(t, "filling it from outside", errors.Is(os.WriteFile(filler, make([]byte, 40<<20), 0o600), syscall.ENOSPC), true)
	expect(t, s.run(command("true")), "NOT_STARTED handed back "+full)
	s.end <- nil
	s = c.welcome()
	same(t, "the Hello names the disk", strings.Contains(s.hello.GetHealth().GetProblem(), c.config.Dir), true)

	must(t, os.Remove(filler))
	health := receive(t, s.messages).GetHealth()
	same(t, "well again", health != nil && health.GetProblem() == "", true)
	expect(t, s.run(command("true")), "EXITED 0")
}
