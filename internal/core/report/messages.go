package report

import (
	"fmt"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Message is something that a person has said to a task's agent.
type Message struct {
	From string `json:"from"`
	Text string `json:"text"`
	// Question is the agent's, if this answers one.
	Question string    `json:"question,omitempty"`
	SaidAt   time.Time `json:"said_at"`
	// Fate says when the agent got it, or why it has not.
	Fate string `json:"fate"`
}

func message(m *heddlev1.Message) Message {
	return Message{
		From:     m.GetFrom(),
		Text:     Shorten(m.GetText()),
		Question: Shorten(m.GetQuestion()),
		SaidAt:   m.GetSaidAt().AsTime(),
		Fate:     Fate(m),
	}
}

// Fate says when an agent got a message, or why it has not.
func Fate(m *heddlev1.Message) string {
	heard := "the agent got it at " + m.GetHeardAt().AsTime().Format(time.DateTime) + " UTC"
	switch {
	case m.GetTooLate():
		return "it came too late for the agent"
	case m.GetHeardAt() == nil:
		return "the agent has not got it yet"
	case m.GetAttempt() == 0:
		return heard + ", in an earlier run"
	}
	return fmt.Sprintf("%s, in attempt %d", heard, m.GetAttempt())
}

// said quotes what has passed between a task's agent and people.
func (t Task) said() (quotes []quote) {
	for _, m := range t.Messages {
		verb := "told"
		if m.Question != "" {
			quotes = append(quotes, quote{t.ID + " asked", m.Question})
			verb = "answered"
		}
		quotes = append(quotes, quote{fmt.Sprintf("%s %s %s; %s", m.From, verb, t.ID, m.Fate), m.Text})
	}
	if t.Question != "" {
		quotes = append(quotes, quote{t.ID + " asks", t.Question})
	}
	return quotes
}
