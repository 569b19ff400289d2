package adapter

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func init() { register("codex", codex{}) }

// codex is OpenAI's Codex CLI.
type codex struct{}

func (codex) traits() Traits {
	overrides := launch.Options{"-s": "read-only", "--sandbox": "read-only"}
	for _, flag := range codexPowers {
		overrides[flag] = ""
	}
	return Traits{
		BareNames:  true,
		Skills:     SkillsByBridge,
		Resumes:    true,
		forgets:    codexForgets,
		LocalFiles: []string{".codex/config.toml", ".codex/rules", "AGENTS.override.md", "AGENTS.md"},
		dialect: launch.Dialect{
			Settings:  []string{"-c", "--config"},
			Overrides: overrides,
			Grants:    launch.Options{"sandbox_mode": "read-only", "--add-dir": ""},
		},
		modelFlags:     []string{"-m", "--model"},
		places:         codexPlaces,
		loginVariables: codexLoginVariables,
	}
}

// codexPowers choose its sandbox, besides --sandbox.
var codexPowers = []string{"--dangerously-bypass-approvals-and-sandbox", "--yolo", "--full-auto", "--approve-for-me"}

var codexSettings = []string{
	`approval_policy="never"`,
	"check_for_update_on_startup=false",
	// The sandbox puts folders such as .git into each place that it may write, and
	// keeps track of them in TMPDIR. Launches that shared /tmp would race on those.
	"sandbox_workspace_write.exclude_slash_tmp=true",
}

func (c codex) start(r Request) (*Session, error) {
	args := newCommandLine(r.Command)
	args.supplySubcommand("exec", "e")
	args.supply("--json")
	args.supply("--skip-git-repo-check")
	if r.Conversation == nil {
		args.supply("--ephemeral")
	}
	args.supplyModel(r.Model, c.traits().modelFlags)

	frozen, moved := r.codexSandbox(&args)
	for _, setting := range codexSettings {
		key, _, _ := strings.Cut(setting, "=")
		if _, given := codexSetting(args, key); !given {
			args.add("-c", setting)
		}
	}
	if r.AlsoWrite != "" {
		args.add("--add-dir", r.AlsoWrite)
	}
	args.add(r.codexSkills()...)
	access, err := r.codexAccess(&args)
	if err != nil {
		return nil, err
	}

	var stdin []byte
	if r.ReadOnly {
		stdin = r.codexDistrust(&args)
	}

	t := &codexTranscript{request: r, retries: retries{abort: r.Abort}}
	t.count.tell = r.Used
	billing, env, err := r.codexBilling(access, &args, &t.count)
	if err != nil {
		return nil, err
	}
	keeper, err := r.codexConversation(&args, t)
	if err != nil {
		return nil, err
	}
	if t.thread != "" {
		stdin = nil // It has had the project's instructions.
	}
	t.billing = billing
	t.tellsOfCalls = env != nil
	stdout := &lines{limit: maxEvent, line: t.read, overlong: t.skip}
	warnings := &codexWarnings{}
	stderr := &lines{limit: maxWarning, line: warnings.read, overlong: func([]byte) {}}
	conclude := func(exit Exit) Outcome {
		stdout.flush()
		stderr.flush()
		t.count.setStreamed(t.usage)
		return Outcome{
			Answer:       t.answer.text.String(),
			Usage:        t.count.total(),
			Strict:       true,
			Reservations: warnings.reservations(r),
			Kept:         keeper.kept(t.replied),
			Trouble:      t.trouble(exit),
		}
	}
	return &Session{
		Args: args, Env: env, Access: access, Billing: billing, Frozen: frozen, Adjustments: moved,
		InHome: keeper.inHome, Stdin: stdin, Stdout: stdout, Stderr: stderr, Conclude: conclude,
	}, nil
}

// codexEvent is one line of `exec --json`.
type codexEvent struct {
	Type, Message string
	Error         struct{ Message string }
	Item          struct {
		ID, Type, Text, Message, Command, Server, Tool, Query string
		Output                                                string `json:"aggregated_output"`
		Exit                                                  int    `json:"exit_code"`
		Changes                                               []struct{ Path, Kind string }
		// Of a call about sub-agents.
		Prompt string
		Agents map[string]struct{ Status string } `json:"agents_states"`
	}
	Thread string `json:"thread_id"`
	Usage  codexTokens
}

type codexTokens struct {
	Input   int64 `json:"input_tokens"`
	Cached  int64 `json:"cached_input_tokens"`
	Written int64 `json:"cache_write_input_tokens"`
	Output  int64 `json:"output_tokens"`
}

// since returns what was used after an earlier total.
func (t codexTokens) since(earlier codexTokens) *heddlev1.Usage {
	return &heddlev1.Usage{
		InputTokens: max(t.Input-earlier.Input, 0), OutputTokens: max(t.Output-earlier.Output, 0),
		CachedTokens: max(t.Cached-earlier.Cached, 0), CacheWriteTokens: max(t.Written-earlier.Written, 0),
	}
}

var (
	codexStatus    = lazy.Regexp(`status:? (\d{3})\b`)
	codexCompleted = lazy.Regexp(`^{"type":"item.completed","item":{"id":"(\w+)"`)
)

func codexError(message string) providerError {
	e := providerError{message: message}
	if match := codexStatus().FindStringSubmatch(message); match != nil {
		e.status, _ = strconv.Atoi(match[1])
	}
	return e
}

// codexTranscript is what the event stream has said so far.
type codexTranscript struct {
	request Request
	retries retries
	billing Billing
	count   tally
	// tellsOfCalls says that the stream's count, which names no model, is only a last resort.
	tellsOfCalls bool

	// thread is the conversation's id, and earlier what its other launches have used, which the stream counts too.
	thread  string
	earlier codexTokens

	spoke, replied, completed bool
	// afterCall says that the model has acted since it last said something.
	afterCall bool
	// running are the commands and sub-agents that have not been seen to end. They end with the tool.
	running jobs
	failure *providerError
	answer  answerBuffer
	usage   *heddlev1.Usage
}

func (t *codexTranscript) read(line []byte) {
	e, ok := parse[codexEvent](line)
	if !ok {
		return
	}
	t.spoke = true
	switch e.Type {
	case "thread.started":
		t.thread = e.Thread
	case "error": // By itself, only a retry.
		t.retries.failed(codexError(e.Message))
	case "item.started", "item.completed":
		t.retries.over()
		t.follow(&e)
		t.replied = t.replied || e.Item.Type != "error"
		switch e.Item.Type {
		case "agent_message":
			t.answer.replace(e.Item.Text)
			t.afterCall = false
		case "command_execution", "file_change", "mcp_tool_call":
			t.afterCall = t.afterCall || e.Type == "item.started"
		}
	case "turn.failed":
		t.retries.over()
		t.failure = new(codexError(e.Error.Message))
	case "turn.completed":
		t.retries.over()
		t.completed = true
		t.usage = usage.Sum(t.usage, priced(e.Usage.since(t.earlier), t.billing.PriceOf(t.billing.Model), 0))
		if !t.tellsOfCalls {
			t.count.setStreamed(t.usage)
		}
	}
}

// codexAtWork are its words for a sub-agent that has not ended.
var codexAtWork = []string{"pending_init", "running"}

func (t *codexTranscript) follow(e *codexEvent) {
	item := &e.Item
	if item.Type == "command_execution" && e.Type == "item.started" {
		t.running.start(item.ID, named("the command", item.Command))
	} else {
		t.running.end(item.ID)
	}
	for id, agent := range item.Agents {
		if slices.Contains(codexAtWork, agent.Status) && item.Tool != "close_agent" {
			t.running.start(id, named("the sub-agent", item.Prompt))
		} else {
			t.running.end(id)
		}
	}
}

// skip drops an event that is too long to read, which matters only if it was the answer or a command's end.
func (t *codexTranscript) skip(piece []byte) {
	if bytes.Contains(piece, []byte(`"type":"agent_message"`)) {
		t.answer, t.afterCall = answerBuffer{overflowed: true}, false
	} else if match := codexCompleted().FindSubmatch(piece); match != nil {
		t.running.end(string(match[1]))
	}
}

func (t *codexTranscript) trouble(exit Exit) Trouble {
	advice := remedies{
		tool: "codex", login: "codex login",
		model: "check the model's name, and the provider in the runner's config for codex",
	}
	if trouble, stopped := t.retries.conclude(advice, exit); stopped {
		return trouble
	}
	switch {
	case t.failure != nil && strings.Contains(t.failure.message, "max_output_tokens"):
		return cutOff
	case t.failure != nil:
		return advice.explain(*t.failure)
	case !t.spoke && exit.Code != 0:
		return earlyExit("codex", t.request, exit)
	case exit.Code != 0:
		return badExit("codex", exit)
	case !t.completed:
		return failedf("codex ended in the middle of its turn; check that `codex exec` works on this runner")
	case t.afterCall:
		return failedf("codex ended just after a tool call, without an answer")
	case len(t.running) > 0:
		return cutShort("codex", t.running.names())
	}
	return t.answer.trouble()
}

func (codex) render(w io.Writer) io.WriteCloser {
	return newRenderer(w, func(line []byte) (string, bool) {
		e, ok := parse[codexEvent](line)
		switch e.Type {
		case "thread.started", "turn.started", "turn.completed", "item.started", "item.updated":
			return "", ok
		case "error":
			return "[" + e.Message + "]", ok
		case "turn.failed":
			return "error: " + e.Error.Message, ok
		case "item.completed":
			return e.describeItem()
		}
		return "", false
	})
}

func (e *codexEvent) describeItem() (text string, known bool) {
	switch item := &e.Item; item.Type {
	case "agent_message", "reasoning":
		return item.Text, true
	case "error":
		return "[" + item.Message + "]", true
	case "command_execution":
		return callLine("shell", item.Command) + indentEnd(item.Output) + exitLine(item.Exit), true
	case "file_change":
		for _, change := range item.Changes {
			text += callLine(change.Kind, change.Path)
		}
		return text, true
	case "mcp_tool_call", "web_search":
		return callLine(cmp.Or(item.Tool, item.Type), cmp.Or(item.Query, item.Server)), true
	}
	return "", false
}

// codexEndpoint needs a server that speaks OpenAI's Responses API too.
func (r Request) codexEndpoint() []string {
	return []string{
		"-c", "model_provider=" + quoted(producerProvider),
		"-c", fmt.Sprintf(`model_providers.%s={name=%s,base_url=%s,env_key=%s,wire_api="responses"}`,
			producerProvider, quoted(producerProvider), quoted(r.Producer.GetBaseUrl()), quoted(keyVariable)),
	}
}

// codexSkills name no folder, because its sandbox lets everything be read.
func (r Request) codexSkills() []string {
	program, args, ok := r.skillBridge()
	if !ok {
		return nil
	}
	const server = "mcp_servers." + skillserver.Name
	// A call that needed approval would be cancelled.
	return []string{
		"-c", server + ".command=" + program,
		"-c", server + ".args=[" + args + "]",
		"-c", server + `.default_tools_approval_mode="approve"`,
	}
}
