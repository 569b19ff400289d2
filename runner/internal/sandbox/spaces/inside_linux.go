package spaces

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/fdconn"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"github.com/heddle-run/heddle/runner/internal/sandbox/limits"
	"github.com/heddle-run/heddle/runner/internal/sandbox/mounts"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// This file is the supervisor's side.

const argument = "(sandbox)"

// request has one of its fields set.
type request struct {
	Layout *mounts.Layout
	Socket *socketOrder
}

type socketOrder struct{ Domain, Type, Protocol int }

// reply answers a request, and first of all says whether the namespaces are ready.
type reply struct {
	Problem string
	Errno   unix.Errno
}

func replyFor(err error) (r reply) {
	if err != nil {
		r.Problem = err.Error()
		errors.As(err, &r.Errno)
	}
	return r
}

// Init turns this process into a slot's supervisor if it was started as one, and then never returns.
func Init() {
	if !supervise.StartedAs(argument) {
		return
	}
	conn, err := fdconn.New(os.NewFile(supervise.FirstOwnFD, "runner"))
	if err != nil {
		os.Exit(2)
	}
	limits.YieldMemory()
	err = settle()
	if conn.Send(replyFor(err)) != nil || err != nil {
		supervise.Serve(func(int, int, func()) error { return unix.EPERM })
	}
	go serve(conn)
	supervise.Serve(enter)
}

// settle makes the new namespaces usable.
func settle() error {
	if err := errors.Join(thread.GuardMemory(), taskmark.Apply()); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("mount in a user namespace: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount a new /proc: %w", err)
	}
	return network.Configure()
}

func serve(conn *fdconn.Conn) {
	for {
		var r request
		if conn.Receive(&r) != nil {
			return
		}
		var files []*os.File
		var err error
		if r.Layout != nil {
			err = thread.Spend(func() (err error) {
				files, err = build(*r.Layout)
				return err
			})
		} else {
			files, err = socket(*r.Socket)
		}
		if err != nil {
			closeAll(files)
			files = nil
		}
		_ = conn.Send(replyFor(err), files...) // The next Receive fails too.
		closeAll(files)
	}
}

func socket(order socketOrder) ([]*os.File, error) {
	fd, err := unix.Socket(order.Domain, order.Type|unix.SOCK_CLOEXEC, order.Protocol)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	return []*os.File{os.NewFile(uintptr(fd), "socket")}, nil
}

// build returns the files of a View, in the order of its fields.
func build(layout mounts.Layout) (files []*os.File, err error) {
	if err := mounts.Build(layout); err != nil {
		return nil, err
	}
	for _, path := range []string{"/proc/thread-self/ns/mnt", "/"} {
		file, err := os.Open(path)
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	for _, m := range layout.Mounts {
		if m.Kind != mounts.Overlay || len(files) == fdconn.MaxFiles {
			continue
		}
		fd, err := unix.Fspick(unix.AT_FDCWD, m.Target, unix.FSPICK_CLOEXEC)
		if err != nil {
			return files, os.NewSyscallError("fspick", err)
		}
		files = append(files, os.NewFile(uintptr(fd), m.Target))
	}
	return files, nil
}

// enter starts a command in the mount namespace view.
func enter(view, stdin int, start func()) error {
	return thread.Spend(func() error {
		if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWIPC); err != nil {
			return err
		}
		if err := unix.Setns(view, unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := errors.Join(reopenNull(stdin), thread.DropPowers()); err != nil {
			return err
		}
		start()
		return nil
	})
}

// reopenNull keeps root from changing the mode of the host's /dev/null through its stdin.
func reopenNull(stdin int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(stdin, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	return unix.Dup3(null, stdin, unix.O_CLOEXEC)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
