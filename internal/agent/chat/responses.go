package chat

import (
	"cmp"
	"encoding/json"
	"strings"
)

// responsesAPI is OpenAI's Responses. Nothing is stored there: each request has the whole
// conversation, with the model's reasoning in the encrypted form in which it came.
type responsesAPI struct {
	// cacheKey leads a conversation's requests to the machine that has its prefix.
	cacheKey         string
	refusesEncrypted bool
}

func (*responsesAPI) path() string { return "responses" }

func (*responsesAPI) newReader(progress func()) reader {
	return &responseReader{tally: tally{progress: progress}}
}

func (api *responsesAPI) adapt(refusal string) {
	switch {
	case strings.Contains(refusal, "prompt_cache_key"):
		api.cacheKey = ""
	// The first is said of a model that does not reason.
	case strings.Contains(refusal, "Encrypted content is not supported"),
		strings.Contains(refusal, "reasoning.encrypted_content"):
		api.refusesEncrypted = true
	}
}

func (api *responsesAPI) encode(q question) any {
	request := struct {
		Model        string   `json:"model"`
		Instructions string   `json:"instructions,omitempty"`
		Tools        []object `json:"tools,omitempty"`
		Input        []object `json:"input"`
		Include      []string `json:"include,omitempty"`
		CacheKey     string   `json:"prompt_cache_key,omitempty"`
		Store        bool     `json:"store"`
		Stream       bool     `json:"stream"`
	}{Model: q.model, CacheKey: api.cacheKey, Stream: q.stream}
	if !api.refusesEncrypted {
		request.Include = []string{"reasoning.encrypted_content"}
	}
	for _, tool := range q.tools {
		// In strict mode, which is the default, a model must give every optional argument.
		request.Tools = append(request.Tools, object{
			"type": "function", "name": tool.Name, "description": tool.Description, "parameters": tool.Parameters,
			"strict": false,
		})
	}
	for _, m := range q.history {
		if m.Role == System {
			request.Instructions += m.Content
		} else {
			request.Input = append(request.Input, itemsOf(m)...)
		}
	}
	return request
}

func itemsOf(m Message) []object {
	if m.Role == ToolResult {
		return []object{{"type": "function_call_output", "call_id": m.CallID, "output": m.Content}}
	}
	text := func(text string) object { return object{"type": "message", "role": m.Role, "content": text} }
	return m.inOrder(text, func(call Call) object {
		return object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Arguments}
	})
}

// responseEvent is an event of a stream, or a whole reply.
type responseEvent struct {
	responseBody
	Type, Object string
	Response     responseBody
	Item         fields
	Delta        string
}

type responseBody struct {
	Model, Status string
	Error         json.RawMessage
	Output        []fields
	Incomplete    struct{ Reason string } `json:"incomplete_details"`
	Usage         struct {
		Input   int64        `json:"input_tokens"`
		Output  int64        `json:"output_tokens"`
		Details cacheDetails `json:"input_tokens_details"`
		statedCost
	}
}

// responseReader is a reply of the Responses API so far. Its items come whole once they are
// done, so their pieces only show that it goes on.
type responseReader struct {
	tally
	items []fields
	// itemBytes is the size of the items. The tally has that of their pieces.
	itemBytes int
}

func (r *responseReader) add(data []byte) error {
	var e responseEvent
	if err := decode(data, &e); err != nil {
		return err
	}
	before := r.size
	switch {
	case e.Object == "response":
		return r.end(e.responseBody, "response."+e.Status)
	case e.Type == "error" || present(e.Error):
		return readError(data)
	case e.Type == "response.completed" || e.Type == "response.incomplete" || e.Type == "response.failed":
		return r.end(e.Response, e.Type)
	case e.Type == "response.output_item.done":
		r.items = append(r.items, e.Item)
		r.itemBytes += e.Item.size()
		r.size = max(r.size+1, r.itemBytes)
	case strings.HasPrefix(e.Type, "response."):
		r.started = true
		r.result.Model = cmp.Or(e.Response.Model, r.result.Model)
		r.size += len(e.Delta)
	}
	return r.grew(before, len(r.items))
}

// end takes the type of a stream's last event.
func (r *responseReader) end(body responseBody, event string) error {
	r.started = true
	r.ended = true
	r.result.Model = cmp.Or(body.Model, r.result.Model)
	if u := body.Usage; u.Input > 0 || u.Output > 0 {
		r.result.Usage = &Usage{
			Input: max(u.Input, 0), Cached: max(u.Details.Read, 0), CacheWrite: max(u.Details.Write, 0),
			Output: max(u.Output, 0), Cost: u.dollars(),
		}
	}
	if len(body.Output) > len(r.items) {
		r.items = body.Output
	}
	switch {
	case present(body.Error):
		return readError(body.Error)
	case event == "response.failed":
		return faultf(Refused, "the model's reply ended with an error")
	case body.Incomplete.Reason == "content_filter":
		r.result.Finish = Filtered
	case event == "response.incomplete":
		r.result.Finish = CutOff
	}
	return r.grew(r.size, len(r.items))
}

func (r *responseReader) completion() Completion {
	m := Message{Role: Assistant}
	var texts []string
	replayable := true
	for _, item := range r.items {
		p := part{plainPart, item}
		switch item.text("type") {
		case "message":
			texts = append(texts, textOfItem(item))
		case "function_call":
			m.Calls = append(m.Calls,
				Call{ID: item.text("call_id"), Name: item.text("name"), Arguments: item.text("arguments")})
			p.kind = callPart
		case "reasoning":
			p.kind = reasoningPart
			// With only an id, it would be looked for among stored items, and not be found.
			replayable = replayable && (present(item["encrypted_content"]) || len(item["content"]) > len("null"))
		case "":
			continue
		}
		m.parts = append(m.parts, p)
	}
	m.Content = strings.Join(texts, "\n\n")
	// Reasoning is taken back only with the item that followed it.
	if !replayable || len(m.parts) > 0 && m.parts[len(m.parts)-1].kind == reasoningPart {
		m.parts = nil
	}
	r.result.Message = m
	return r.result
}

func textOfItem(item fields) string {
	var pieces []struct{ Text, Refusal string }
	if json.Unmarshal(item["content"], &pieces) != nil {
		return item.text("content")
	}
	var text strings.Builder
	for _, piece := range pieces {
		text.WriteString(piece.Text + piece.Refusal)
	}
	return text.String()
}
