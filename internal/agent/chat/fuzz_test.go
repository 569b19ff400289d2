package chat

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func replyFrom(api heddlev1.ModelApi, body io.Reader) (Completion, error) {
	return readReply(&http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(body),
		Request: &http.Request{URL: &url.URL{Scheme: "http", Host: "model.invalid"}},
	}, NewClient(Endpoint{API: api}).wire.newReader(func() {}))
}

func FuzzReply(f *testing.F) {
	f.Add(`data: {"choices":[{"delta":{"content":"a","reasoning_details":[{"type":"reasoning.text","text":"b","index":0}]}}]}` + "\n\n" +
		`data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"read","arguments":"{}"}}]},"finish_reason":"stop"}],` +
		`"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":3},"cost":0.5}}` + "\n\ndata: [DONE]\n\n")
	f.Add(`{"model":"m","choices":[{"message":{"content":[{"type":"text","text":"a"}]},"finish_reason":"length"}]}`)
	f.Add("event: error\r\ndata: {\"error\":{\"message\":\"try again in 2s\",\"code\":429}}\r\n\r\n")
	f.Add(claudeTurn)
	f.Add(openAITurn)
	f.Fuzz(func(t *testing.T, body string) {
		for _, api := range []heddlev1.ModelApi{completions, responses, messages} {
			whole, err := replyFrom(api, strings.NewReader(body))
			dripped, dripErr := replyFrom(api, iotest.OneByteReader(strings.NewReader(body)))
			if !reflect.DeepEqual(whole, dripped) || fmt.Sprint(err) != fmt.Sprint(dripErr) {
				t.Fatalf("in one piece: %+v, %v\nbyte by byte: %+v, %v", whole, err, dripped, dripErr)
			}
			if u := whole.Usage; u != nil && (min(u.Input, u.Output, u.Cached, u.CacheWrite) < 0 || u.Cost != nil && *u.Cost < 0) {
				t.Fatalf("the usage is %+v", u)
			}
			if _, err := NewClient(Endpoint{API: api}).encode([]Message{whole.Message}, nil); err != nil {
				t.Fatalf("the reply cannot go back to the model: %v", err)
			}
		}
		if !utf8.ValidString(body) {
			return
		}
		// Whatever a model says arrives as it was said, even if it looks like a stream.
		var events strings.Builder
		for line := range strings.Lines(body + ".") {
			quoted, _ := json.Marshal(line)
			fmt.Fprintf(&events, `data: {"choices":[{"delta":{"content":%s}}]}`+"\n\n", quoted)
		}
		if said, err := replyFrom(completions, strings.NewReader(events.String()+"data: [DONE]\n")); err != nil || said.Message.Content != body+"." {
			t.Fatalf("%q arrived as %q, %v", body+".", said.Message.Content, err)
		}
	})
}
