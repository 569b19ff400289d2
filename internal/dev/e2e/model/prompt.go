package model

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
)

// This file reads a request as a Service's model would: as one row of blocks.

type blockKind int

const (
	textBlock blockKind = iota
	toolBlock
	callBlock
	resultBlock
	reasoningBlock
)

// block is a tool, or a piece of a message.
type block struct {
	kind blockKind
	// role is that of its message, and message that one's number.
	role    string
	message int
	// id is that of a call, or of the call that a result answers.
	id     string
	fields object
	// marked says that it came with cache_control, which is no part of its fields.
	marked bool
}

// prompt is a request's body, and its blocks in the order in which they are cached.
type prompt struct {
	body   object
	blocks []block
	// ends has, for each block, the digest and the tokens of all up to its end.
	ends []prefix
}

type prefix struct {
	digest string
	tokens int64
	// said is the digest without the reasoning, and is what a signature covers.
	said string
}

func objectsOf(value any) (all []object) {
	if text, ok := value.(string); ok && text != "" {
		return []object{{"type": "text", "text": text}}
	}
	list, _ := value.([]any)
	for _, element := range list {
		fields, _ := element.(object)
		all = append(all, fields)
	}
	return all
}

// textAt follows a path of names, and is empty unless that leads to a string.
func textAt(value any, path ...string) string {
	for _, name := range path {
		fields, _ := value.(object)
		value = fields[name]
	}
	text, _ := value.(string)
	return text
}

// readPrompt reads any of the protocols. The body is known to be JSON.
func readPrompt(data []byte) *prompt {
	p := &prompt{}
	_ = json.Unmarshal(data, &p.body)
	for _, tool := range objectsOf(p.body["tools"]) {
		p.add(block{kind: toolBlock, message: -1, fields: tool})
	}
	for _, text := range append(objectsOf(p.body["system"]), objectsOf(p.body["instructions"])...) {
		p.add(block{role: "system", message: -1, fields: text})
	}
	for i, m := range append(objectsOf(p.body["messages"]), objectsOf(p.body["input"])...) {
		p.addMessage(i, m)
	}
	return p
}

func (p *prompt) addMessage(number int, m object) {
	role := textAt(m, "role")
	add := func(kind blockKind, id string, fields object) {
		p.add(block{kind: kind, role: role, message: number, id: id, fields: fields})
	}
	switch textAt(m, "type") {
	case "reasoning":
		add(reasoningBlock, "", m)
	case "function_call":
		add(callBlock, textAt(m, "call_id"), m)
	case "function_call_output":
		add(resultBlock, textAt(m, "call_id"), m)
	}
	for _, detail := range objectsOf(m["reasoning_details"]) {
		add(reasoningBlock, "", detail)
	}
	for _, piece := range objectsOf(m["content"]) {
		switch kind := textAt(piece, "type"); {
		case role == "tool":
			add(resultBlock, textAt(m, "tool_call_id"), piece)
		case kind == "tool_result":
			add(resultBlock, textAt(piece, "tool_use_id"), piece)
		case kind == "tool_use":
			add(callBlock, textAt(piece, "id"), piece)
		case kind == "thinking":
			add(reasoningBlock, "", piece)
		default:
			add(textBlock, "", piece)
		}
	}
	for _, call := range objectsOf(m["tool_calls"]) {
		add(callBlock, textAt(call, "id"), call)
	}
}

func (p *prompt) add(b block) {
	b.marked = b.fields["cache_control"] != nil
	b.fields = maps.Clone(b.fields)
	delete(b.fields, "cache_control")
	text := b.role + encode(b.fields)
	end := p.before(len(p.blocks))
	end.digest = digestOf(end.digest, text)
	end.tokens += int64(len(text)+3) / 4
	if b.kind != reasoningBlock {
		end.said = digestOf(end.said, text)
	}
	p.blocks = append(p.blocks, b)
	p.ends = append(p.ends, end)
}

// before returns what precedes a block.
func (p *prompt) before(i int) prefix {
	if i == 0 {
		return prefix{}
	}
	return p.ends[i-1]
}

func (p *prompt) whole() prefix { return p.before(len(p.blocks)) }

func digestOf(before, text string) string {
	sum := sha256.Sum256([]byte(before + text))
	return hex.EncodeToString(sum[:12])
}
