package builtin

import (
	"encoding/json"

	"github.com/heddle-run/heddle/internal/agent/chat"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// EventType says what an Event tells. Logs keep these words, so they do not change.
type EventType string

const (
	// Said has Text from the model.
	Said EventType = "text"
	// CallStarted has the Tool, and as Text what the call is about.
	CallStarted EventType = "call_started"
	// CallEnded has the Tool, its result as Text, Failed and Refused.
	CallEnded EventType = "call_ended"
	// Notice has Text about a retry, a wait or the context.
	Notice EventType = "notice"
	// Used has one step's Usage and Model.
	Used EventType = "usage"
	// Alive says that a long reply is still arriving, or that a wait goes on.
	Alive EventType = "alive"
	// Ended is a process's last event. It has the answer as Text and the Model, and
	// after a failure the Problem, with Endpoint if a request failed, or Awaited if
	// it was stopped while it waited for one.
	Ended EventType = "result"
)

// Event is one line of an agent's output.
type Event struct {
	Type     EventType       `json:"type"`
	Tool     string          `json:"tool,omitempty"`
	Text     string          `json:"text,omitempty"`
	Failed   bool            `json:"failed,omitempty"`
	Refused  bool            `json:"refused,omitempty"`
	Usage    *heddlev1.Usage `json:"usage,omitempty"`
	Model    string          `json:"model,omitempty"`
	Problem  string          `json:"problem,omitempty"`
	Endpoint *chat.Error     `json:"endpoint,omitempty"`
	Awaited  *chat.Error     `json:"awaited,omitempty"`
}

func (a *Agent) emit(e Event) {
	if a.config.Events == nil {
		return
	}
	e.Text, e.Problem = a.secrets.Hide(e.Text), a.secrets.Hide(e.Problem)
	encoder := json.NewEncoder(a.config.Events)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // The work is worth more than its log.
}
