package meter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// reading is what one answer has said so far, in any of the APIs, streamed or not.
type reading struct {
	// pending is the line that has not ended, or all of an answer that is one JSON value.
	pending []byte
	// whole says that it is such a value. That is known once it has begun.
	begun, whole bool

	events int
	model  string
	tokens tokens
	// said is how many bytes the model has given.
	said int
	// complete says that tokens has all of the output.
	complete, failed, ended bool
}

func (r *reading) write(p []byte) {
	if start := bytes.TrimSpace(p); !r.begun && len(start) > 0 {
		r.begun = true
		r.whole = start[0] == '{' || start[0] == '['
	}
	for line := range bytes.Lines(p) {
		if len(r.pending) < maxBody {
			r.pending = append(r.pending, line...)
		}
		if !r.whole && bytes.HasSuffix(line, []byte("\n")) {
			r.flush()
		}
	}
}

// flush reads what is pending.
func (r *reading) flush() {
	data, isEvent := bytes.CutPrefix(r.pending, []byte("data:"))
	data = bytes.TrimSpace(data)
	r.pending = r.pending[:0]
	var events []json.RawMessage
	switch {
	case !isEvent && !r.whole:
	case string(data) == "[DONE]":
		r.ended = true
	case json.Unmarshal(data, &events) == nil: // Gemini's stream, without alt=sse.
		for _, event := range events {
			r.read(event)
		}
	case json.Valid(data):
		r.read(data)
	case r.whole: // It was cut, but the model had done all its work by then.
		r.events++
		r.said += len(data)
	}
}

// envelope is an event, a whole answer, or the answer within an event.
type envelope struct {
	Type, Model, ModelVersion string
	Error                     any
	Usage, UsageMetadata      json.RawMessage
	Message, Response         *envelope
	Groq                      struct{ Usage json.RawMessage } `json:"x_groq"`

	Delta, Content, Output any
	Choices                []struct {
		Delta, Message, Text any
		Usage                json.RawMessage
		FinishReason         string `json:"finish_reason"`
	}
	Candidates []struct {
		Content      any
		FinishReason string
	}
}

func (r *reading) read(data []byte) {
	var e envelope
	_ = json.Unmarshal(data, &e) // A field of another type must not hide the others.
	if e.Type == "ping" {
		return
	}
	r.events++
	inner := cmp.Or(e.Message, e.Response, &e)
	r.model = cmp.Or(inner.Model, inner.ModelVersion, r.model)
	r.failed = r.failed || e.Type == "error" || e.Error != nil || inner.Error != nil

	// Some servers send a running count with every piece, which is whole only with the last.
	underWay := e.Type == "message_start"
	counts := []json.RawMessage{inner.Usage, inner.UsageMetadata, e.Groq.Usage}
	said := textIn(e.Delta) + textIn(e.Content) + textIn(e.Output)
	for _, choice := range e.Choices {
		text := textIn(choice.Delta) + textIn(choice.Message) + textIn(choice.Text)
		said += text
		underWay = choice.FinishReason == "" && text > 0
		counts = append(counts, choice.Usage)
	}
	for _, candidate := range e.Candidates {
		said += textIn(candidate.Content)
		underWay = candidate.FinishReason == ""
	}
	r.said += said
	for _, count := range counts {
		if r.tokens.update(count) {
			r.complete = r.whole || !underWay
		}
	}
	switch e.Type {
	case "message_stop", "response.completed", "response.incomplete", "response.failed":
		r.ended = true
		r.said = max(r.said, textIn(inner.Output))
	}
}

// usage estimates what the answer left out. It is nil if no model has worked.
func (r *reading) usage(question []byte) *heddlev1.Usage {
	used := r.tokens.usage()
	if used.GetInputTokens() == 0 {
		if r.said == 0 && used.GetOutputTokens() == 0 && (r.failed || r.events == 0) {
			return nil
		}
		used.InputTokens = tokensFor(sizeOf(question))
		used.Estimated = true
	}
	if !r.complete {
		used.OutputTokens = max(used.GetOutputTokens(), tokensFor(r.said))
		used.Estimated = true
	}
	return used
}

// tokensFor is the usual rule of thumb.
func tokensFor(size int) int64 { return int64(size+3) / 4 }

// sizeOf is that of a question's text, with its tools.
func sizeOf(question []byte) int {
	var value any
	_ = json.Unmarshal(question, &value) // Then its size is all that is known.
	return len(question) - excess(value)
}

// excess is by how many bytes the images and other encoded files in a value outweigh their tokens.
func excess(value any) (size int) {
	const image = 6000
	switch v := value.(type) {
	case string:
		if len(v) > image && !strings.ContainsAny(v, " \n") {
			return len(v) - image
		}
	case []any:
		for _, element := range v {
			size += excess(element)
		}
	case map[string]any:
		for _, member := range v {
			size += excess(member)
		}
	}
	return size
}

// textIn returns the size of what a model wrote in a JSON value.
func textIn(value any) (size int) {
	switch v := value.(type) {
	case string:
		return len(v)
	case []any:
		for _, element := range v {
			size += textIn(element)
		}
	case map[string]any:
		for name, member := range v {
			switch name {
			case "type", "role", "id", "call_id", "status", "stop_reason", "signature", "thoughtSignature",
				"extra_content", "encrypted_content", "reasoning_details":
			default:
				size += textIn(member)
			}
		}
	}
	return size
}

func modelIn(question []byte) string {
	var fields struct{ Model string }
	_ = json.Unmarshal(question, &fields) // The answer names its model too.
	return fields.Model
}
