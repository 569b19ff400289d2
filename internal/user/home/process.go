package home

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The hidden commands that background processes run. Each takes the home as
// its first argument.
const (
	ControllerCommand = "background-controller"
	RunnerCommand     = "background-runner"
)

const (
	// handedFD is the one file that a background process gets from its starter.
	handedFD = 3
	// maxLogBytes is the size at which a background log starts again. One
	// earlier log is kept.
	maxLogBytes = 1 << 20
)

// Launcher starts the background processes of one home.
type Launcher struct {
	Home Dir
	// Executable is the heddle program. By default it is looked up in PATH.
	Executable string
}

func (d Dir) logFile(command string) string { return d.path("logs", command+".log") }

// start runs a hidden command that outlives this process, its terminal and its
// working directory.
func (l Launcher) start(handed *os.File, command string, args ...string) error {
	program, err := exec.LookPath(cmp.Or(l.Executable, "heddle"))
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return fmt.Errorf("running on this machine takes the heddle program: %w; install it, or log in to a controller",
			err)
	}
	logFile := l.Home.logFile(command)
	if err := l.Home.Make(filepath.Dir(logFile)); err != nil {
		return err
	}
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := &exec.Cmd{
		Path: program, Args: append([]string{"heddle", command, string(l.Home)}, args...), Dir: "/",
		Stderr: log, ExtraFiles: []*os.File{handed}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// Only so that a long-lived caller collects no zombies.
	go func() { _ = cmd.Wait() }()
	return nil
}

// adopt is the first step of a background process. It returns the file that
// was handed to it, and closes those that leaked in from the user's shell,
// which would keep a pipeline open for as long as this process lives.
func adopt() *os.File {
	syscall.CloseOnExec(handedFD)
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > handedFD {
			// All that Go itself opens is closed on exec.
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				_ = unix.Close(fd)
			}
		}
	}
	return os.NewFile(handedFD, "starter")
}

// Log returns the writer for the log of the background process that runs command.
func (d Dir) Log(command string) io.Writer {
	return boundedLog{file: os.Stderr, path: d.logFile(command), limit: maxLogBytes}
}

// boundedLog empties its file in place, because other processes append to it
// too, and a crash is reported on the same descriptor.
type boundedLog struct {
	file  *os.File
	path  string
	limit int64
}

func (l boundedLog) Write(line []byte) (int, error) {
	if info, err := l.file.Stat(); err == nil && info.Size() > l.limit {
		if earlier, err := os.ReadFile(l.path); err == nil {
			// On a full disk, making room matters more than the old lines.
			_ = os.WriteFile(l.path+".1", earlier, 0o600)
		}
		if err := l.file.Truncate(0); err != nil {
			return 0, err
		}
	}
	return l.file.Write(line)
}
