package adapter

import (
	"cmp"
	"encoding/json"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

// event is one line of a family's `run --format json`.
type event struct {
	Type string
	Part struct {
		Text      string
		Synthetic bool
		Reason    string
		Cost      float64
		Tokens    familyTokens
		Tool      string
		State     struct {
			Status, Title, Output, Error string
			Input                        struct{ Command, FilePath, Pattern string }
			Metadata                     struct {
				Exit int
				// Of kilo's background_process.
				ProcessID, Status string
			}
		}
	}
	Error toolError
}

type toolError struct {
	name string
	providerError
}

// UnmarshalJSON reads an object, or the plain string that kilo also uses.
func (e *toolError) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &e.message) == nil {
		return nil
	}
	var fields struct {
		Name, Message string
		Data          struct {
			Message         string
			StatusCode      int
			ResponseHeaders struct {
				RetryAfter string `json:"retry-after"`
			}
		}
	}
	_ = json.Unmarshal(data, &fields) // An error of an unknown shape is still an error.
	*e = toolError{fields.Name, providerError{
		status: fields.Data.StatusCode, message: cmp.Or(fields.Data.Message, fields.Message, fields.Name),
		retryAfter: chat.ParseRetryAfter(fields.Data.ResponseHeaders.RetryAfter),
	}}
	return nil
}

func describeEvent(line []byte) (text string, known bool) {
	e, ok := parse[event](line)
	switch e.Type {
	case "step_start":
	case "step_finish":
		if reason := e.Part.Reason; reason != "stop" && reason != "tool-calls" {
			text = "[the reply ended early: " + reason + "]"
		}
	case "text", "reasoning":
		if !e.Part.Synthetic {
			text = e.Part.Text
		}
	case "tool_use":
		text = describeCall(&e)
	case "error":
		text = "error: " + e.Error.String()
	default:
		return "", false
	}
	return text, ok
}

func describeCall(e *event) string {
	state := &e.Part.State
	text := callLine(e.Part.Tool, cmp.Or(state.Input.Command, state.Input.Pattern, state.Title, state.Input.FilePath))
	if state.Input.Command != "" {
		text += indentEnd(state.Output)
	}
	text += exitLine(state.Metadata.Exit)
	if state.Status == "error" {
		text += indentEnd("failed: " + state.Error)
	}
	return text
}
