package landlock

import (
	"errors"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"github.com/heddle-run/heddle/runner/internal/sandbox/limits"
	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

const argument = "(landlock)"

// rootsPowers are all that root keeps. Here its capabilities are real, and Landlock does not limit
// changes of a file's owner or mode, nor of a process's user, nor at every ABI signals. It does
// limit what root opens in spite of a file's mode, which a project that another user owns needs.
const rootsPowers = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_NET_BIND_SERVICE

// Supervisor returns one whose commands each need a Ruleset as their Entry.
func Supervisor(noticeDir string) *supervise.Supervisor {
	return &supervise.Supervisor{NoticeDir: noticeDir, Kind: &supervise.Kind{Argument: argument, Start: (*exec.Cmd).Start}}
}

// Init turns this process into such a supervisor if it was started as one, and then never returns.
func Init() {
	if !supervise.StartedAs(argument) {
		return
	}
	limits.YieldMemory()
	unsettled := errors.Join(thread.GuardMemory(), taskmark.Apply())
	supervise.Serve(func(ruleset, _ int, start func()) error {
		if unsettled != nil {
			return unsettled
		}
		return thread.Spend(func() error {
			if err := restrict(ruleset); err != nil {
				return err
			}
			start()
			return nil
		})
	})
}

// Try reports whether a thread of this process can be confined by a ruleset.
func Try(ruleset uintptr) error {
	return thread.Spend(func() error { return restrict(int(ruleset)) })
}

func restrict(ruleset int) error {
	if err := thread.DropPowersBut(rootsPowers); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
