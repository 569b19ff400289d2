package limits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// A cgroup that limits its children can hold no process, so the runner has a leaf beside its tasks.
	runnerLeaf = "runner"
	tasksNode  = "tasks"

	controllers = "+memory +pids"
	// An eighth of the memory, within these bounds, is kept from the tasks, for the runner and the host.
	minReserve = 256 << 20
	maxReserve = 1 << 30
)

// cgroups is the part of the hierarchy in which each slot has a cgroup.
type cgroups struct{ dir string }

// ownCgroup returns the folder of this process's cgroup of version 2, or "".
func ownCgroup() string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	path, isUnified := strings.CutPrefix(strings.TrimSpace(string(text)), "0::")
	if !isUnified {
		return ""
	}
	return filepath.Join(cgroupRoot, path)
}

// isDelegated reports whether a cgroup is this process's alone to arrange. Root could
// write any, so for root it takes systemd's mark.
func isDelegated(dir string) bool {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	var stat syscall.Stat_t
	if strings.TrimSpace(string(members)) != strconv.Itoa(os.Getpid()) || syscall.Stat(dir, &stat) != nil {
		return false
	}
	if os.Geteuid() != 0 {
		return int(stat.Uid) == os.Geteuid()
	}
	_, err := unix.Getxattr(dir, "trusted.delegate", nil)
	return err == nil
}

// takeOver returns nil unless the cgroup dir is delegated, with the controllers that are needed.
func takeOver(dir string) *cgroups {
	if dir == "" || !isDelegated(dir) {
		return nil
	}
	tasks := filepath.Join(dir, tasksNode)
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, runnerLeaf), 0o755),
		write(filepath.Join(dir, runnerLeaf), "cgroup.procs", os.Getpid()),
		write(dir, "cgroup.subtree_control", controllers),
		os.MkdirAll(tasks, 0o755),
		write(tasks, "cgroup.subtree_control", controllers),
	)
	if err != nil {
		return nil
	}
	// The tasks then run out together before the machine does, and the kernel ends the largest of them.
	memory := memoryFor(dir)
	_ = write(tasks, "memory.max", memory-min(max(memory/8, minReserve), maxReserve, memory/2))
	return &cgroups{tasks}
}

// memoryFor returns the most that the machine and the cgroups above let one have.
func memoryFor(dir string) int {
	memory := readCounter("MemTotal:", "/proc/meminfo") << 10
	for ; len(dir) >= len(cgroupRoot); dir = filepath.Dir(dir) {
		if limit, ok := readNumber(dir, "memory.max"); ok {
			memory = min(memory, limit)
		}
	}
	return memory
}

// Place moves a slot's supervisor to that slot's cgroup, if there are any.
func (m *Machine) Place(slot, pid int) error {
	if m.cgroups == nil {
		return nil
	}
	dir := filepath.Join(m.cgroups.dir, "slot-"+strconv.Itoa(slot))
	// Above the rlimit, which leaves the supervisor some.
	err := errors.Join(os.MkdirAll(dir, 0o755), write(dir, "pids.max", m.Threads.Share()*3/2), write(dir, "cgroup.procs", pid))
	if err != nil {
		return fmt.Errorf("give the slot a cgroup: %w", err)
	}
	return nil
}

func write(dir, name string, value any) error {
	return os.WriteFile(filepath.Join(dir, name), fmt.Append(nil, value), 0o644)
}
