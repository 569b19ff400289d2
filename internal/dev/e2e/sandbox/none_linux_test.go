package sandbox

import (
	"os"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWithoutASandboxACommandGetsAReservation(t *testing.T) {
	refusing(t, rig.Sandboxes, func(t *testing.T, h *fenced) {
		const reservation = "it ran without a sandbox"
		tasks := []keys{{"id": "command", "run": "true"}}
		attempt := rig.OnlyAttempt(t, h.start(nil, tasks).Outcome(0), "command")
		if attempt.GetSandbox() != heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE {
			t.Errorf("it ran at %v", attempt.GetSandbox())
		}
		rig.Mentions(t, "the attempt", attempt.String(), reservation, "heddle doctor")

		attempt = rig.OnlyAttempt(t, h.start(nil, tasks, "--sandbox", "off").Outcome(0), "command")
		if len(attempt.GetReservations()) > 0 {
			t.Errorf("the user chose that, and it has %v", attempt.GetReservations())
		}
	})
}

func TestWithoutASandboxAnAgentIsRefusedUntilTheUserChooses(t *testing.T) {
	refusing(t, rig.Sandboxes, func(t *testing.T, h *fenced) {
		h.installAgent(`touch ~/launched`)
		tasks := []keys{{"id": "agent", "tool": "claude", "prompt": "Work."}}
		refused := h.start(nil, tasks)
		if refused.Wait() == 0 || rig.Exists(h.Home+"/launched") {
			t.Error("the agent ran")
		}
		rig.Mentions(t, "the refusal", refused.Log()+refused.Output(), "no sandbox", "--sandbox off")

		h.start(nil, tasks, "--sandbox", "off").Outcome(0)
		if !rig.Exists(h.Home + "/launched") {
			t.Error("the agent did not run")
		}
	})
}

func TestDoctorFindsTheLevelBySettingASandboxUp(t *testing.T) {
	for what, want := range map[rig.Refusal]struct {
		status int
		text   string
	}{
		rig.Namespaces: {0, "level files"},
		rig.Sandboxes:  {1, "there is none"},
	} {
		h := rig.New(t).Host("laptop")
		h.Refuse(what)
		rig.Mentions(t, "the report", h.Start("doctor").Expect(want.status), want.text, "the full level needs")
		if left, _ := os.ReadDir(h.State); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
	}
}
