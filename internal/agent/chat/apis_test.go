package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	completions = heddlev1.ModelApi_MODEL_API_CHAT
	responses   = heddlev1.ModelApi_MODEL_API_RESPONSES
	messages    = heddlev1.ModelApi_MODEL_API_MESSAGES
)

var claudeTurn = events(
	`{"type":"message_start","message":{"model":"real","content":[],"usage":{"input_tokens":5,"cache_read_input_tokens":70,"cache_creation_input_tokens":25,"output_tokens":1}}}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
	`{"type":"ping"}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"h"}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"m"}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}`,
	`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
	`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"a"}}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"x","name":"read","input":{}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"path\""}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":":\"a\"}"}}`,
	`{"type":"content_block_start","index":3,"content_block":{"type":"redacted_thinking","data":"d"}}`,
	`{"type":"content_block_start","index":4,"content_block":{"type":"text","text":""}}`,
	`{"type":"content_block_start","index":5,"content_block":{"type":"tool_use","id":"y","name":"list","input":{}}}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"output_tokens":9}}`,
	`{"type":"message_stop"}`)

var openAITurn = events(
	`{"type":"response.created","response":{"model":"real","error":null,"output":[]}}`,
	`{"type":"response.output_item.added","item":{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"half"}}`,
	`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"e"}}`,
	`{"type":"response.output_text.delta","delta":"a"}`,
	`{"type":"response.output_item.done","item":{"type":"message","id":"m","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"a"}]}}`,
	`{"type":"response.output_item.done","item":{"type":"function_call","id":"fx","call_id":"x","name":"read","arguments":"{\"path\":\"a\"}"}}`,
	`{"type":"response.output_item.done","item":{"type":"function_call","id":"fy","call_id":"y","name":"list","arguments":"{}"}}`,
	`{"type":"response.completed","response":{"output":[],"usage":{"input_tokens":100,"output_tokens":9,"input_tokens_details":{"cached_tokens":70,"cache_write_tokens":25}}}}`)

// speaking returns a client whose server gives the answers in turn, and the last one for ever.
func speaking(t *testing.T, api heddlev1.ModelApi, answers ...http.HandlerFunc) (*Client, chan string) {
	bodies := make(chan string, 10)
	e := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		answers[min(len(bodies), len(answers))-1](w, r)
	})
	e.API = api
	return NewClient(e), bodies
}

func TestATurnGoesBackAsItCame(t *testing.T) {
	const mark = `"cache_control":{"type":"ephemeral"}`
	for _, tc := range []struct {
		api               heddlev1.ModelApi
		turn, field, want string
	}{
		{messages, claudeTurn, "messages", `[{"role":"user","content":[{"type":"text","text":"hi",` + mark + `}]},
			{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"s"},{"type":"text","text":"a"},
				{"type":"tool_use","id":"x","name":"read","input":{"path":"a"}},{"type":"redacted_thinking","data":"d"},
				{"type":"tool_use","id":"y","name":"mended","input":{}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"x","content":"1"},{"type":"tool_result","tool_use_id":"y","content":"2",` + mark + `}]}]`},
		{responses, openAITurn, "input", `[{"type":"message","role":"user","content":"hi"},
			{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"e"},
			{"type":"message","id":"m","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"a"}]},
			{"type":"function_call","id":"fx","call_id":"x","name":"read","arguments":"{\"path\":\"a\"}"},
			{"type":"function_call","id":"fy","call_id":"y","name":"mended","arguments":"{}"},
			{"type":"function_call_output","call_id":"x","output":"1"},{"type":"function_call_output","call_id":"y","output":"2"}]`},
	} {
		client, bodies := speaking(t, tc.api, answer(200, tc.turn))
		got, err := ask(t, client)
		if err != nil || got.Model != "real" || got.Message.Content != "a" || len(got.Message.Calls) != 2 ||
			*got.Usage != (Usage{Input: 100, Cached: 70, CacheWrite: 25, Output: 9}) {
			t.Fatalf("%v: got %+v, usage %+v, %v", tc.api, got, got.Usage, err)
		}
		<-bodies
		got.Message.Calls[1].Name = "mended"
		_, err = ask(t, client, got.Message, Message{Role: ToolResult, CallID: "x", Content: "1"}, Message{Role: ToolResult, CallID: "y", Content: "2"})
		var sent object
		var want any
		if err := errors.Join(err, json.Unmarshal([]byte(<-bodies), &sent), json.Unmarshal([]byte(tc.want), &want)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(sent[tc.field], want) {
			t.Errorf("%v: sent\n%v\nwant\n%v", tc.api, sent[tc.field], want)
		}
	}
}

func TestHowRepliesEnd(t *testing.T) {
	const begun = `{"type":"message_start","message":{}}`
	for _, tc := range []struct {
		api        heddlev1.ModelApi
		body, want string
	}{
		{messages, events(begun, `{"type":"message_delta","delta":{"stop_reason":"max_tokens"}}`), "finish 1"},
		{messages, events(begun, `{"type":"message_delta","delta":{"stop_reason":"refusal"}}`), "finish 2"},
		{messages, `{"type":"message","content":[{"type":"text","text":"whole"}],"stop_reason":"end_turn"}`, "whole finish 0 <nil>"},
		{messages, events(begun, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), "status 529: Overloaded"},
		{messages, events(begun, `{"type":"content_block_delta","index":3,"delta":{"text":"a"}}`), "never began"},
		{messages, events(begun), "before the model had finished"},
		{responses, events(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}`), "finish 1"},
		{responses, events(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`), "finish 2"},
		{responses, `{"object":"response","status":"completed","error":null,"output":[{"type":"message","content":[{"refusal":"no"}]}]}`, "no finish 0 <nil>"},
		{responses, events(`{"type":"error","code":"rate_limit_exceeded","message":"slow"}`), "status 429: slow"},
		{responses, events(`{"type":"response.failed","response":{"error":{"code":"invalid_prompt","message":"no"}}}`), "status 400: no"},
		{responses, events(`{"type":"response.created","response":{}}`), "before the model had finished"},
		{completions, events(`{"choices":[{"finish_reason":"insufficient_system_resource"}]}`), "status 503"},
	} {
		client, _ := speaking(t, tc.api, answer(200, tc.body))
		got, err := ask(t, client)
		if said := fmt.Sprint(got.Message.Content, " finish ", got.Finish, err); !strings.Contains(said, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.body, said, tc.want)
		}
	}
}

func refusing(message string) http.HandlerFunc {
	return answer(400, fmt.Sprintf(`{"error":{"message":%q}}`, message))
}

func TestARefusalChangesTheNextRequest(t *testing.T) {
	turns := map[heddlev1.ModelApi]string{messages: claudeTurn, responses: openAITurn, completions: events(text("a"), stop)}
	for _, tc := range []struct {
		api           heddlev1.ModelApi
		refusal, part string
		// then says that the part is in the second request, and not in the first.
		then bool
	}{
		{messages, "max_tokens: 32000 > 8192, which is the maximum allowed", `"max_tokens":8192`, true},
		{messages, "messages.1.content.0: Invalid `signature` in `thinking` block", "thinking", false},
		{messages, "cache_control: Extra inputs are not permitted", "cache_control", false},
		{responses, "Encrypted content is not supported with this model.", `"include"`, false},
		{responses, "The encrypted content for item rs could not be verified.", `"id":"`, false},
		{responses, "Your organization must be verified to stream this model.", `"stream":false`, true},
		{completions, "The `reasoning_content` in the thinking mode must be passed back to the API.", `"reasoning_content":""`, true},
	} {
		first, _ := speaking(t, tc.api, answer(200, turns[tc.api]))
		turn, _ := ask(t, first)
		client, bodies := speaking(t, tc.api, refusing(tc.refusal), answer(200, turns[tc.api]))
		if _, err := ask(t, client, turn.Message); err != nil {
			t.Fatalf("%s: %v", tc.refusal, err)
		}
		if before, after := <-bodies, <-bodies; strings.Contains(before, tc.part) == tc.then || strings.Contains(after, tc.part) != tc.then {
			t.Errorf("%s: sent\n%s\nand then\n%s", tc.refusal, before, after)
		}
	}
}

func TestARefusedRequestIsNotSentAgainUnchanged(t *testing.T) {
	client, bodies := speaking(t, completions, refusing("Function tools with reasoning_effort are not supported; use /v1/responses."))
	if _, err := ask(t, client); len(bodies) != 1 || !strings.Contains(fmt.Sprint(err), "--api responses") {
		t.Errorf("made %d requests, and got %v", len(bodies), err)
	}
}

func TestOverflowInEachProvidersWords(t *testing.T) {
	for message, window := range map[string]int{
		"prompt is too long: 210000 tokens > 200000 maximum":                                             200000,
		"input length and `max_tokens` exceed context limit: 188240 + 32000 > 200000":                    0,
		"Your input exceeds the context window of this model.":                                           0,
		"The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).":        1048576,
		"Invalid request: Your request exceeded model token limit: 262144":                               262144,
		"The number of tokens to keep from the initial prompt is greater than the context length.":       0,
		"the model is loaded with context length of only 4096 tokens, which is not enough":               4096,
		"You passed 9000 input tokens. However, the model's context length is only 8192 tokens":          8192,
		"The decoder prompt (length 9000) is longer than the maximum model length of 8192.":              8192,
		"invalid params, context window exceeds limit (2013)":                                            0,
		"Please reduce the length of the messages or completion.":                                        0,
		"Prompt contains 40000 tokens, too large for model with 32768 maximum context length":            0,
		"Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000, please": 6000,
	} {
		_, err := ask(t, NewClient(serve(t, refusing(message))))
		if e, ok := errors.AsType[*Error](err); !ok || e.Fault != Overflow || e.ContextTokens != window {
			t.Errorf("%s: got %#v", message, err)
		}
	}
}

func TestARateLimitInsideAStreamIsReadAsAnyOther(t *testing.T) {
	for message, want := range map[string]Error{
		"Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000. Please try again in 34.5s.": {
			Status: 429, RetryAfter: 34500 * time.Millisecond,
		},
		"Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 40000.": {
			Fault: Overflow, Status: 429, ContextTokens: 30000,
		},
	} {
		failed := fmt.Sprintf(`{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded","message":%q}}}`, message)
		client, _ := speaking(t, responses, answer(200, events(failed)))
		_, err := ask(t, client)
		want.Message = message
		if e, ok := errors.AsType[*Error](err); !ok || *e != want {
			t.Errorf("got %#v, want %#v", err, want)
		}
	}
}

func TestOnlyAnEmptyAccountIsUnpaid(t *testing.T) {
	const quota = `"message":"You exceeded your current quota, please check your plan and billing details."`
	for _, tc := range []struct {
		status int
		body   string
		unpaid bool
	}{
		{429, `{"error":{` + quota + `,"code":"insufficient_quota"}}`, true},
		{200, events(`{"error":{` + quota + `,"type":"insufficient_quota"}}`), true},
		{429, `[{"error":{` + quota + `,"code":429,"status":"RESOURCE_EXHAUSTED"}}]`, false},
	} {
		_, err := ask(t, NewClient(serve(t, answer(tc.status, tc.body))))
		if e, ok := errors.AsType[*Error](err); !ok || e.Unpaid != tc.unpaid {
			t.Errorf("%s: got %#v", tc.body, err)
		}
	}
}

func TestOpenRoutersCauseAndCost(t *testing.T) {
	_, err := ask(t, NewClient(serve(t, answer(400,
		`{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":"{\"error\":{\"message\":\"no such tool\"}}"}}}`))))
	if got := fmt.Sprint(err); got != "status 400: Provider returned error: no such tool" {
		t.Errorf("got %s", got)
	}
	for stated, want := range map[string]*float64{
		`"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":1}`: new(1.25),
		`"cost":1,"is_byok":false,"cost_details":{"upstream_inference_cost":1}`:   new(1.0),
		`"cost":0.25,"is_byok":true`: nil,
	} {
		got, err := ask(t, NewClient(serve(t, answer(200, events(stop, `{"usage":{"prompt_tokens":9,`+stated+`}}`)))))
		if err != nil || !reflect.DeepEqual(got.Usage.Cost, want) {
			t.Errorf("%s: got %+v, %v", stated, got.Usage, err)
		}
	}
}

func TestALocalServerIsAskedForItsWindow(t *testing.T) {
	for setting, pages := range map[string]map[string]string{
		"--max-model-len": {"/v1/models": `{"data":[{"id":"other","max_model_len":1},{"id":"m","max_model_len":8192}]}`},
		"--ctx-size":      {"/v1/models": `{"data":[{"id":"a.gguf","owned_by":"llamacpp"}]}`, "/props": `{"default_generation_settings":{"n_ctx":8192}}`},
		"LM Studio": {
			"/v1/models":     `{"data":[{"id":"m","owned_by":"organization_owner"}]}`,
			"/api/v0/models": `{"data":[{"id":"m","max_context_length":131072,"loaded_context_length":8192}]}`,
		},
		"OLLAMA_CONTEXT_LENGTH": {"/v1/models": `{"data":[{"id":"m:latest"}]}`, "/api/ps": `{"models":[{"name":"m:latest","context_length":8192}]}`},
		"":                      {"/v1/models": `{"data":[{"id":"m:free"}]}`},
	} {
		got := AskWindow(t.Context(), serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, pages[r.URL.Path])
		}), false)
		if !strings.Contains(got.Setting, setting) || setting != "" && got.Tokens != 8192 || setting == "" && got != (Window{}) {
			t.Errorf("%q: got %+v", setting, got)
		}
	}
}
