package producers

import (
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestAnACPAgentWithoutNamespaces(t *testing.T) {
	t.Parallel()
	h := acpLaptop(t)
	h.Refuse(rig.Namespaces)
	workAndJudge(t, h)
}

func TestAnACPAgentWithoutASandboxIsKeptFromTheUsersFolder(t *testing.T) {
	t.Parallel()
	const tasks = "tasks: [{id: t, tool: strict, writes: [], prompt: <<sneak echo two | tee a.txt>> <<say Done.>>}]"
	h := acpLaptop(t)
	ended := run(h, 1, "workspace: {mode: direct}\n"+tasks, "--sandbox", "off")
	rig.Mentions(t, "the reason", rig.Task(t, ended, "t").GetReason(), "without a sandbox")
	run(h, 0, "workspace: {mode: direct}\n"+tasks)
	if got := h.Read("a.txt"); got != "one\n" {
		t.Errorf("a.txt holds %q", got)
	}
}
