package meter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// counted is a Meter with what it has told. The model "m" costs 2, 10, 0.2 and 2.5.
type counted struct {
	Meter
	total *heddlev1.Usage
}

func newCounted() *counted {
	c := &counted{}
	c.Next = http.DefaultTransport
	c.Declared = func(model string) *heddlev1.Price {
		if model != "m" {
			return nil
		}
		return &heddlev1.Price{Input: 2, Output: 10, CacheRead: new(0.2), CacheWrite: new(2.5)}
	}
	c.Begin = func(context.Context, Call) error { return nil }
	c.Ended = func(_ string, used *heddlev1.Usage) { c.total = usage.Sum(c.total, used) }
	c.Alive = func() {}
	return c
}

func (c *counted) String() string {
	u := c.total
	if u == nil {
		return "free"
	}
	text := fmt.Sprintf("%d %d %d %d $%.6f", u.InputTokens, u.CachedTokens, u.CacheWriteTokens, u.OutputTokens, u.GetCostUsd())
	return text + map[bool]string{true: " estimated"}[u.Estimated] + map[bool]string{true: " unpriced"}[usage.Unpriced(u)]
}

// post asks a question of 400 bytes.
func (c *counted) post(url, model string) (*http.Response, error) {
	question := fmt.Sprintf(`%-399s}`, `{"model":"`+model+`"`)
	return (&http.Client{Transport: &c.Meter}).Post(url, "application/json", strings.NewReader(question))
}

func events(data ...string) string {
	return "data: " + strings.Join(data, "\r\n\r\ndata: ") + "\r\n\r\n"
}

const (
	chatText     = `{"choices":[{"delta":{"role":"assistant","content":"twelve bytes"}}],"usage":null}`
	messageStart = `{"type":"message_start","message":{"usage":{"input_tokens":100,"cache_read_input_tokens":800,` +
		`"cache_creation_input_tokens":100,"output_tokens":1}}}`
	messageText = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"twelve bytes"}}`
	exact       = "1000 800 100 50 $0.001110"
)

func TestEachAPIsUsageIsRead(t *testing.T) {
	const (
		chat      = `"usage":{"prompt_tokens":1000,"completion_tokens":50,"prompt_tokens_details":{"cached_tokens":800,"cache_write_tokens":100}`
		responses = `"usage":{"input_tokens":1000,"output_tokens":50,"input_tokens_details":{"cached_tokens":800,"cache_write_tokens":100}}`
		gemini    = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1000,"cachedContentTokenCount":800,"candidatesTokenCount":20,"thoughtsTokenCount":30}}`
		noWrites  = "1000 800 0 50 $0.001060"
	)
	for _, tc := range []struct{ name, path, model, answer, want string }{
		{"chat", "/chat/completions", "m", events(chatText, `{"choices":[],`+chat+`}}`, "[DONE]"), exact},
		{"chat, whole", "/chat/completions", "m", "\n{\n" + chat + "}}", exact},
		{"chat without usage", "/chat/completions", "m", events(chatText, "[DONE]"), "100 0 0 3 $0.000230 estimated"},
		{"DeepSeek's cache, and reasoning only in the total", "/chat/completions", "m",
			`{"usage":{"prompt_tokens":1000,"prompt_cache_hit_tokens":800,"completion_tokens":20,"total_tokens":1050}}`, noWrites},
		{"a stated cost", "/chat/completions", "m",
			`{` + chat + `,"cost":1,"is_byok":false,"cost_details":{"upstream_inference_cost":1}}}`, "1000 800 100 50 $1.000000"},
		{"a fee", "/chat/completions", "m",
			`{` + chat + `,"cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}}}`, "1000 800 100 50 $1.050000"},
		{"a gateway's zero", "/chat/completions", "m", `{` + chat + `,"cost":0}}`, exact},
		{"the model that answered", "/chat/completions", "auto", `{"model":"claude-sonnet-5",` + chat + `}}`, exact},
		{"no price", "/chat/completions", "acme", `{` + chat + `}}`, "1000 800 100 50 $0.000000 unpriced"},
		{"an error within a stream", "/chat/completions", "m", events(`{"error":{"message":"overloaded"}}`, "[DONE]"), "free"},
		{"responses", "/responses", "m", events(`{"type":"response.completed","response":{` + responses + `}}`), exact},
		{"a failed response", "/responses", "m", events(`{"type":"response.failed","response":{"error":{},` + responses + `}}`), exact},
		{"responses, whole", "/responses", "m", `{` + responses + `}`, exact},
		{"responses, cut", "/responses", "m", events(`{"type":"response.output_text.delta","delta":"twelve bytes"}`), "100 0 0 3 $0.000230 estimated"},
		{"messages", "/messages", "m", events(messageStart, messageText, `{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":50}}`), exact},
		{"messages, cut", "/messages", "m", events(messageStart, messageText), "1000 800 100 3 $0.000640 estimated"},
		{"a cache for an hour", "/messages", "m",
			`{"usage":{"cache_creation_input_tokens":1000,"cache_creation":{"ephemeral_1h_input_tokens":1000},"output_tokens":1}}`, "1000 0 1000 1 $0.004010"},
		{"counting tokens", "/messages/count_tokens", "m", `{"input_tokens":1000}`, "free"},
		{"Gemini", "/models/m:streamGenerateContent", "", events(gemini), noWrites},
		{"Gemini as a list", "/models/m:streamGenerateContent", "", "[{},\n" + gemini + "]", noWrites},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tc.answer) }))
		c := newCounted()
		response, err := c.post(server.URL+"/v1"+tc.path, tc.model)
		if err != nil {
			t.Fatal(err)
		}
		passed, _ := io.ReadAll(iotest.OneByteReader(response.Body))
		response.Body.Close()
		server.Close()
		if c.Flush(); c.String() != tc.want || string(passed) != tc.answer {
			t.Errorf("%s: counted %s, want %s; the agent got %q", tc.name, c, tc.want, passed)
		}
	}
}

func TestACallCountsBeforeItsConnectionEnds(t *testing.T) {
	for answer, want := range map[string][2]string{
		events(messageStart, `{"type":"message_delta","usage":{"output_tokens":50}}`, `{"type":"message_stop"}`): {exact, exact},
		events(messageStart, messageText): {"free", "1000 800 100 3 $0.000640 estimated"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
			_, _ = io.Copy(io.Discard, call.Body)
			fmt.Fprint(w, answer)
			w.(http.Flusher).Flush()
			<-call.Context().Done()
		}))
		c := newCounted()
		response, err := c.post(server.URL+"/messages", "m")
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadFull(response.Body, make([]byte, len(answer)))
		read := c.String()
		c.Flush()
		response.Body.Close()
		server.Close()
		if got := [2]string{read, c.String()}; got != want {
			t.Errorf("counted %q while it was open and after the agent had gone, want %q", got, want)
		}
	}
}

func TestARefusedCallIsNotMade(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was made") }))
	defer server.Close()
	c := newCounted()
	c.Begin = func(_ context.Context, call Call) error { return errors.New(fmt.Sprint(call)) }
	if response, err := c.post(server.URL+"/responses", "acme"); err == nil {
		response.Body.Close()
	} else if !strings.Contains(err.Error(), "{acme false}") {
		t.Errorf("the error is %v", err)
	}
}
