package adapter

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const builtinKey = "sk-builtin-0123456789"

func TestMain(m *testing.M) {
	builtin.Init()
	os.Exit(m.Run())
}

func producerAt(url string) *heddlev1.Producer {
	return &heddlev1.Producer{Name: "ada", Model: "small", BaseUrl: url + "/v1", KeyEnv: "ADA_KEY", Price: &heddlev1.Price{Input: 3, Output: 15}}
}

// runBuiltin runs the real process, and returns its outcome and its readable log.
func runBuiltin(t *testing.T, url string, used func(*heddlev1.Usage)) (Outcome, string) {
	t.Helper()
	dir := t.TempDir()
	session, err := Start(Builtin, Request{Dir: dir, TempDir: t.TempDir(), Producer: producerAt(url), Key: builtinKey, Prompt: "Do it.", Used: used})
	if err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var log, stderr strings.Builder
	rendered := Render(Builtin, &log)
	cmd := exec.CommandContext(t.Context(), self, session.Args...)
	cmd.Dir, cmd.Env = dir, append(session.Env, "PATH="+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(session.Stdin), io.MultiWriter(session.Stdout, rendered), &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	rendered.Close()
	outcome := session.Conclude(Exit{Code: cmd.ProcessState.ExitCode(), Stderr: stderr.String()})
	if all := fmt.Sprint(cmd.Args, cmd.Env, log.String(), outcome); strings.Contains(all, builtinKey) {
		t.Errorf("the key is in %s", all)
	}
	return outcome, log.String()
}

func TestBuiltinDoesATask(t *testing.T) {
	command := "cat a; echo ${" + builtin.Variable + "-unmarked}; exit 2"
	server := model.Start(t, model.Steps(model.Write("a", "text\n"), model.Read("b"), model.Shell(command), model.Say("Done.")))
	var told []int64
	got, log := runBuiltin(t, server.URL, func(u *heddlev1.Usage) { told = append(told, u.InputTokens/model.InputTokens) })
	if got.Trouble != (Trouble{}) || got.Answer != "Done." || got.Model != "small" || got.Usage.GetCostUsd() != 4*model.CostUSD || !slices.Equal(told, []int64{1, 2, 3, 4}) {
		t.Errorf("got %+v, after being told of %v", got, told)
	}
	if want := "> write a\n> read b\n  Error: b: there is no such file or folder\n> shell " + command + "\n  text\n  unmarked\n  [exit status 2]\nDone.\n"; log != want {
		t.Errorf("the log is\n%s\nwant\n%s", log, want)
	}
	if first := server.Requests()[0]; first.Key != builtinKey || first.Prompt != "Do it." {
		t.Errorf("the model was asked %+v", first)
	}
	if slices.Contains(Known(), Builtin) {
		t.Error("runners would look for the built-in producer on their PATH")
	}
}

func TestBuiltinFailuresHaveTheirKind(t *testing.T) {
	for _, tc := range []struct {
		reply        model.Reply
		kind, reason string
		wait         time.Duration
	}{
		{model.RateLimit(time.Hour), "quota", "ada reached a rate limit", time.Hour},
		{model.Refuse(429, "Try again in 2m"), "quota", "429", 2 * time.Minute},
		{model.OpenAI.Unpaid(), "endpoint", "unpaid", 0},
		{model.Refuse(401, "Wrong: "+builtinKey), "endpoint", "the key in ADA_KEY", 0},
		{model.Refuse(404, "No"), "endpoint", "has the model small", 0},
		{model.Refuse(400, "small does not support tools"), "endpoint", "does not support tools", 0},
		{model.Refuse(400, "prompt is too long"), "agent", "longer context", 0},
		{model.Say(strings.Repeat("a", MaxAnswer+1)), "agent", "limit of 4 MiB", 0},
		{model.Shell("kill -9 $PPID"), "agent", "was stopped", 0},
		{model.Shell("kill $PPID; sleep 600"), "agent", "was stopped", 0},
	} {
		got, _ := runBuiltin(t, model.Start(t, model.Steps(tc.reply)).URL, nil)
		if checkTrouble(t, tc.reason, got.Trouble, tc.kind, tc.reason); got.RetryAfter != tc.wait {
			t.Errorf("%s: wait %s, want %s", tc.reason, got.RetryAfter, tc.wait)
		}
	}

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	defer site.Close()
	got, _ := runBuiltin(t, site.URL, nil)
	checkTrouble(t, "a web site", got.Trouble, "endpoint", "not from an OpenAI-compatible API")

	// The process reports these only after its retries.
	checkTrouble(t, "down", endpointTrouble(producerAt(""), &chat.Error{Fault: chat.Disconnected}), "endpoint", "cannot be reached")
	checkTrouble(t, "5xx", endpointTrouble(producerAt(""), &chat.Error{Status: 503}), "endpoint", "503")
	checkTrouble(t, "mid-stream", endpointTrouble(producerAt(""), &chat.Error{Status: 200, Message: "rate limited"}), "quota", "quota: rate limited")
}
