// Package acp owns the client's side of the Agent Client Protocol. The client is a copy of this
// program inside the task's sandbox. It starts the agent, takes it through one turn, and prints
// the steps as events. So the runner itself never speaks to an agent.
//
// The client offers no files and no terminal: an agent uses its own, in the same sandbox.
package acp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/heddle-run/heddle/internal/base/taskmark"
)

// A process is the client if Argument is its first and Variable is set. The agent's command line follows.
const (
	Argument = "(acp)"
	Variable = "HEDDLE_ACP_CLIENT"
)

const (
	// leavePatience is how long an agent may take to leave once its stdin is closed.
	leavePatience = 2 * time.Second
	// drainPatience is how long the output of one that has left is read, which its children may hold open.
	drainPatience = time.Second
	// termPatience is how long a client whose turn was cancelled waits for TERM.
	termPatience = 10 * time.Second
)

// Job is the JSON that the client reads from stdin.
type Job struct {
	Dir    string
	Prompt string
	// Env is added to the client's own for the agent.
	Env []string
	// Model, if set, must be chosen among those that the agent offers.
	Model    string
	ReadOnly bool
	// SkillBridge is the command line of the MCP server that has the attempt's skills, or nil.
	SkillBridge []string
	// CancelPipe is a named pipe, in which any byte cancels the turn.
	CancelPipe string
}

// Init turns this process into the client if it was started as one, and then never returns.
// Call it first in main, and in TestMain.
func Init() {
	if _, marked := os.LookupEnv(Variable); marked && len(os.Args) > 2 && os.Args[1] == Argument {
		os.Exit(serve(os.Args[2:]))
	}
}

func serve(args []string) (status int) {
	taskmark.Shield()
	os.Unsetenv(Variable)
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		fmt.Fprintln(os.Stderr, "the ACP client is started by a runner, with a job on stdin:", err)
		return 2
	}
	cancelled, err := watchPipe(job.CancelPipe)
	if err != nil {
		fmt.Fprintln(os.Stderr, "the ACP client could not be cancelled:", err)
		return 2
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	steps := newSteps(os.Stdout)
	agent, err := startAgent(args, job.Env)
	if err != nil {
		steps.end(Event{Fault: NoStart, Text: err.Error()})
		return 0
	}
	steps.end(newClient(job, agent, steps).work(terminated, cancelled))
	if cancelled.Err() != nil {
		// To leave now would pass for an end of the agent's own.
		select {
		case <-terminated.Done():
		case <-time.After(termPatience):
		}
	}
	agent.dismiss()
	return 0
}

// watchPipe returns a context that ends when the pipe has a byte. The agent never finds the pipe.
func watchPipe(path string) (context.Context, error) {
	pipe, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { // It ends with the process.
		defer cancel()
		_, _ = pipe.Read(make([]byte, 1)) // An error means that the runner is gone.
	}()
	return ctx, os.Remove(path)
}

// process is the agent's.
type process struct {
	stdin  io.WriteCloser
	stdout io.Reader
	// gone is closed once state is set.
	gone  chan struct{}
	state *os.ProcessState
}

func startAgent(args, env []string) (*process, error) {
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = theirs
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{stdin: stdin, stdout: stdout, gone: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The state says it all.
		p.state = cmd.ProcessState
		close(p.gone)
		_ = stdout.SetReadDeadline(time.Now().Add(drainPatience)) // Every pipe takes one.
	}()
	return p, nil
}

// dismiss lets the agent leave by itself, and says how it did. The supervisor ends one that stays.
func (p *process) dismiss() string {
	p.stdin.Close()
	select {
	case <-p.gone:
		return "it ended with " + p.state.String()
	case <-time.After(leavePatience):
		return "it closed its output"
	}
}
