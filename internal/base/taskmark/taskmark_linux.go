package taskmark

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Apply marks this process, and all that it starts from now on. It cannot be undone.
func Apply() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return fmt.Errorf("read the limit on file locks: %w", err)
	}
	mark, err := lowered(limit.Max)
	if err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: min(limit.Cur, mark), Max: mark}); err != nil {
		return fmt.Errorf("lower the limit on file locks: %w", err)
	}
	return nil
}

// Shield is for a copy of Heddle that runs inside a task. It keeps the task's other processes out of this
// one's /proc, where `exe` leads to Heddle's own file by a mount that is not read-only.
func Shield() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil && limit.Max < ceiling {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // It fails only for other arguments.
	}
}

// Guard judges the peers of a Unix socket.
type Guard struct {
	// own is read once, since any process of the same user may lower it later.
	own uint64
}

// NewGuard returns one for this process.
func NewGuard() (Guard, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return Guard{}, fmt.Errorf("read the limit on file locks: %w", err)
	}
	return Guard{own: limit.Max}, nil
}

// Check returns nil if the process that connected is no task. Its error is ErrTask if it is one.
func (g Guard) Check(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var verdict error
	if err := raw.Control(func(fd uintptr) { verdict = g.check(int(fd)) }); err != nil {
		return err
	}
	return verdict
}

func (g Guard) check(socket int) error {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return fmt.Errorf("ask who is calling: %w", err)
	}
	if peer.Pid == 0 {
		return ErrUnseen
	}
	limit, err := limitOf(int(peer.Pid))
	switch {
	case errors.Is(err, errHidden) && int(peer.Uid) != os.Geteuid():
		// This is root, as with sudo. A task cannot open another user's socket.
		return nil
	case err != nil || hasEnded(socket):
		return ErrUnseen
	case isBelow(limit, g.own):
		return ErrTask
	}
	return nil
}

// errHidden is for a process that exists, and that /proc does not show.
var errHidden = errors.New("the process is hidden")

func limitOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	if !errors.Is(err, unix.EPERM) {
		return limit.Max, err
	}
	// It has another user or group.
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
	if err != nil && !errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return 0, errHidden
	}
	return hardLocksIn(string(table))
}

func hardLocksIn(table string) (uint64, error) {
	_, row, _ := strings.Cut(table, "Max file locks")
	switch columns := strings.Fields(row); {
	case len(columns) < 2:
		return 0, ErrUnseen
	case columns[1] == "unlimited":
		return unix.RLIM_INFINITY, nil
	default:
		return strconv.ParseUint(columns[1], 10, 64)
	}
}

// hasEnded reports that the peer's number may be another process's by now. Linux before 6.5 cannot tell.
func hasEnded(socket int) bool {
	process, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if err != nil {
		return !errors.Is(err, unix.ENOPROTOOPT)
	}
	defer unix.Close(process)
	for {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return err != nil || ended > 0
		}
	}
}
