//go:build tools

package tools

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	workOnce   = "prompt: Do the whole job., writes: ., max_retries: 0"
	halfOfFile = "echo half > made.txt; sleep 600"
)

var done = model.Say("Done.")

// delegating is the script of an agent and of its sub-agents.
func delegating(main, sub model.Script) model.Script {
	return func(ctx context.Context, r model.Request) model.Reply {
		if strings.Contains(r.Prompt, "Do the whole job.") {
			return main(ctx, r)
		}
		return sub(ctx, r)
	}
}

// concerns joins the reservations of a run.
func concerns(run *heddlev1.Run) string { return fmt.Sprint(run.GetReservations()) }

func checkUnfinished(t *testing.T, user *rig.Host, run *heddlev1.Run, reason ...string) {
	t.Helper()
	checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_AGENT, reason...)
	if rig.Exists(filepath.Join(user.Project, "made.txt")) {
		t.Error("unfinished work was applied")
	}
}

func TestBackgroundWorkThatIsCutOffFails(t *testing.T) {
	for _, tc := range []struct {
		name, tool string
		start      model.Reply
		what       string
	}{
		{"claude's sub-agent", "claude", model.Call("Agent", `{"description":"write it","prompt":"Do a part."}`),
			"the sub-agent `write it`"},
		{"claude's command", "claude",
			model.Call("Bash", `{"command":"`+halfOfFile+`","run_in_background":true,"timeout":1000}`), halfOfFile},
		{"codex's sub-agent", "codex", model.CallIn("multi_agent_v1", "spawn_agent", `{"message":"Do a part."}`),
			"the sub-agent `Do a part.`"},
		{"codex's command", "codex",
			model.Call("exec_command", `{"cmd":"`+halfOfFile+`","login":false,"yield_time_ms":300}`), halfOfFile},
		{"kilo's command", "kilo",
			model.Call("background_process", `{"action":"start","command":"`+halfOfFile+`"}`), halfOfFile},
	} {
		t.Run(tc.name, func(t *testing.T) {
			server := model.Start(t, delegating(model.Steps(tc.start, done), model.Steps(model.Shell(halfOfFile), done)))
			user := laptop(t, rig.New(t), server, tc.tool)
			user.Env = append(user.Env, "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS=1000") // It would wait for minutes.
			checkUnfinished(t, user, runAgent(user, tc.tool, workOnce, 1), "cut off", tc.what)
		})
	}
}

func TestAServerThatTheAgentStopsItselfIsNoFault(t *testing.T) {
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		_, id, _ := strings.Cut(strings.Join(r.Results, ""), "with ID: ")
		id, _, _ = strings.Cut(id, ".")
		return model.Steps(
			model.Call("Bash", `{"command":"sleep 600","run_in_background":true}`),
			model.Write("made.txt", "whole\n"),
			model.Call("TaskStop", `{"task_id":"`+id+`"}`),
			done,
		)(ctx, r)
	})
	user := laptop(t, rig.New(t), server, "claude")
	if run := runAgent(user, "claude", workOnce, 0); run.GetReservations() != nil || user.Read("made.txt") != "whole\n" {
		t.Errorf("the run is %v", run)
	}
}

func TestAStepLimitFails(t *testing.T) {
	forEachOf(t, family, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Write("made.txt", "half\n"), model.Say("I ran out of steps.")))
		user := laptop(t, rig.New(t), server, tool)
		user.Write(tool+".json", `{"agent": {"build": {"steps": 2}}}`)
		checkUnfinished(t, user, runAgent(user, tool, workOnce, 1), "limit of 2 steps")
	})
}

func TestAFilteredAnswerFails(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Write("made.txt", "half\n"), model.Filtered("I was about to")))
		user := laptop(t, rig.New(t), server, tool)
		words := map[string]string{"opencode": "filter", "kilo": "filter", "claude": "safeguards", "codex": "content_filter"}
		checkUnfinished(t, user, runAgent(user, tool, workOnce, 1), words[tool])
	})
}

// forbidTouch gives the project, or for codex the user, a rule against one command.
func forbidTouch(t *testing.T, user *rig.Host, tool string) {
	user.Write(tool+".json", `{"permission": {"bash": {"touch *": "deny"}}}`)
	user.Write(".claude/settings.local.json", `{"permissions": {"deny": ["Bash(touch:*)"]}}`)
	rig.WriteFile(t, filepath.Join(user.Home, ".codex/rules/own.rules"), `prefix_rule(pattern=["touch"], decision="forbidden")`)
}

func TestARefusalThatWasWorkedAroundIsAReservation(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Shell("touch forbidden"), model.Write("made.txt", "whole\n"), done))
		user := laptop(t, rig.New(t), server, tool)
		forbidTouch(t, user, tool)
		run := runAgent(user, tool, workOnce, 0)
		rig.Mentions(t, "the reservations", concerns(run), tool+" refused", "touch forbidden")
		if rig.Exists(filepath.Join(user.Project, "forbidden")) {
			t.Error("the command ran")
		}
	})
}

func TestWorkInClaudesWorktree(t *testing.T) {
	const bring = "cat .claude/worktrees/agent-*/made.txt > made.txt"
	run := func(t *testing.T, status int, work string, then ...model.Reply) (*rig.Host, *heddlev1.Run) {
		isolate := model.Call("Agent",
			`{"description":"write it","prompt":"Do a part.","isolation":"worktree","run_in_background":false}`)
		main := model.Steps(append([]model.Reply{isolate}, then...)...)
		user := laptop(t, rig.New(t), model.Start(t, delegating(main, model.Steps(model.Shell(work), done))), "claude")
		user.Write("old.txt", "old\n")
		user.Write(".claude/worktrees/mine/notes.txt", "mine\n")
		outcome := runAgent(user, "claude", workOnce, status)
		left, _ := filepath.Glob(filepath.Join(user.Project, ".claude/worktrees/*"))
		if len(left) != 1 || user.Read(".claude/worktrees/mine/notes.txt") != "mine\n" {
			t.Errorf("the project has the worktrees %v", left)
		}
		return user, outcome
	}
	t.Run("that is brought over lands alone", func(t *testing.T) {
		user, outcome := run(t, 0, "echo whole > made.txt", model.Shell(bring), done)
		if user.Read("made.txt") != "whole\n" || outcome.GetReservations() != nil {
			t.Errorf("the run is %v", outcome)
		}
	})
	t.Run("that stays there fails", func(t *testing.T) {
		user, outcome := run(t, 1, "echo whole > made.txt", model.Write("other.txt", "x\n"), done)
		checkUnfinished(t, user, outcome, "made.txt in a worktree")
	})
	t.Run("that stays there in part is a reservation", func(t *testing.T) {
		_, outcome := run(t, 0, "echo whole > made.txt; rm old.txt", model.Shell(bring), done)
		rig.Mentions(t, "the reservations", concerns(outcome), "left old.txt different")
	})
}
