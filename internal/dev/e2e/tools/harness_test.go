//go:build tools

package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const orders = "Have Heddle do the night's work."

// orchestrate is an agent that does what each of Heddle's results says to do next.
func orchestrate(r model.Request, plan string, call func(tool, args string) model.Reply) model.Reply {
	object := func(fields map[string]string) string {
		encoded, _ := json.Marshal(fields) // Strings always have a JSON form.
		return string(encoded)
	}
	if len(r.Results) == 0 {
		return call("submit_run", object(map[string]string{"plan": plan}))
	}
	field := func(name string) string {
		return regexp.MustCompile(`"` + name + `":"([^"]+)"`).FindStringSubmatch(strings.Join(r.Results, "\n"))[1]
	}
	switch last := r.Results[len(r.Results)-1]; {
	case strings.Contains(last, "Call take_task."):
		return call("take_task", "{}")
	case strings.Contains(last, "Judge the work in dir"):
		return model.Read(field("dir") + "/src/made.txt")
	case strings.Contains(last, "made by ops"):
		return call("finish_task", object(map[string]string{"lease": field("lease"), "verdict": "pass", "answer": "It is sound.", "model": r.Model}))
	case strings.Contains(last, "Call wait_run."):
		return call("wait_run", "{}")
	case strings.Contains(last, "bring it in with apply_run"):
		return call("apply_run", "{}")
	}
	return model.Say("Heddle said: " + r.Results[len(r.Results)-1])
}

func work(ctx context.Context, r model.Request) model.Reply {
	if strings.Contains(r.Prompt, "Build it.") {
		return model.Steps(model.Write("src/made.txt", "made by ops\n"), model.Say("Built."))(ctx, r)
	}
	return sayModel(ctx, r)
}

func TestOpencodeDrivesTheNightlyProfileOverMCP(t *testing.T) {
	t.Parallel()
	const plan = `profile: nightly.yaml
tasks:
  - {id: build, role: ops, prompt: Build it., writes: src}
  - {id: review, needs: build, role: reviewer, gate: true, prompt: Judge src.}
  - {id: summary, needs: review, role: observer, prompt: Sum it up.}
`
	site := rig.New(t)
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if !strings.Contains(r.Prompt, orders) {
			return work(ctx, r)
		}
		return orchestrate(r, plan, func(tool, args string) model.Reply { return model.Call("heddle_"+tool, args) })
	})
	user := fleet(t, site, server, map[string]*rig.Host{"opencode": site.Host("host1"), "kilo": site.Host("host2")}, "claude-sonnet-4-5", "claude-haiku-4-5")
	equip(t, user, "opencode", server, "gpt-4o")
	user.InstallHeddle()
	user.Write("nightly.yaml", nightly)
	user.Write("opencode.json", `{"mcp": {"heddle": {"type": "local", "command": ["heddle", "mcp"]}}}`)
	user.Env = append(append(user.Env, offline(server)...), "PWD="+user.Project)
	said := user.StartProgram("opencode", "run", "--title", "night", orders).Expect(0)

	run := user.Status("last")
	if run.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED || user.Read("src/made.txt") != "made by ops\n" || run.GetReservations() != nil {
		t.Fatalf("the run is %v, and the agent said %s", run, said)
	}
	for task, want := range map[string]string{"build": "host1  scripted/claude-sonnet-4-5", "summary": "host2  scripted/claude-haiku-4-5", "review": " opencode gpt-4o"} {
		attempt := rig.OnlyAttempt(t, run, task)
		if got := fmt.Sprint(attempt.GetRunner(), " ", attempt.GetHarness(), " ", attempt.GetRouting().GetRan().GetModel()); !strings.HasSuffix(got, want) {
			t.Errorf("%s ran as %q, want %q", task, got, want)
		}
	}
}

func TestCodexHandsATaskToOpencodeOnALaptop(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if !strings.Contains(r.Prompt, orders) {
			return work(ctx, r)
		}
		return orchestrate(r, "tasks: [{id: build, tool: opencode, prompt: Build it., writes: src}]",
			func(tool, args string) model.Reply { return model.CallIn("mcp__heddle", tool, args) })
	})
	h := laptop(t, rig.New(t), server, "opencode", "codex")
	h.InstallHeddle()
	passed := []string{"HEDDLE_HOME", "GORACE"}
	for _, variable := range offline(server) {
		name, _, _ := strings.Cut(variable, "=")
		passed = append(passed, name)
	}
	config := filepath.Join(h.Home, ".codex", "config.toml")
	rig.WriteFile(t, config, rig.ReadFile(t, config)+`
[mcp_servers.heddle]
command = "heddle"
args = ["mcp"]
env_vars = ["`+strings.Join(passed, `", "`)+`"]
default_tools_approval_mode = "approve"
`)
	said := h.StartProgram("codex", "exec", "--skip-git-repo-check", orders).Expect(0)
	if !rig.Exists(filepath.Join(h.Project, "src/made.txt")) {
		t.Fatalf("nothing was applied, and the agent said %s", said)
	}
	if got := rig.Task(t, h.Status("last"), "build"); got.GetTool() != "opencode" || got.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the task is %v", got)
	}
}
