// Package supervise owns process trees: it runs a command and ends everything
// that the command started.
//
// Killing a process group is not enough, because agent tools start each shell
// command in a new session. So a command runs under a supervisor, a long-lived
// copy of this program that is a child subreaper and inherits every orphan.
// Only "no children" from wait proves that the tree is gone. The calling process
// is a second subreaper, for the case that the supervisor is killed.
//
// macOS has no subreapers. There the command's group and whatever can be traced
// to it are ended, and no result is ever Confirmed.
package supervise

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

const (
	// DefaultGrace is the time between TERM and KILL.
	DefaultGrace = 5 * time.Second
	// killPatience is how long KILL is repeated. What outlives it is stuck in
	// the kernel or belongs to another user.
	killPatience = 10 * time.Second
	// answerPatience is what a supervisor gets beyond those two.
	answerPatience = 2 * time.Second
)

// Command is one process tree to run.
type Command struct {
	// Path is the program's absolute path, and Args starts with its name.
	Path string
	Args []string
	Env  []string
	Dir  string
	// Stdin is delivered and then closed. Without it the command reads /dev/null.
	Stdin []byte
	// Stdout and Stderr are each written by one goroutine, and not after Run has
	// returned. Without Stderr both streams go to Stdout, in their true order.
	Stdout, Stderr io.Writer
	// Deadline, if set, is enforced even while the calling process is frozen.
	Deadline *Deadline
	// Hold, if set, is kept open until the tree is gone, so that a lock on it
	// outlives the calling process.
	Hold *os.File
	// Entry is for a supervisor that has a Confiner, which says what it is.
	Entry   *os.File
	Threads ThreadLimit
	// Background, if set, takes the command over, and Run returns once it has Started. It has no Deadline
	// and no Hold. Ended is told, from another goroutine, when it has failed or has no process left.
	Background *Background
	Ended      func(Result)
}

// ThreadLimit bounds a tree's processes and threads together. Its zero value does not.
type ThreadLimit struct {
	// Max is the number at which the tree is killed, and Rlimit its RLIMIT_NPROC.
	Max, Rlimit int
}

// Ending is why a command ended.
type Ending int

const (
	// Exited means that it ended by itself, with Result.Code.
	Exited Ending = iota + 1
	// Signaled means that Result.Signal, not sent by its supervisor, ended it.
	Signaled
	// Stopped means that the context ended.
	Stopped
	// Expired means that the Deadline passed.
	Expired
	// Abandoned means that its supervisor was killed or told to leave.
	Abandoned
	// Overgrown means that it reached its ThreadLimit.
	Overgrown
	// Started means that it goes on in its Background.
	Started
)

// Result is how a command ended.
type Result struct {
	Ending Ending
	Code   int
	Signal syscall.Signal
	// Confirmed says that no descendant is left.
	Confirmed bool
	// LeftRunning says that it ended by itself while some were still running.
	LeftRunning bool
}

// Supervisor runs one command at a time. Its process starts with the first
// command, and again if it has died. The program must call Init.
type Supervisor struct {
	// NoticeDir, if set, is a folder in which the supervisor leaves word for Await.
	NoticeDir string
	// Grace replaces DefaultGrace.
	Grace time.Duration
	// Kind, if set, replaces the plain one.
	Kind *Kind
	// Place, if set, is given the id of each new process before that gets a command.
	Place func(pid int) error

	process *process
}

// Run returns once the command and all its descendants are gone. When ctx ends
// they are sent TERM and, after the grace period, KILL; so is whatever outlives
// the command itself. An error means that nothing was started.
func (s *Supervisor) Run(ctx context.Context, c Command) (Result, error) {
	if c.Background != nil {
		return s.startBackground(c)
	}
	streams, err := openStreams(c)
	if err != nil {
		return Result{}, err
	}
	defer streams.finish()

	order := &startOrder{Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, Grace: s.grace(), Threads: c.Threads}
	left, moved := c.Deadline.watch()
	err = s.start(request{Start: order, Deadline: left}, streams.childFiles())
	streams.handedOver()
	if err != nil {
		return Result{}, err
	}

	stop := ctx.Done()
	var overdue <-chan time.Time
	for {
		// A failed send means that the supervisor died, which replies shows.
		select {
		case <-moved:
			left, moved = c.Deadline.watch()
			_ = s.process.send(request{Deadline: left})
		case <-stop:
			stop = nil
			overdue = time.After(s.grace() + killPatience + answerPatience)
			// The command may have suspended its supervisor.
			_ = s.process.cmd.Process.Signal(syscall.SIGCONT)
			_ = s.process.send(request{Stop: true})
		case <-overdue:
			_ = s.process.cmd.Process.Kill()
		case answer, alive := <-s.process.replies:
			switch {
			case !alive:
				return Result{Ending: Abandoned, Confirmed: s.retire()}, nil
			case answer.Unstarted != nil:
				return Result{}, answer.Unstarted
			case answer.Leaving:
				s.retire()
			}
			return answer.Result, nil
		}
	}
}

// Prepare starts the supervisor's process ahead of Run, so that it gets ready
// while the caller does something else.
func (s *Supervisor) Prepare() (err error) {
	if s.process != nil {
		return nil
	}
	s.process, err = spawn(cmp.Or(s.Kind, &plain), s.NoticeDir)
	if err == nil && s.Place != nil {
		if err = s.Place(s.process.cmd.Process.Pid); err != nil {
			s.retire()
		}
	}
	if err != nil {
		return fmt.Errorf("start a supervisor: %w", err)
	}
	return nil
}

// Close ends the supervisor's process. It must not be called during Run.
func (s *Supervisor) Close() {
	if s.process != nil {
		s.retire()
	}
}

func (s *Supervisor) grace() time.Duration { return cmp.Or(s.Grace, DefaultGrace) }

func (s *Supervisor) start(r request, files []*os.File) error {
	if s.process != nil {
		if s.process.send(r, files...) == nil {
			return nil
		}
		s.retire() // It died while idle.
	}
	if err := s.Prepare(); err != nil {
		return err
	}
	if err := s.process.send(r, files...); err != nil {
		s.retire()
		return fmt.Errorf("reach the new supervisor: %w; the program must call Init first in main", err)
	}
	return nil
}

// retire reports whether everything that the supervisor started is gone.
func (s *Supervisor) retire() bool {
	p := s.process
	s.process = nil
	return p.end(s.grace())
}
