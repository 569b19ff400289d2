// Package rig runs the real heddle binary for tests that need more than a
// transcript can say. It owns their folders and processes: each pretend machine
// has its own HOME, HEDDLE_HOME and PATH, and inherits no environment.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// Patience is how long anything may take before its test is called stuck.
const Patience = 3 * time.Minute

const pollInterval = 50 * time.Millisecond

var (
	binary string
	// interrupted ends on Ctrl-C. Waits then fail their tests, so that cleanups
	// still remove the mounts and namespaces.
	interrupted context.Context
)

// Main builds heddle and runs the tests. Call it from TestMain.
func Main(m *testing.M) int {
	var stop context.CancelFunc
	interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "heddle-build-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "heddle")
		err = build()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "build heddle:", err)
		return 1
	}
	return m.Run()
}

// build leaves out cgo, as a release does, unless the tests use the race detector.
func build() error {
	info, _ := debug.ReadBuildInfo()
	race := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	// Go caches a program that it runs, while `go build` would link it again for each package of tests.
	cmd := exec.Command("go", "run", fmt.Sprint("-race=", race), "-buildvcs=false", "-exec", "cp",
		"github.com/heddle-run/heddle", binary)
	cmd.Stderr = os.Stderr
	if !race {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if err := cmd.Run(); err != nil {
		return err
	}
	return os.Chmod(binary, 0o755)
}

// Site is the machines of one test.
type Site struct {
	// Dir holds them all. Tests keep their own files there too.
	Dir string

	t         testing.TB
	processes []*Process
}

// New returns an empty site, which is stopped and removed when the test ends.
func New(t testing.TB) *Site {
	// The name of t.TempDir is too long for a socket, and other users cannot enter it.
	dir, err := os.MkdirTemp("", "heddle-")
	Check(t, err)
	t.Cleanup(func() { Check(t, disk.RemoveAll(dir)) })
	Check(t, os.Chmod(dir, 0o755))
	s := &Site{t: t}
	s.Dir, err = filepath.EvalSymlinks(dir)
	Check(t, err)
	// With a name of its own for the binary, a site can tell its processes from others.
	Check(t, os.Link(binary, s.Path("heddle")))
	t.Cleanup(s.Stop)
	return s
}

// Path returns the absolute path of a file of the site.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Readable is a key of a task with which it sees the files of the site.
func (s *Site) Readable() string { return fmt.Sprintf("sandbox: {read: %q}", s.Dir) }

// Writable is a key of a task with which it can change them too. That exempts it from the final check.
func (s *Site) Writable() string { return fmt.Sprintf("sandbox: {write: %q}", s.Dir) }

// Sleep lets time pass, for tests whose subject is how long something lasts.
func (s *Site) Sleep(d time.Duration) {
	s.t.Helper()
	select {
	case <-interrupted.Done():
		s.t.Fatal("interrupted")
	case <-time.After(d):
	}
}

// Await waits for a state that other processes bring about.
func (s *Site) Await(what string, reached func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(Patience); !reached(); s.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}

// AwaitFile waits until a file of the site exists.
func (s *Site) AwaitFile(name string) {
	s.t.Helper()
	s.Await("the file "+name, func() bool { return Exists(s.Path(name)) })
}

// Check ends the test if err is set.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Exists reports whether there is anything at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ReadFile returns the text of a file that must exist.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return string(text)
}

// WriteFile writes a file, and makes its folder if need be.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(text), 0o644))
}

// Program returns the path of a program of the real machine.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Check(t, err)
	return path
}

// System runs a program of the real machine, and returns its output.
func System(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v: %s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}
