package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// Request is what an agent asked.
type Request struct {
	Model string
	// Key is the API key that came with it.
	Key string
	// Prompt is the text of the user's messages.
	Prompt string
	// Latest is the part of that from the message with which Heddle last resumed the conversation, or else all.
	Latest string
	// System is the text of the system's and the developer's.
	System string
	// Tools names the tools on offer.
	Tools []string
	// Results is what the tool calls so far returned, oldest first.
	Results []string
	// Reasoning counts the signed or encrypted reasoning that came back to a Service.
	Reasoning int

	// earlier counts the Results before Latest.
	earlier int
	streams bool
	// service and prompt are nil unless the server plays a Service.
	service *Service
	prompt  *prompt
}

// callID is not used twice by a Service, even after its client has shortened the history.
func (r Request) callID() string {
	if r.prompt != nil {
		return "call_" + r.prompt.whole().digest
	}
	return fmt.Sprint("call_", len(r.Results))
}

// content is a message's body, which arrives as a string or as a list of parts.
type content struct {
	text    string
	results []string
}

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct {
		Type, Text string
		Content    content
	}
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, &c.text)
	}
	for _, part := range parts {
		if c.text += part.Text; part.Type == "tool_result" {
			c.results = append(c.results, part.Content.text)
		}
	}
	return nil
}

// readRequest reads any of the protocols, whose fields do not clash.
func readRequest(call *http.Request, data []byte) (Request, error) {
	type message struct {
		Role, Type      string
		Content, Output content
	}
	var body struct {
		Model           string
		System          content
		Stream          bool
		Messages, Input []message
		Tools           []struct {
			Name     string
			Function struct{ Name string }
		}
	}
	if err := json.Unmarshal(data, &body); err != nil {
		return Request{}, fmt.Errorf("read the request: %w", err)
	}
	r := Request{streams: body.Stream, Model: body.Model, Key: cmp.Or(call.Header.Get("X-Api-Key"), strings.TrimPrefix(call.Header.Get("Authorization"), "Bearer "))}
	r.System = body.System.text
	for _, m := range append(body.Messages, body.Input...) {
		switch {
		case m.Role == "user":
			r.Prompt, r.Results = r.Prompt+m.Content.text, append(r.Results, m.Content.results...)
			if strings.Contains(m.Content.text, resumeCue) {
				r.Latest = ""
				r.earlier = len(r.Results)
			}
			r.Latest += m.Content.text
		case m.Role == "system", m.Role == "developer":
			r.System += m.Content.text
		case m.Role == "tool":
			r.Results = append(r.Results, m.Content.text)
		case m.Type == "function_call_output":
			r.Results = append(r.Results, m.Output.text)
		}
	}
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, cmp.Or(tool.Name, tool.Function.Name))
	}
	return r, nil
}
