package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// Both stay below an agent's default idle timeout, since a command prints no event while it runs.
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 14 * time.Minute

	// maxPipe is the most that a pipe can hold.
	maxPipe = 1 << 20
)

// shellPath prefers bash, which is what models write.
func shellPath() string {
	if path, err := exec.LookPath("/bin/bash"); err == nil {
		return path
	}
	return "/bin/sh"
}

func (b *Box) shellTool() Tool {
	return Tool{
		Name: "shell", Aliases: []string{"bash", "sh", "run", "exec", "run_command", "exec_command", "run_shell_command"},
		Description: "Run a " + filepath.Base(shellPath()) +
			" command in the working folder, with no terminal and no input. Each call starts afresh, " +
			"but what it leaves running in the background stays for later calls. Wait for that, or stop it, " +
			"before you answer.",
		Params: []Param{
			{Name: "command", Required: true, Aliases: []string{"cmd", "script"}},
			{
				Name: "timeout", Type: Integer,
				Description: fmt.Sprintf("In seconds: %.0f by default, at most %.0f.",
					defaultTimeout.Seconds(), maxTimeout.Seconds()),
			},
		},
		Run: func(ctx context.Context, a Args) (string, error) {
			return b.shell(ctx, a.Text["command"], timeoutOf(a.Int["timeout"]))
		},
	}
}

func timeoutOf(n int) time.Duration {
	switch {
	case n == 0:
		return defaultTimeout
	case n >= 5000: // Other harnesses count in milliseconds.
		return min(time.Duration(n)*time.Millisecond, maxTimeout)
	}
	return min(time.Duration(n)*time.Second, maxTimeout)
}

func (b *Box) shell(ctx context.Context, command string, timeout time.Duration) (string, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pipe, end, err := os.Pipe()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(limited, shellPath(), "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.config.Dir, end, end
	cmd.Env = append([]string{}, b.config.Env...) // Nil would inherit this process's.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Start()
	end.Close()
	if err != nil {
		pipe.Close()
		return "", fmt.Errorf("the command did not start: %w", err)
	}

	output := &ends{half: b.config.Room() / 2}
	masked := b.config.Secrets.Writer(output)
	copied := copyAside(masked, pipe)
	err = cmd.Wait()
	// A child in the background may hold the pipe, so its end cannot be awaited.
	_ = pipe.SetReadDeadline(time.Now())
	<-copied
	_ = pipe.SetReadDeadline(time.Time{})
	if drain(masked, pipe) {
		pipe.Close()
	} else {
		b.background = append(b.background, background{cmd.Process.Pid, pipe, copyAside(io.Discard, pipe)})
	}
	masked.Close()
	if limited.Err() == nil {
		b.jobs = append(b.jobs, Job{Group: cmd.Process.Pid, Command: command})
	}
	b.Running() // It forgets a group that has ended, before its id can be someone else's.

	text := output.String()
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil && limited.Err() != nil:
		return fmt.Sprintf("%s[stopped at its timeout of %s]", text, timeout), nil
	case err != nil:
		return fmt.Sprintf("%s[%v]", text, err), nil
	case text == "":
		return "[no output; exit status 0]", nil
	}
	return text, nil
}

func copyAside(to io.Writer, from *os.File) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(to, from) // It is ended by making it fail.
	}()
	return done
}

// drain copies what the pipe holds without waiting, and reports whether all its writers are gone.
func drain(to io.Writer, pipe *os.File) (ended bool) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return false
	}
	buffer := make([]byte, 32<<10)
	_ = raw.Read(func(fd uintptr) bool {
		for total := 0; total <= maxPipe; {
			n, err := syscall.Read(int(fd), buffer)
			if errors.Is(err, syscall.EINTR) {
				continue
			}
			if n <= 0 {
				ended = err == nil
				break
			}
			_, _ = to.Write(buffer[:n])
			total += n
		}
		return true
	})
	return ended
}

// background is what a command left running. Its output is read and dropped, as
// a closed pipe would kill a server at its next line of log.
type background struct {
	group int
	pipe  *os.File
	done  <-chan struct{}
}

// Job is a command that has returned, and the process group of what it left running.
type Job struct {
	Group   int
	Command string
}

// Running returns the jobs that still have a process.
func (b *Box) Running() []Job {
	b.jobs = slices.DeleteFunc(b.jobs, func(job Job) bool { return syscall.Kill(-job.Group, 0) != nil })
	return slices.Clone(b.jobs)
}

// Close ends the commands that still hold their output open. Those that have let
// go of it are left to the supervisor.
func (b *Box) Close() {
	for _, job := range b.background {
		select {
		case <-job.done: // The group's id may be someone else's by now.
		default:
			_ = syscall.Kill(-job.group, syscall.SIGKILL)
		}
		job.pipe.Close()
		<-job.done
	}
	b.background = nil
}

// ends keeps the start and the end of what is written to it.
type ends struct {
	half, total int
	head, tail  []byte
}

func (e *ends) Write(p []byte) (int, error) {
	e.total += len(p)
	n := min(len(p), e.half-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if extra := len(e.tail) - e.half; extra > 0 {
		e.tail = e.tail[extra:]
	}
	return len(p), nil
}

func (e *ends) String() string {
	if omitted := e.total - len(e.head) - len(e.tail); omitted > 0 {
		return fmt.Sprintf("%s\n[%d bytes left out]\n%s", e.head, omitted, e.tail)
	}
	return string(e.head) + string(e.tail)
}
