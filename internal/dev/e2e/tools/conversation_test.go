//go:build tools

package tools

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The tool is killed in the middle of a command on one runner, and goes on at another, which has
// another home and no sandbox, so that the checkout has another path too. There it writes outside
// its scope, and its second chance is in the same conversation.
func TestAConversationGoesOnAtAnotherRunnerAfterAKill(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		const name = "claude-sonnet-4-6"
		script := model.Turns(
			model.On("What to put right", model.Shell("rm stray.txt"), model.Say("Mended.")),
			model.On("tried before", model.Shell("cat a.txt | tee stray.txt; echo in $HOME; echo more >> a.txt"), model.Say("Done.")),
			model.On("Write a.txt.",
				model.Shell("echo the first turn | tee a.txt; grep -rsh key-of ~/.claude/settings.json ~/.codex/config.toml ~/.config"),
				model.Shell("sleep 1; kill -9 $PPID; sleep 60")),
		)
		site := rig.New(t)
		joined := make(chan struct{})
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			select {
			case <-joined:
			case <-ctx.Done():
			}
			return script(ctx, r)
		})
		controller := site.Host("controller").StartController("127.0.0.1:0")
		join := func(h *rig.Host, flags ...string) {
			equip(t, h, tool, server, name)
			for _, variable := range offline(server) {
				flags = append(flags, "--env", variable)
			}
			controller.Join(h, controller.Token("runner"), flags...)
		}
		one, two, user := site.Host("one"), site.Host("two"), site.Host("user")
		join(one)
		user.Heddle("login", controller.Token("user"))
		user.Write("heddle.yaml", "tasks: [{id: t, tool: "+tool+", model: "+nameIn(tool, name)+
			", prompt: Write a.txt., writes: a.txt, max_retries: 1}]")
		running := user.Start("run", "--json")
		site.Await("the first runner to call the model", func() bool { return len(server.Requests()) > 0 })
		join(two, "--sandbox", "off")
		close(joined)
		run := running.Outcome(0)

		attempts := rig.Task(t, run, "t").GetAttempts()
		if a := attempts[1]; a.GetRunner() != "two" || !a.GetContinued() || a.GetNotContinued() != "" || a.GetSecondChance() == "" {
			t.Errorf("the second attempt is %v", a)
		}
		user.Heddle("apply", "last")
		if got := user.Read("a.txt"); got != "the first turn\nmore\n" {
			t.Errorf("a.txt holds %q", got)
		}
		requests := server.Requests()
		last := requests[len(requests)-1]
		if len(last.Results) != 4 || last.Key != keyOf(two) || strings.Count(last.Prompt, "Write a.txt.") != 1 {
			t.Fatalf("the last request is %+v", last)
		}
		rig.Mentions(t, "the first result, at the second runner", last.Results[0], "the first turn", "***")
		rig.Mentions(t, "the third result", last.Results[2], "the first turn", "in "+two.Home)
		if used, bill := run.GetUsage(), server.Bill(model.Prices{}); used.GetInputTokens() != bill.Input {
			t.Errorf("Heddle counted %v, and the server %+v", used, bill)
		}
		for _, a := range attempts {
			if stored := controller.Host.Conversation(a); stored == "" || strings.Contains(stored, "key-of-") {
				t.Errorf("attempt %d has left no conversation, or one with a key", a.GetNumber())
			}
		}
		for _, history := range []string{".claude/projects/*/*.jsonl", ".codex/sessions/*/*/*/*", ".local/share/*/*.db"} {
			if left, _ := filepath.Glob(filepath.Join(two.Home, history)); left != nil {
				t.Errorf("the user's own history has %s", left)
			}
		}
	})
}
