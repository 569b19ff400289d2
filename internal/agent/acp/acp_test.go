package acp

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/usage"
)

func TestParseCommand(t *testing.T) {
	got, err := ParseCommand(`URL={{base_url}} API_KEY={{key}} OTHER_API_KEY=none "my agent" --model={{model}} A=$HOME`)
	want := Command{
		Env: []string{"URL=u", "API_KEY=k", "OTHER_API_KEY=none"}, Program: "my agent", Args: []string{"--model={{key}}", "A=$HOME"},
	}
	if got = got.Fill("{{key}}", "u", "k"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, want := range map[string]string{
		"":                             "names no program",
		"A=b":                          "names no program",
		"--acp":                        "must start with the program",
		"agent 'open":                  "unbalanced quote",
		"K={{key}} agent":              "good only at {{base_url}}",
		"U={{base_url}} agent {{key}}": "in an argument",
		"API_KEY=hunter2hunter2 agent": "looks like a secret",
	} {
		if _, err := ParseCommand(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAModelIsFoundInEachKindOfMenu(t *testing.T) {
	const models = `[{"value":"a/m1","name":"One"},{"value":"b/m1","name":"Uno"},{"value":"a/m2","name":"Two"}]`
	for _, answer := range []string{
		`{"configOptions":[{"id":"model","name":"M","type":"select","currentValue":"a/m1","options":` + models + `}]}`,
		`{"configOptions":[{"id":"x","category":"model","name":"M","type":"select","currentValue":"a/m1",` +
			`"options":[{"group":"g","name":"G","options":` + models + `}]}]}`,
		`{"models":{"currentModelId":"a/m1","availableModels":` + strings.ReplaceAll(models, "value", "modelId") + `}}`,
	} {
		var session newSession
		if err := json.Unmarshal([]byte(answer), &session); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{"b/m1": "b/m1", "Uno": "b/m1", "m2": "a/m2", "m1": "", "2": ""} {
			if got, err := session.menu().find(name); got != want || (err == nil) != (want != "") {
				t.Errorf("%s in %s: got %q, %v", name, answer, got, err)
			}
		}
	}
}

// play returns the events of a turn with these updates and this usage.
func play(t *testing.T, agent, turn string, updates ...string) (events []Event) {
	var out bytes.Buffer
	s := newSteps(&out)
	s.begin("s", sdk.Implementation{Name: agent}, "")
	in := newInbound(nil, s.update)
	for _, update := range updates {
		in.handle([]byte(`{"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":` + update + `}}}`))
	}
	var used *sdk.Usage
	if err := json.Unmarshal([]byte(turn), &used); err != nil {
		t.Fatal(err)
	}
	s.end(Event{Stop: "end_turn", Usage: tokensOf(used)})
	for decoder := json.NewDecoder(&out); decoder.More(); {
		var e Event
		if err := decoder.Decode(&e); err != nil {
			t.Fatal(err)
		}
		if e.Type != Alive && e.Type != Notice && e.Type != Ended {
			events = append(events, e)
		}
	}
	return events
}

const (
	started = `"tool_call","toolCallId":"c","title":"ls","kind":"execute","status":"in_progress"`
	done    = `"tool_call_update","toolCallId":"c","status":"completed"`
)

func say(text string) string {
	return `"agent_message_chunk","content":{"type":"text","text":"` + text + `"}`
}

func TestUsageIsNotCountedShort(t *testing.T) {
	const (
		// As opencode and Qwen Code give the same call.
		apart    = `{"inputTokens":700,"outputTokens":43,"totalTokens":1050,"thoughtTokens":7,"cachedReadTokens":300}`
		together = `{"inputTokens":1000,"outputTokens":50,"totalTokens":1050,"thoughtTokens":7,"cachedReadTokens":300}`
		window   = `"usage_update","used":1000,"size":9000,"cost":{"amount":0.5,"currency":"USD"}`
	)
	call := say("") + `,"_meta":{"usage":` + together + `}`
	for _, tc := range []struct {
		name, agent, turn string
		updates           []string
		want              string
	}{
		{"nothing", "a", "null", []string{started, done}, ""},
		{"each call", "a", "null", []string{call, started, done, call}, "2,000 tokens in, 100 out, cost unknown"},
		{"each call and the last", "a", apart, []string{call, started, done, call}, "2,000 tokens in, 100 out, cost unknown"},
		{"the turn", "a", apart, []string{started, done}, "1,000 tokens in, 50 out, cost unknown"},
		{"the only call", "a", apart, []string{window}, "1,000 tokens in, 50 out, $0.5000"},
		{"no more than its context holds", "a", apart, []string{started, done, started, done, window},
			"3,000 tokens in, 150 out, $0.5000 (estimated)"},
		{"a title too", "OpenCode", apart, []string{started, done}, "3,000 tokens in, 150 out, cost unknown (estimated)"},
		{"a refund", "a", `{"inputTokens":-5,"outputTokens":2,"totalTokens":-3}`, nil, "0 tokens in, 2 out, cost unknown"},
	} {
		got := ""
		for _, e := range play(t, tc.agent, tc.turn, tc.updates...) {
			if e.Type == Used {
				got = usage.Text(e.Usage)
			}
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestTextStaysWholeAndBounded(t *testing.T) {
	begun, ended := Event{Type: CallStarted, Kind: "execute", Text: "ls"}, Event{Type: CallEnded, Kind: "execute"}
	long := strings.Repeat("x", manifest.MaxAnswerBytes)
	for name, tc := range map[string]struct {
		updates []string
		want    []Event
	}{
		"a late end of a call": {
			[]string{started, say("VERDICT: "), done, done, `"unheard_of"`, say("pass")},
			[]Event{begun, ended, {Type: Said, Text: "VERDICT: pass"}},
		},
		"two messages": {
			[]string{say("a") + `,"messageId":"1"`, say("b") + `,"messageId":"1"`, say("c") + `,"messageId":"2"`},
			[]Event{{Type: Said, Text: "ab\n\nc"}},
		},
		"a call that never ends": {
			[]string{started, say("Done")},
			[]Event{begun, {Type: CallLeft, Kind: "execute", Text: "ls"}, {Type: Said, Text: "Done"}},
		},
		"too long an answer": {[]string{say(long), say("x"), say("x")}, []Event{{Type: Said, TooLong: true}}},
		"a long result": {
			[]string{started, done + `,"content":[{"type":"content","content":{"type":"text","text":"` + long + `\nend"}}]`},
			[]Event{begun, {Type: CallEnded, Kind: "execute", Text: "[long text left out]\nend"}},
		},
	} {
		if got := play(t, "a", "null", tc.updates...); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: got %.300v", name, got)
		}
	}
}

func TestAPermissionIsNeverGivenForAlways(t *testing.T) {
	options := []sdk.PermissionOption{
		{OptionId: "always", Kind: sdk.PermissionOptionKindAllowAlways},
		{OptionId: "never", Kind: sdk.PermissionOptionKindRejectAlways},
	}
	if outcome, granted := decide(options, true); granted || outcome.Cancelled == nil {
		t.Errorf("got %+v", outcome)
	}
	for c, want := range map[call]bool{
		{kind: sdk.ToolKindSearch}: true,
		{kind: sdk.ToolKindOther, title: "mcp__heddle_skills__load_skill"}: true,
		{kind: sdk.ToolKindExecute, title: "load_skill; rm x"}:             false,
		{kind: sdk.ToolKindOther, title: "deploy load_skill"}:              false,
		{kind: sdk.ToolKindSwitchMode}:                                     false,
		{}:                                                                 false,
	} {
		if c.onlyReads() != want {
			t.Errorf("%+v: want %v", c, want)
		}
	}
}
