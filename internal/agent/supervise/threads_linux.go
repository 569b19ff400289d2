package supervise

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// machineThreads returns how many the whole machine has, which costs far less to ask than how many a tree has.
func machineThreads() (count int) {
	text, _ := os.ReadFile("/proc/loadavg")
	var load float64
	var running int
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/%d", &load, &load, &load, &running, &count)
	return count
}

// withRlimit has the child that start returns begin with RLIMIT_NPROC at limit, unless that is
// zero. The supervisor keeps its own, since Go crashes when it cannot make a thread.
func withRlimit(limit int, start func() (pid int)) {
	var own unix.Rlimit
	if limit == 0 || unix.Getrlimit(unix.RLIMIT_NPROC, &own) != nil || own.Cur <= uint64(limit) {
		start()
		return
	}
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(limit), Max: own.Max})
	pid := start()
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &own)
	if pid > 0 {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(limit), Max: uint64(limit)}, nil) // It may have ended.
	}
}
