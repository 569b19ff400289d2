package prompt

import (
	"fmt"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Planning is what an agent needs in order to write further tasks.
type Planning struct {
	// File is where they go. It is empty for a task that plans none.
	File string
	// AgentsLeft is nil if a budget is the only limit.
	AgentsLeft *uint32
}

const planExample = `- id: router
  prompt: Move src/router to the new API, and keep its behaviour.
  writes: [src/router]
  verify: npm test -- src/router
- id: format
  needs: [router]
  run: npm run format
  writes: [src]`

const planRules = "- A task has an `id`, and either a `prompt` for an agent or a shell command in `run`.\n" +
	"- An agent sees only its own prompt, the objective, and the answers of the tasks before it. Name its subject.\n" +
	"- `writes` lists the files and folders that a task may change, and must lie inside your own scope. " +
	"Tasks run side by side unless those overlap, so keep them narrow. `writes: []` is read-only.\n" +
	"- `needs` names tasks of this file that must succeed first. `verify` is a command that must pass after the work.\n" +
	"- Leave out `tool`, `model`, `role`, `sandbox` and `secrets`.\n" +
	"- If there is nothing to do, write `[]`.\n"

func (p Planning) section(task *heddlev1.TaskSpec) string {
	if p.File == "" {
		return ""
	}
	text := "Write further tasks to this file, which is also $HEDDLE_PLAN. They start once you have finished, " +
		"so leave their work to them. You need not change any other file.\n" + list([]string{p.File}) +
		"It is a YAML list, such as:\n" + plain.Fenced(planExample) + planRules
	if task.GetRole() == "" {
		text += "- `gate: true` makes a task a read-only judge of those that it needs.\n"
	}
	if p.AgentsLeft != nil {
		text += fmt.Sprintf("- At most %d of the tasks may have a prompt.\n", *p.AgentsLeft)
	}
	return text
}
