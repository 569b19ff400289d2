package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// guard leads the process group in which a mirror's git runs, with its helpers. It kills them
// all once its input ends, as that does when the runner dies. Until then it has the mirror's
// lock too, so a lock of git's that the next user finds is a stale one.
type guard struct {
	cmd     *exec.Cmd
	input   *os.File
	unwatch func() bool
}

// startGuard returns a guard that also acts when ctx ends.
func startGuard(ctx context.Context, lock *os.File) (*guard, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer read.Close()
	cmd := &exec.Cmd{
		Path:        "/bin/sh",
		Args:        []string{"sh", "-c", "trap '' HUP INT TERM TTIN TTOU; read -r _; kill -KILL 0"},
		Env:         []string{},
		Stdin:       read,
		ExtraFiles:  []*os.File{lock},
		SysProcAttr: &unix.SysProcAttr{Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		write.Close()
		return nil, fmt.Errorf("start a shell to watch over git: %w", err)
	}
	return &guard{cmd: cmd, input: write, unwatch: context.AfterFunc(ctx, func() { write.Close() })}, nil
}

func (g *guard) group() int { return g.cmd.Process.Pid }

// stop returns once the group is gone.
func (g *guard) stop() {
	g.unwatch()
	_ = unix.Kill(-g.group(), unix.SIGKILL) // The id is the guard's until it has been waited for.
	g.input.Close()
	_ = g.cmd.Wait()
	// The runner is a subreaper, and so has inherited the helpers of a git that was killed.
	for {
		if _, err := unix.Wait4(-g.group(), nil, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
