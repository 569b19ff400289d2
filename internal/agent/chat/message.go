package chat

import "encoding/json"

// Role is who a message is from.
type Role string

// The roles, as chat completions spell them.
const (
	System     Role = "system"
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// Message is one turn of a conversation.
type Message struct {
	Role    Role
	Content string
	Calls   []Call
	// CallID says which call a ToolResult answers.
	CallID    string
	Reasoning Reasoning

	// parts are the turn as it came, in the APIs where its order and signatures matter.
	parts []part
	// extra holds Gemini's thought signature, which must come back unchanged.
	extra json.RawMessage
}

// Reasoning is a model's thinking, in the fields in which its server sent it.
// Some servers refuse a history in which their tool calls lack it.
type Reasoning struct {
	Content string            `json:"reasoning_content,omitempty"`
	Text    string            `json:"reasoning,omitempty"`
	Details []json.RawMessage `json:"reasoning_details,omitempty"`

	// stated says that the server sent Content, be it empty.
	stated bool
}

// Size is about how many bytes of the model's context the message takes.
func (m Message) Size() int {
	size := m.SizeSaid() + max(len(m.Reasoning.Content), len(m.Reasoning.Text))
	for _, p := range m.parts {
		if p.kind == reasoningPart || p.kind == boundPart {
			size += p.fields.size() / 2 // It is encoded, and may come with a summary.
		}
	}
	return size
}

// SizeSaid is Size without the reasoning, which a server may leave out of the context.
func (m Message) SizeSaid() int {
	const framing = 16
	size := framing + len(m.Content)
	for _, call := range m.Calls {
		size += framing + len(call.Name) + len(call.Arguments)
	}
	return size
}

// Call is a model's use of a tool.
type Call struct {
	ID, Name string
	// Arguments are as the model wrote them, and may not be JSON.
	Arguments string

	// extra holds Gemini's thought signature, which must come back unchanged.
	extra json.RawMessage
}

// Tool is something that the model may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Parameters is a JSON schema.
	Parameters json.RawMessage `json:"parameters"`
}

// Finish is why a reply ended.
type Finish int

const (
	// Done is an answer or calls. Servers do not reliably say which.
	Done Finish = iota
	// CutOff is the limit on output.
	CutOff
	// Filtered is the provider's content filter.
	Filtered
)

// Completion is a model's turn.
type Completion struct {
	Message Message
	Finish  Finish
	// Model is who the server says has answered, or empty. Behind Faigate it is "faigate/PROVIDER".
	Model string
	// Usage is nil if the server reported none.
	Usage *Usage
}

// Usage is what one request took.
type Usage struct {
	// Input includes Cached and CacheWrite, and Output includes reasoning.
	Input, Cached, CacheWrite, Output int64
	// Cost is in dollars, and nil if the server does not say.
	Cost *float64
}

// cacheDetails is how OpenAI's two APIs divide the input.
type cacheDetails struct {
	Read  int64 `json:"cached_tokens"`
	Write int64 `json:"cache_write_tokens"`
}

// statedCost is what OpenRouter adds to the usage of any API.
type statedCost struct {
	Cost json.RawMessage
	// OwnKey says that the model's provider bills the user, and that Cost is only a fee.
	OwnKey      bool `json:"is_byok"`
	CostDetails struct {
		Upstream json.RawMessage `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

// dollars is nil unless the whole cost is stated.
func (s statedCost) dollars() *float64 {
	amounts := []json.RawMessage{s.Cost}
	if s.OwnKey {
		amounts = append(amounts, s.CostDetails.Upstream)
	}
	total := 0.0
	for _, text := range amounts {
		var amount float64
		if !present(text) || json.Unmarshal(text, &amount) != nil || amount < 0 {
			return nil
		}
		total += amount
	}
	return &total
}
