package model

import (
	"encoding/json"
	"errors"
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
	// Tools names the tools on offer.
	Tools []string
	// Results is what the tool calls so far returned, oldest first.
	Results []string
}

// content is a message's text, which arrives as a string or as a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct{ Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(c))
	}
	for _, part := range parts {
		*c += content(part.Text)
	}
	return nil
}

func readRequest(call *http.Request) (Request, error) {
	var body struct {
		Model    string
		Stream   bool
		Messages []struct {
			Role    string
			Content content
		}
		Tools []struct{ Function struct{ Name string } }
	}
	if err := json.NewDecoder(call.Body).Decode(&body); err != nil {
		return Request{}, fmt.Errorf("read the request: %w", err)
	}
	if !body.Stream {
		return Request{}, errors.New("the scripted model only streams")
	}
	r := Request{Model: body.Model, Key: strings.TrimPrefix(call.Header.Get("Authorization"), "Bearer ")}
	for _, message := range body.Messages {
		switch message.Role {
		case "user":
			r.Prompt += string(message.Content)
		case "tool":
			r.Results = append(r.Results, string(message.Content))
		}
	}
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Function.Name)
	}
	return r, nil
}
