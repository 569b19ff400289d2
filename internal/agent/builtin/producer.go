// Package builtin owns the built-in agent: the loop between a model and its
// tools, the conversation and its limits, and the process that runs it for a task.
package builtin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/agent/builtin/internal/toolbox"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxSteps is how many turns the model gets for one question.
	MaxSteps = 200
	// warnSteps before the limit, the model is told to finish.
	warnSteps = 5
	// maxWasted turns in a row that are empty, or hold only malformed calls, end the work.
	maxWasted = 5
)

// Config describes an agent.
type Config struct {
	Endpoint chat.Endpoint
	// Dir is the folder to work in.
	Dir string
	// ReadOnly takes away write, edit and shell.
	ReadOnly bool
	// AlsoRead are files or folders outside Dir that may be read. They need not exist yet.
	AlsoRead []string
	// AlsoWrite, if set, is a folder outside Dir that may be read and written.
	AlsoWrite string
	// Visible, if set, says which of the files in Dir read, list and search can see.
	Visible func(rel string) bool `json:"-"`
	// NoTools makes it a plain conversation.
	NoTools bool
	// Identity is added to the system prompt.
	Identity string
	// ContextTokens is the model's window. Zero is DefaultContextTokens.
	ContextTokens int
	// Served is what a local server has said of its window.
	Served chat.Window
	// Price is used where the endpoint reports no cost. It may be nil.
	Price *heddlev1.Price
	// Env is the shell's whole environment, less any variable that holds the key.
	Env []string
	// Secrets are masked in every tool result before the model sees it. The key is always one.
	Secrets []string
	// SkillSocket, if set, is a Unix socket that serves the skill tools over MCP.
	SkillSocket string
	// AllowPrivateFetch lets fetch reach addresses that are not public, and use a proxy.
	AllowPrivateFetch bool
	// Transcript, if set, is the file in which the conversation is kept. One that is there is gone on with.
	Transcript string
	// Events, if set, gets each Event as a line of JSON.
	Events io.Writer `json:"-"`
}

// For returns the part of a Config that a producer of the roster decides.
func For(p *heddlev1.Producer, key string) Config {
	return Config{
		Endpoint:      chat.EndpointOf(p, key),
		ContextTokens: price.WindowOf(p), Price: price.Of(p),
	}
}

// Reply is what came of one question.
type Reply struct {
	Answer string
	// Model is who the endpoint says has answered, or empty.
	Model string
	// Usage is that of this question alone, and nil if the endpoint reported none.
	Usage *heddlev1.Usage
}

// Agent is one conversation. It is not safe for concurrent use.
type Agent struct {
	config  Config
	secrets mask.Secrets
	client  *chat.Client
	clock   clock
	jitter  func(time.Duration) time.Duration
	box     *toolbox.Box
	skills  io.Closer

	tools   []toolbox.Tool
	offer   []chat.Tool
	history history
	// paid says that the model has had a turn in this process.
	paid bool
	// gap is the note with which the model has ended the current question.
	gap string
	// awaited is set if the agent was stopped while it waited for its endpoint.
	awaited *chat.Error
}

// New returns an agent that has opened nothing yet. Close it after use.
func New(c Config) *Agent {
	key := strings.TrimSpace(c.Endpoint.Key)
	a := &Agent{
		config: c, secrets: mask.New(append(slices.Clone(c.Secrets), key)...), client: chat.NewClient(c.Endpoint),
		clock: systemClock{}, jitter: spread,
		history: history{window: c.window()},
	}
	holdsKey := func(variable string) bool { return len(key) >= mask.MinLength && strings.Contains(variable, key) }
	a.box = toolbox.New(toolbox.Config{
		Dir: c.Dir, ReadOnly: c.ReadOnly, AlsoRead: c.AlsoRead, AlsoWrite: c.AlsoWrite, Visible: c.Visible,
		Env: slices.DeleteFunc(slices.Clone(c.Env), holdsKey), Secrets: a.secrets, Room: a.history.room,
		AllowPrivateFetch: c.AllowPrivateFetch,
	})
	return a
}

// Close ends what the agent's commands left running, and its use of the skill library.
func (a *Agent) Close() {
	a.box.Close()
	if a.skills != nil {
		a.skills.Close()
	}
}

// Ask works on text until the model answers or reports a gap. The agent keeps
// the conversation, so it can be asked again.
//
// If the endpoint failed, the error is a *chat.Error. With any error the Reply
// still says what was used, and the conversation is as if text had not been asked.
func (a *Agent) Ask(ctx context.Context, text string) (Reply, error) {
	if len(a.history.entries) == 0 {
		a.begin(ctx)
		preface, err := a.load()
		if err != nil {
			return Reply{}, err
		}
		text = preface + text
	}
	a.gap = ""
	question := a.history.add(chat.Message{Role: chat.User, Content: text})
	var reply Reply
	err := a.work(ctx, &reply)
	a.save()
	if err != nil {
		a.history.takeBack(question)
	}
	return reply, err
}

func (a *Agent) begin(ctx context.Context) {
	if !a.config.NoTools {
		a.tools = slices.Concat(a.box.Tools(), a.skillTools(ctx), []toolbox.Tool{a.gapTool()})
	}
	for _, tool := range a.tools {
		offered := chat.Tool{Name: tool.Name, Description: tool.Description, Parameters: tool.Schema()}
		a.offer = append(a.offer, offered)
		a.history.fixed += len(offered.Name) + len(offered.Description) + len(offered.Parameters)
	}
	a.history.add(chat.Message{Role: chat.System, Content: systemPrompt(a.config)})
}

func (a *Agent) work(ctx context.Context, reply *Reply) error {
	wasted, reminded := 0, false
	for left := MaxSteps - 1; left >= 0; left-- {
		turn, err := a.complete(ctx, reply)
		if err != nil {
			return err
		}
		said := withoutThinking(turn.Message.Content)
		if said != "" {
			a.emit(Event{Type: Said, Text: said})
		}
		var fault error
		switch calls := len(turn.Message.Calls) > 0; {
		case turn.Finish == chat.Filtered:
			return errFiltered
		case calls:
			fault = a.act(ctx, turn, left)
		case turn.Finish == chat.CutOff:
			reply.Answer = said
			return errCutOff
		case said == "":
			fault = errEmpty
			a.emit(Event{Type: Notice, Text: "the model's reply was empty; asking again"})
			// Strict servers want the roles to alternate, and no message to be empty.
			a.history.add(chat.Message{Role: chat.Assistant, Content: "(nothing)"})
			a.history.add(chat.Message{
				Role: chat.User, Content: "Your reply was empty. Go on with the task, or give your final answer.",
			})
		default:
			a.history.add(turn.Message)
			running := a.running()
			if running == "" {
				reply.Answer = said
				return nil
			}
			if reminded {
				reply.Answer = said
				return fmt.Errorf(
					"the model answered while work was still running in the background, which was cut off: %s", running)
			}
			reminded = true
			a.emit(Event{Type: Notice, Text: "a command is still running; asking the model to wait for it or stop it"})
			a.history.add(chat.Message{Role: chat.User,
				Content: "This is still running, and would be cut off: " + running +
					". Wait for it, or stop it with `kill -- -GROUP`. Then give your whole final answer again."})
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.save()
		if a.gap != "" {
			a.emit(Event{Type: Said, Text: a.gap})
			a.history.add(chat.Message{Role: chat.Assistant, Content: a.gap})
			reply.Answer = paragraphs(said, a.gap)
			return nil
		}
		wasted++
		if fault == nil {
			wasted = 0
		} else if wasted == maxWasted {
			return fmt.Errorf("the model got nowhere in %d turns in a row (the last: %w); "+
				"choose a model that can use tools", maxWasted, fault)
		}
	}
	return fmt.Errorf("the model had not finished at the limit of %d steps; split the task", MaxSteps)
}

// running names what the model's commands have left running.
func (a *Agent) running() string {
	var names []string
	for _, job := range a.box.Running() {
		command := toolbox.Cut(a.secrets.Hide(job.Command), maxSubject)
		names = append(names, fmt.Sprintf("`%s` (process group %d)", command, job.Group))
	}
	return strings.Join(names, ", ")
}

// withoutThinking drops the reasoning that some local servers leave in the text.
func withoutThinking(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "<think>") {
		_, text, _ = strings.Cut(text, "</think>")
	}
	return strings.TrimSpace(text)
}

// account adds a request's usage to the reply.
func (a *Agent) account(turn chat.Completion, reply *Reply) {
	reply.Model = cmp.Or(turn.Model, reply.Model)
	u := turn.Usage
	if u == nil {
		return
	}
	step := &heddlev1.Usage{
		InputTokens: u.Input, CachedTokens: u.Cached, CacheWriteTokens: u.CacheWrite, OutputTokens: u.Output,
		CostUsd: u.Cost,
	}
	// A gateway says zero when the bill goes to the user's own account elsewhere.
	if a.config.Price != nil && step.GetCostUsd() == 0 {
		step.CostUsd = price.Cost(a.config.Price, step)
	}
	reply.Usage = usage.Sum(reply.Usage, step)
	a.emit(Event{Type: Used, Usage: step, Model: turn.Model})
}
