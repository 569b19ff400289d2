package adapter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file reads what Claude Code prints.

// claudeEvent is one line of `--output-format stream-json`.
type claudeEvent struct {
	Type, Subtype string
	Message       struct {
		ID, Model string
		Content   []claudeBlock
		Usage     claudeTokens
	}
	// Parent is set for a subagent's message.
	Parent string `json:"parent_tool_use_id"`
	// Error is a word such as "rate_limit".
	Error string

	// Of system events.
	Content     string
	ErrorStatus int     `json:"error_status"`
	RetryDelay  float64 `json:"retry_delay_ms"`
	// Of those about a sub-agent or a background command.
	Description, Status, Summary string
	Task                         string `json:"task_id"`
	TaskType                     string `json:"task_type"`
	ParentTask                   string `json:"parent_task_id"`
	// Filtered marks the message with which the tool asks again after the provider's filter stopped a reply.
	Filtered bool `json:"refusal_retry"`
	// Of a subscription's rate_limit_event.
	Limit struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`

	// Of the result.
	Result     string
	Errors     []string
	IsError    bool    `json:"is_error"`
	APIStatus  int     `json:"api_error_status"`
	StopReason string  `json:"stop_reason"`
	Cost       float64 `json:"total_cost_usd"`
	Usage      claudeTokens
	ModelUsage map[string]claudeModelUsage
	Denials    []claudeDenial `json:"permission_denials"`
}

type claudeBlock struct {
	Type, Text, ID, Name string
	Input                claudeInput
	Call                 string `json:"tool_use_id"`
	Content              json.RawMessage
	IsError              bool `json:"is_error"`
}

type claudeInput struct {
	Command, Pattern, URL string
	FilePath              string `json:"file_path"`
}

func (i claudeInput) subject() string { return cmp.Or(i.Command, i.Pattern, i.FilePath, i.URL) }

type claudeDenial struct {
	Input claudeInput `json:"tool_input"`
	Tool  string      `json:"tool_name"`
	Call  string      `json:"tool_use_id"`
}

type claudeTokens struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

type claudeModelUsage struct {
	InputTokens, OutputTokens, CacheReadInputTokens, CacheCreationInputTokens int64
	CostBasis                                                                 string
}

func (t claudeTokens) usage() *heddlev1.Usage {
	return &heddlev1.Usage{
		InputTokens: t.Input + t.CacheRead + t.CacheWrite, OutputTokens: t.Output,
		CachedTokens: t.CacheRead, CacheWriteTokens: t.CacheWrite,
	}
}

func (e *claudeEvent) retried() providerError {
	failure := providerError{status: e.ErrorStatus, message: strings.ReplaceAll(e.Error, "_", " ")}
	if e.ErrorStatus == 0 && e.Error == "unknown" {
		failure.message = "the connection failed"
	}
	if delay := time.Duration(e.RetryDelay * float64(time.Millisecond)); delay > quotaPatience {
		failure.retryAfter = delay // A shorter one is the tool's own backoff.
	}
	return failure
}

// claudeTranscript is what the event stream has said so far.
type claudeTranscript struct {
	request Request
	retries retries
	tasks   *claudeTasks
	count   tally
	// tellsOfCalls says that the stream's count, which lacks most of the output, is only a last resort.
	tellsOfCalls bool
	// denials are those of every turn. A background task that ends starts another, with a result of its own.
	denials  []claudeDenial
	filtered bool

	spoke    bool
	model    string
	lastCall string
	// message is the latest reply, which comes as one event for each of its blocks.
	message   string
	streamed  *heddlev1.Usage
	errorWord string
	resetsAt  time.Time
	result    *claudeEvent
	answer    answerBuffer
}

func (t *claudeTranscript) read(line []byte) {
	e, ok := parse[claudeEvent](line)
	if !ok {
		return
	}
	t.spoke = true
	t.tasks.read(&e)
	t.filtered = t.filtered || e.Filtered
	switch {
	case e.Type == "system" && e.Subtype == "api_retry":
		failure := e.retried()
		// The tool tells only the status, which is the relay's if the call went no further.
		if why := t.request.Keys.Failure(); why != "" && failure.status == http.StatusBadGateway {
			failure = providerError{message: why}
		}
		t.retries.failed(failure)
	case e.Type == "rate_limit_event" && e.Limit.Status == "rejected":
		t.resetsAt = time.Unix(e.Limit.ResetsAt, 0)
	case e.Type == "assistant":
		t.retries.over()
		t.readReply(&e)
	case e.Type == "result":
		t.retries.over()
		t.denials = append(t.denials, e.Denials...)
		t.result = &e
		if !e.IsError {
			t.answer.replace(e.Result)
		}
		t.count.setStreamed(t.usage())
	}
}

func (t *claudeTranscript) readReply(e *claudeEvent) {
	if e.Message.Model == "<synthetic>" { // The tool's own words about an error.
		t.errorWord = e.Error
		return
	}
	if e.Parent == "" {
		t.model = cmp.Or(e.Message.Model, t.model)
		for _, block := range e.Message.Content {
			t.lastCall = cmp.Or(block.ID, t.lastCall)
		}
	}
	if e.Message.ID != t.message {
		reply := priced(e.Message.Usage.usage(), price.Find("", e.Message.Model).Price, 0)
		reply.Estimated = true
		t.message = e.Message.ID
		t.streamed = usage.Sum(t.streamed, reply)
		if !t.tellsOfCalls {
			t.count.setStreamed(t.streamed)
		}
	}
}

// skip drops an event that is too long to read, which matters only if it was the result.
func (t *claudeTranscript) skip(piece []byte) {
	if bytes.Contains(piece, []byte(`"type":"result"`)) {
		t.result, t.answer = &claudeEvent{}, answerBuffer{overflowed: true}
	}
}

// usage prefers the result's, since only that has a price and all of the output.
func (t *claudeTranscript) usage() *heddlev1.Usage {
	if t.result == nil {
		return t.streamed
	}
	total, priced := t.result.Usage.usage(), t.result.Cost > 0
	var all claudeTokens // With the subagents'.
	for _, m := range t.result.ModelUsage {
		all = claudeTokens{all.Input + m.InputTokens, all.Output + m.OutputTokens,
			all.CacheRead + m.CacheReadInputTokens, all.CacheWrite + m.CacheCreationInputTokens}
		priced = priced && m.CostBasis != "unknown"
	}
	if usage.Tokens(all.usage()) > usage.Tokens(total) {
		total = all.usage()
	}
	if usage.Tokens(total) == 0 {
		return t.streamed
	}
	if priced {
		total.CostUsd = new(t.result.Cost)
	}
	return usage.Sum(total, nil) // This mends a negative count.
}

func (t *claudeTranscript) trouble(exit Exit) Trouble {
	advice := remedies{
		tool: "claude", login: "claude auth login",
		model: "check the model's name, and that the runner's account may use it",
	}
	if trouble, stopped := t.retries.conclude(advice, exit); stopped {
		return trouble
	}
	result := t.result
	switch {
	case !t.spoke && exit.Code != 0:
		return earlyExit("claude", t.request, exit)
	case result == nil && exit.Code != 0:
		return badExit("claude", exit)
	case result == nil:
		return failedf("claude ended without a result; check that `claude -p` works on this runner")
	case result.StopReason == "max_tokens" || result.IsError && t.errorWord == "max_output_tokens":
		return cutOff
	case result.IsError: // The subtype says "success" all the same.
		message := cmp.Or(result.Result, strings.Join(result.Errors, "; "), result.Subtype)
		return advice.explain(providerError{
			status: result.APIStatus, message: message, retryAfter: max(0, time.Until(t.resetsAt)),
		})
	case exit.Code != 0:
		return badExit("claude", exit)
	case result.StopReason == "tool_use":
		return failedf("claude ended just after a tool call, without an answer")
	case len(t.tasks.cut) > 0:
		return cutShort("claude", t.tasks.cut)
	}
	// A refusal that the model worked around is only a reservation.
	last := slices.IndexFunc(t.denials, func(d claudeDenial) bool { return d.Call == t.lastCall })
	if last >= 0 && !t.request.ReadOnly {
		return failedf("claude stopped when it was refused permission to use %q; allow that in its settings",
			t.denials[last].Tool)
	}
	return t.answer.trouble()
}

func (t *claudeTranscript) reservations() []*heddlev1.Reservation {
	var refused []string
	for _, denial := range t.denials {
		subject := strings.TrimPrefix(denial.Input.subject(), t.request.inside(t.request.Dir)+"/")
		refused = append(refused, named(denial.Tool, subject))
	}
	all := append(refusals("claude", refused), t.tasks.reservations()...)
	if t.filtered {
		all = append(all, &heddlev1.Reservation{
			Concern:    "the provider's content filter stopped a reply to claude, and the agent went on without it",
			Suggestion: "check that no part of the task was left out",
		})
	}
	return all
}

func (claude) render(w io.Writer) io.WriteCloser {
	commands := map[string]bool{} // The shell calls that have yet to return.
	return newRenderer(w, func(line []byte) (string, bool) {
		e, ok := parse[claudeEvent](line)
		switch {
		case !ok:
			return "", false
		case e.Type == "system" && e.Subtype == "api_retry":
			return "[retrying: " + e.retried().String() + "]", true
		case e.Type == "system":
			return e.Content, true
		case e.Type == "assistant" || e.Type == "user":
			var text string
			for _, block := range e.Message.Content {
				text += block.describe(e.Type == "assistant", commands)
			}
			return text, true
		}
		// The result repeats the last message.
		return "", e.Type == "result" || e.Type == "rate_limit_event"
	})
}

func (b claudeBlock) describe(byModel bool, commands map[string]bool) string {
	switch {
	case b.Type == "text" && byModel:
		return b.Text + "\n"
	case b.Type == "tool_use":
		if b.Input.Command != "" {
			commands[b.ID] = true
		}
		return callLine(b.Name, b.Input.subject())
	case b.Type == "tool_result":
		var output string
		_ = json.Unmarshal(b.Content, &output) // A list of blocks, such as an image, is not shown.
		ofCommand := commands[b.Call]
		delete(commands, b.Call)
		if b.IsError {
			return indentEnd("failed: " + output)
		} else if ofCommand {
			return indentEnd(output)
		}
	}
	return ""
}
