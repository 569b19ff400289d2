package supervise

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	hasSubreapers = true
	// waitForAll includes children that were cloned without SIGCHLD.
	waitForAll = unix.WALL
)

func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Every kernel that Go runs on has it.
}

func openPipe(ends []int) error { return unix.Pipe2(ends, unix.O_CLOEXEC) }

// OwnProgram stays this very program after an upgrade has replaced its file.
func OwnProgram() (string, error) {
	const self = "/proc/self/exe"
	_, err := os.Lstat(self)
	return self, err
}

// takeName keeps ps from calling a supervisor "exe".
func takeName(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

func listProcesses() []entry {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	var table []entry
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if e, ok := readEntry(pid); ok {
				table = append(table, e)
			}
		}
	}
	return table
}

func readEntry(pid int) (entry, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name comes first, and may itself hold spaces and brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 20 {
		return entry{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(string(fields[i]))
		return n
	}
	born, _ := strconv.ParseUint(string(fields[19]), 10, 64)
	return entry{
		pid: pid, parent: number(1), group: number(2), session: number(3), born: born, threads: number(17),
		suspended: bytes.ContainsAny(fields[0], "Tt"), zombie: bytes.ContainsAny(fields[0], "ZX"),
	}, true
}

func startTime(pid int) uint64 {
	e, _ := readEntry(pid)
	return e.born
}

func hasVariable(pid int, variable string) bool {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(append([]byte{0}, environ...), []byte("\x00"+variable+"\x00"))
}
