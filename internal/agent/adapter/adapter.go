// Package adapter owns what Heddle knows about agent command-line tools: how each
// is launched, and how its output is judged and shown. It starts no process.
//
// Every tool gets its prompt on stdin, which is then closed. A tool's adapter is
// the file of its name, which registers it. opencode and kilo differ only in data,
// and share the files that start with family.
package adapter

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/login"
	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxAnswer is the size of the longest answer. A longer one fails its attempt.
const MaxAnswer = manifest.MaxAnswerBytes

// adapter is one kind of tool.
type adapter interface {
	traits() Traits
	// start gets the Request's Command with the model filled in.
	start(Request) (*Session, error)
	render(io.Writer) io.WriteCloser
}

var known = map[string]adapter{}

func register(tool string, a adapter) { known[tool] = a }

// Known returns the names of the tools that have an adapter of their own, sorted.
func Known() []string { return slices.Sorted(maps.Keys(known)) }

func adapterFor(tool string) adapter {
	switch tool {
	case Builtin:
		return builtinTool{}
	case acpDirect, acpRelayed:
		return acpTool{relayed: tool == acpRelayed}
	}
	if a, ok := known[tool]; ok {
		return a
	}
	return generic{name: tool}
}

// Dialects describes the options of each Known tool, for preflight.
func Dialects() launch.Dialects {
	dialects := launch.Dialects{}
	for tool, a := range known {
		dialects[tool] = a.traits().dialect
	}
	return dialects
}

// Traits are all that the rest of Heddle knows about a tool.
type Traits struct {
	// BareNames says that it takes names such as "sonnet" itself.
	BareNames bool
	// Gateway says that it can be pointed at an OpenAI-compatible gateway.
	Gateway bool
	// NeedsEndpoint says that it has no model but a producer's or the gateway's.
	NeedsEndpoint bool
	// GeminiAPI says that it is to speak Google's own API to a producer there.
	GeminiAPI bool
	// Listing are the arguments with which it prints its models, one a line.
	Listing []string
	// Skills is how skills reach its agent.
	Skills SkillRoute
	// InstallDir is where its own installer puts it, below the user's home, if anywhere.
	InstallDir string
	// LocalFiles are the patterns, relative to the workspace, of the files from which it takes
	// rules and instructions. People often have git ignore them, and they must hold all the same.
	LocalFiles []string
	// Resumes says that it takes a Request's Conversation, unless it Forgets.
	Resumes bool

	forgets    func(Request) string
	dialect    launch.Dialect
	modelFlags []string
	// producerPrefix goes before the name of a producer's model.
	producerPrefix string
	// ownEndpoint says that the adapter itself tells it of a producer, and explains its faults.
	ownEndpoint bool
	// prepareListing is set if there is a Listing.
	prepareListing func(Request) (Listing, error)
	// places and loginVariables are set for each Known tool.
	places         func(getenv func(string) string) toolPlaces
	loginVariables func(Request) []string
}

// TraitsOf describes the named tool.
func TraitsOf(tool string) Traits { return adapterFor(tool).traits() }

// ModelIn returns the model that the words of a launch command fix, if any.
func (t Traits) ModelIn(command []string) string {
	if model, _ := commandLine(command).value(t.modelFlags...); !strings.Contains(model, launch.ModelWord) {
		return model
	}
	return ""
}

// Request is one use of a tool.
type Request struct {
	// Dir is the absolute path of the folder to work in. A task may have written anything there.
	Dir string
	// Shown is the path at which the tool finds Dir, if that is another. On the host, it is the
	// submitter's own project, if it is anything.
	Shown string
	// Level is how Heddle's sandbox confines the tool.
	Level heddlev1.SandboxLevel
	// Disposable says that Dir is a checkout of this launch's alone, and not the user's own folder.
	Disposable bool
	// TempDir is a folder that is deleted afterwards.
	TempDir string
	Title   string
	// Command has the words of the role's launch command, after the program.
	Command []string
	// ACP is set for such a tool. It gets ACPArgs, in place of its own and Command.
	ACP     *ACPAgent
	ACPArgs []string
	// Model is empty for the tool's own default.
	Model string
	// GatewayURL is set if Model is PROVIDER/ID, and that provider is to be reached there.
	GatewayURL string
	// Producer is set if Model is that one's. Its base URL is a relay's, and Key is the stand-in
	// for its key, if it needs one.
	Producer *heddlev1.Producer
	Key      string
	// Provider names the well-known one that the producer is at, or is empty.
	Provider string
	// Served is what the built-in producer's server has said of its window.
	Served chat.Window
	// Keys may be nil.
	Keys     Keyring
	Prompt   string
	ReadOnly bool
	// MustNotWrite says that it is a gate, or of a role that may not write.
	MustNotWrite bool
	// AlsoRead are the files and folders outside Dir that the prompt points to, as the tool finds them.
	AlsoRead []string
	// AlsoWrite, if set, is a folder outside Dir in which the prompt asks for a file.
	AlsoWrite string
	// SkillSocket is where the attempt's skills are served over MCP, or empty.
	SkillSocket string
	// Secrets and AllowPrivateFetch are for the built-in producer. It shows its
	// model none of the former.
	Secrets           []string
	AllowPrivateFetch bool
	// Env is what the tool would get without its adapter, as NAME=VALUE. The last
	// entry for a name counts.
	Env []string
	// Conversation is nil if none is to be kept. Prompt is its next message.
	Conversation *Conversation
	// Abort is called, from any goroutine, when the tool should be killed.
	// Conclude then says why.
	Abort func()
	// Used, if set, is told the tool's own count so far, from any goroutine. It must not block.
	Used func(*heddlev1.Usage)
	// Relayed reports whether a relay has been asked for a model's answer.
	Relayed func() bool

	// listing says that the tool is only to list its models.
	listing bool
}

// inside returns the path by which the tool knows one of the runner's.
func (r Request) inside(path string) string {
	if rest, below := strings.CutPrefix(path+"/", r.Dir+"/"); below && r.Shown != "" {
		return filepath.Join(r.Shown, rest)
	}
	return path
}

// complete fills in what a caller may leave out.
func (r Request) complete() Request {
	if r.Used == nil {
		r.Used = func(*heddlev1.Usage) {}
	}
	if r.Keys == nil {
		r.Keys = noKeys{}
	}
	return r
}

func (r Request) power() launch.Power {
	switch {
	case r.MustNotWrite:
		return launch.MustNotWrite
	case r.ReadOnly:
		return launch.NeedNotWrite
	}
	return launch.MayWrite
}

// isSet reports whether the launch has a variable, even an empty one.
func (r Request) isSet(name string) bool { return slices.Contains(environ.Names(r.Env), name) }

// unset returns those of the variables that the user has not set.
func (r Request) unset(variables ...string) []string {
	return slices.DeleteFunc(slices.Clone(variables), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return r.isSet(name)
	})
}

// Session says how to launch a tool, and follows it.
type Session struct {
	// Args follow the program's name.
	Args []string
	// Env overrides the Request's.
	Env     []string
	Access  Access
	Billing Billing
	// Import, if set, are the arguments of a launch that must succeed first, with all else the same.
	Import []string
	// InHome, if set, must be called just before the tool starts, and what it returns once its processes are gone.
	InHome func(login.Home) (after func(), _ error)
	// Frozen says that only Heddle's sandbox can keep the tool from writing to Dir, and must.
	Frozen bool
	// Stdin, if not nil, is given to the tool in place of the prompt.
	Stdin []byte
	// Adjustments say where Args depart from the Request's Command.
	Adjustments []*heddlev1.Adjustment
	// Stdout and Stderr must be given the tool's output. They never fail.
	Stdout, Stderr io.Writer
	// AskToStop, if set, is called before the tool gets TERM. Its channel is closed once the tool has stopped working.
	AskToStop func() <-chan struct{}
	// Conclude removes the tool's litter from the folder and judges its work.
	// Call it once, when the tool's processes are gone, however they ended.
	Conclude func(Exit) Outcome
}

// Exit is how a tool's process ended.
type Exit struct {
	// Code is negative if it did not exit by itself.
	Code int
	// Stderr is the end of what it wrote there.
	Stderr string
}

// Outcome is what a tool achieved.
type Outcome struct {
	// Answer may be partial when there is a Problem.
	Answer string
	// Usage is nil if the tool reported none.
	Usage *heddlev1.Usage
	// Model is the one that the tool says has answered, or empty.
	Model string
	// Strict says that the tool runs the model that it is given, or none.
	Strict bool
	// Reservations tell of what the tool stopped or refused, where the agent went on without it.
	// They are not masked or shortened.
	Reservations []*heddlev1.Reservation
	Kept         Kept
	Trouble
}

// Trouble is why a tool's work failed. Its zero value is none.
type Trouble struct {
	// Problem is not masked or shortened.
	Problem string
	Kind    heddlev1.FailureKind
	// RetryAfter is how long the provider asked to wait, if that is known.
	RetryAfter time.Duration
	// KeyRefused says that the producer will not take this runner's key, or that its account is unpaid.
	KeyRefused bool
	// Retrying says that the tool was stopped while it retried after Problem, which
	// so explains its silence.
	Retrying bool
	// Awaiting says that it was stopped while it waited for its model. That is the
	// model's fault only if silence was the reason.
	Awaiting bool

	// call is the failed call to a model that lies behind it, if any does.
	call *providerError
	// elsewhere says that the built-in producer's request would have failed whatever it held.
	elsewhere bool
}

func (t *Trouble) Error() string { return t.Problem }

func troublef(kind heddlev1.FailureKind, format string, args ...any) Trouble {
	return Trouble{Problem: fmt.Sprintf(format, args...), Kind: kind}
}

// failedf is a trouble that is neither the host's, the quota's nor the model name's.
func failedf(format string, args ...any) Trouble {
	return troublef(heddlev1.FailureKind_FAILURE_KIND_AGENT, format, args...)
}

// Start prepares one launch of the named tool, just before it happens. Its error
// is a *Trouble.
func Start(tool string, r Request) (*Session, error) {
	traits := TraitsOf(tool)
	if r.Producer != nil {
		r.Model = traits.producerPrefix + r.Model
	}
	// A plan may have come from a client that knows less about this tool, or checks nothing.
	if err := Dialects().Check(tool, append([]string{tool}, r.Command...), r.power()); err != nil {
		return nil, new(failedf("launch_command %v", err))
	}
	var err error
	r.Command, err = withModel(r.Command, r.Model)
	if err != nil {
		return nil, err
	}
	session, err := adapterFor(tool).start(r.complete())
	if err != nil {
		return nil, err
	}
	session.Env = slices.Concat(session.Access.env, session.Env)
	session.Env = append(session.Env, "TMPDIR="+r.TempDir) // Some tools leak a library there at each launch.
	if r.Model != "" {
		session.Env = append(session.Env, "HEDDLE_MODEL="+r.Model)
	}
	if conclude := session.Conclude; r.Producer != nil && !traits.ownEndpoint {
		session.Env = append(session.Env, r.endpointEnv()...)
		session.Conclude = func(exit Exit) Outcome {
			out := conclude(exit)
			out.Trouble = r.blameProducer(out.Trouble)
			return out
		}
	}
	if r.ReadOnly {
		session.Env = append(session.Env, "HEDDLE_READ_ONLY=1")
	}
	return session, nil
}

// Listing says how to launch a tool that is to list its models.
type Listing struct {
	// Env overrides the Request's.
	Env    []string
	Access Access
	// Tidy is to be called once the tool has ended.
	Tidy func()
}

// PrepareListing is Start for a tool whose Traits have a Listing.
func PrepareListing(tool string, r Request) (Listing, error) {
	r.listing = true
	return TraitsOf(tool).prepareListing(r.complete())
}

// Render returns a writer that turns the tool's stdout into readable steps on
// w. Whatever it does not understand passes through unchanged, and making text
// safe for a terminal is left to w. Close flushes, and does not close w.
func Render(tool string, w io.Writer) io.WriteCloser { return adapterFor(tool).render(w) }

// RenderLog is Render for any output of any task. Only an agent's own streams change.
func RenderLog(task *heddlev1.Task, kind heddlev1.OutputKind, w io.Writer) io.WriteCloser {
	_, hasPlugin := known[task.GetTool()].(family)
	switch {
	case task.GetKind() == heddlev1.TaskKind_TASK_KIND_COMMAND:
		return passThrough{w}
	case kind == heddlev1.OutputKind_OUTPUT_KIND_STDOUT:
		return Render(cmp.Or(task.GetTool(), Builtin), w)
	case kind == heddlev1.OutputKind_OUTPUT_KIND_STDERR && hasPlugin:
		return newPluginFilter(w)
	}
	return passThrough{w}
}
