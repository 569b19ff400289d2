package tools

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

// maxEvent leaves room for the longest answer, escaped.
const maxEvent = 2 * MaxAnswer

// event is one line of `run --format json`.
type event struct {
	Type string
	Part struct {
		Text      string
		Synthetic bool
		Reason    string
		Cost      float64
		Tokens    struct {
			Input, Output, Reasoning int64
			Cache                    struct{ Read, Write int64 }
		}
		Tool  string
		State struct {
			Status, Title, Output, Error string
			Input                        struct{ Command, FilePath, Pattern string }
			Metadata                     struct{ Exit int }
		}
	}
	Error toolError
}

// parseEvent tolerates fields of unexpected types, because each tool that a
// model can call has its own input and metadata.
func parseEvent(line []byte) (event, bool) {
	var e event
	if !bytes.HasPrefix(line, []byte("{")) {
		return e, false
	}
	var mismatch *json.UnmarshalTypeError
	err := json.Unmarshal(line, &e)
	return e, err == nil || errors.As(err, &mismatch)
}

type toolError struct {
	name, message string
	status        int
}

// UnmarshalJSON reads an object, or the plain string that kilo also uses.
func (e *toolError) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &e.message) == nil {
		return nil
	}
	var fields struct {
		Name, Message string
		Data          struct {
			Message    string
			StatusCode int
		}
	}
	_ = json.Unmarshal(data, &fields) // An error of an unknown shape is still an error.
	*e = toolError{fields.Name, cmp.Or(fields.Data.Message, fields.Message), fields.Data.StatusCode}
	return nil
}

func (e toolError) String() string {
	text := cmp.Or(e.message, e.name, "an error without a message")
	if e.status != 0 {
		return fmt.Sprintf("the model's provider answered %d: %s", e.status, text)
	}
	return text
}
