package limits

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// oomScore has the kernel end a task's process before any of the host's that is smaller than half its memory.
const oomScore = "500"

// YieldMemory gives this process, and all that it starts, a task's OOM score.
func YieldMemory() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte(oomScore), 0) } // It may be higher already.

// Machine is the limits of one runner's tasks.
type Machine struct {
	Threads Threads
	// cgroups is nil where none is delegated.
	cgroups *cgroups
	// oomKills is how many processes the kernel had ended for memory, when that was last asked.
	oomKills atomic.Int64
}

// Open finds the limits, and moves this process to a cgroup below its own if that is delegated to it.
func Open() *Machine {
	own := ownCgroup()
	m := &Machine{Threads: findThreads(own), cgroups: takeOver(own)}
	m.oomKills.Store(countOOMKills())
	return m
}

func countOOMKills() int64 { return int64(readCounter("oom_kill", "/proc/vmstat")) }

// KilledForMemory reports whether the kernel has ended a process for memory since this was last asked.
func (m *Machine) KilledForMemory() bool {
	now := countOOMKills()
	return m.oomKills.Swap(now) < now
}

// CountsPerNamespace reports whether RLIMIT_NPROC counts each user namespace apart, as it does since Linux 5.14.
func CountsPerNamespace() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 14
}

func findThreads(cgroup string) Threads {
	t := Threads{Free: math.MaxInt32}
	for _, name := range []string{"pid_max", "threads-max"} {
		if limit, ok := readNumber("/proc/sys/kernel", name); ok {
			t.Free = min(t.Free, limit)
		}
	}
	for dir := cgroup; len(dir) >= len(cgroupRoot); dir = filepath.Dir(dir) {
		if limit, ok := readNumber(dir, "pids.max"); ok {
			current, _ := readNumber(dir, "pids.current")
			t.Free = min(t.Free, limit-current)
		}
	}
	var rlimit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &rlimit) != nil || os.Geteuid() == 0 || rlimit.Cur > math.MaxInt32 {
		return t
	}
	// Counting takes a while on a desktop, and changes little where the limit is far.
	if rlimit.Cur < maxShare/2 {
		t.Used = countOwnThreads()
	}
	t.Free = min(t.Free, int(rlimit.Cur)-t.Used)
	return t
}

func countOwnThreads() (count int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		var stat syscall.Stat_t
		if _, err := strconv.Atoi(entry.Name()); err != nil || syscall.Stat("/proc/"+entry.Name()+"/task", &stat) != nil {
			continue
		}
		if int(stat.Uid) == os.Geteuid() {
			count += int(stat.Nlink) - 2 // A folder has a link for each that it holds, and two more.
		}
	}
	return count
}
