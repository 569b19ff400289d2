// Package sandbox confines the processes of attempts, so that a task touches only its own checkout.
//
// A Machine knows the best level that its kernel allows. Each slot has a Box, in which one
// Attempt after the other runs. Package policy says what a launch may do, and a confiner
// enforces that: with namespaces at the level FULL, and with Landlock at FILES.
package sandbox

import (
	"context"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/sandbox/limits"
)

// The levels.
const (
	None  = heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
	Files = heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES
	Full  = heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL
)

// Config describes a runner to its sandbox.
type Config struct {
	Mode heddlev1.SandboxMode
	// Dir is the real path of a folder for the slots' files, which nothing needs once the runner has ended.
	Dir string
	// NoticeDir returns that of a slot's supervisors.
	NoticeDir func(slot int) string
	// State are Heddle's own folders, which no task sees.
	State  []string
	Caches pool.Caches
	// PortDir has a lock for each port of the host that a task serves on. Runners may share it.
	PortDir string
	// Variables are those that tasks start from.
	Variables []string
}

// Machine is what the slots of one runner share.
type Machine struct {
	config Config
	level  heddlev1.SandboxLevel
	// problem is why the level is not Full.
	problem error
	// openSockets is why tasks can connect to the host's hidden sockets, at the level Files.
	openSockets error
	limits      *limits.Machine
	// homes are those of the runner's user, whatever a task's HOME is.
	homes []string
	// first is the box of slot 0, which has been tried out.
	first *Box
	// steering is for the level Files.
	steering steering
}

// confiner runs commands at one level, for one slot.
type confiner interface {
	// try confines nothing, and says why it could not.
	try(a *Attempt) error
	// run returns once all the command's processes are gone. An error means that nothing was started.
	run(ctx context.Context, a *Attempt, s start) (supervise.Result, error)
	// rest is called once an attempt's services have ended. Until then its commands share what those have.
	rest(a *Attempt)
	// end is called once an attempt has no process left.
	end(a *Attempt) error
	close()
}

// Open finds out how well this machine can confine a task, by setting a sandbox up.
func Open(config Config) *Machine {
	m := &Machine{config: config, level: None, homes: []string{os.Getenv("HOME")}}
	if config.Mode == heddlev1.SandboxMode_SANDBOX_MODE_OFF {
		return m
	}
	m.limits = limits.Open()
	if account, err := user.Current(); err == nil {
		m.homes = append(m.homes, account.HomeDir)
	}
	for _, m.level = range []heddlev1.SandboxLevel{Full, Files} {
		box := m.NewBox(0)
		err := box.try()
		if err == nil {
			m.first = box
			m.openSockets = openSockets(m.level)
			return m
		}
		box.Close()
		if m.problem == nil {
			m.problem = err
		}
	}
	m.level = None
	return m
}

// Describe is for the runner's hello.
func (m *Machine) Describe() *heddlev1.RunnerSandbox {
	described := &heddlev1.RunnerSandbox{Mode: m.config.Mode, Level: m.level}
	if m.problem != nil {
		described.Problem = m.problem.Error()
	}
	if m.openSockets != nil {
		described.OpenSockets = m.openSockets.Error()
	}
	return described
}

// NewBox returns the box of a slot. No two at a time may have the same number.
func (m *Machine) NewBox(slot int) *Box {
	if box := m.first; slot == 0 && box != nil {
		m.first = nil
		return box
	}
	b := &Box{
		machine:   m,
		slot:      slot,
		folders:   folders(filepath.Join(m.config.Dir, "slot-"+strconv.Itoa(slot))),
		noticeDir: m.config.NoticeDir(slot),
	}
	b.plain.NoticeDir = b.noticeDir
	if m.level != None {
		b.confiner = newConfiner(m.level, b)
	}
	return b
}

// Close ends what Open has started, unless a slot has taken that over.
func (m *Machine) Close() {
	if m.first != nil {
		m.first.Close()
	}
}
