package builtin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

const key = "sk-test-0123456789"

type object = map[string]any

type message struct {
	Role    chat.Role
	Content string
	Calls   []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
	CallID string `json:"tool_call_id"`
}

type request struct {
	body     string
	Messages []message
	Tools    []struct{ Function struct{ Name string } }
}

func (r request) last() string { return r.Messages[len(r.Messages)-1].Content }

func (r request) tools() string {
	var names []string
	for _, tool := range r.Tools {
		names = append(names, tool.Function.Name)
	}
	return strings.Join(names, " ")
}

var validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// validate holds a history to the rules of the strictest servers.
func (r request) validate() error {
	var open []string
	for i, m := range r.Messages[1:] {
		switch before := r.Messages[i].Role; {
		case m.Role == chat.ToolResult && len(open) > 0 && open[0] == m.CallID:
			open = open[1:]
		case m.Role == chat.ToolResult || len(open) > 0:
			return fmt.Errorf("message %d: calls and results do not pair up", i)
		case m.Role == before || m.Role == chat.User && before == chat.ToolResult:
			return fmt.Errorf("message %d: %s follows %s", i, m.Role, before)
		}
		if m.Content == "" && len(m.Calls) == 0 {
			return fmt.Errorf("message %d is empty", i)
		}
		for _, call := range m.Calls {
			if open = append(open, call.ID); call.ID == "" || !validName.MatchString(call.Function.Name) || json.Unmarshal([]byte(call.Function.Arguments), &object{}) != nil {
				return fmt.Errorf("message %d has the call %+v", i, call)
			}
		}
	}
	return nil
}

// turn is the server's reply to one request.
type turn func(http.ResponseWriter, request)

func finish(reason string, delta object) turn {
	return func(w http.ResponseWriter, _ request) {
		chunk, _ := json.Marshal(object{
			"model": "real", "choices": []object{{"delta": delta, "finish_reason": reason}}, "usage": object{"prompt_tokens": 1000, "completion_tokens": 10},
		})
		fmt.Fprintf(w, "data: %s\n\n", chunk)
	}
}

func say(text string) turn { return finish("stop", object{"content": text}) }

// call makes calls, each written as "tool {arguments}".
func call(calls ...string) turn { return finish("tool_calls", callsOf(calls...)) }

func callsOf(calls ...string) object {
	var list []object
	for i, one := range calls {
		name, arguments, _ := strings.Cut(one, " ")
		list = append(list, object{"index": i, "function": object{"name": name, "arguments": arguments}})
	}
	return object{"tool_calls": list}
}

func refuse(status int, retryAfter, message string) turn {
	return func(w http.ResponseWriter, _ request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"message":%q}}`, message)
	}
}

// rig is an agent, its server, and a clock on which waiting takes no time.
type rig struct {
	*Agent
	t      *testing.T
	events bytes.Buffer
	waited time.Duration

	mu       sync.Mutex
	requests []request
}

func (r *rig) Now() time.Time { return time.Time{}.Add(r.waited) }

func (r *rig) After(d time.Duration) <-chan time.Time {
	r.waited += d
	return time.After(0)
}

// newRig serves the turns in order, and the last one for ever.
func newRig(t *testing.T, c Config, turns ...turn) *rig {
	r := &rig{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		got := request{body: string(body)}
		if err := json.Unmarshal(body, &got); err != nil {
			t.Error(err)
		} else if err := got.validate(); err != nil {
			t.Error(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, got)
		turns[min(len(r.requests), len(turns))-1](w, got)
	}))
	t.Cleanup(server.Close)
	c.Endpoint = chat.Endpoint{BaseURL: server.URL, Key: key, Model: "m"}
	return r.start(c)
}

func (r *rig) start(c Config) *rig {
	c.Dir, c.Events = r.t.TempDir(), &r.events
	c.Env = append(c.Env, "PATH="+os.Getenv("PATH"))
	r.Agent = New(c)
	r.clock = r
	r.jitter = func(wait time.Duration) time.Duration { return wait }
	r.t.Cleanup(r.Close)
	return r
}

func (r *rig) seen() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func (r *rig) succeeds(question string) Reply {
	r.t.Helper()
	reply, err := r.Ask(r.t.Context(), question)
	if err != nil {
		r.t.Fatal(err)
	}
	return reply
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in %.2000q", part, got)
		}
	}
}
