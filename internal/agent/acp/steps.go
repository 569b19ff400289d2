package acp

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/usage"
)

// alivePause is the least time between an event and a sign of life.
const alivePause = 500 * time.Millisecond

// steps turns an agent's updates into events. It is safe for concurrent use.
type steps struct {
	mu      sync.Mutex
	out     *json.Encoder
	written time.Time

	// session is empty before the prompt.
	session          sdk.SessionId
	cancelled, ended bool
	// said is the text since the latest call began. It goes out whole, so that no secret in it is split.
	said    strings.Builder
	tooLong bool
	message sdk.MessageId
	calls   calls
	count   count
}

func newSteps(w io.Writer) *steps {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return &steps{out: out}
}

func (s *steps) emit(e Event) {
	if e.Type != Said {
		e.Text = lastLines(e.Text)
	}
	if !s.ended {
		s.written = time.Now()
		_ = s.out.Encode(e) // If the runner is gone, so is this process in a moment.
	}
}

func (s *steps) begin(session sdk.SessionId, agent sdk.Implementation, model string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = session
	s.count.agent = agent.Name
	text := cmp.Or(strings.TrimSpace(agent.Name+" "+agent.Version), "an agent") + " over ACP"
	if model != "" {
		text += ", with the model " + model
	}
	s.emit(Event{Type: Notice, Text: text})
}

// cancel has every later request for a permission answered as the protocol demands.
func (s *steps) cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelled = true
}

func (s *steps) update(n sdk.SessionNotification) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch u := n.Update; {
	case n.SessionId != s.session: // A sub-agent's, or one from before the prompt.
	case u.AgentMessageChunk != nil:
		s.hear(u.AgentMessageChunk)
	case u.AgentThoughtChunk != nil:
		s.count.written += int64(len(textOf(u.AgentThoughtChunk.Content)))
	case u.ToolCall != nil:
		s.calls.forgetEnded(u.ToolCall.ToolCallId)
		s.follow(asChange(u.ToolCall))
	case u.ToolCallUpdate != nil:
		s.follow(changeIn(u.ToolCallUpdate))
	case u.UsageUpdate != nil:
		s.count.window = u.UsageUpdate.Used
		if cost := u.UsageUpdate.Cost; cost != nil && cost.Currency == "USD" && cost.Amount > s.count.dollars {
			s.count.dollars = cost.Amount
			s.tellUsage()
		}
	}
	if time.Since(s.written) >= alivePause {
		s.emit(Event{Type: Alive})
	}
}

func (s *steps) hear(chunk *sdk.SessionUpdateAgentMessageChunk) {
	var call sdk.Usage
	if chunk.Meta.Get("usage", &call) == nil {
		s.count.calls = usage.Sum(s.count.calls, tokensOf(&call))
		s.tellUsage()
	}
	text := textOf(chunk.Content)
	if id := chunk.MessageId; id != nil && *id != s.message && text != "" {
		s.message = *id
		if s.said.Len() > 0 {
			text = "\n\n" + text
		}
	}
	s.count.written += int64(len(text))
	s.tooLong = s.tooLong || s.said.Len()+len(text) > manifest.MaxAnswerBytes
	if s.tooLong {
		s.said.Reset()
	} else {
		s.said.WriteString(text)
	}
}

func textOf(block sdk.ContentBlock) string {
	if block.Text == nil {
		return ""
	}
	return block.Text.Text
}

func (s *steps) tellUsage() {
	if used := s.count.total(); used != nil {
		s.emit(Event{Type: Used, Usage: used})
	}
}

func (s *steps) flush() {
	if s.said.Len() > 0 || s.tooLong {
		s.emit(Event{Type: Said, Text: s.said.String(), TooLong: s.tooLong})
	}
	s.said.Reset()
	s.tooLong = false
}

// follow shows a call once it runs, since until then its title is often only its tool's name.
func (s *steps) follow(change sdk.ToolCallUpdate) *call {
	c := s.calls.find(change.ToolCallId)
	if c == nil {
		s.flush()
		if len(s.calls.open) == 0 {
			s.count.rounds++
		}
		c = s.calls.add(change.ToolCallId)
	}
	if c.ended {
		return c
	}
	c.apply(change)
	switch c.status {
	case sdk.ToolCallStatusInProgress:
		s.show(c)
	case sdk.ToolCallStatusCompleted, sdk.ToolCallStatusFailed:
		s.show(c)
		s.emit(Event{Type: CallEnded, Kind: c.word(), Text: c.output, Failed: c.status == sdk.ToolCallStatusFailed})
		s.close(c)
	default:
	}
	return c
}

func (s *steps) show(c *call) {
	if !c.shown {
		c.shown = true
		s.emit(Event{Type: CallStarted, Kind: c.word(), Text: c.title})
	}
}

func (s *steps) close(c *call) {
	s.count.written += c.inputBytes
	s.calls.close(c)
}

// permit answers a request for a permission.
func (s *steps) permit(request sdk.RequestPermissionRequest, readOnly bool) sdk.RequestPermissionOutcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancelled || s.ended {
		return sdk.NewRequestPermissionOutcomeCancelled()
	}
	s.calls.forgetEnded(request.ToolCall.ToolCallId)
	request.ToolCall.Status = sdk.PatchSet(sdk.ToolCallStatusPending)
	c := s.follow(request.ToolCall)
	s.show(c)
	outcome, granted := decide(request.Options, !readOnly || c.onlyReads())
	if !granted {
		s.emit(Event{Type: CallRefused, Kind: c.word(), Text: c.title})
		s.close(c)
	}
	return outcome
}

// end emits the last events. The Usage of last is what the agent gave for the turn.
func (s *steps) end(last Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls.open {
		s.show(c)
		if c.status == sdk.ToolCallStatusInProgress {
			s.emit(Event{Type: CallLeft, Kind: c.word(), Text: c.title})
		}
	}
	s.flush()
	s.count.turn = last.Usage
	s.tellUsage()
	s.emit(Event{Type: Ended, Stop: sdk.StopReason(lastLines(string(last.Stop))), Fault: last.Fault, Text: last.Text})
	s.ended = true
}
