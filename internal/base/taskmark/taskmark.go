// Package taskmark tells the processes of confined tasks from all others, so that a
// server which trusts its own user can refuse them.
//
// The mark is a lowered hard RLIMIT_LOCKS, which Linux does not enforce. Every child
// inherits it, and raising it takes a capability that no task has. Each level of
// nesting lowers it by one, so a server that a task starts still serves that task.
// Other systems confine no task, and have no mark.
package taskmark

import "errors"

// The reasons for which a peer is refused.
var (
	ErrTask   = errors.New("the caller is a process of a task")
	ErrUnseen = errors.New("the calling process has ended, or is in a PID namespace that this one cannot see")
)

// ceiling is the lowest limit that is not a mark.
const ceiling = 1 << 30

// lowered returns the mark below a limit.
func lowered(limit uint64) (uint64, error) {
	if limit == 0 {
		return 0, errors.New("the hard limit on file locks is 0, so tasks cannot be marked; raise it (ulimit -Hx)")
	}
	return min(limit, ceiling) - 1, nil
}

// isBelow reports whether a process with the limit peer is a task, as one with own sees it.
func isBelow(peer, own uint64) bool { return peer < min(own, ceiling) }
