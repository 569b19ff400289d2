//go:build hosts

package hosts

import (
	"fmt"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// nobody is a user who, unlike root, is held to the modes of folders.
const nobody = 65534

// lockedPlan takes the workspace's mode, more keys for the first task, and the
// end of its script.
const lockedPlan = `
workspace: {mode: %s}
tasks:
  - id: litter
    %s
    run: |
      set -e
      mkdir -p src out/read-only/deep out/closed/deep
      touch src/extra out/read-only/deep/file out/closed/deep/file
      chmod 555 out/read-only/deep out/read-only src
      chmod 000 out/closed/deep out/closed
      %s
  - id: next
    after: litter
    run: set -e; id -u; mkdir -p src; touch src/probe; rm src/probe; ls -R
`

func TestLockedFoldersDoNotReachTheNextTask(t *testing.T) {
	t.Parallel()
	const project, empty = ".:\nplan.yaml\nsrc\n\n./src:\nmain.txt\n", ".:\nsrc\n\n./src:\n"
	for _, tc := range []struct {
		name, mode, keys, ending string
		status                   int
		tree                     string
	}{
		{"a read-only task", "snapshot", "writes: []", "true", 0, project},
		{"scratch paths", "snapshot", "scratch: [out, src]", "true", 0, project},
		{"a task that fails", "snapshot", "writes: [out, src]", "false", 1, project},
		{"the checkout itself", "snapshot", "writes: [out, src]", "chmod 000 .git .; false", 1, project},
		{"no workspace", "none", "writes: []", "chmod 555 .", 0, empty},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			c := newCluster(site, site.Host("controller"))
			h := site.Host("runner")
			h.GiveTo(nobody)
			c.join(h, 1)
			c.user.Write("src/main.txt", "the project\n")
			c.user.Write("plan.yaml", fmt.Sprintf(lockedPlan, tc.mode, tc.keys, tc.ending))

			run := c.user.Start("run", "plan.yaml", "--json").Outcome(tc.status)

			if failure := rig.OnlyAttempt(t, run, "next").GetFailure(); failure != nil {
				t.Fatalf("the next task failed: %v", failure)
			}
			if got, want := c.user.Heddle("logs", "--raw", run.GetId(), "next"), fmt.Sprintln(nobody)+tc.tree; got != want {
				t.Errorf("the next task saw\n%swant\n%s", got, want)
			}
			if left := rig.System(t, "find", h.State, "-name", "out"); left != "" {
				t.Errorf("the folders are still in %q", left)
			}
		})
	}
}
