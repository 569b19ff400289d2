package harness

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// marked runs heddle with the limit of a task, and with no sandbox around it.
func marked(t *testing.T, h *rig.Host, args ...string) (output string, status int) {
	t.Helper()
	cmd := h.Command(args...)
	cmd.Args = append([]string{"bash", "-c", `ulimit -x 1000 && exec "$@"`, "-", cmd.Path}, args...)
	cmd.Path = rig.Program(t, "bash")
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		rig.Check(t, err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func TestATaskThatReachesTheAdminsSocketIsRefused(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	h := site.Host("laptop")
	h.Write("heddle.yaml", "tasks: [{id: ship, approval: 'Publish?'}]")
	run := strings.TrimSpace(h.Heddle("run", "--detach"))
	for _, args := range [][]string{{"approve", run, "ship"}, {"token", "create", "--kind", "admin"}, {"status", run}} {
		if out, status := marked(t, h, args...); status != 4 || !strings.Contains(out, "from inside a task") {
			t.Errorf("%v ended with %d: %s", args, status, out)
		}
	}
	h.Heddle("approve", run, "ship")

	own := site.Host("task")
	own.Write("heddle.yaml", "tasks: [{id: t, run: 'true'}]")
	if out, status := marked(t, own, "run"); status != 0 {
		t.Errorf("a controller that a task has started does not serve it: %s", out)
	}
}
