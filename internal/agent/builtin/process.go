package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/taskmark"
)

// A process is the producer if it has this one Argument and Variable is set.
const (
	Argument = "(producer)"
	Variable = "HEDDLE_BUILTIN_PRODUCER"
)

// Job is the JSON that the process reads from stdin, which keeps the key out of
// its arguments and its environment. Config.Env is replaced by the process's own.
type Job struct {
	Config Config
	Prompt string
}

// Init turns this process into the producer if it was started as one, and then
// never returns. Call it first in main, and in TestMain.
func Init() {
	if _, marked := os.LookupEnv(Variable); marked && len(os.Args) == 2 && os.Args[1] == Argument {
		os.Exit(serve())
	}
}

func serve() (status int) {
	taskmark.Shield()
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		fmt.Fprintln(os.Stderr, "the built-in producer is started by a runner, with a job on stdin:", err)
		return 2
	}
	os.Stdin.Close() // A command could otherwise open it again through /proc.
	os.Unsetenv(Variable)
	job.Config.Env, job.Config.Events = os.Environ(), os.Stdout
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	agent := New(job.Config)
	defer agent.Close()
	reply, err := agent.Ask(ctx, job.Prompt)
	result := Event{Type: Ended, Text: reply.Answer, Model: reply.Model}
	if err != nil {
		status, result.Problem = 1, err.Error()
		result.Endpoint, _ = errors.AsType[*chat.Error](err)
		if ctx.Err() != nil {
			result.Problem, result.Awaited = "the built-in producer was stopped", agent.awaited
		}
	}
	agent.emit(result)
	return status
}
