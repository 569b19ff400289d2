package model

import (
	"fmt"
	"net/http"
)

// Reply is one turn of the model.
type Reply struct {
	text string
	// call is set for a tool call, and status for an HTTP error.
	call   *function
	status int
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// Say is a final answer.
func Say(text string) Reply { return Reply{text: text} }

// Refuse is an error from the provider.
func Refuse(status int, message string) Reply { return Reply{text: message, status: status} }

// Shell calls the agent's shell tool.
func Shell(command string) Reply {
	return callTool("bash", map[string]string{"command": command, "description": "A scripted command"})
}

// Read calls the agent's tool that reads a file.
func Read(path string) Reply { return callTool("read", map[string]string{"filePath": path}) }

// Write calls the agent's tool that writes a file.
func Write(path, text string) Reply {
	return callTool("write", map[string]string{"filePath": path, "content": text})
}

func callTool(name string, arguments map[string]string) Reply {
	return Reply{call: &function{Name: name, Arguments: encode(arguments)}}
}

// send ignores a failed write, since an agent may be stopped at any moment.
func (reply Reply) send(w http.ResponseWriter, r Request) {
	if reply.status != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.status)
		fmt.Fprintf(w, `{"error":{"message":%s}}`, encode(reply.text))
		return
	}
	delta, reason := `"content":`+encode(reply.text), "stop"
	if reply.call != nil {
		delta = fmt.Sprintf(`"tool_calls":[{"index":0,"id":"call_%d","type":"function","function":%s}]`, len(r.Results), encode(reply.call))
		reason = "tool_calls"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	start := `data: {"id":"scripted","object":"chat.completion.chunk","created":0,"model":` + encode(r.Model)
	fmt.Fprintf(w, `%s,"choices":[{"index":0,"delta":{"role":"assistant",%s}}]}`+"\n\n", start, delta)
	fmt.Fprintf(w, `%s,"choices":[{"index":0,"delta":{},"finish_reason":%q}],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`+"\n\n",
		start, reason, InputTokens, OutputTokens, InputTokens+OutputTokens)
	fmt.Fprint(w, "data: [DONE]\n\n")
}
