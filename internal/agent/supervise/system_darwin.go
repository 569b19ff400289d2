package supervise

import (
	"bytes"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	hasSubreapers = false
	waitForAll    = 0

	// These are SSTOP and SZOMB of sys/proc.h.
	stateStopped = 4
	stateZombie  = 5
)

// adoptOrphans has nothing to ask for: launchd inherits every orphan.
func adoptOrphans() {}

func openPipe(ends []int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := syscall.Pipe(ends); err != nil {
		return err
	}
	syscall.CloseOnExec(ends[readEnd])
	syscall.CloseOnExec(ends[writeEnd])
	return nil
}

func OwnProgram() (string, error) { return os.Executable() }

// takeName has nothing to do: a process is named after its file.
func takeName(string) {}

func listProcesses() []entry {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]entry, 0, len(processes))
	for i := range processes {
		p := &processes[i]
		if session, err := unix.Getsid(int(p.Proc.P_pid)); err == nil && p.Proc.P_pid > 0 {
			table = append(table, entry{
				pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid), group: int(p.Eproc.Pgid), session: session,
				suspended: p.Proc.P_stat == stateStopped, zombie: p.Proc.P_stat == stateZombie,
			})
		}
	}
	return table
}

// startTime is needed only to recognise adopted orphans.
func startTime(int) uint64 { return 0 }

func hasVariable(pid int, variable string) bool {
	arguments, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(arguments, []byte("\x00"+variable+"\x00"))
}

// machineThreads and withRlimit serve only a sandbox, which macOS lacks.
func machineThreads() int { return 0 }

func withRlimit(_ int, start func() (pid int)) { start() }
