package supervise

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	firstPause = 2 * time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// entry is one line of the process table.
type entry struct {
	pid, parent, group, session int
	// born is in the system's own unit.
	born              uint64
	threads           int
	suspended, zombie bool
}

// tree is a set of processes to end.
type tree interface {
	// members lists them all, and apart those whose parent is not among them.
	members() (roots, all []entry)
	// gone reports whether none is left. If not, it has waited for patience.
	gone(patience time.Duration) bool
}

// endTree reports whether the tree is gone.
func endTree(t tree, grace time.Duration) bool {
	asked := map[int]bool{}
	ask := func() {
		roots, all := t.members()
		// After the first round a new process is left to its parent, which may
		// have started it in order to clean up.
		if len(asked) > 0 {
			all = roots
		}
		for _, e := range all {
			if !asked[e.pid] {
				asked[e.pid] = true
				_ = syscall.Kill(e.pid, syscall.SIGTERM)
				_ = syscall.Kill(e.pid, syscall.SIGCONT) // A stopped process cannot act on TERM.
			}
		}
	}
	kill := func() {
		_, all := t.members()
		leaders := map[int]bool{}
		for _, e := range all {
			leaders[e.pid] = true
		}
		for _, e := range all {
			// A group is signalled at one stroke, so forking does not escape it.
			// Only a member's own session is sure to hold no stranger.
			if e.group > 1 && e.group != syscall.Getpgrp() && (leaders[e.session] || e.session == syscall.Getpid()) {
				_ = syscall.Kill(-e.group, syscall.SIGKILL)
			}
			_ = syscall.Kill(e.pid, syscall.SIGKILL)
		}
	}
	return repeatUntilGone(t, ask, grace) || repeatUntilGone(t, kill, killPatience)
}

func repeatUntilGone(t tree, signal func(), limit time.Duration) bool {
	end := time.Now().Add(limit)
	for pause := firstPause; time.Now().Before(end); pause = min(2*pause, lastPause) {
		signal()
		if t.gone(pause) {
			return true
		}
	}
	return false
}

// descend returns the entries that isRoot chooses, and those with their
// descendants, parents first.
func descend(table []entry, isRoot func(entry) bool) (roots, all []entry) {
	children := map[int][]entry{}
	for _, e := range table {
		if isRoot(e) {
			roots = append(roots, e)
		} else {
			children[e.parent] = append(children[e.parent], e)
		}
	}
	all = append(all, roots...)
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].pid]...)
	}
	return roots, all
}

func ownSession() int {
	session, _ := unix.Getsid(0)
	return session
}
