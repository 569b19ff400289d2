package supervise

import (
	"encoding/binary"
	"errors"
	"fmt"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"os"
	"slices"
	"syscall"
	"time"
)

// This file is the supervisor's side of a Background. Each such command runs under a keeper, one
// more copy of this program, which inherits its orphans. So they are told from those of other commands.

const (
	keeperArgument = "(keeper)"
	keeperVariable = "HEDDLE_KEEPER=1"
	statusFD       = 3
	// pausePatience is how long a process may take to be suspended.
	pausePatience = 5 * time.Second
)

func isKeeper() bool {
	return len(os.Args) > 3 && os.Args[1] == keeperArgument && slices.Contains(os.Environ(), keeperVariable)
}

// keep is a keeper's life. It tells the command's status once that has failed, or has no process left.
func keep() {
	syscall.CloseOnExec(statusFD)
	adoptOrphans()
	takeName(os.Args[0])
	taskmark.Shield()
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return variable == keeperVariable })
	leader, failure := forkExec(&startOrder{Path: os.Args[2], Args: os.Args[3:], Env: env, Dir: "."}, []int{0, 1, 2})
	pipe := os.NewFile(statusFD, "status")
	tell := func(status syscall.WaitStatus) { _ = binary.Write(pipe, binary.NativeEndian, status) }
	if failure != nil {
		fmt.Fprintln(os.Stderr, failure)
		tell(127 << 8) // As a shell exits for a program that it cannot start.
		os.Exit(0)
	}
	told := false
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, waitForAll, nil)
		childless := errors.Is(err, syscall.ECHILD)
		if !told && (childless || pid == leader && status != 0) {
			tell(status)
			told = true
		}
		if childless {
			os.Exit(0)
		}
	}
}

// underKeeper returns the order to start a keeper for a command.
func underKeeper(order *startOrder) *startOrder {
	program, _ := OwnProgram() // This process was started from it.
	return &startOrder{
		Path:         program,
		Args:         slices.Concat([]string{os.Args[0], keeperArgument, order.Path}, order.Args),
		Env:          append(order.Env, keeperVariable),
		Dir:          order.Dir,
		Threads:      order.Threads,
		InBackground: true,
	}
}

// carryOut reports whether the order took effect on every process. No other command runs.
func (s *server) carryOut(order backgroundOrder, grace time.Duration) bool {
	switch order {
	case pauseBackground:
		return pause()
	case resumeBackground:
		_, all := children{}.members()
		for _, e := range all {
			_ = syscall.Kill(e.pid, syscall.SIGCONT)
		}
		return true
	}
	s.keepers = nil
	s.survivors = !endTree(children{}, grace)
	return hasSubreapers && !s.survivors
}

func pause() bool {
	for end := time.Now().Add(pausePatience); time.Now().Before(end); time.Sleep(firstPause) {
		_, all := children{}.members()
		running := slices.DeleteFunc(all, func(e entry) bool { return e.suspended || e.zombie })
		if len(running) == 0 {
			return true
		}
		for _, e := range running {
			_ = syscall.Kill(e.pid, syscall.SIGSTOP)
		}
	}
	return false
}

// children are a supervisor's descendants, but for some keepers and theirs.
type children struct{ spared []entry }

func (c children) members() (roots, all []entry) {
	self := os.Getpid()
	return descend(listProcesses(), func(e entry) bool {
		isSpared := slices.ContainsFunc(c.spared, func(keeper entry) bool { return keeper.pid == e.pid && keeper.born == e.born })
		return !isSpared && (e.parent == self || !hasSubreapers && e.session == self && e.pid != self)
	})
}

func (c children) gone(patience time.Duration) bool {
	roots, _ := c.members()
	return reapRoots(roots, patience)
}
