package agent

import (
	"cmp"
	"errors"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// Tool is the program that a task's agent runs as.
type Tool struct {
	// Name is empty for the built-in producer.
	Name string
	// Launch is the task's launch command, if it has one.
	Launch    []string
	Installed *inventory.Inventory
}

func (t Tool) builtin() bool { return t.Name == "" }

func (t Tool) title() string { return cmp.Or(t.Name, "the producer") }

// Adapter returns the name by which the tool's adapter is found.
func (t Tool) Adapter() string {
	if agent := t.ACP(); agent != nil {
		return agent.Adapter()
	}
	return cmp.Or(t.Name, adapter.Builtin)
}

// Offered reports whether this host has the tool.
func (t Tool) Offered() bool {
	_, offered := t.Installed.Program(t.Name)
	return offered || t.builtin()
}

// LoginVariables names the variables among env that are for the tool's own launch alone.
func (t Tool) LoginVariables(env []string) []string { return adapter.LoginVariables(t.Adapter(), env) }

// starter returns the words of the launch command that start the tool, such as `npx -y opencode`.
func (t Tool) starter() []string {
	if len(t.Launch) == 0 {
		return []string{t.Name}
	}
	last := 0
	if slices.Contains(adapter.Known(), t.Name) {
		last = max(0, slices.IndexFunc(t.Launch, func(word string) bool { return path.Base(word) == t.Name }))
	}
	return t.Launch[:last+1]
}

// ownWords returns the rest of the launch command.
func (t Tool) ownWords() []string {
	if len(t.Launch) == 0 {
		return nil
	}
	return t.Launch[len(t.starter()):]
}

// command returns the command that gives args to the tool. The tool's own name
// stands for the runner's program of that name.
func (t Tool) command(paths launch.Paths, args []string) (_ launch.Command, err error) {
	if t.builtin() {
		paths.Program, err = supervise.OwnProgram()
		return launch.Command{Paths: paths, Role: launch.AsAgent, Args: append([]string{paths.Program}, args...)}, err
	}
	starter := t.starter()
	program := starter[0]
	// A launch command is one profile's, and must not withdraw the tool from everyone.
	kind := fault.Agent
	if program == t.Name {
		installed, _ := t.Installed.Program(program)
		program = cmp.Or(installed, program)
		kind = fault.Tool
	} else if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(paths.Dir, program)
	}
	if paths.Program, err = exec.LookPath(cmp.Or(t.Installed.Locate(program), program)); err != nil {
		return launch.Command{}, fault.New(kind, "%s does not start on this runner: %v", t.Name, err)
	}
	args = slices.Concat([]string{paths.Inside(paths.Program)}, starter[1:], args)
	command := launch.Command{Paths: paths, Role: launch.AsAgent, Args: args}
	if t.ACP() != nil {
		return underClient(command)
	}
	return command, nil
}

// cannotStart puts a program that would not execute down to the host's tool.
func (t Tool) cannotStart(err error) error {
	if f, ok := errors.AsType[*fault.Fault](err); ok && f.Unstartable {
		return fault.New(fault.Tool, "%s does not start on this runner: %s", t.title(), f.Message)
	}
	return err
}
