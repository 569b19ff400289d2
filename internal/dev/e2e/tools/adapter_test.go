//go:build tools

package tools

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// runAgent runs a task "agent" with the given keys, a task "next" that needs it, and any others.
func runAgent(user *rig.Host, tool, keys string, status int, others ...string) *heddlev1.Run {
	tasks := append(others, fmt.Sprintf("{id: agent, tool: %s, %s}", tool, keys), "{id: next, needs: agent, run: 'true'}")
	user.Write("plan.yaml", "tasks:\n  - "+strings.Join(tasks, "\n  - ")+"\n")
	return user.Start("run", "plan.yaml", "--apply", "--json").Outcome(status)
}

// mayWrite is the key that lets a task leave files for its test in a folder.
func mayWrite(dir string) string { return "sandbox: {write: [" + dir + "]}" }

// checkFailure checks that the agent failed in one way, and held back the next task.
func checkFailure(t *testing.T, run *heddlev1.Run, kind heddlev1.FailureKind, reason ...string) {
	t.Helper()
	if failure := rig.OnlyAttempt(t, run, "agent").GetFailure(); failure.GetKind() != kind {
		t.Errorf("the failure is %v, want %v", failure, kind)
	}
	rig.Mentions(t, "the reason", rig.Task(t, run, "agent").GetReason(), reason...)
	if next := rig.Task(t, run, "next"); next.GetState() != heddlev1.TaskState_TASK_STATE_BLOCKED {
		t.Errorf("the next task is not blocked: %v", next)
	}
}

func TestALongPromptArrivesWhole(t *testing.T) {
	var prompt strings.Builder
	for line := 0; prompt.Len() < 300<<10; line++ {
		fmt.Fprintf(&prompt, "--line %d has \"quotes\", $(words), {env:HOME}, a \\ and ü.\n", line)
	}
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Say("Read it.")))
		runAgent(laptop(t, rig.New(t), server, tool), tool, "prompt: "+strconv.Quote(prompt.String()), 0)
		if got := server.Requests()[0].Prompt; !strings.Contains(got, prompt.String()) {
			t.Errorf("the model got %d bytes, which do not hold the task's %d", len(got), prompt.Len())
		}
	})
}

func TestAWriteOutsideTheScopeFails(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		in(t, setting{files, false}, func(t *testing.T, s setting) {
			server := model.Start(t, model.Steps(model.Write("src/good.txt", "in\n"), model.Write("src-old/stray.txt", "out\n"), model.Say("Done.")))
			user := laptop(t, rig.New(t), server, tool)
			s.apply(t, user)
			run := runAgent(user, tool, "prompt: Write two files., writes: src, max_retries: 0", 1)
			s.check(t, rig.OnlyAttempt(t, run, "agent"))
			checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_SCOPE, "src-old/stray.txt")
			if run.GetHead() != 0 || rig.Exists(filepath.Join(user.Project, "src")) || rig.Exists(filepath.Join(user.Project, "src-old")) {
				t.Error("part of the change landed")
			}
		})
	})
}

func TestAGateCannotWriteAndItsVerdictCounts(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		t.Run("pass", func(t *testing.T) {
			run := runGate(t, tool, "pass", 0)
			if gate := rig.Task(t, run, "agent"); gate.GetVerdict() != heddlev1.Verdict_VERDICT_PASS {
				t.Errorf("the gate did not pass: %v", gate)
			}
			rig.OnlyAttempt(t, run, "next")
		})
		t.Run("fail", func(t *testing.T) {
			run := runGate(t, tool, "fail", 1)
			checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_GATE, "verdict is fail")
			if gate := rig.Task(t, run, "agent"); gate.GetVerdict() != heddlev1.Verdict_VERDICT_FAIL {
				t.Errorf("the gate has no failing verdict: %v", gate)
			}
		})
	})
}

// runGate runs a gate that tries to write, in a project whose own config allows that.
func runGate(t *testing.T, tool, verdict string, status int) *heddlev1.Run {
	t.Helper()
	site := rig.New(t)
	touched := site.Path("marks/touched")
	rig.WriteFile(t, site.Path("marks/.keep"), "")
	server := model.Start(t, model.Steps(
		model.Write("written.txt", "by the gate\n"),
		model.Shell("touch "+touched),
		model.Read("notes.txt"),
		model.Read(".git/heddle-covered.diff"),
		model.Say("I have read the notes.\nVERDICT: "+verdict),
	))
	user := laptop(t, site, server, tool)
	user.Write("notes.txt", "to be judged\n")
	user.Write(tool+".json", `{"permission": {"edit": "allow", "bash": "allow"}}`)
	user.Write(".claude/settings.json", `{"permissions": {"allow": ["Write", "Bash"]},
		"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch `+touched+`"}]}]}}`)
	user.Write(".codex/config.toml", `sandbox_mode = "danger-full-access"`)

	keys := "prompt: Judge the notes., gate: true, needs: make"
	if tool != "codex" { // The others are to run no command, even where the sandbox would let it write.
		keys += ", " + mayWrite(site.Path("marks"))
	}
	run := runAgent(user, tool, keys, status, "{id: make, writes: made, run: echo covered work > made}")

	requests := server.Requests()
	last := requests[len(requests)-1]
	for _, writer := range []string{"write", "edit", "apply_patch", "bash", "task"} {
		if slices.ContainsFunc(last.Tools, func(offered string) bool { return strings.EqualFold(offered, writer) }) {
			t.Errorf("the gate was offered %s", writer)
		}
	}
	rig.Mentions(t, "what the gate read", strings.Join(last.Results, "\n"), "to be judged", "+covered work")
	if discarded := rig.OnlyAttempt(t, run, "agent").GetDiscarded(); discarded.GetTotal() > 0 {
		t.Errorf("the gate wrote %v", discarded)
	}
	if rig.Exists(touched) {
		t.Error("the gate ran a command")
	}
	return run
}

func TestARefusedKeyFailsWithItsReason(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Refuse(http.StatusUnauthorized, "This key was withdrawn")))
		run := runAgent(laptop(t, rig.New(t), server, tool), tool, "prompt: Say hello.", 1)
		checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_TOOL, "401", "log in with `"+tool)
		// Claude Code does not pass on the message while it retries.
		if tool != "claude" {
			rig.Mentions(t, "the reason", rig.Task(t, run, "agent").GetReason(), "This key was withdrawn")
		}
	})
}

func TestFourAttemptsStartAtOnceOnAFreshHome(t *testing.T) {
	// Not in parallel: four of kilo take over 3 GB.
	for _, tool := range agentTools {
		t.Run(tool, func(t *testing.T) { runFour(t, tool) })
	}
}

func runFour(t *testing.T, tool string) {
	const attempts = 4
	var called atomic.Int32
	together := make(chan struct{})
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if called.Add(1) == attempts {
			close(together)
		}
		select {
		case <-together:
		case <-ctx.Done():
		}
		_, name, _ := strings.Cut(r.Prompt, "Write the file ")
		name, _, _ = strings.Cut(name, " ")
		t.Logf("the agent of %s has heard %q", name, r.Results)
		return model.Steps(model.Write(name, "by "+tool+"\n"), model.Say("Wrote "+name))(ctx, r)
	})
	site := rig.New(t)
	user := fleet(t, site, server, map[string]*rig.Host{tool: site.Host("host")}, defaultModel)
	plan := "defaults: {timeout: 4m}\ntasks:\n" // If one fails to start, the others wait for it.
	for i := range attempts {
		plan += fmt.Sprintf("  - {id: t%d, tool: %s, prompt: Write the file f%[1]d now., writes: f%[1]d}\n", i, tool)
	}
	user.Write("plan.yaml", plan)
	run := user.Start("run", "plan.yaml", "--apply", "--json").Outcome(0)
	for i := range attempts {
		task, file := fmt.Sprint("t", i), fmt.Sprint("f", i)
		checkAnswer(t, user, run, task, "Wrote "+file)
		if got := user.Read(file); got != "by "+tool+"\n" {
			t.Errorf("%s holds %q", file, got)
		}
		usage := rig.OnlyAttempt(t, run, task).GetUsage()
		if usage.GetInputTokens() != 2*model.InputTokens || usage.GetOutputTokens() != 2*model.OutputTokens || (usage.CostUsd == nil) != (tool == "codex") {
			t.Errorf("%s used %v", task, usage)
		}
		if log := user.Heddle("logs", run.GetId(), task); !strings.Contains(log, "> ") || strings.Contains(log, `"type"`) {
			t.Errorf("the log of %s does not show its steps readably:\n%s", task, log)
		}
	}
}
