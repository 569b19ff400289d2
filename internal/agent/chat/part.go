package chat

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// This file keeps a model's turn in the form in which it came, since providers
// sign or encrypt its reasoning, and refuse it in any other.

// object is JSON to send.
type object = map[string]any

// fields are those of a JSON object that was received, known to Heddle or not.
type fields map[string]json.RawMessage

func (f fields) text(name string) string { return textOf(f[name]) }

func (f fields) set(name, text string) {
	f[name], _ = json.Marshal(text) // Any string has a JSON form.
}

func (f fields) size() (size int) {
	for name, value := range f {
		size += len(name) + len(value)
	}
	return size
}

// part is a block of Anthropic's Messages, or an item of OpenAI's Responses.
type part struct {
	kind   partKind
	fields fields
}

type partKind int

const (
	plainPart partKind = iota
	// callPart stands for the next of its message's Calls, which the caller may have mended.
	callPart
	reasoningPart
	// boundPart is reasoning whose signature holds only while nothing before it changes.
	boundPart
)

// inOrder returns a message's parts, which text and call make for one that has kept none.
func (m Message) inOrder(text func(string) object, call func(Call) object) (all []object) {
	if m.parts == nil && strings.TrimSpace(m.Content) != "" {
		all = append(all, text(m.Content))
	}
	calls := m.Calls
	for _, p := range m.parts {
		sent := object{}
		for name, value := range p.fields {
			sent[name] = value
		}
		if p.kind == callPart && len(calls) > 0 {
			maps.Copy(sent, call(calls[0]))
			calls = calls[1:]
		}
		all = append(all, sent)
	}
	for _, rest := range calls {
		all = append(all, call(rest))
	}
	return all
}

// Unbind removes the reasoning that holds only while nothing before the message
// changes, which is Claude's. Call it on every message after one that was changed.
func (m *Message) Unbind() {
	m.parts = slices.DeleteFunc(slices.Clone(m.parts), func(p part) bool { return p.kind == boundPart })
	details := slices.DeleteFunc(slices.Clone(m.Reasoning.Details), func(detail json.RawMessage) bool {
		var f fields
		return json.Unmarshal(detail, &f) == nil && strings.HasPrefix(f.text("format"), "anthropic")
	})
	if len(details) < len(m.Reasoning.Details) {
		m.Reasoning = Reasoning{Details: details} // Its text would go back without a signature.
	}
}

// Rewrite has the message sent from its Content and Calls alone, without signed or
// encrypted reasoning. Call it before shortening those. Gemini's signatures stay,
// since it refuses a call without one.
func (m *Message) Rewrite() {
	m.Unbind()
	m.parts = nil
}
