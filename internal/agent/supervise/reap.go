package supervise

import (
	"errors"
	"syscall"
	"time"
)

// processTree is the tree of one command.
type processTree struct {
	children
	leader int
	ended  chan leaderEnd
	// reaped is closed when the supervisor has no child left or, beside keepers, when the leader has ended.
	reaped chan struct{}
}

type leaderEnd struct {
	status syscall.WaitStatus
	alone  bool
}

func resultOf(status syscall.WaitStatus) Result {
	if status.Signaled() {
		return Result{Ending: Signaled, Signal: status.Signal()}
	}
	return Result{Ending: Exited, Code: status.ExitStatus()}
}

func (tree *processTree) reap() {
	defer close(tree.reaped)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, waitForAll, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid != tree.leader {
			continue
		}
		// Most commands leave nothing, and this spares them the process table.
		_, err = syscall.Wait4(-1, nil, syscall.WNOHANG|waitForAll, nil)
		alone := hasSubreapers && errors.Is(err, syscall.ECHILD)
		select {
		case tree.ended <- leaderEnd{status, alone}:
		default: // A descendant was given the leader's id again.
		}
		if alone || len(tree.spared) > 0 {
			return
		}
	}
}

func (tree *processTree) gone(patience time.Duration) bool {
	select {
	case <-tree.reaped:
	case <-time.After(patience):
		return false
	}
	return hasSubreapers && len(tree.spared) == 0 || tree.children.gone(patience)
}

// reapRoots reports whether there are none. That can be trusted: a child stays in the table, if
// only as a zombie, until it is reaped here, and by then its own children have become ours.
func reapRoots(roots []entry, patience time.Duration) bool {
	for _, root := range roots {
		_, _ = syscall.Wait4(root.pid, nil, syscall.WNOHANG|waitForAll, nil)
	}
	if len(roots) > 0 {
		time.Sleep(patience)
	}
	return len(roots) == 0
}
