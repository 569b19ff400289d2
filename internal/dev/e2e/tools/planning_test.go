//go:build tools

package tools

import (
	"context"
	"fmt"
	"regexp"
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
