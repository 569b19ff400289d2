package adapter

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle-run/heddle/internal/agent/acp"
	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/launch"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// These name the adapter for the Agent Client Protocol. Its tools have the names that a runner's
// operator gave them, and their program is Heddle's client, which starts the agent.
const (
	acpDirect  = "(acp)"
	acpRelayed = "(acp at a relay)"
)

// ACPAgent is a tool that speaks the protocol.
type ACPAgent struct {
	Name string
	acp.Command
}

var toolName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// NewACPAgent reads an operator's NAME=COMMAND.
func NewACPAgent(name, command string) (*ACPAgent, error) {
	if !toolName().MatchString(name) {
		return nil, errors.New("a tool's name has at most 63 letters, digits, dots, _ and -, and starts with a letter or digit")
	}
	if slices.Contains(Known(), name) {
		return nil, errors.New("that tool has an adapter of its own; choose another name, such as " + name + "-acp")
	}
	parsed, err := acp.ParseCommand(command)
	if err != nil {
		return nil, errors.New("the command " + err.Error())
	}
	return &ACPAgent{Name: name, Command: parsed}, nil
}

// Adapter returns the name by which its adapter is found.
func (a *ACPAgent) Adapter() string {
	if a.Has(acp.BaseURLWord) {
		return acpRelayed
	}
	return acpDirect
}

type acpTool struct {
	// relayed says that the agent calls the model that Heddle points it at, and has none of its own.
	relayed bool
}

func (t acpTool) traits() Traits {
	return Traits{
		BareNames:     !t.relayed,
		Gateway:       t.relayed,
		NeedsEndpoint: t.relayed,
		Skills:        SkillsByBridge,
		forgets:       func(Request) string { return "Heddle keeps no conversation of an ACP agent" },
	}
}

func (t acpTool) start(r Request) (*Session, error) {
	agent, confined := r.ACP, r.Level > heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
	whole := acp.Command{Env: agent.Env, Args: r.ACPArgs}
	model := r.Model
	if r.GatewayURL != "" {
		_, model, _ = strings.Cut(model, "/")
	}
	switch {
	case r.ReadOnly && !r.Disposable && !confined:
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_REFUSED, "without a sandbox, nothing keeps %s from "+
			"changing your own folder in a read-only task; use a snapshot workspace, or give the task `writes`", agent.Name))
	case r.Producer != nil && !t.relayed:
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL, "%s cannot call the producer %s; "+
			"put %s in its --acp command, or give the task one of its own models", agent.Name, r.Producer.GetName(),
			acp.BaseURLWord))
	case model == "" && whole.Has(launch.ModelWord):
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"the command of %s has %s, but no model was chosen; give the task a `model`", agent.Name, launch.ModelWord))
	}
	command := whole.Fill(model, cmp.Or(r.GatewayURL, r.Producer.GetBaseUrl()), cmp.Or(r.Key, "none"))
	job := acp.Job{
		Dir: r.inside(r.Dir), Prompt: r.Prompt, Env: command.Env, ReadOnly: r.ReadOnly,
		CancelPipe: filepath.Join(r.TempDir, "heddle-cancel"),
	}
	if !whole.Has(launch.ModelWord) && !slices.Contains(command.Args, model) {
		job.Model = model
	}
	if bridge, err := skillserver.BridgeCommand(r.SkillSocket); r.SkillSocket != "" && err == nil {
		job.SkillBridge = bridge
	}
	stdin, _ := json.Marshal(job) // It has only strings.
	pipe, err := makePipe(job.CancelPipe)
	if err != nil {
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_HOST, "make a pipe for %s: %v", agent.Name, err))
	}

	transcript := newACPTranscript(r, t.relayed)
	stdout := &lines{limit: maxEvent, line: transcript.read, overlong: transcript.skip}
	return &Session{
		Args:    command.Args,
		Env:     []string{acp.Variable + "=1"},
		Access:  t.access(r),
		Billing: t.billing(agent.Name),
		Frozen:  r.ReadOnly && confined,
		Stdin:   stdin,
		Stdout:  stdout,
		Stderr:  io.Discard,
		AskToStop: func() <-chan struct{} {
			_, _ = pipe.Write([]byte{0}) // TERM follows in any case.
			return transcript.ended
		},
		Conclude: func(exit Exit) Outcome {
			pipe.Close()
			stdout.flush()
			out := transcript.conclude(exit)
			out.Strict = t.relayed || job.Model != ""
			return out
		},
	}, nil
}

// makePipe opens a new named pipe at once, since a task may later put anything at its path.
func makePipe(path string) (*os.File, error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// access opens the addresses that the operator wrote. A Known tool gets its login here too.
func (acpTool) access(r Request) (access Access) {
	for _, word := range slices.Concat(r.ACP.Env, r.ACP.Args) {
		_, value, _ := strings.Cut(word, "=")
		access.reach(word, value)
	}
	if tool, isKnown := known[filepath.Base(r.ACP.Program)]; isKnown {
		access.Files = tool.traits().places(r.value).private
	}
	return access
}

// billing trusts no agent with a budget. Some tell of their usage only at the end, and none of every call.
func (t acpTool) billing(name string) Billing {
	if t.relayed {
		return Billing{}
	}
	return Billing{Direct: true, Uncounted: name + " calls its provider itself, and ACP does not tell of every call; " +
		"put " + acp.BaseURLWord + " in its --acp command so that it calls a producer"}
}

func (acpTool) render(w io.Writer) io.WriteCloser { return newACPRenderer(w) }
