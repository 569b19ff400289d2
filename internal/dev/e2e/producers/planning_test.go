package producers

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func planAndMend(ctx context.Context, r model.Request) model.Reply {
	file := regexp.MustCompile(`/\S+/plan\.yaml`).FindString(r.Prompt)
	if strings.Contains(r.Prompt, "What to put right") {
		return model.Steps(model.Read(file), model.Write(file, "- {id: inner, run: echo}\n"), model.Say("Mended."))(ctx, r.Anew())
	}
	return model.Steps(model.Write(file, "- {id: inner, run: echo, writes: x}\n"), model.Say("Planned."))(ctx, r)
}

func TestTheProducerPlansAndPaysForItsSecondChance(t *testing.T) {
	t.Parallel()
	server := model.Start(t, planAndMend)
	h := rig.New(t).Host("laptop")
	add(h, server, "local", "planner")
	const plan = "tasks: [{id: split, plans: true, prompt: Plan., writes: []}]\n"

	ended := run(h, 0, plan)
	if state := rig.Task(t, ended, "split.inner").GetState(); state != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the planned task is %v", state)
	}
	if used := rig.Task(t, ended, "split").GetUsage(); used.GetInputTokens() != 5*model.InputTokens {
		t.Errorf("two calls and then three have used %v", used)
	}

	// The first launch and one more call use this up.
	ended = run(h, 1, "budget: {tokens: 3000}\n"+plan)
	if calls := len(server.Requests()) - 5; calls != 3 || ended.GetAdded() != 0 {
		t.Errorf("under a budget it made %d calls, and added %d tasks", calls, ended.GetAdded())
	}
}
