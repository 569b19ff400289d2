//go:build tools

package tools

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestAToolWritesItsPlanOutsideItsFolder(t *testing.T) {
	// kilo has the adapter of opencode, and is slow to start.
	forEachOf(t, []string{"opencode", "claude", "codex"}, func(t *testing.T, tool string) {
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			file := regexp.MustCompile(`/\S+/plan\.yaml`).FindString(r.Prompt)
			return model.Steps(model.Write(file, "- {id: inner, run: echo}\n"), model.Say("Planned."))(ctx, r)
		})
		h := laptop(t, rig.New(t), server, tool)
		h.Write("heddle.yaml", fmt.Sprintf("tasks: [{id: split, plans: true, tool: %s, prompt: Plan., writes: []}]", tool))
		run := h.Start("run", "--json").Outcome(0)
		if attempt := rig.Task(t, run, "split").GetAttempts()[0]; run.GetAdded() != 1 || attempt.GetSecondChance() != "" {
			t.Errorf("it added %d tasks in the attempt %v", run.GetAdded(), attempt)
		}
	})
}

func TestAToolUsesItsSecondChance(t *testing.T) {
	forEachOf(t, []string{"claude", "codex"}, func(t *testing.T, tool string) {
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			if strings.Contains(r.Prompt, "outside its scope: NOTES.md") {
				return model.Steps(model.Shell("rm NOTES.md"), model.Say("Tidied."))(ctx, r.Anew())
			}
			return model.Steps(model.Shell("touch good NOTES.md"), model.Say("Done."))(ctx, r)
		})
		run := runAgent(laptop(t, rig.New(t), server, tool), tool, "prompt: Write., writes: good", 0)
		if attempt := rig.OnlyAttempt(t, run, "agent"); attempt.GetSecondChance() == "" || attempt.GetLanding() == 0 {
			t.Errorf("it has landed nothing by a second chance: %v", attempt)
		}
	})
}
