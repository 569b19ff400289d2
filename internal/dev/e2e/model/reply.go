package model

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Reply is one turn of the model.
type Reply struct {
	action action
	// text is the answer, the error's message, the command, the file's content or a call's arguments.
	text, path, tool string
	namespace        string
	status           int
	retryAfter       time.Duration
}

// action is what a reply does, whatever the agent's tools for that are called.
type action int

const (
	say action = iota
	shell
	read
	write
	named
	filtered
)

// Say is a final answer.
func Say(text string) Reply { return Reply{text: text} }

// Filtered is a reply that the provider's content filter stops after the text.
func Filtered(text string) Reply { return Reply{action: filtered, text: text} }

// Refuse is an error from the provider.
func Refuse(status int, message string) Reply { return Reply{text: message, status: status} }

// RateLimit is a 429 that asks to wait.
func RateLimit(wait time.Duration) Reply {
	return Reply{text: "Rate limit reached", status: http.StatusTooManyRequests, retryAfter: wait}
}

// Shell calls the agent's shell tool.
func Shell(command string) Reply { return Reply{action: shell, text: command} }

// Read has the agent read a file.
func Read(path string) Reply { return Reply{action: read, path: path} }

// Write has the agent write a file.
func Write(path, text string) Reply { return Reply{action: write, path: path, text: text} }

// Call calls a tool by the name under which the agent offers it. The arguments
// are sent as they are, valid or not.
func Call(tool, argsJSON string) Reply { return Reply{action: named, tool: tool, text: argsJSON} }

// CallIn is Call for a tool in a namespace, as Codex offers those of an MCP server.
func CallIn(namespace, tool, argsJSON string) Reply {
	return Reply{action: named, namespace: namespace, tool: tool, text: argsJSON}
}

// send ignores a failed write, since an agent may be stopped at any moment.
func (reply Reply) send(w http.ResponseWriter, r Request, p protocol) {
	// Claude Code asks again without streaming after some refusals.
	if reply.status == 0 && !r.streams {
		reply = Refuse(http.StatusBadRequest, "the scripted model only streams")
	}
	if reply.status == 0 {
		w.Header().Set("Content-Type", "text/event-stream")
		p.stream(w, r, reply)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if reply.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(reply.retryAfter.Seconds())))
	}
	w.WriteHeader(reply.status)
	fmt.Fprintf(w, `{"error":{"message":%s}}`, encode(reply.text))
}
