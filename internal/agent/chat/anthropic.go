package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

const (
	anthropicVersion = "2023-06-01"
	// defaultMaxOutput holds a long file and the thinking before it. The API demands a limit.
	defaultMaxOutput = 32_000
)

// messagesAPI is Anthropic's Messages.
type messagesAPI struct {
	// maxOutput is the model's own limit, once a refusal has told it.
	maxOutput         int
	refusesCacheMarks bool
}

func (*messagesAPI) path() string { return "messages" }

func (*messagesAPI) newReader(progress func()) reader {
	return &messageReader{tally: tally{progress: progress}}
}

var outputLimitWords = lazy.Regexp(`max_tokens: \d+ > (\d{3,9})\b`)

func (api *messagesAPI) adapt(refusal string) {
	if match := outputLimitWords().FindStringSubmatch(refusal); match != nil {
		limit, _ := strconv.Atoi(match[1])
		api.maxOutput = min(limit, cmp.Or(api.maxOutput, defaultMaxOutput))
	} else if strings.Contains(refusal, "cache_control") {
		api.refusesCacheMarks = true
	}
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

// cached asks for all up to a block to be kept in the prompt cache.
func cached(block object) object {
	block["cache_control"] = object{"type": "ephemeral"}
	return block
}

// cachePoints are the messages after which Claude is asked to cache: the system prompt, which
// outlasts a shortening, the last one, and the last of the request before. Anthropic looks
// only 20 blocks back for that one, and a turn with many calls has more.
func cachePoints(history []Message) (points []int) {
	lastTurn := -1
	for i, m := range history {
		if m.Role == Assistant {
			lastTurn = i
		}
	}
	for i, m := range history {
		if m.Role != Assistant && m.Content != "" && (i == 0 || i == lastTurn-1 || i == len(history)-1) {
			points = append(points, i)
		}
	}
	return points
}

func (api *messagesAPI) encode(q question) any {
	type turn struct {
		Role    Role     `json:"role"`
		Content []object `json:"content"`
	}
	request := struct {
		Model     string   `json:"model"`
		MaxTokens int      `json:"max_tokens"`
		Tools     []object `json:"tools,omitempty"`
		System    []object `json:"system,omitempty"`
		Messages  []turn   `json:"messages"`
		Stream    bool     `json:"stream"`
	}{Model: q.model, MaxTokens: cmp.Or(api.maxOutput, defaultMaxOutput), Stream: q.stream}
	for _, tool := range q.tools {
		request.Tools = append(request.Tools,
			object{"name": tool.Name, "description": tool.Description, "input_schema": tool.Parameters})
	}
	points := cachePoints(q.history)
	for i, m := range q.history {
		blocks := blocksOf(m)
		if len(blocks) > 0 && slices.Contains(points, i) && !api.refusesCacheMarks {
			cached(blocks[len(blocks)-1])
		}
		role := m.Role
		if role == ToolResult {
			role = User
		}
		switch last := len(request.Messages) - 1; {
		case role == System:
			request.System = append(request.System, blocks...)
		case last >= 0 && request.Messages[last].Role == role:
			// The results of one turn's calls belong in one message.
			request.Messages[last].Content = append(request.Messages[last].Content, blocks...)
		default:
			request.Messages = append(request.Messages, turn{role, blocks})
		}
	}
	return request
}

func blocksOf(m Message) (blocks []object) {
	if m.Role == ToolResult {
		return []object{{"type": "tool_result", "tool_use_id": m.CallID, "content": m.Content}}
	}
	return m.inOrder(textBlock, func(call Call) object {
		input := json.RawMessage(call.Arguments)
		if !json.Valid(input) {
			input = json.RawMessage("{}")
		}
		return object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input}
	})
}

// messageEvent is an event of a stream, or with the type "message" a whole reply.
type messageEvent struct {
	messageBody
	Type    string
	Error   json.RawMessage
	Message messageBody
	Index   int
	Block   fields `json:"content_block"`
	Delta   struct {
		Text, Thinking, Signature string
		Input                     string `json:"partial_json"`
		Stop                      string `json:"stop_reason"`
	}
}

type messageBody struct {
	Model   string
	Content []fields
	Stop    string `json:"stop_reason"`
	Usage   messageUsage
}

// messageUsage has running totals, of which an event may leave out any.
type messageUsage struct {
	// Uncached is only the input that the cache had no part in.
	Uncached   *int64 `json:"input_tokens"`
	CacheRead  *int64 `json:"cache_read_input_tokens"`
	CacheWrite *int64 `json:"cache_creation_input_tokens"`
	Output     *int64 `json:"output_tokens"`
	statedCost
}

// messageReader is a reply of the Messages API so far.
type messageReader struct {
	tally
	blocks []*partialBlock
	used   Usage
}

type partialBlock struct {
	index                            int
	start                            fields
	text, thinking, signature, input strings.Builder
}

func (r *messageReader) add(data []byte) error {
	var e messageEvent
	if err := decode(data, &e); err != nil {
		return err
	}
	if present(e.Error) {
		return readError(data)
	}
	before := r.size
	switch e.Type {
	case "message":
		r.begin(e.messageBody)
	case "message_start":
		r.begin(e.Message)
	case "content_block_start":
		r.open(e.Index, e.Block)
	case "content_block_delta":
		i := slices.IndexFunc(r.blocks, func(b *partialBlock) bool { return b.index == e.Index })
		if i < 0 {
			return faultf(Disconnected, "a piece of the reply belongs to a block that never began")
		}
		b := r.blocks[i]
		r.write(&b.text, e.Delta.Text)
		r.write(&b.thinking, e.Delta.Thinking)
		r.write(&b.signature, e.Delta.Signature)
		r.write(&b.input, e.Delta.Input)
	case "message_delta":
		r.stop(e.Delta.Stop)
		r.count(e.Usage)
	case "message_stop":
		r.ended = true
	}
	return r.grew(before, len(r.blocks))
}

func (r *messageReader) begin(m messageBody) {
	r.started = true
	r.result.Model = m.Model
	for i, block := range m.Content {
		r.open(i, block)
	}
	r.stop(m.Stop)
	r.count(m.Usage)
}

func (r *messageReader) open(index int, start fields) {
	r.size += start.size()
	r.blocks = append(r.blocks, &partialBlock{index: index, start: start})
}

func (r *messageReader) stop(reason string) {
	r.ended = r.ended || reason != ""
	switch reason {
	case "max_tokens", "model_context_window_exceeded":
		r.result.Finish = CutOff
	case "refusal":
		r.result.Finish = Filtered
	}
}

func (r *messageReader) count(u messageUsage) {
	// No total falls, though some servers end with zeros for what they said at the start.
	latest := func(before int64, now *int64) int64 { return max(before, *cmp.Or(now, &before)) }
	uncached := latest(r.used.Input-r.used.Cached-r.used.CacheWrite, u.Uncached)
	r.used.Cached = latest(r.used.Cached, u.CacheRead)
	r.used.CacheWrite = latest(r.used.CacheWrite, u.CacheWrite)
	r.used.Output = latest(r.used.Output, u.Output)
	r.used.Input = max(uncached+r.used.Cached+r.used.CacheWrite, 0)
	r.used.Cost = cmp.Or(u.dollars(), r.used.Cost)
	if r.used.Input > 0 || r.used.Output > 0 {
		r.result.Usage = &r.used
	}
}

func (r *messageReader) completion() Completion {
	m := Message{Role: Assistant}
	for _, b := range r.blocks {
		p := part{plainPart, b.start}
		switch b.start.text("type") {
		case "text":
			text := b.start.text("text") + b.text.String()
			m.Content += text
			if strings.TrimSpace(text) == "" {
				continue // The API refuses to take it back.
			}
			p.fields.set("text", text)
		case "tool_use":
			m.Calls = append(m.Calls, Call{
				ID: b.start.text("id"), Name: b.start.text("name"), Arguments: cmp.Or(b.input.String(), b.start.text("input")),
			})
			p.kind = callPart
		case "thinking":
			p.fields.set("thinking", b.start.text("thinking")+b.thinking.String())
			p.fields.set("signature", b.start.text("signature")+b.signature.String())
			p.kind = boundPart
		case "redacted_thinking":
			p.kind = boundPart
		case "":
			continue
		}
		m.parts = append(m.parts, p)
	}
	r.result.Message = m
	return r.result
}
