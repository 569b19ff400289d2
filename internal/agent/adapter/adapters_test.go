package adapter

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func checkTrouble(t *testing.T, name string, got Trouble, kind, reason string) {
	t.Helper()
	if words.Of(got.Kind) != kind || !strings.Contains(got.Problem, reason) {
		t.Errorf("%s: %s %q, want %s %q", name, got.Kind, got.Problem, kind, reason)
	}
}

func TestFailuresHaveTheirKind(t *testing.T) {
	apiError := func(data string) string { return `{"type":"error","error":{"name":"APIError","data":{` + data + `}}}` }
	const (
		claudeCall = `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t1","name":"Bash"}]}}` + "\n"
		codexCall  = `{"type":"item.started","item":{"type":"command_execution"}}` + "\n"
		codexSay   = `{"type":"item.completed","item":{"type":"agent_message","text":"Let me look."}}` + "\n"
		codexEnd   = `{"type":"turn.completed"}`
	)
	for _, tc := range []struct {
		tool, stdout string
		code         int
		kind, reason string
	}{
		{"opencode", sample(t, "opencode-provider-401"), 1, "tool", "opencode auth login"},
		{"opencode", sample(t, "opencode-unknown-model"), 1, "model", "lists mock/nope"},
		{"kilo", sample(t, "kilo-unknown-model"), 1, "model", "lists mock/nope"},
		{"kilo", apiError(`"statusCode":404,"message":"No"`), 1, "model", "404"},
		{"kilo", apiError(`"statusCode":429,"message":"No"`), 1, "quota", "rate limit"},
		{"kilo", apiError(`"statusCode":403,"message":"Your quota is used up"`), 1, "quota", "used up"},
		{"kilo", apiError(`"statusCode":500,"message":"Broken"`), 1, "agent", "500: Broken"},
		{"kilo", "", 127, "tool", "does not start"},
		{"opencode", "", 1, "tool", "does not start"},
		{"mine", "", 127, "tool", "does not start"},
		{"mine", "", 1, "agent", "exit status 1"},
		{"claude", sample(t, "claude-provider-404"), 1, "model", "may not exist"},
		{"claude", sample(t, "claude-provider-429"), 1, "quota", "429"},
		{"claude", sample(t, "claude-length"), 1, "agent", "output limit"},
		{"claude", `{"type":"result","is_error":true,"result":"Not logged in · Please run /login"}`, 1, "tool", "claude auth login"},
		{"claude", `{"type":"result","result":""}`, 0, "agent", "empty answer"},
		{"claude", claudeCall, 0, "agent", "without a result"},
		{"claude", claudeCall + `{"type":"result","result":"I may not.","permission_denials":[{"tool_name":"Bash","tool_use_id":"t1"}]}`, 0, "agent", `permission to use "Bash"`},
		{"codex", `{"type":"turn.failed","error":{"message":"exceeded retry limit, last status: 429 Too Many Requests"}}`, 1, "quota", "429"},
		{"codex", codexEnd, 0, "agent", "empty answer"},
		{"codex", codexSay + codexCall + codexEnd, 0, "agent", "after a tool call"},
		{"codex", codexSay, 0, "agent", "middle of its turn"},
	} {
		checkTrouble(t, tc.tool, judge(t, tc.tool, tc.stdout, Exit{Code: tc.code}).Trouble, tc.kind, tc.reason)
	}
}

func TestAProvidersWaitIsKept(t *testing.T) {
	for data, want := range map[string]time.Duration{
		`"responseHeaders":{"retry-after":"3600"}`:   time.Hour,
		`"responseHeaders":{"retry-after":"1e300"}`:  chat.MaxRetryAfter,
		`"message":"Please try again in 1m30.5s."`:   90500 * time.Millisecond,
		`"message":"Try again in 2 hours 5 minutes"`: 125 * time.Minute,
		`"message":"Try again in a while"`:           0,
	} {
		got := judge(t, "kilo", `{"type":"error","error":{"data":{"statusCode":429,`+data+`}}}`, Exit{Code: 1})
		if got.RetryAfter != want {
			t.Errorf("%s: %s, want %s", data, got.RetryAfter, want)
		}
	}
}

func TestSilentRetriesAreStoppedAndExplained(t *testing.T) {
	logged := func(name string) string {
		data, err := os.ReadFile("testdata/opencode-" + name + ".log")
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	limited := strings.Replace(logged("429"), "Scripted no", "Rate limit reached", 1)
	for _, tc := range []struct {
		tool, stdout, stderr string
		within               time.Duration
		kind, reason         string
	}{
		{"opencode", "", limited, quotaPatience, "quota", "Rate limit reached"},
		{"kilo", "", strings.Repeat(limited, maxQuotaErrors), 0, "quota", "Rate limit reached"},
		{"opencode", "", logged("429"), blindPatience, "quota", "Retry-After; the provider had said: Scripted no"},
		{"kilo", "", strings.Repeat(logged("refused"), 2), 0, "agent", "cannot reach"},
		{"claude", sample(t, "claude-provider-401"), "", 0, "tool", "401"},
		{"claude", sample(t, "claude-refused"), "", 0, "agent", "cannot reach"},
		{"claude", `{"type":"system","subtype":"api_retry","error_status":429,"retry_delay_ms":50000}` + "\n", "", 0, "quota", "429"},
		{"codex", sample(t, "codex-provider-401"), "", 0, "tool", "codex login"},
		{"codex", sample(t, "codex-provider-404"), "", 0, "model", "404"},
		{"codex", sample(t, "codex-provider-429"), "", quotaPatience, "quota", "429"},
		{"codex", sample(t, "codex-refused"), "", networkPatience, "agent", "cannot reach"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var aborted atomic.Bool
			session := start(t, tc.tool, Request{Abort: func() { aborted.Store(true) }})
			_, _ = io.WriteString(session.Stdout, tc.stdout)
			_, _ = io.WriteString(session.Stderr, tc.stderr)
			time.Sleep(tc.within)
			if synctest.Wait(); !aborted.Load() {
				t.Errorf("%s was not stopped within %s for %q", tc.tool, tc.within, tc.reason)
			}
			checkTrouble(t, tc.tool, session.Conclude(Exit{Code: -1}).Trouble, tc.kind, tc.reason)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		session := start(t, "opencode", Request{Abort: func() { t.Error("a tool that recovered was stopped") }})
		for range 2 * maxQuotaErrors {
			_, _ = io.WriteString(session.Stderr, limited)
			_, _ = io.WriteString(session.Stdout, step("Done.", "stop"))
			_, _ = io.WriteString(session.Stderr, strings.Replace(limited, "mode=primary", "mode=subagent", 1))
			time.Sleep(time.Hour)
		}
		if got := session.Conclude(Exit{}); got.Problem != "" {
			t.Error(got.Problem)
		}
	})
}

func TestClaudeAndCodexReportTheirWork(t *testing.T) {
	const news = `{"type":"news","message":7}` + "\n"
	for tool, want := range map[string]struct {
		model, log string
		cost       float64
	}{
		"claude": {"claude-sonnet-5-6", "> Bash echo hello | tee hello.txt\n  hello\nDone.\n" + news, 0.005},
		"codex":  {"", "> shell /bin/bash -lc 'echo hello | tee hello.txt'\n  hello\nDone.\n" + news, 0},
	} {
		var streamed *heddlev1.Usage
		session := start(t, tool, Request{Used: func(u *heddlev1.Usage) { streamed = u }})
		var log strings.Builder
		_, _ = io.WriteString(io.MultiWriter(session.Stdout, Render(tool, &log)), sample(t, tool+"-ok")+news)
		got := session.Conclude(Exit{})
		if got.Problem != "" || got.Answer != "Done." || got.Model != want.model || !strings.HasSuffix(log.String(), want.log) {
			t.Errorf("%s: %#v\n%s", tool, got, log.String())
		}
		for _, u := range []*heddlev1.Usage{got.Usage, streamed} {
			if u.GetInputTokens() != 2000 || u.GetOutputTokens() != 100 || math.Abs(u.GetCostUsd()-want.cost) > 1e-9 || (u.CostUsd == nil) != (want.cost == 0) {
				t.Errorf("%s used %v", tool, u)
			}
		}
	}
}

func TestALaunchCommandIsOnlyAddedTo(t *testing.T) {
	const logs = "--print-logs --log-level WARN"
	for _, tc := range []struct{ tool, command, want string }{
		{"opencode", "run --model p/own --title=mine -", "run --model p/own --title=mine --format json --auto --dir /w " + logs},
		{"kilo", "exec -m {{model}} -- more", "run -m p/$(m) --format json --auto --dir /w --title t " + logs + " -- more"},
		{"claude", "--print --permission-mode=auto", "--print --permission-mode=auto --output-format stream-json --verbose --no-session-persistence --model p/$(m)"},
		{"codex", "-sread-only -c approval_policy=x -", "exec -sread-only -c approval_policy=x --json --skip-git-repo-check --ephemeral -m p/$(m) -c check_for_update_on_startup=false -c sandbox_workspace_write.exclude_slash_tmp=true"},
		{"mine", "--use={{model}} -", "--use=p/$(m) -"},
	} {
		session := start(t, tc.tool, Request{Dir: "/w", Title: "t", Model: "p/$(m)", Command: strings.Fields(tc.command)})
		if !slices.Equal(session.Args, strings.Fields(tc.want)) || !slices.Contains(session.Env, "HEDDLE_MODEL=p/$(m)") {
			t.Errorf("%s %s: %q", tc.tool, tc.command, session.Args)
		}
		if (len(session.Adjustments) == 1) != (tc.tool == "kilo") {
			t.Errorf("%s %s: adjustments %v", tc.tool, tc.command, session.Adjustments)
		}
	}
}

func TestCodexKeepsItsOwnSandboxOnlyWhereThatIsNeededOrAsked(t *testing.T) {
	const none, files, full = heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE, heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES,
		heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL
	for _, tc := range []struct {
		level    heddlev1.SandboxLevel
		readOnly bool
		command  string
		mode     string
		frozen   bool
	}{
		{none, false, "", codexWorkspace, false},
		{none, true, "", codexReadOnly, false},
		{full, false, "", codexOpen, false},
		{full, true, "", codexOpen, true},
		{full, false, "-s workspace-write", codexWorkspace, false},
		{files, false, "-s workspace-write", codexOpen, false},
		{files, false, "--full-auto", codexOpen, false},
		{files, false, "--sandbox=read-only", codexOpen, true},
		{files, false, `-c sandbox_mode="read-only"`, codexOpen, true},
		{files, true, "-sread-only", codexOpen, true},
	} {
		s := start(t, "codex", Request{Level: tc.level, ReadOnly: tc.readOnly, Command: strings.Fields(tc.command)})
		modes := commandLine(s.Args).values("-s", "--sandbox")
		if !slices.Equal(modes, []string{tc.mode}) || s.Frozen != tc.frozen || slices.Contains(s.Args, "--full-auto") ||
			(s.Adjustments != nil) != (tc.level == files) {
			t.Errorf("%+v: %q, frozen %v, with %v", tc, s.Args, s.Frozen, s.Adjustments)
		}
	}
}

func TestLaunchesThatCannotHoldAreRefused(t *testing.T) {
	for _, tc := range []struct{ tool, command, model, kind, reason string }{
		{"opencode", "run --agent build", "", "agent", "read-only"},
		{"claude", "--tools=default", "", "agent", "read-only"},
		{"codex", "exec -s workspace-write", "", "agent", "read-only"},
		{"kilo", "run --format default", "", "agent", "the event format json"},
		{"mine", "{{model}}", "", "model", "no model was chosen"},
		{"mine", "{{model}}", "--help", "model", "for a flag"},
		{"kilo", "", "faigate/{file:x}", "model", "braces"},
	} {
		_, err := Start(tc.tool, Request{ReadOnly: true, Command: strings.Fields(tc.command), Model: tc.model, GatewayURL: "http://gateway/v1"})
		trouble, ok := errors.AsType[*Trouble](err)
		if !ok {
			t.Fatalf("%s %s: %v", tc.tool, tc.command, err)
		}
		checkTrouble(t, tc.tool+" "+tc.command, *trouble, tc.kind, tc.reason)
	}
}

func TestAGatewaysModelIsDeclared(t *testing.T) {
	session := start(t, "opencode", Request{Model: "faigate/a/b", GatewayURL: "http://gateway/v1", Env: []string{
		`OPENCODE_CONFIG_CONTENT={"provider":{"faigate":{"options":{"apiKey":"k","baseURL":"old"}}}}`,
	}})
	const want = `"faigate":{"options":{"apiKey":"k","baseURL":"http://gateway/v1"},"npm":"@ai-sdk/openai-compatible","models":{"a/b":{"name":"a/b"}}}`
	if !strings.Contains(session.Env[0], want) {
		t.Error(session.Env[0])
	}
}
