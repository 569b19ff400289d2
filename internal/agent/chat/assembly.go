package chat

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

// chunk is a piece of a streamed chat completion, or a whole reply.
type chunk struct {
	Model, Object string
	Error         json.RawMessage
	Choices       []struct {
		Delta, Message delta
		Finish         string `json:"finish_reason"`
		Error          json.RawMessage
	}
	Usage struct {
		Input     int64        `json:"prompt_tokens"`
		Output    int64        `json:"completion_tokens"`
		Total     int64        `json:"total_tokens"`
		Details   cacheDetails `json:"prompt_tokens_details"`
		CacheHits int64        `json:"prompt_cache_hit_tokens"`
		statedCost
	}
}

type delta struct {
	Content content
	Refusal string
	Calls   []callDelta     `json:"tool_calls"`
	Extra   json.RawMessage `json:"extra_content"`

	ReasoningContent *string           `json:"reasoning_content"`
	ReasoningText    string            `json:"reasoning"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details"`
}

type callDelta struct {
	Index    int
	ID       string
	Function struct {
		Name      string
		Arguments json.RawMessage
	}
	Extra json.RawMessage `json:"extra_content"`
}

// content is a string, or a list of parts of which only the text counts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		*c = content(textOf(data))
	}
	var text strings.Builder
	for _, part := range parts {
		if part.Type == "text" {
			text.WriteString(part.Text)
		}
	}
	*c += content(text.String())
	return nil
}

// assembly is a chat completion so far.
type assembly struct {
	tally

	reasoningStated                       bool
	extra                                 json.RawMessage
	text, reasoningContent, reasoningText strings.Builder
	details                               []*detail
	calls                                 []*partialCall
}

type partialCall struct {
	Call
	index     int
	arguments strings.Builder
}

func (a *assembly) add(data []byte) error {
	var c chunk
	if err := decode(data, &c); err != nil {
		return err
	}
	if present(c.Error) || c.Object == "error" {
		return readError(data)
	}
	a.result.Model = cmp.Or(c.Model, a.result.Model)
	if u := c.Usage; u.Input > 0 || u.Output > 0 {
		// Gemini counts reasoning only in the total.
		a.result.Usage = &Usage{
			Input: max(u.Input, 0), Cached: max(u.Details.Read, u.CacheHits, 0), CacheWrite: max(u.Details.Write, 0),
			Output: max(u.Output, u.Total-u.Input, 0), Cost: u.dollars(),
		}
	}
	if len(c.Choices) == 0 {
		return nil
	}
	choice, before := &c.Choices[0], a.size
	a.started, a.ended = true, a.ended || choice.Finish != ""
	a.merge(choice.Delta)
	if a.size == 0 {
		a.merge(choice.Message)
	}
	switch choice.Finish {
	case "length", "model_context_window_exceeded":
		a.result.Finish = CutOff
	case "content_filter":
		a.result.Finish = Filtered
	}
	switch {
	case present(choice.Error):
		return readError(choice.Error)
	case choice.Finish == "error":
		return faultf(Refused, "the model's reply ended with an error")
	case choice.Finish == "insufficient_system_resource":
		// DeepSeek ends a reply so when it is overloaded.
		return &Error{Status: http.StatusServiceUnavailable, Message: "the server had no resources to finish the reply"}
	}
	return a.grew(before, len(a.calls))
}

func (a *assembly) merge(d delta) {
	a.write(&a.text, string(d.Content)+d.Refusal)
	if d.ReasoningContent != nil {
		a.reasoningStated = true
		a.write(&a.reasoningContent, *d.ReasoningContent)
	}
	if present(d.Extra) {
		a.extra = d.Extra
	}
	a.write(&a.reasoningText, d.ReasoningText)
	for _, piece := range d.ReasoningDetails {
		a.mergeDetail(piece)
	}
	for _, piece := range d.Calls {
		call := a.callFor(piece)
		call.ID, call.Name = cmp.Or(call.ID, piece.ID), cmp.Or(call.Name, piece.Function.Name)
		if present(piece.Extra) && call.extra == nil {
			call.extra = piece.Extra
		}
		a.size += len(piece.Function.Name) + len(piece.Extra)
		a.write(&call.arguments, textOf(piece.Function.Arguments))
	}
}

// callFor finds the call that a piece continues, or starts one. The index is not
// enough: some servers leave it out, or number every call zero.
func (a *assembly) callFor(piece callDelta) *partialCall {
	for i := len(a.calls) - 1; i >= 0; i-- {
		call := a.calls[i]
		if call.index != piece.Index {
			continue
		}
		if piece.Function.Name == "" || call.Name == "" {
			return call
		}
		// Others repeat the name with every piece.
		sameID := piece.ID == "" || piece.ID == call.ID
		another := present(piece.Function.Arguments) && textOf(piece.Function.Arguments) != "" && call.whole()
		if sameID && piece.Function.Name == call.Name && !another {
			return call
		}
		break
	}
	a.calls = append(a.calls, &partialCall{index: piece.Index})
	return a.calls[len(a.calls)-1]
}

func (c *partialCall) whole() bool {
	arguments := strings.TrimSpace(c.arguments.String())
	return strings.HasSuffix(arguments, "}") && json.Valid([]byte(arguments))
}

// detail is one of OpenRouter's reasoning_details. Its text comes in pieces, and
// its signature holds only for the whole.
type detail struct {
	fields map[string]json.RawMessage
	text   strings.Builder
}

// detailText names, for each type that comes in pieces, the field that does.
var detailText = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

func (d *detail) textField() string { return detailText[textOf(d.fields["type"])] }

func (a *assembly) mergeDetail(data json.RawMessage) {
	piece := &detail{}
	if json.Unmarshal(data, &piece.fields) != nil || piece.fields == nil {
		return
	}
	field, whole := piece.textField(), piece
	if n := len(a.details); n > 0 && field != "" && a.details[n-1].textField() == field &&
		textOf(a.details[n-1].fields["index"]) == textOf(piece.fields["index"]) {
		whole = a.details[n-1]
	} else {
		a.details = append(a.details, piece)
		a.size += len(data)
	}
	for name, value := range piece.fields {
		if name == field {
			a.write(&whole.text, textOf(value))
		} else if textOf(whole.fields[name]) == "" && textOf(value) != "" {
			whole.fields[name] = value
			a.size += len(name) + len(value)
		}
	}
}

func (a *assembly) completion() Completion {
	m := Message{
		Role: Assistant, Content: a.text.String(), extra: a.extra, Reasoning: Reasoning{
			Content: a.reasoningContent.String(), Text: a.reasoningText.String(), stated: a.reasoningStated,
		},
	}
	for _, d := range a.details {
		if field := d.textField(); field != "" {
			d.fields[field], _ = json.Marshal(d.text.String())
		}
		whole, _ := json.Marshal(d.fields) // It was read from JSON.
		m.Reasoning.Details = append(m.Reasoning.Details, whole)
	}
	for _, call := range a.calls {
		call.Arguments = call.arguments.String()
		if call.Name != "" || call.Arguments != "" {
			m.Calls = append(m.Calls, call.Call)
		}
	}
	a.result.Message = m
	return a.result
}
