package landlock

import (
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"github.com/heddle-run/heddle/runner/internal/sandbox/limits"
	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// rootsPowers are all that root keeps. Here its capabilities are real, and Landlock does not limit
// changes of a file's owner or mode, nor of a process's user, nor at every ABI signals. It does
// limit what root opens in spite of a file's mode, which a project that another user owns needs.
const rootsPowers = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_NET_BIND_SERVICE

// kind is what a supervisor must know of the kernel, in its argument.
type kind struct {
	abi     ABI
	borrows bool
}

func (k kind) argument() string {
	if k.borrows {
		return fmt.Sprintf("(landlock %d)", k.abi)
	}
	return fmt.Sprintf("(landlock %d, checking)", k.abi)
}

// Supervisor returns one whose commands each need a Ruleset of that version as their Entry.
func (abi ABI) Supervisor(noticeDir string) *supervise.Supervisor {
	return kind{min(max(abi, Oldest), LimitsSockets), mayBorrow()}.supervisor(noticeDir)
}

func (k kind) supervisor(noticeDir string) *supervise.Supervisor {
	return &supervise.Supervisor{NoticeDir: noticeDir, Kind: &supervise.Kind{Argument: k.argument(), Start: (*exec.Cmd).Start}}
}

// Init turns this process into such a supervisor if it was started as one, and then never returns.
func Init() {
	for abi := Oldest; abi <= LimitsSockets; abi++ {
		for _, k := range []kind{{abi, true}, {abi, false}} {
			if supervise.StartedAs(k.argument()) {
				k.serve()
			}
		}
	}
}

func (k kind) serve() {
	limits.YieldMemory()
	unsettled := errors.Join(thread.GuardMemory(), taskmark.Apply())
	needsDeputy := k.abi < LimitsSockets && mayReadChildren()
	supervise.Serve(func(ruleset, _ int, start func()) error {
		if unsettled != nil {
			return unsettled
		}
		return thread.Spend(func() error {
			err := restrict(ruleset)
			if err == nil && needsDeputy {
				err = k.appointDeputy(ruleset)
			}
			if err == nil {
				start()
			}
			return err
		})
	})
}

// appointDeputy has one serve the calling thread, and all that this starts.
func (k kind) appointDeputy(ruleset int) error {
	listener, err := k.abi.installFilter()
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		// Another sandbox around this one has the only listener, or the kernel has no filters.
		return nil // The runner has found that out with OpenSockets, and says so.
	} else if err != nil {
		return err
	}
	kept, err := unix.FcntlInt(uintptr(ruleset), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		unix.Close(listener)
		return err
	}
	go deputy{listener: listener, ruleset: kept, borrows: k.borrows}.serve()
	return nil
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
