package landlock

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// This file finds the machines on which there can be no deputy, so that the runner can say so.

// ptraceScope is Yama's setting.
var ptraceScope = "/proc/sys/kernel/yama/ptrace_scope"

// OpenSockets says why a command of this version's supervisor can connect to hidden sockets, or is nil.
func (abi ABI) OpenSockets() error { return thread.Spend(abi.tryFilter) }

// tryFilter leaves the calling thread fit for nothing else.
func (abi ABI) tryFilter() error {
	switch {
	case abi >= LimitsSockets:
		return nil
	case nativeArch == 0:
		return fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	case !mayReadChildren():
		return errors.New("kernel.yama.ptrace_scope is above 1")
	}
	if err := thread.DropPowersBut(rootsPowers); err != nil {
		return err
	}
	listener, err := abi.installFilter()
	if errors.Is(err, unix.EBUSY) {
		return errors.New("another sandbox around Heddle takes calls by seccomp itself")
	} else if err != nil {
		return fmt.Errorf("the kernel refuses the seccomp filter: %w", err)
	}
	return unix.Close(listener)
}

// mayReadChildren is false where Yama lets no process look into another, so that every call would be refused.
func mayReadChildren() bool {
	scope, _ := os.ReadFile(ptraceScope)
	return !strings.ContainsAny(string(scope), "23")
}
