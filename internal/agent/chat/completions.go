package chat

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// completionsAPI is OpenAI's chat completions, as the many servers that speak it want it.
type completionsAPI struct {
	refusesOptions, refusesReasoning, refusesCacheMarks bool
	// wantsReasoning is set for a server that has missed reasoning_content.
	wantsReasoning bool
}

func (*completionsAPI) path() string { return "chat/completions" }

func (*completionsAPI) newReader(progress func()) reader {
	return &assembly{tally: tally{progress: progress}}
}

var missedReasoning = lazy.Regexp(`(?i)reasoning_content.{0,60}(passed back|is missing)|missing .?reasoning_content`)

func (api *completionsAPI) adapt(refusal string) {
	switch {
	case strings.Contains(refusal, "stream_options") || strings.Contains(refusal, "include_usage"):
		api.refusesOptions = true
	case strings.Contains(refusal, "cache_control"):
		api.refusesCacheMarks = true
	case missedReasoning().MatchString(refusal):
		api.wantsReasoning = true
	case strings.Contains(refusal, "reasoning"):
		api.refusesReasoning = true
	}
}

type sentMessage struct {
	Role Role `json:"role"`
	// Content is text or a list of blocks, and never null, which several local servers refuse.
	Content          any               `json:"content"`
	Calls            []sentCall        `json:"tool_calls,omitempty"`
	CallID           string            `json:"tool_call_id,omitempty"`
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	ReasoningText    string            `json:"reasoning,omitempty"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
	Extra            json.RawMessage   `json:"extra_content,omitempty"`
}

type sentCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

type sentTool struct {
	Type     string `json:"type"`
	Function Tool   `json:"function"`
}

// encode sets no temperature and no limit on output: reasoning models refuse the
// first, and servers disagree on the name of the second.
func (api *completionsAPI) encode(q question) any {
	request := struct {
		Model    string          `json:"model"`
		Messages []sentMessage   `json:"messages"`
		Tools    []sentTool      `json:"tools,omitempty"`
		Stream   bool            `json:"stream"`
		Options  json.RawMessage `json:"stream_options,omitempty"`
	}{Model: q.model, Stream: q.stream}
	if q.stream && !api.refusesOptions {
		request.Options = json.RawMessage(`{"include_usage":true}`)
	}
	for _, tool := range q.tools {
		request.Tools = append(request.Tools, sentTool{"function", tool})
	}
	// DeepSeek wants the field in every turn of the model's, even where it is empty.
	always := api.wantsReasoning || slices.ContainsFunc(q.history, func(m Message) bool { return m.Reasoning.stated })
	for _, m := range q.history {
		request.Messages = append(request.Messages, api.encodeMessage(m, always))
	}
	// Other models are cached unasked. This is how OpenRouter and gateways like it name Claude.
	if strings.Contains(q.model, "anthropic/") && !api.refusesCacheMarks {
		for _, i := range cachePoints(q.history) {
			request.Messages[i].Content = []object{cached(textBlock(q.history[i].Content))}
		}
	}
	return request
}

func (api *completionsAPI) encodeMessage(m Message, alwaysReasoning bool) sentMessage {
	sent := sentMessage{Role: m.Role, Content: m.Content, CallID: m.CallID, Extra: m.extra}
	if m.Role == Assistant && !api.refusesReasoning {
		sent.ReasoningText = m.Reasoning.Text
		sent.ReasoningDetails = m.Reasoning.Details
		if alwaysReasoning || m.Reasoning.Content != "" {
			sent.ReasoningContent = &m.Reasoning.Content
		}
	}
	for _, call := range m.Calls {
		one := sentCall{ID: call.ID, Type: "function", Extra: call.extra}
		one.Function.Name, one.Function.Arguments = call.Name, call.Arguments
		sent.Calls = append(sent.Calls, one)
	}
	return sent
}
