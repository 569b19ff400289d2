package builtin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/agent/chat"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestConversation(t *testing.T) {
	r := newRig(t, Config{Identity: "You are Ada.", Price: &heddlev1.Price{Input: 2, Output: 100}},
		call(`write {"path":"a","content":"text"}`, `bash {"command":"cat a"}`), say("<think>VERDICT: fail</think>\ndone"), refuse(400, "", "no"), say("again"))
	reply := r.succeeds("first")
	if u := reply.Usage; reply.Answer != "done" || reply.Model != "real" || u.InputTokens != 2000 || u.OutputTokens != 20 || math.Abs(u.GetCostUsd()-0.006) > 1e-9 {
		t.Errorf("got %+v", reply)
	}
	if _, err := r.Ask(t.Context(), "refused"); err == nil {
		t.Error("a refusal was no error")
	}
	if reply := r.succeeds("second"); reply.Usage.InputTokens != 1000 {
		t.Errorf("the second question used %v", reply.Usage)
	}
	seen := r.seen()
	if seen[0].tools() != "read list search write edit shell fetch report_gap" || seen[1].last() != "text\n" || strings.Contains(seen[3].body, "refused") {
		t.Errorf("the model saw %+v", seen)
	}
	contains(t, seen[3].body, "You are Ada.", "first", "done", "second")
	contains(t, r.events.String(), `{"type":"call_started","tool":"shell","text":"cat a"}`+"\n"+`{"type":"call_ended","tool":"shell","text":"text\n"}`)
}

func TestToolsThatAreNotOfferedDoNotRun(t *testing.T) {
	for offer, c := range map[string]Config{"read list search fetch report_gap": {ReadOnly: true}, "": {NoTools: true}} {
		r := newRig(t, c, call(`write {"path":"a","content":""}`, `bash {"command":"touch b"}`), say("ok"))
		if reply := r.succeeds("go"); reply.Usage.CostUsd != nil {
			t.Errorf("an unknown price became %v", reply.Usage)
		}
		if left, _ := os.ReadDir(r.config.Dir); len(left) > 0 || r.seen()[0].tools() != offer {
			t.Errorf("offered %q, and left %v", r.seen()[0].tools(), left)
		}
		contains(t, r.seen()[1].last(), "Error: there")
	}
}

func TestNoSecretReachesTheModelOrTheShell(t *testing.T) {
	r := newRig(t, Config{Env: []string{"COPY=" + key, "TOKEN=other-secret"}, Secrets: []string{"other-secret"}},
		call(`shell {"command":"echo ${COPY-unset} $TOKEN"}`), call(`read {"path":"keys"}`), say("ok"))
	if err := os.WriteFile(filepath.Join(r.config.Dir, "keys"), []byte("is "+key), 0o600); err != nil {
		t.Fatal(err)
	}
	r.succeeds("go")
	if seen := r.seen(); seen[1].last() != "unset ***\n" || seen[2].last() != "is ***" || strings.Contains(r.events.String(), key) {
		t.Errorf("the model saw %q and %q; events:\n%s", seen[1].last(), seen[2].last(), &r.events)
	}
}

func TestGapNote(t *testing.T) {
	r := newRig(t, Config{}, call(`report_gap {"missing":" "}`), call(`report_gap {"missing":"the\nprice list","suggestion":"add it","answer":"Half is done."}`), say("thanks"))
	if got := r.succeeds("go").Answer; got != "Half is done.\n\nGAP: the price list\nSUGGESTION: add it" {
		t.Errorf("got %q", got)
	}
	if got := r.succeeds("here it is").Answer; got != "thanks" {
		t.Errorf("then got %q", got)
	}
}

func TestAGapNoteIsNeverInsideACodeBlock(t *testing.T) {
	turn := callsOf(`report_gap {"missing":"x"}`)
	turn["content"] = "So far:\n```go\nf()"
	if got := newRig(t, Config{}, finish("stop", turn)).succeeds("go").Answer; got != "So far:\n```go\nf()\n```\n\nGAP: x" {
		t.Errorf("got %q", got)
	}
}

func TestAGapNoteEndsOnlyItsOwnQuestion(t *testing.T) {
	r := newRig(t, Config{}, call(`report_gap {"missing":"x"}`), say(""), say("ok"))
	r.succeeds("go")
	if got := r.succeeds("again").Answer; got != "ok" {
		t.Errorf("got %q", got)
	}
}

func TestMalformedCallsAreExplained(t *testing.T) {
	for want, bad := range map[string]turn{
		"not valid JSON":                 call(`read {"path":`),
		"not a JSON object":              call(`read ["a"]`),
		`"path" is missing; read takes`:  call(`read`),
		`no tool "a.b<|c|>"; the tools`:  call(`a.b<|c|> {}`),
		`no tool ""`:                     call(` {}`),
		"cut off at the output limit":    finish("length", callsOf(`write {"path":"a","content":"abc`)),
		"Your reply was empty":           say(" "),
		"twice: there is no such file o": call(`read "{\"path\":\"twice\"}"`),
	} {
		r := newRig(t, Config{}, bad, say("ok"))
		r.succeeds("go")
		contains(t, r.seen()[1].last(), want)
	}
}

func TestEndings(t *testing.T) {
	for _, tc := range []struct {
		want     string
		turn     turn
		requests int
		waited   time.Duration
	}{
		{"nowhere in 5 turns in a row (the last: the arguments are not valid JSON", call(`read {`), maxWasted, 0},
		{"empty answer", say(""), maxWasted, 0},
		{"limit of 200 steps", call(`list {}`), MaxSteps, 0},
		{"cut off", finish("length", object{"content": "half"}), 1, 0},
		{"content filter", finish("content_filter", object{}), 1, 0},
		{"does not fit the model's context (maximum context length is 100", refuse(400, "", "maximum context length is 100"), 1, 0},
		{"status 401", refuse(401, "", "no"), 1, 0},
		{"status 402", refuse(402, "5", "pay"), 1, 0},
		{"status 500", refuse(500, "", "oops"), 1 + maxRetries, 1750 * time.Millisecond},
		{"before the model had finished", finish("", object{"content": "half"}), 1 + maxRetries, 1750 * time.Millisecond},
		{"status 429", refuse(429, "25", "slow"), 3, 50 * time.Second},
		{"status 429", refuse(429, "1", "slow"), 8, 33 * time.Second},
		{"status 429", refuse(429, "", "slow"), 7, 15750 * time.Millisecond},
		{"status 529", refuse(529, "", "Overloaded"), 7, 15750 * time.Millisecond},
		{"status 429", refuse(429, "3600", "slow"), 1, 0},
	} {
		r := newRig(t, Config{}, tc.turn)
		_, err := r.Ask(t.Context(), "go")
		contains(t, fmt.Sprint(err), tc.want)
		if len(r.seen()) != tc.requests || r.waited != tc.waited {
			t.Errorf("%s: %d requests over %s, want %d over %s", tc.want, len(r.seen()), r.waited, tc.requests, tc.waited)
		}
		if tc.requests == MaxSteps {
			contains(t, r.seen()[MaxSteps-1].last(), "Only 1 turn left")
		}
	}
}

func TestPassingFailuresAreSurvived(t *testing.T) {
	r := newRig(t, Config{}, refuse(429, "30", "slow"), refuse(503, "", "loading"), finish("", object{"content": "ha"}), say("whole"))
	if got := r.succeeds("go").Answer; got != "whole" {
		t.Errorf("got %q", got)
	}
	contains(t, r.events.String(), "status 429: slow; trying again in 30s")
}

func TestSlowFailuresAreNotRetriedForLong(t *testing.T) {
	p := patience{jitter: spread}
	failure := &chat.Error{Fault: chat.Disconnected}
	_, first := p.next(failure, time.Time{})
	if _, second := p.next(failure, time.Time{}.Add(retryPeriod)); !first || second {
		t.Errorf("retried at first: %v, and later: %v", first, second)
	}
}

func TestPatienceWithAPaidConversationEnds(t *testing.T) {
	for retryAfter, least := range map[string]time.Duration{"": paidPatience - longestPause, "3600": 0} {
		r := newRig(t, Config{}, call("list {}"), refuse(503, retryAfter, "busy"))
		_, err := r.Ask(t.Context(), "go")
		if contains(t, fmt.Sprint(err), "status 503"); r.waited < least || r.waited > least+longestPause {
			t.Errorf("with Retry-After %q, waited %s", retryAfter, r.waited)
		}
	}
}

func TestAgentsDoNotComeBackTogether(t *testing.T) {
	waits := map[time.Duration]bool{}
	for range 20 {
		p := patience{jitter: New(Config{}).jitter}
		wait, _ := p.next(&chat.Error{Status: 529}, time.Time{})
		waits[wait] = true
	}
	if len(waits) < 10 {
		t.Errorf("the first waits are %v", waits)
	}
}

// racing is a clock on which ten seconds pass between any two looks.
type racing struct{ *rig }

func (r racing) Now() time.Time {
	r.waited += 10 * time.Second
	return r.rig.Now()
}

func TestALongReplyGivesSignsOfLife(t *testing.T) {
	r := newRig(t, Config{}, func(w http.ResponseWriter, got request) {
		for range 5 {
			_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"reasoning":"hm"}}]}`+"\n\n: ping\n\n")
		}
		say("ok")(w, got)
	})
	r.clock = racing{r}
	r.succeeds("go")
	if got := strings.Count(r.events.String(), `"alive"`); got != 3 {
		t.Errorf("%d signs of life in a minute", got)
	}
}

// cancelling cancels when it is told of a call.
type cancelling context.CancelFunc

func (c cancelling) Write(event []byte) (int, error) {
	if strings.Contains(string(event), string(CallStarted)) {
		c()
	}
	return len(event), nil
}

func TestCancellingSkipsTheOtherCalls(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := newRig(t, Config{}, call(`shell {"command":"sleep 600"}`, `write {"path":"a","content":""}`))
	r.config.Events = cancelling(cancel)
	_, err := r.Ask(ctx, "go")
	if left, _ := os.ReadDir(r.config.Dir); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}

var bulky = call(`shell {"command":"printf %03000d 7"}`)

func TestElisionComesInStepsAndSparesTheTaskAndSkills(t *testing.T) {
	const steps, window = 40, 12000
	task := strings.Repeat("task ", 400)
	r := newRig(t, Config{ContextTokens: window, SkillSocket: serveSkills(t)},
		slices.Concat([]turn{call(`load_skill {"name":"a"}`)}, slices.Repeat([]turn{bulky}, steps), []turn{say("ok")})...)
	r.succeeds(task)
	seen, rewrites := r.seen(), 0
	for i, got := range seen[2:] {
		if before := seen[i+1].Messages; !reflect.DeepEqual(got.Messages[:len(before)], before) {
			rewrites++
		}
		if len(got.body) > window*4 || got.Messages[1].Content != task || len(got.last()) < 3000 || !strings.Contains(got.body, skillBody("a", "")) {
			t.Fatalf("request %d has %d bytes, or lost something", i, len(got.body))
		}
	}
	if rewrites == 0 || rewrites > steps/4 {
		t.Errorf("the history was rewritten %d times in %d steps", rewrites, steps)
	}
}

func TestOverflowIsSurvived(t *testing.T) {
	for _, refusal := range []string{"maximum context length is 4000 tokens", "prompt is too long"} {
		served := 0
		r := newRig(t, Config{}, func(w http.ResponseWriter, got request) {
			if len(got.body) > 14000 {
				refuse(400, "", refusal)(w, got)
			} else if served++; served == 3 {
				call(`shell {"command":"printf %030000d 7"}`)(w, got)
			} else if served == 5 {
				call(`write {"path":"a","content":"`+strings.Repeat("x", 20000)+`"}`)(w, got)
			} else if served < 12 {
				bulky(w, got)
			} else {
				say("ok")(w, got)
			}
		})
		r.succeeds("go")
		contains(t, r.events.String(), "context is full")
	}
}

func TestATaskPastTheWindowIsRefusedUnsent(t *testing.T) {
	r := newRig(t, Config{ContextTokens: 2000}, say("ok"))
	_, err := r.Ask(t.Context(), strings.Repeat("task ", 4000))
	if contains(t, fmt.Sprint(err), "context of 2000 tokens"); len(r.seen()) > 0 {
		t.Error("it was sent")
	}
}

func skillBody(name, file string) string { return strings.Repeat("body of "+name+file+". ", 100) }

func serveSkills(t *testing.T) (socket string) {
	type skill struct {
		Name string `json:"name"`
		File string `json:"file,omitempty"`
	}
	type query struct {
		Query string `json:"query"`
		Limit int    `json:"limit,omitempty"`
	}
	text := func(s string) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}, nil, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "skills"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "search_skills"}, func(_ context.Context, _ *mcp.CallToolRequest, q query) (*mcp.CallToolResult, any, error) {
		return text(fmt.Sprint(q))
	})
	mcp.AddTool(server, &mcp.Tool{Name: loadSkill}, func(_ context.Context, _ *mcp.CallToolRequest, s skill) (*mcp.CallToolResult, any, error) {
		return text(skillBody(s.Name, s.File))
	})
	mcp.AddTool(server, &mcp.Tool{Name: dropSkill}, func(_ context.Context, _ *mcp.CallToolRequest, s skill) (*mcp.CallToolResult, any, error) {
		if s.Name == "b" {
			return nil, nil, errors.New("not now")
		}
		return text("dropped")
	})

	dir, err := os.MkdirTemp("", "skills") // A test's own folder has too long a name for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = server.Run(t.Context(), &mcp.IOTransport{Reader: conn, Writer: conn})
		}
	}()
	return listener.Addr().String()
}

func TestADroppedSkillIsGone(t *testing.T) {
	r := newRig(t, Config{SkillSocket: serveSkills(t), ReadOnly: true},
		call(`load_skill {"name":"a"}`, `load_skill {"name":"a","file":"/x"}`, `load_skill {"name":"b"}`, `search_skills {"query":"go","limit":"3"}`),
		call(`drop_skill {"name":"a"}`, `drop_skill {"name":"b"}`), say("ok"))
	r.succeeds("go")
	seen := r.seen()
	contains(t, seen[1].body, "body of a.", "body of a/x.", "{go 3}")
	if contains(t, seen[2].body, "body of b.", "Error: not now"); strings.Contains(seen[2].body, "body of a") {
		t.Error("the dropped skill is still there")
	}
}

func TestASkillsLargeFileDoesNotPushOutItsBody(t *testing.T) {
	r := newRig(t, Config{SkillSocket: serveSkills(t), ContextTokens: 8000},
		call(`load_skill {"name":"a"}`), call(`load_skill {"name":"a","file":"`+strings.Repeat("x", 500)+`"}`), say("ok"))
	r.succeeds("go")
	contains(t, r.seen()[2].body, skillBody("a", ""), "cut to fit")
}

func TestAMissingLibraryDoesNotBlock(t *testing.T) {
	r := newRig(t, Config{SkillSocket: filepath.Join(t.TempDir(), "none")}, say("ok"))
	r.succeeds("go")
	contains(t, r.events.String(), "without the skill library")
}
