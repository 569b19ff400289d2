package acp

import (
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// EventPrefix starts each line of the client's output, and tells it from any other tool's.
const EventPrefix = `{"acp":`

// EventType says what an Event tells. Logs keep these words, so they do not change.
type EventType string

const (
	// Said has all the Text that the agent gave between two calls.
	Said EventType = "text"
	// CallStarted has the call's Kind, and its title as Text.
	CallStarted EventType = "call_started"
	// CallEnded has the Kind, the end of the result as Text, and Failed.
	CallEnded EventType = "call_ended"
	// CallRefused has the Kind and the title of a call that was denied its permission.
	CallRefused EventType = "call_refused"
	// CallLeft has those of a call that was still running when the turn ended.
	CallLeft EventType = "call_left"
	// Notice has Text about the session.
	Notice EventType = "notice"
	// Used has all the Usage so far.
	Used EventType = "usage"
	// Alive says that the agent has sent something that makes no step.
	Alive EventType = "alive"
	// Ended is the last event. It has the turn's Stop reason, or else a Fault, which Text explains.
	Ended EventType = "result"
)

// Fault is why a turn has no stop reason.
type Fault string

const (
	// NoStart means that the program did not run, or does not speak the protocol.
	NoStart Fault = "start"
	// NoLogin means that the agent wants its user to log in.
	NoLogin Fault = "login"
	// NoModel means that it cannot be given the Job's model.
	NoModel Fault = "model"
	// Reported means that it answered with an error.
	Reported Fault = "error"
	// Broken means that it went away, or passed a limit.
	Broken Fault = "broken"
)

// Event is one line of the client's output. All of its texts are the agent's, and are not masked.
type Event struct {
	Type   EventType `json:"acp"`
	Kind   string    `json:"kind,omitempty"`
	Text   string    `json:"text,omitempty"`
	Failed bool      `json:"failed,omitempty"`
	// TooLong says that what was Said is left out, since it could be no answer.
	TooLong bool            `json:"too_long,omitempty"`
	Usage   *heddlev1.Usage `json:"usage,omitempty"`
	Stop    sdk.StopReason  `json:"stop,omitempty"`
	Fault   Fault           `json:"fault,omitempty"`
}

// maxDetail bounds each text of an event, but for what the agent Said.
const maxDetail = 16 << 10

// lastLines returns as much of the end of a text as fits an event. It cuts between lines, since
// secrets are masked line by line.
func lastLines(text string) string {
	if len(text) <= maxDetail {
		return text
	}
	_, whole, _ := strings.Cut(text[len(text)-maxDetail:], "\n")
	return "[long text left out]\n" + whole
}
