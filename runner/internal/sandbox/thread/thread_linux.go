package thread

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Spend calls f on a thread that ends with it, so f may change whatever belongs to a thread.
func Spend(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// The main thread never ends, and stands for the whole process.
		defer runtime.UnlockOSThread()
		done <- Spend(f)
	}()
	return <-done
}

// GuardMemory keeps a child from reading or changing this process's memory, which it could
// otherwise do through a thread that has no more power than it has.
func GuardMemory() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// rootsPowers are those with which root unpacks archives, installs packages into a
// folder and starts servers as another user. None reaches past a read-only mount.
const rootsPowers = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SETFCAP

// DropPowers leaves the calling thread no capability but root's ordinary ones, and no way to gain any.
func DropPowers() error { return DropPowersBut(rootsPowers) }

// DropPowersBut is DropPowers with the set of capabilities that root keeps.
func DropPowersBut(roots uint32) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	var kept [2]unix.CapUserData
	if unix.Geteuid() == 0 {
		kept[0].Permitted = held[0].Permitted & roots
		kept[0].Effective = kept[0].Permitted
	}
	// With no new privileges, exec gives even root no more than the thread has.
	return os.NewSyscallError("capset", unix.Capset(&header, &kept[0]))
}
