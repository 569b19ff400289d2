package supervise

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// arrivals reads a command's stdout and stderr in the order in which they got something to read,
// which an edge-triggered epoll remembers. With a goroutine for each, a last line on one could
// overtake a whole pipe full of the other.
type arrivals struct {
	poll  int
	pipes []int
	to    []io.Writer
}

// outputs returns the command's ends of both pipes.
func (s *streams) outputs(stdout, stderr io.Writer) (out, errs *os.File, err error) {
	poll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(poll, true); err != nil {
		closeAll([]int{poll})
		return nil, nil, os.NewSyscallError("fcntl", err)
	}
	a := &arrivals{poll: poll, to: []io.Writer{stdout, stderr}}
	ready := os.NewFile(uintptr(poll), "epoll")
	s.ours = append(s.ours, ready)
	s.copiers = append(s.copiers, func() {
		defer closeAll(a.pipes)
		defer ready.Close()
		a.drain(ready)
	})
	var theirs [2]*os.File
	for n := range theirs {
		var ours int
		if ours, theirs[n], err = s.rawPipe(readEnd); err != nil {
			return nil, nil, err
		}
		a.pipes = append(a.pipes, ours)
		if err := a.watch(unix.EPOLL_CTL_ADD, n); err != nil {
			return nil, nil, os.NewSyscallError("epoll_ctl", err)
		}
	}
	return theirs[0], theirs[1], nil
}

func (a *arrivals) watch(operation, n int) error {
	return unix.EpollCtl(a.poll, operation, a.pipes[n], &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(n)})
}

// drain copies until ready's deadline, and then what the pipes still hold.
func (a *arrivals) drain(ready *os.File) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	copied := func(uintptr) bool { return a.copyNext(buffer[:]) > 0 }
	raw, err := ready.SyscallConn()
	for err == nil {
		err = raw.Read(copied)
	}
	for left := len(a.pipes) * maxPipeSize; left > 0; {
		size := a.copyNext(buffer[:])
		if size == 0 {
			return
		}
		left -= size
	}
}

// copyNext reads once from the pipe that has waited longest. It returns zero if both are empty.
func (a *arrivals) copyNext(buffer []byte) int {
	var events [1]unix.EpollEvent
	for {
		found, err := unix.EpollWait(a.poll, events[:], 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if found <= 0 {
			return 0
		}
		n := int(events[0].Fd)
		size, _ := unix.Read(a.pipes[n], buffer) // The pipe does not block.
		if size == len(buffer) {
			// It may hold more, of which no further edge would tell. This fails only for a pipe that is not watched.
			_ = a.watch(unix.EPOLL_CTL_MOD, n)
		}
		if size > 0 {
			_, _ = a.to[n].Write(buffer[:size]) // The reading goes on, so that the command is not blocked.
			return size
		}
	}
}
