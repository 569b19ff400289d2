package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	key  = "sk-test-0123456789"
	stop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	done = "[DONE]"
)

func serve(t *testing.T, handler http.HandlerFunc) Endpoint {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Endpoint{BaseURL: server.URL + "/v1/", Key: key, Model: "m"}
}

// answer's headers are names and values in turn.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }
func piece(delta string) string {
	return `{"choices":[{"index":0,"delta":` + delta + `,"finish_reason":null}]}`
}
func text(s string) string     { return piece(fmt.Sprintf(`{"content":%q}`, s)) }
func calls(list string) string { return piece(`{"content":null,"tool_calls":[` + list + `]}`) }

func ask(t *testing.T, c *Client, history ...Message) (Completion, error) {
	return c.Complete(t.Context(), append([]Message{{Role: User, Content: "hi"}}, history...), nil, func() {})
}

func TestReplies(t *testing.T) {
	two := []string{`read {"path":"a"}`, `read {"path":"b"}`}
	for _, tc := range []struct {
		name, body, text string
		calls            []string
		finish           Finish
		usage            *Usage
	}{
		{name: "no usage", body: events(text("a"), text(" b"), stop, done), text: "a b"},
		{
			name: "OpenAI: usage in a last chunk without choices", text: "a", usage: &Usage{Input: 9, Cached: 4, Output: 2},
			body: events(text("a"), stop, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}`, done),
		},
		{
			name: "running totals, with a cost", text: "a", usage: &Usage{Input: 9, Output: 2, Cost: new(0.5)},
			body: events(text("a"), `{"usage":{"prompt_tokens":9,"completion_tokens":1}}`, stop, `{"usage":{"prompt_tokens":9,"completion_tokens":2,"cost":0.5}}`, `{"usage":null}`, done),
		},
		{
			name: "reasoning only in the total, and a cost that is no number", usage: &Usage{Input: 9, Output: 21},
			body: events(stop, `{"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":30,"cost":{"total":1}}}`, done),
		},
		{name: "OpenAI: calls split over chunks, interleaved", calls: two, body: events(
			calls(`{"index":0,"id":"x","function":{"name":"read","arguments":""}}`), calls(`{"index":1,"id":"y","function":{"name":"read","arguments":"{\"pa"}}`),
			calls(`{"index":0,"function":{"arguments":"{\"path\":\"a\"}"}}`), calls(`{"index":1,"function":{"arguments":"th\":\"b\"}"}}`), stop, done)},
		{name: "whole calls without index or id, finished by stop", calls: two, body: events(
			calls(`{"function":{"name":"read","arguments":"{\"path\":\"a\"}"}},{"function":{"name":"read","arguments":"{\"path\":\"b\"}"}}`), stop, done)},
		{name: "Ollama: every call has index 0", calls: two, body: events(
			calls(`{"index":0,"id":"x","function":{"name":"read","arguments":"{\"path\":\"a\"}"}}`), calls(`{"index":0,"id":"y","function":{"name":"read","arguments":"{\"path\":\"b\"}"}}`), stop, done)},
		{name: "llama.cpp: arguments as an object, and one id for all", calls: two, body: events(
			calls(`{"index":0,"id":"x","function":{"name":"read","arguments":{"path":"a"}}},{"index":1,"id":"x","function":{"name":"read","arguments":{"path":"b"}}}`), stop, done)},
		{name: "name and id repeated with each piece", calls: two[:1], body: events(
			calls(`{"id":"x","function":{"name":"read","arguments":"{\"path\":"}}`), calls(`{"id":"x","function":{"name":"read","arguments":"\"a\"}"}}`),
			calls(`{"id":"x","function":{"name":"read","arguments":""}}`), stop, done)},
		{name: "comments, CRLF, a BOM and no space", text: "a", body: "\ufeff: wait\r\n\r\nid: 1\r\ndata:" + text("a") + "\r\n\r\n: ping\r\n\r\ndata:" + stop + "\r\n\r\n"},
		{name: "an event over two lines", text: "a", body: "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"a\"}}]}\n\n" + events(done)},
		{name: "a finish without a blank line or DONE", text: "a", body: events(text("a")) + "data: " + stop},
		{name: "DONE without a finish", text: "a", body: events(text("a"), done)},
		{name: "content in parts", text: "a", body: events(piece(`{"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"a"}]}`), stop)},
		{name: "reasoning is not the answer", text: "a", body: events(piece(`{"reasoning":"hm"}`), piece(`{"reasoning_content":"hm"}`), text("a"), stop)},
		{name: "OpenAI: a refusal", text: "no", body: events(piece(`{"refusal":"no"}`), stop)},
		{name: "length", text: "a", finish: CutOff, body: events(text("a"), `{"choices":[{"finish_reason":"length"}]}`, done)},
		{name: "filter", finish: Filtered, body: events(`{"choices":[{"finish_reason":"content_filter"}]}`, done)},
		{
			name: "plain JSON", text: "a", calls: two, usage: &Usage{Input: 3, Output: 1},
			body: "\n \n" + `{"choices":[{"message":{"content":"a","tool_calls":[{"id":"x","function":{"name":"read","arguments":"{\"path\":\"a\"}"}},
				{"id":"y","function":{"name":"read","arguments":"{\"path\":\"b\"}"}}]}}],"usage":{"prompt_tokens":3,"completion_tokens":1}}`,
		},
	} {
		got, err := ask(t, NewClient(serve(t, answer(200, tc.body))))
		var made []string
		ids := map[string]bool{"": true}
		for _, call := range got.Message.Calls {
			made, ids[call.ID] = append(made, call.Name+" "+call.Arguments), true
		}
		if err != nil || got.Message.Content != tc.text || !slices.Equal(made, tc.calls) || len(ids) != len(made)+1 ||
			got.Finish != tc.finish || !reflect.DeepEqual(got.Usage, tc.usage) {
			t.Errorf("%s: got %+v, usage %+v, error %v", tc.name, got, got.Usage, err)
		}
	}
}

func TestFailures(t *testing.T) {
	begun := events(text("a"))
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		want    Error // Its Message is a part.
	}{
		"OpenAI echoes the key": {answer(401, `{"error":{"message":"Incorrect API key: `+key+`","code":"invalid_api_key"}}`), Error{Status: 401, Message: "Incorrect API key: ***"}},
		"Gemini's list":         {answer(400, `[{"error":{"code":400,"message":"bad"}}]`), Error{Status: 400, Message: "bad"}},
		"Faigate's text":        {answer(502, `{"error":"all failed","type":"provider_error"}`), Error{Status: 502, Message: "all failed"}},
		"a proxy's page":        {answer(502, `<html>oops</html>`), Error{Status: 502, Message: "Bad Gateway"}},
		"control characters":    {answer(500, "a\x1b\n\nb"), Error{Status: 500, Message: "a b"}},
		"Retry-After":           {answer(429, ``, "Retry-After", "7"), Error{Status: 429, RetryAfter: 7 * time.Second}},
		"Retry-After-Ms":        {answer(429, ``, "Retry-After", "1", "Retry-After-Ms", "250"), Error{Status: 429, RetryAfter: 250 * time.Millisecond}},
		"an absurd date":        {answer(503, ``, "Retry-After", "Fri, 31 Dec 9999 23:59:59 GMT"), Error{Status: 503, RetryAfter: MaxRetryAfter}},

		"mid-stream object":    {answer(200, begun+events(`{"error":{"message":"boom","code":503}}`)), Error{Status: 503, Message: "boom"}},
		"mid-stream Faigate":   {answer(200, begun+events(`{"error":{"message":"boom","type":"provider_error","attempts":[]}}`, done)), Error{Status: 200, Message: "boom"}},
		"mid-stream text":      {answer(200, begun+events(`{"error":"boom"}`, done)), Error{Status: 200, Message: "boom"}},
		"mid-stream llama.cpp": {answer(200, begun+"error: {\"code\":500,\"message\":\"boom\"}\n\n"+events(done)), Error{Status: 500, Message: "boom"}},
		"mid-stream event":     {answer(200, begun+"event: error\ndata: {\"message\":\"boom\"}\n\n"), Error{Status: 200, Message: "boom"}},
		"mid-stream unframed":  {answer(200, begun+`{"error":{"message":"boom"}}`+"\n"), Error{Status: 200, Message: "boom"}},
		"mid-stream vLLM":      {answer(200, begun+events(`{"object":"error","message":"boom","code":400}`)), Error{Status: 400, Message: "boom"}},
		"mid-stream choice":    {answer(200, begun+events(`{"choices":[{"finish_reason":"error","error":{"code":429,"message":"boom"}}]}`)), Error{Status: 429, Message: "boom"}},
		"an error with 200":    {answer(200, `{"error":{"message":"boom"}}`), Error{Status: 200, Message: "boom"}},

		"no finish":         {answer(200, begun), Error{Fault: Disconnected, Status: 200, Message: "before the model had finished"}},
		"cut in an event":   {answer(200, begun+`data: {"choi`), Error{Fault: Disconnected, Status: 200}},
		"a dropped socket":  {answer(200, begun, "Content-Length", "9999"), Error{Fault: Disconnected, Status: 200, Message: "broke off"}},
		"a mangled chunk":   {answer(200, begun+events(`{"choi`, stop)), Error{Fault: Disconnected, Status: 200, Message: "not JSON"}},
		"only DONE":         {answer(200, events(done)), Error{Fault: Disconnected, Status: 200}},
		"no response":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, Error{Fault: Disconnected}},
		"HTML":              {answer(200, "<!doctype html>", "Content-Type", "text/html"), Error{Fault: NotAPI, Status: 200, Message: "text/html"}},
		"other JSON":        {answer(200, `{"ok":true}`, "Content-Type", "application/json"), Error{Fault: NotAPI, Status: 200}},
		"Ollama's greeting": {answer(200, "Ollama is running", "Content-Type", "text/plain"), Error{Fault: NotAPI, Status: 200, Message: "/v1"}},
		"calls without end": {answer(200, strings.Repeat(events(calls(`{"function":{"name":"list","arguments":"{}"}}`)), maxCalls+1)), Error{Fault: TooLong, Status: 200}},

		"overflow at OpenAI": {
			answer(400, `{"error":{"message":"This model's maximum context length is 8192 tokens.","code":"context_length_exceeded"}}`),
			Error{Fault: Overflow, Status: 400, ContextTokens: 8192},
		},
		"overflow at llama.cpp": {
			answer(500, `{"error":{"code":500,"message":"too big","type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":4096}}`),
			Error{Fault: Overflow, Status: 500, ContextTokens: 4096},
		},
		"overflow in mid-stream": {answer(200, events(`{"error":{"message":"Context size has been exceeded."}}`)), Error{Fault: Overflow, Status: 200}},
		"overflow at Faigate":    {answer(413, `{"error":"too large"}`), Error{Fault: Overflow, Status: 413}},
		"a wait in words": {
			answer(429, `{"error":{"message":"Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000. Please try again in 2.5s."}}`),
			Error{Status: 429, RetryAfter: 2500 * time.Millisecond},
		},
		"more than a minute's tokens": {
			answer(429, `{"error":{"message":"Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 40000."}}`, "Retry-After", "20"),
			Error{Fault: Overflow, Status: 429, ContextTokens: 30000},
		},
		"a gateway's timeout": {answer(504, `{"error":"context deadline exceeded"}`), Error{Status: 504}},
	} {
		_, err := ask(t, NewClient(serve(t, tc.handler)))
		got, ok := errors.AsType[*Error](err)
		if !ok || !strings.Contains(got.Message, tc.want.Message) || strings.Contains(got.Error(), key) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want.Message)
		} else if tc.want.Message = got.Message; *got != tc.want {
			t.Errorf("%s: got %#v, want %#v", name, *got, tc.want)
		}
	}
}

func TestTextWithoutEndIsRefused(t *testing.T) {
	a := assembly{tally: tally{size: MaxReply - 1, progress: func() {}}}
	if last, past := a.add([]byte(text("a"))), a.add([]byte(text("a"))); last != nil || !strings.Contains(fmt.Sprint(past), "limit of 8 MiB") {
		t.Errorf("at the limit: %v; past it: %v", last, past)
	}
}

// recording returns a client whose server refuses requests with any of the fields.
func recording(t *testing.T, reply string, refused ...string) (*Client, chan string) {
	bodies := make(chan string, 10)
	return NewClient(serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer "+key {
			t.Errorf("got a request for %s with %v", r.URL, r.Header)
		}
		for _, field := range refused {
			if strings.Contains(string(body), field) {
				answer(422, `{"detail":[{"loc":["body","`+field+`"],"msg":"Extra inputs are not permitted"}]}`)(w, r)
				return
			}
		}
		answer(200, reply)(w, r)
	})), bodies
}

func TestWhatMustComeBackDoes(t *testing.T) {
	client, bodies := recording(t, events(
		piece(`{"reasoning_content":"a","reasoning_details":[{"type":"reasoning.text","index":0,"text":"a","signature":""}]}`),
		piece(`{"reasoning_content":"b","reasoning_details":[{"type":"reasoning.text","index":0,"text":"b","signature":"s"}]}`),
		calls(`{"id":"x","function":{"name":"list","arguments":"{}"},"extra_content":{"google":{"thought_signature":"g"}}}`), stop))
	first, err := ask(t, client)
	if err != nil {
		t.Fatal(err)
	}
	<-bodies
	second, err := client.Complete(t.Context(), []Message{first.Message, {Role: ToolResult, CallID: "x", Content: "r"}},
		[]Tool{{"list", "d", json.RawMessage(`{"type":"object"}`)}}, func() {})
	want := `{"model":"m","messages":[{"role":"assistant","content":"","tool_calls":[{"id":"x","type":"function","function":{"name":"list","arguments":"{}"},` +
		`"extra_content":{"google":{"thought_signature":"g"}}}],"reasoning_content":"ab","reasoning_details":[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"}]},` +
		`{"role":"tool","content":"r","tool_call_id":"x"}],"tools":[{"type":"function","function":{"name":"list","description":"d","parameters":{"type":"object"}}}],` +
		`"stream":true,"stream_options":{"include_usage":true}}`
	if got := <-bodies; err != nil || got != want {
		t.Fatalf("error %v, sent\n%s\nwant\n%s", err, got, want)
	}
	if second.Message.Calls[0].ID == "x" {
		t.Error("an id was used twice in one conversation")
	}
}

func TestRefusedFieldsAreLeftOutFromThenOn(t *testing.T) {
	client, bodies := recording(t, events(stop), "stream_options", "reasoning_content")
	for range 2 {
		if _, err := ask(t, client, Message{Role: Assistant, Reasoning: Reasoning{Content: "hm"}}); err != nil {
			t.Fatal(err)
		}
	}
	if len(bodies) != 4 {
		t.Errorf("made %d requests, want two refused and two served", len(bodies))
	}
}

func TestModelThatMayNotStreamIsAskedForWholeReplies(t *testing.T) {
	var refusals atomic.Int32
	client := NewClient(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"stream":true`) || strings.Contains(string(body), "stream_options") {
			refusals.Add(1)
			answer(400, `{"error":{"message":"Your organization must be verified to stream this model.","param":"stream","code":"unsupported_value"}}`)(w, r)
			return
		}
		answer(200, `{"choices":[{"message":{"content":"whole"},"finish_reason":"stop"}]}`, "Content-Type", "application/json")(w, r)
	}))
	for range 2 {
		if got, err := ask(t, client); err != nil || got.Message.Content != "whole" || refusals.Load() != 1 {
			t.Fatalf("got %+v, %v, after %d refusals", got, err, refusals.Load())
		}
	}
}

func TestWhoServed(t *testing.T) {
	body := events(`{"model":"real-1","choices":[{"finish_reason":"stop"}]}`)
	for want, handler := range map[string]http.HandlerFunc{"real-1": answer(200, body), "faigate/kimi": answer(200, body, "X-faigate-Provider", "kimi")} {
		if got, err := ask(t, NewClient(serve(t, handler))); err != nil || got.Model != want {
			t.Errorf("got %q, %v; want %q", got.Model, err, want)
		}
	}
}

func TestRedirectsStayOnTheServer(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	_, err := ask(t, NewClient(serve(t, answer(307, "", "Location", other.BaseURL))))
	if reached.Load() || err == nil || !strings.Contains(err.Error(), "redirects to "+other.BaseURL) {
		t.Errorf("reached the other server: %v; error: %v", reached.Load(), err)
	}
	_, err = ask(t, NewClient(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			answer(200, events(stop))(w, r)
		} else {
			answer(308, "", "Location", "/moved")(w, r)
		}
	})))
	if err != nil {
		t.Error(err)
	}
}

func TestCommentsDoNotKeepASilentStreamAlive(t *testing.T) {
	client := NewClient(serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
			_, _ = io.WriteString(w, ": ping\n\n"+events(text("")))
			w.(http.Flusher).Flush()
		}
	}))
	client.silence = 50 * time.Millisecond
	_, err := client.Complete(t.Context(), nil, nil, func() { t.Error("progress without a token") })
	if e, ok := errors.AsType[*Error](err); !ok || e.Fault != Silent {
		t.Errorf("got %v", err)
	}
}

func TestCancellingIsNotTheEndpointsFault(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := NewClient(serve(t, answer(200, events(text("a"))))).Complete(ctx, nil, nil, cancel)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestListModels(t *testing.T) {
	for body, want := range map[string]string{
		`{"data":[{"id":"b"},{"id":"a"},{"id":"b"}]}`: "[a b] <nil>",
		`[{"id":"a"}]`:                    "[a] <nil>",
		`{"object":"list","data":null}`:   "[] <nil>",
		`{"ok":true}`:                     "not from an OpenAI-compatible API",
		`<html>`:                          "not from an OpenAI-compatible API",
		strings.Repeat(" ", maxListing+1): "limit of 16 MiB",
	} {
		if got := fmt.Sprint(ListModels(t.Context(), serve(t, answer(200, body)))); !strings.Contains(got, want) {
			t.Errorf("%.50s: got %s, want %s", body, got, want)
		}
	}
	if _, err := ListModels(t.Context(), Endpoint{BaseURL: "localhost:11434"}); err == nil || !strings.Contains(err.Error(), "http://") {
		t.Errorf("without a scheme: %v", err)
	}
}
