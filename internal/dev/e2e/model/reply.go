package model

import (
	"cmp"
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
	// code is OpenAI's name for an error.
	code  string
	usage *Usage
	// unreported keeps the usage out of the reply, and stalls holds back the reply's end.
	unreported, stalls bool
	// breaks puts an error in place of its end, and drops hangs up there.
	breaks, drops bool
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

// Using has the reply billed, and reported, with this usage.
func (reply Reply) Using(u Usage) Reply {
	reply.usage = &u
	return reply
}

// Unreported is billed like any other, but does not say what it used.
func (reply Reply) Unreported() Reply {
	reply.unreported = true
	return reply
}

// Stalled is billed in full, and sends all but its last events until the agent hangs up.
func (reply Reply) Stalled() Reply {
	reply.stalls = true
	return reply
}

// Broken is billed in full, and has the provider's error for an overload in place of its last events.
func (reply Reply) Broken() Reply {
	reply.breaks = true
	return reply
}

// Dropped is billed in full, and its connection is cut before its last events.
func (reply Reply) Dropped() Reply {
	reply.drops = true
	return reply
}

// answer ignores a failed write, since an agent may be stopped at any moment.
func (s *Server) answer(w http.ResponseWriter, call *http.Request, r Request, reply Reply, p protocol) {
	// Claude Code asks again without streaming after some refusals.
	if reply.status == 0 && !r.streams {
		reply = Refuse(http.StatusBadRequest, "the scripted model only streams")
	}
	if reply.status != 0 {
		reply.refuse(w, s.service)
		return
	}
	if s.service != nil && reply.usage == nil {
		reply.usage = s.count(r, reply, p)
	}
	reply.usage = cmp.Or(reply.usage, &Usage{Input: InputTokens, Output: OutputTokens})
	s.charge(*reply.usage)
	w.Header().Set("Content-Type", "text/event-stream")
	end := p.stream(w, r, reply)
	switch {
	case reply.stalls:
		_ = http.NewResponseController(w).Flush()
		<-call.Context().Done()
	case reply.drops:
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case reply.breaks:
		fmt.Fprint(w, p.overload)
	default:
		end()
	}
}

func (reply Reply) refuse(w http.ResponseWriter, service *Service) {
	w.Header().Set("Content-Type", "application/json")
	if reply.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(reply.retryAfter.Seconds())))
	}
	w.WriteHeader(reply.status)
	fmt.Fprint(w, encode(service.errorBody(reply)))
}
