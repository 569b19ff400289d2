package model

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// protocol is one model API, with the tools of the agent that speaks it.
type protocol struct {
	path string
	// stream sends a reply's content, and returns what sends the rest.
	stream func(io.Writer, Request, Reply) (end func())
	// overload is the event with which a stream fails.
	overload string
}

var protocols = []protocol{
	{"/chat/completions", streamChat, `data: {"error":{"code":502,"message":"Overloaded"}}` + "\n\n"},
	{"/messages", streamMessage, "event: error\n" +
		`data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}` + "\n\n"},
	{"/responses", streamResponse, "event: response.failed\n" +
		`data: {"type":"response.failed","response":{"error":{"code":"server_error","message":"Overloaded"}}}` + "\n\n"},
}

type object = map[string]any

// streamChat speaks OpenAI's Chat Completions, to opencode, kilo and the built-in producer.
func streamChat(w io.Writer, r Request, reply Reply) func() {
	delta, reason := object{"role": "assistant"}, "tool_calls"
	call := func(name, arguments string) {
		delta["tool_calls"] = []object{{"index": 0, "id": r.callID(), "type": "function", "function": object{"name": name, "arguments": arguments}}}
	}
	switch reply.action {
	case say:
		delta["content"], reason = reply.text, "stop"
	case filtered:
		delta["content"], reason = reply.text, "content_filter"
	case shell:
		call("bash", encode(object{"command": reply.text, "description": "A scripted command"}))
	case read:
		call("read", encode(object{"filePath": reply.path}))
	case write:
		call("write", encode(object{"filePath": reply.path, "content": reply.text}))
	case named:
		call(reply.tool, reply.text)
	}
	chunk := func(choice, usage object) {
		fmt.Fprintf(w, "data: %s\n\n", encode(object{
			"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": r.Model, "choices": []object{choice}, "usage": usage,
		}))
	}
	r.service.reasonInChat(delta, r)
	chunk(object{"index": 0, "delta": delta}, nil)
	return func() {
		// OpenRouter alone reports it unasked.
		if r.service != nil && !r.service.is(OpenRouter) && r.prompt.body["stream_options"] == nil {
			reply.unreported = true
		}
		chunk(object{"index": 0, "delta": object{}, "finish_reason": reason}, reply.report(r.service.usageInChat))
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

func sendEvent(w io.Writer, name string, fields object) {
	fields["type"] = name
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, encode(fields))
}

// streamMessage speaks Anthropic's Messages, to Claude Code.
func streamMessage(w io.Writer, r Request, reply Reply) func() {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": reply.text}, "end_turn"
	call := func(name, input string) {
		block = object{"type": "tool_use", "id": r.callID(), "name": name, "input": object{}}
		delta, reason = object{"type": "input_json_delta", "partial_json": input}, "tool_use"
	}
	switch reply.action {
	case say:
	case filtered:
		reason = "refusal"
	case shell:
		call("Bash", encode(object{"command": reply.text}))
	case read:
		call("Read", encode(object{"file_path": reply.path}))
	case write:
		call("Write", encode(object{"file_path": reply.path, "content": reply.text}))
	case named:
		call(reply.tool, reply.text)
	}
	sendEvent(w, "message_start", object{"message": object{
		"id": "message_" + r.callID(), "type": "message", "role": "assistant", "model": r.Model, "content": []object{},
		"usage": reply.report(Usage.atMessageStart),
	}})
	index := 0
	sendBlock := func(start object, deltas ...object) {
		sendEvent(w, "content_block_start", object{"index": index, "content_block": start})
		for _, delta := range deltas {
			sendEvent(w, "content_block_delta", object{"index": index, "delta": delta})
		}
		sendEvent(w, "content_block_stop", object{"index": index})
		index++
	}
	if r.service != nil {
		sendBlock(object{"type": "thinking", "thinking": "", "signature": ""},
			object{"type": "thinking_delta", "thinking": thought},
			object{"type": "signature_delta", "signature": r.prompt.signature()})
	}
	sendBlock(block, delta)
	return func() {
		sendEvent(w, "message_delta", object{"delta": object{"stop_reason": reason}, "usage": reply.report(Usage.atMessageEnd)})
		sendEvent(w, "message_stop", object{})
	}
}

// streamResponse speaks OpenAI's Responses, to Codex, which does everything in its shell.
func streamResponse(w io.Writer, r Request, reply Reply) func() {
	item := object{"type": "message", "role": "assistant", "id": "answer", "status": "completed",
		"content": []object{{"type": "output_text", "text": reply.text}}}
	run := func(command string) {
		item = object{"type": "function_call", "call_id": r.callID(), "name": "exec_command", "arguments": encode(object{"cmd": command, "login": false})}
	}
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	switch reply.action {
	case say, filtered:
	case shell:
		run(reply.text)
	case read:
		run("cat " + quote(reply.path))
	case write:
		run(fmt.Sprintf("mkdir -p %s && printf %%s %s > %s", quote(path.Dir(reply.path)), quote(reply.text), quote(reply.path)))
	case named:
		item = object{"type": "function_call", "call_id": r.callID(), "name": reply.tool, "arguments": reply.text}
		if reply.namespace != "" {
			item["namespace"] = reply.namespace
		}
	}
	response := object{"id": "scripted", "object": "response", "status": "completed", "output": []object{}}
	sendEvent(w, "response.created", object{"response": response})
	items := []object{item}
	if r.service != nil {
		response["model"] = r.Model
		item["id"] = "item_" + r.callID()
		reasoning := object{"type": "reasoning", "id": "rs_" + r.callID(), "summary": []object{}, "encrypted_content": sealed(r.callID())}
		items = []object{reasoning, item}
	}
	for i, item := range items {
		if slices.Contains(r.Tools, "bash") { // opencode and kilo go by the pieces, which the others can do without.
			item["id"] = cmp.Or(item["id"], any("item_"+r.callID()))
			item["status"] = "completed"
			sendEvent(w, "response.output_item.added", object{"item": item, "output_index": i})
			if item["type"] == "message" {
				sendEvent(w, "response.output_text.delta", object{"item_id": item["id"], "delta": reply.text})
			}
		}
		sendEvent(w, "response.output_item.done", object{"item": item, "output_index": i})
	}
	return func() {
		response["usage"] = reply.report(Usage.inResponse)
		if reply.action == filtered {
			response["status"], response["incomplete_details"] = "incomplete", object{"reason": "content_filter"}
			sendEvent(w, "response.incomplete", object{"response": response})
			return
		}
		sendEvent(w, "response.completed", object{"response": response})
	}
}
