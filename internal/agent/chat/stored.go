package chat

import "encoding/json"

// Stored is a Message in a form that JSON keeps whole, with all that its provider wants back.
type Stored struct {
	Role      Role
	Content   string          `json:",omitempty"`
	Calls     []storedCall    `json:",omitempty"`
	CallID    string          `json:",omitempty"`
	Reasoning Reasoning       `json:",omitzero"`
	Stated    bool            `json:",omitempty"`
	Parts     []storedPart    `json:",omitzero"`
	Extra     json.RawMessage `json:",omitempty"`
}

type storedCall struct {
	ID, Name, Arguments string
	Extra               json.RawMessage `json:",omitempty"`
}

type storedPart struct {
	Kind   partKind
	Fields fields
}

// Store returns m as it is now.
func (m Message) Store() Stored {
	s := Stored{
		Role: m.Role, Content: m.Content, CallID: m.CallID, Reasoning: m.Reasoning, Stated: m.Reasoning.stated,
		Extra: m.extra,
	}
	for _, call := range m.Calls {
		s.Calls = append(s.Calls, storedCall{call.ID, call.Name, call.Arguments, call.extra})
	}
	if m.parts != nil { // A message that has kept none is sent in another way than one whose parts are all gone.
		s.Parts = []storedPart{}
	}
	for _, p := range m.parts {
		s.Parts = append(s.Parts, storedPart{p.kind, p.fields})
	}
	return s
}

// Message undoes Store.
func (s Stored) Message() Message {
	m := Message{Role: s.Role, Content: s.Content, CallID: s.CallID, Reasoning: s.Reasoning, extra: s.Extra}
	m.Reasoning.stated = s.Stated
	for _, call := range s.Calls {
		m.Calls = append(m.Calls, Call{ID: call.ID, Name: call.Name, Arguments: call.Arguments, extra: call.Extra})
	}
	if s.Parts != nil {
		m.parts = []part{}
	}
	for _, p := range s.Parts {
		m.parts = append(m.parts, part{kind: p.Kind, fields: p.Fields})
	}
	return m
}

// CacheKey returns the name under which the provider keeps the conversation in its cache, or "" if its API has none.
func (c *Client) CacheKey() string {
	if api, ok := c.wire.(*responsesAPI); ok {
		return api.cacheKey
	}
	return ""
}

// UseCacheKey has c go on with the CacheKey of an earlier client.
func (c *Client) UseCacheKey(key string) {
	if api, ok := c.wire.(*responsesAPI); ok && key != "" {
		api.cacheKey = key
	}
}
