package adapter

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func sample(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func start(t *testing.T, tool string, r Request) *Session {
	t.Helper()
	if r.Dir == "" {
		r.Dir = t.TempDir()
	}
	if r.TempDir == "" {
		r.TempDir = t.TempDir()
	}
	session, err := Start(tool, r)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func judge(t *testing.T, tool, stdout string, exit Exit) Outcome {
	t.Helper()
	session := start(t, tool, Request{Model: "mock/nope"})
	_, _ = io.WriteString(session.Stdout, stdout[:len(stdout)/2])
	_, _ = io.WriteString(session.Stdout, stdout[len(stdout)/2:])
	return session.Conclude(exit)
}

func step(text, reason string) string {
	return fmt.Sprintf(`{"type":"step_start"}`+"\n"+`{"type":"text","part":{"text":%q}}`+"\n"+`{"type":"step_finish","part":{"reason":%q}}`+"\n", text, reason)
}

func TestRecordedFailuresAreExplained(t *testing.T) {
	for _, tc := range []struct {
		name           string
		opencode, kilo int
		want           string
	}{
		{"provider-401", 1, 1, "401: Incorrect API key provided. (log in"},
		{"length", 0, 0, "output limit"},
		{"permission-rejected", 0, 1, `permission to use "write"`},
		{"unknown-model", 1, 1, "lists mock/nope"},
	} {
		for tool, code := range map[string]int{"opencode": tc.opencode, "kilo": tc.kilo} {
			if got := judge(t, tool, sample(t, tool+"-"+tc.name), Exit{Code: code}); !strings.Contains(got.Problem, tc.want) {
				t.Errorf("%s %s: %q, want %q", tool, tc.name, got.Problem, tc.want)
			}
		}
	}
}

func TestRecordedSuccessHasAnswerAndUsage(t *testing.T) {
	for _, tool := range []string{"opencode", "kilo"} {
		got := judge(t, tool, "noise\n"+sample(t, tool+"-ok")+`{"type":"news","part":7}`, Exit{})
		if got.Problem != "" || got.Answer != "Wrote hello.txt and read it back." ||
			got.Usage.GetInputTokens() != 3000 || got.Usage.GetOutputTokens() != 150 || math.Abs(got.Usage.GetCostUsd()-0.01125) > 1e-9 {
			t.Errorf("%s: %+v", tool, got)
		}
	}
}

func TestExitStatusAndStreamAreJudgedTogether(t *testing.T) {
	const overflow = `{"type":"error","error":{"name":"ContextOverflowError"}}` + "\n"
	for _, tc := range []struct {
		name, tool, stdout string
		exit               Exit
		want               string
	}{
		{"empty answer", "opencode", sample(t, "opencode-empty-answer"), Exit{}, "empty answer"},
		{"error as a string", "kilo", sample(t, "kilo-empty-answer"), Exit{Code: 1}, "returned no output"},
		{"no stream", "kilo", "", Exit{}, "without a reply"},
		{"usage error", "kilo", "", Exit{Code: 1, Stderr: "\x1b[31mbad config\x1b[0m\n"}, "exit status 1: bad config"},
		{"after a tool call", "kilo", step("Let me look.", "tool-calls"), Exit{}, "after a tool call"},
		{"half an answer", "kilo", step("It", "other"), Exit{}, "broke off"},
		{"unfinished step", "kilo", step("Done.", "stop") + `{"type":"step_start"}`, Exit{}, "middle of a step"},
		{"good stream, bad exit", "opencode", step("Done.", "stop"), Exit{Code: 1}, "exit status 1"},
		{"overflow that ended well", "opencode", overflow + step("Summary", "stop") + step("Done.", "stop"), Exit{Code: 1}, ""},
		{"overflow that did not", "opencode", step("Done.", "stop") + overflow, Exit{Code: 1}, "longer context"},
		{"endless answer", "opencode", step(strings.Repeat("x", maxEvent), "stop"), Exit{}, "limit of 4 MiB"},
		{"generic answer", "mine", "Done.\n", Exit{}, ""},
		{"generic silence", "mine", " \n", Exit{}, "no answer"},
		{"generic failure", "mine", "Done.", Exit{Code: 2}, "exit status 2"},
		{"generic flood", "mine", strings.Repeat("x", MaxAnswer+1), Exit{}, "limit of 4 MiB"},
	} {
		if got := judge(t, tc.tool, tc.stdout, tc.exit).Problem; !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestTokensWithoutAPriceHaveNoCost(t *testing.T) {
	usage := judge(t, "opencode", `{"type":"step_finish","part":{"cost":0,"tokens":{"input":800,"output":40,"reasoning":10,"cache":{"read":200}}}}`, Exit{}).Usage
	if usage.CostUsd != nil || usage.GetInputTokens() != 1000 || usage.GetOutputTokens() != 50 || usage.GetCachedTokens() != 200 {
		t.Errorf("usage %v", usage)
	}
}

func TestHopelessLaunchesAreAborted(t *testing.T) {
	for want, misbehave := range map[string]func(*Session){
		"without a finish reason": func(s *Session) {
			_, _ = io.WriteString(s.Stdout, strings.Repeat(step("", "unknown"), maxUnknownFinishes))
		},
		"read-only agent": func(s *Session) { _, _ = io.WriteString(s.Stderr, "agent not found. Falling back to default agent\n") },
	} {
		aborted := false
		session := start(t, "opencode", Request{ReadOnly: true, Abort: func() { aborted = true }})
		misbehave(session)
		if got := session.Conclude(Exit{Code: -1}).Problem; !aborted || !strings.Contains(got, want) {
			t.Errorf("aborted %v with %q, want %q", aborted, got, want)
		}
	}
}

func TestLaunchKeepsTheUsersSettings(t *testing.T) {
	scratch := t.TempDir()
	session := start(t, "kilo", Request{Dir: "/work", TempDir: scratch, Title: "t", ReadOnly: true, Env: []string{
		"KILO_SESSION_RETRY_LIMIT=9",
		`KILO_CONFIG_CONTENT={"permission":{"z":"deny","a":"allow"}, /* mine */ "agent":{"mine":{}}, "snapshot":true,}`,
	}})
	agent := session.Args[len(session.Args)-1]
	if want := []string{"run", "--format", "json", "--auto", "--dir", "/work", "--title", "t", "--print-logs", "--log-level", "WARN", "--agent", agent}; !slices.Equal(session.Args, want) {
		t.Errorf("arguments %q", session.Args)
	}
	env := strings.Join(session.Env, "\n")
	for _, want := range []string{
		`"permission":{"z":"deny","a":"allow"}`, `"mine":{}`, `"snapshot":false`, `"` + agent + `":{"mode":"primary"`,
		"KILO_NO_DAEMON=1", "KILO_DB=:memory:", "PWD=/work", "TMPDIR=" + scratch,
	} {
		if !strings.Contains(env, want) {
			t.Errorf("no %s in:\n%s", want, env)
		}
	}
	if strings.Contains(env, "RETRY_LIMIT") || slices.Contains(start(t, "kilo", Request{ReadOnly: true}).Args, agent) {
		t.Error("the user's retry limit was replaced, or the agent's name can be foreseen")
	}
	if _, err := Start("opencode", Request{Env: []string{"OPENCODE_CONFIG_CONTENT=[1"}}); err == nil {
		t.Error("a broken inline config was dropped in silence")
	}
}

func TestLitterGoesAndWorkStays(t *testing.T) {
	files := []struct{ name, before, after, want string }{
		{"kilo.json", `{"model":"a"} // mine`, `{"$schema": "u", "model": "a"}`, `{"model":"a"} // mine`},
		{"opencode.json", `{"model":"a"}`, `{"$schema":"u","model":"b"}`, `{"$schema":"u","model":"b"}`},
		{".kilo/agent.md", "old", "new", "new"},
		{".kilo/.gitignore", "", "node_modules\n", ""},
		{".kilo/package.json", "", `{"dependencies":{"@kilocode/plugin":"1"}}`, ""},
		{".kilo/node_modules/x/index.js", "", "x", ""},
		{".opencode/package.json", "{}", `{"dependencies":{"zod":"1"}}`, `{"dependencies":{"zod":"1"}}`},
	}
	dir := t.TempDir()
	write := func(name, content string) {
		if content == "" {
			return
		}
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, f := range files {
		write(f.name, f.before)
	}
	session := start(t, "kilo", Request{Dir: dir})
	for _, f := range files {
		write(f.name, f.after)
	}
	session.Conclude(Exit{})
	for _, f := range files {
		if got, _ := os.ReadFile(filepath.Join(dir, f.name)); string(got) != f.want {
			t.Errorf("%s holds %q, want %q", f.name, got, f.want)
		}
	}
}

func TestRender(t *testing.T) {
	const unknown = "plain\n{\"type\":\"news\"}\nno end"
	for tool, want := range map[string]string{
		"kilo": "> write hello.txt\n> bash cat hello.txt\n  hello\nWrote hello.txt and read it back.\n" + unknown,
		"mine": sample(t, "kilo-ok") + unknown,
	} {
		var out strings.Builder
		w := Render(tool, &out)
		_, _ = io.Copy(w, iotest.OneByteReader(strings.NewReader(sample(t, "kilo-ok")+unknown)))
		if w.Close(); out.String() != want {
			t.Errorf("%s:\n%s", tool, out.String())
		}
	}
}

func TestRenderDoesNotHoldAnEndlessLine(t *testing.T) {
	var out strings.Builder
	w := Render("opencode", &out)
	for range 3 {
		_, _ = w.Write(make([]byte, maxEvent/2))
	}
	if out.Len() != 3*maxEvent/2 {
		t.Errorf("%d bytes came through", out.Len())
	}
}
