//go:build tools

package tools

import (
	"context"
	"flag"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// usersHistory are conversations of the user's own, in folders that a sandbox hides.
var usersHistory = []string{".claude/projects/old/old.jsonl", ".codex/sessions/2020/01/01/rollout-old.jsonl"}

func giveHistory(t *testing.T, h *rig.Host) {
	for _, name := range usersHistory {
		rig.WriteFile(t, filepath.Join(h.Home, name), "{}\n")
	}
}

// checkHistory checks that the tools have added nothing to that, and Heddle has removed nothing.
func checkHistory(t *testing.T, h *rig.Host) {
	t.Helper()
	var found []string
	for _, pattern := range []string{".claude/projects/*/*.jsonl", ".codex/sessions/*/*/*/*", ".local/share/*/*.db"} {
		names, _ := fs.Glob(os.DirFS(h.Home), pattern)
		found = append(found, names...)
	}
	if !slices.Equal(found, usersHistory) {
		t.Errorf("the user's own history on %s has %q", h.Name, found)
	}
}

// The tool is killed in the middle of a command on one runner, and goes on at another with another
// home. Only one of the two has a sandbox, so the checkout has another path too. At the second it
// writes outside its scope, and its second chance is in the same conversation.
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
			giveHistory(t, h)
			for _, variable := range offline(server) {
				flags = append(flags, "--env", variable)
			}
			controller.Join(h, controller.Token("runner"), flags...)
		}
		one, two, user := site.Host("one"), site.Host("two"), site.Host("user")
		first, second := "on", "off"
		if tool == "kilo" { // It shares its adapter with opencode, so that is tried both ways.
			first, second = second, first
		}
		join(one, "--sandbox", first)
		user.Heddle("login", controller.Token("user"))
		user.Write("heddle.yaml", "tasks: [{id: t, tool: "+tool+", model: "+nameIn(tool, name)+
			", prompt: Write a.txt., writes: a.txt, max_retries: 1}]")
		running := user.Start("run", "--json")
		site.Await("the first runner to call the model", func() bool { return len(server.Requests()) > 0 })
		join(two, "--sandbox", second)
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
		checkHistory(t, one)
		checkHistory(t, two)
	})
}

var everyTool = flag.Bool("every-tool", false, "run the tests that are for the quick tools with the slow ones too")

// quickTools start in a second.
func quickTools() []string {
	if *everyTool {
		return agentTools
	}
	return []string{"claude", "codex"}
}

// This is at the level FILES, and with a producer, whose relay has another address in each launch.
func TestAConversationOutlastsAMessageAndAQuestionAndIsDroppedIfRefused(t *testing.T) {
	forEachOf(t, quickTools(), func(t *testing.T, tool string) {
		turns := model.Turns(
			model.On("verify failed", model.Shell("echo right > a.txt"), model.Say("Mended.")),
			model.On("Say wrong.", model.Shell("echo wrong > a.txt"), model.Say("Written.")),
			model.On("Stop waiting.", model.Say("QUESTION: What should it say?")),
			model.On("Write a.txt.", model.Shell("echo the first turn"), model.Shell("exec sleep 613")),
		)
		var first, heard atomic.Pointer[time.Time]
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			first.CompareAndSwap(nil, new(time.Now()))
			if strings.Contains(r.Latest, "Stop waiting.") {
				heard.CompareAndSwap(nil, new(time.Now()))
			}
			if r.IsResumed() && strings.Contains(r.Latest, "verify failed") {
				return model.Refuse(http.StatusBadRequest, "This history is not valid.")
			}
			return turns(ctx, r)
		})
		site := rig.New(t)
		h := laptop(t, site, server)
		install(h, tool)
		giveHistory(t, h)
		h.Refuse(rig.Namespaces)
		api := map[string]string{"claude": "messages", "codex": "responses", "opencode": "chat", "kilo": "messages"}[tool]
		h.Heddle("producer", "add", "p", "--model", "anthropic/claude-sonnet-4-6", "--base-url", server.URL+"/v1", "--api", api)
		h.Write("heddle.yaml", "tasks: [{id: t, tool: "+tool+", strengths: code-production, prompt: Write a.txt., "+
			"writes: a.txt, verify: grep right a.txt, max_retries: 1}]")
		id := strings.TrimSpace(h.Heddle("run", "--detach"))
		submitted := time.Now()
		site.Await("the second command", func() bool {
			return slices.Contains(slices.Collect(maps.Values(site.Processes())), "sleep 613 ")
		})
		told := time.Now()
		h.Heddle("tell", id, "t", "Stop waiting.")
		h.Start("wait", id).Expect(6)
		t.Logf("the message reached the model after %v, and the first prompt after %v",
			heard.Load().Sub(told), first.Load().Sub(submitted))
		h.Heddle("tell", id, "t", "Say wrong.")
		run := h.Start("wait", "--json", id).Outcome(0)

		requests := server.Requests()
		answer := requests[slices.IndexFunc(requests, func(r model.Request) bool { return strings.Contains(r.Latest, "Say wrong.") })]
		if len(answer.Results) != 2 || !strings.Contains(answer.Results[0], "the first turn") ||
			strings.Count(answer.Prompt, "Stop waiting.") != 1 {
			t.Errorf("the answer came with %+v", answer)
		}
		a := rig.Task(t, run, "t").GetAttempts()
		if len(a) != 3 || !a[1].GetContinued() || a[2].GetContinued() || !strings.Contains(a[2].GetNotContinued(), "not valid") {
			t.Errorf("the attempts are %v", a)
		}
		if used, bill := run.GetUsage(), server.Bill(model.Prices{}); used.GetInputTokens() != bill.Input {
			t.Errorf("Heddle counted %v, and the server %+v", used, bill)
		}
		checkHistory(t, h)
	})
}

// Its history stays hidden, so the tool has no place for its conversation.
func TestATaskThatMayWriteToItsToolsFolderIsTriedAgain(t *testing.T) {
	forEachOf(t, []string{"claude", "codex"}, func(t *testing.T, tool string) {
		server := model.Start(t, model.Turns(
			model.On("verify failed", model.Shell("echo right > a.txt"), model.Say("Mended.")),
			model.On("Write a.txt.", model.Shell("echo wrong > a.txt"), model.Say("Written.")),
		))
		h := laptop(t, rig.New(t), server, tool)
		giveHistory(t, h)
		run := runAgent(h, tool, "prompt: Write a.txt., writes: a.txt, verify: grep right a.txt, max_retries: 1, "+
			mayWrite(filepath.Join(h.Home, "."+tool)), 0)
		second := rig.Task(t, run, "agent").GetAttempts()[1]
		rig.Mentions(t, "why it started again", second.GetNotContinued(), "no place for it")
		checkHistory(t, h)
	})
}
