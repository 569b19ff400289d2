package landlock

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// maxCalls bounds the threads that one command's waiting calls can take up.
const maxCalls = 512

// deputy carries out the calls that the filter takes from one command. It makes each call itself, on
// its own copy of the arguments, since the task could change them between a check and the kernel's look.
type deputy struct {
	listener, ruleset int
	// borrows is false where the deputy may not take a task's socket, as under Docker's own filter.
	borrows bool
}

// call is the kernel's struct seccomp_notif, and answer its seccomp_notif_resp.
type (
	call struct {
		id            uint64
		thread, flags uint32
		number        int32
		_             uint32
		_             uint64
		args          [6]uint64
	}
	answer struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
)

// errGoOn has the kernel make the call after all.
var errGoOn = errors.New("the call may go on")

// serve returns once the command's last process is gone.
func (d deputy) serve() {
	defer unix.Close(d.listener)
	defer unix.Close(d.ruleset)
	var working sync.WaitGroup
	defer working.Wait()
	room := make(chan struct{}, maxCalls)
	for {
		state := []unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(state, -1); err == unix.EINTR {
			continue
		} else if err != nil || state[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return
		}
		var c call
		if d.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c)) != nil {
			continue // The caller was interrupted.
		}
		room <- struct{}{}
		working.Go(func() {
			d.reply(c, thread.Spend(func() error { return d.carryOut(c) }))
			<-room
		})
	}
}

func (d deputy) ioctl(request uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.listener), request, uintptr(arg)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (d deputy) reply(c call, err error) {
	a := answer{id: c.id}
	if errors.Is(err, errGoOn) {
		a.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if err != nil {
		errno := unix.EACCES
		errors.As(err, &errno)
		a.errno = -int32(errno)
	}
	_ = d.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a)) // It fails if the caller has been killed.
}

// carryOut runs on a thread of its own, which it confines.
func (d deputy) carryOut(c call) error {
	if c.number == unix.SYS_CONNECT {
		return d.connect(c)
	}
	name, err := d.read(c, c.args[0], unix.PathMax)
	if err != nil {
		return err
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	file, err := c.locate(string(name))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := restrict(d.ruleset); err != nil {
		return err
	}
	opened, err := os.OpenFile(nameOf(file), os.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Truncate(int64(c.args[1]))
}

// read returns up to size bytes of the caller's memory.
func (d deputy) read(c call, address uint64, size int) ([]byte, error) {
	memory, err := os.Open(c.proc("mem"))
	if err != nil {
		return nil, unix.EACCES
	}
	defer memory.Close()
	data := make([]byte, size)
	n, _ := memory.ReadAt(data, int64(address))
	if n == 0 {
		return nil, unix.EFAULT
	}
	return data[:n], d.stillWaits(c)
}

// stillWaits rules out that the caller's number has passed to another process.
func (d deputy) stillWaits(c call) error {
	return d.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
}

func (c call) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", c.thread, name) }

// locate takes hold of the file that a path means to the caller.
func (c call) locate(path string) (*os.File, error) {
	if path == "" {
		return nil, unix.ENOENT
	}
	if !strings.HasPrefix(path, "/") {
		path = c.proc("cwd/" + path)
	}
	for own, meant := range map[string]string{"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"} {
		if rest, found := strings.CutPrefix(path, own); found {
			path = c.proc(meant + rest)
		}
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// nameOf returns a path that leads to an open file, whatever becomes of its own.
func nameOf(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// statusOf returns a number that the kernel tells of a process, or 0.
func statusOf(pid int, name string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	text, _, _ := strings.Cut(rest, "\n")
	number, _ := strconv.Atoi(text)
	return number
}
