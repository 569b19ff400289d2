//go:build cluster && linux

package cluster

import (
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// clashPlan has a verify that a later change breaks. Its repeat waits for the failover.
func clashPlan(site *rig.Site) string {
	return `
defaults: {` + site.Readable() + `}
tasks:
  - id: a
    run: touch a.txt
    writes: a.txt
    verify: |
      if [ -e b.txt ]; then
        echo repeating
        until [ -e "$SITE/failed-over" ]; do sleep 0.1; done
        exit 1
      fi
  - {id: tell, needs: a, run: touch "$SITE/landed", ` + site.Writable() + `}
  - id: b
    run: until [ -e "$SITE/landed" ]; do sleep 0.1; done; touch b.txt
    writes: b.txt
`
}

func TestTheNextLeaderFinishesAFinalCheck(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(1)
	f.awaitWhole()
	f.user.Write("heddle.yaml", clashPlan(f.Site))
	id := strings.TrimSpace(f.user.Heddle("run", "--detach"))
	follower := f.user.Start("attach", id, "--json")
	f.user.AwaitOutput(id, "final.a", "repeating")
	leader := f.leader()
	leader.Signal(syscall.SIGKILL)
	rig.WriteFile(t, f.Path("failed-over"), "")

	run := follower.Outcome(1)
	rig.Mentions(t, "the reason", run.GetReason(), "the verify of a does not pass", "the change of b")
	rig.OnlyAttempt(t, run, "final.a")
	if baseline := rig.OnlyAttempt(t, run, "final.a@baseline"); baseline.GetFailure() != nil || run.GetAdded() != 2 {
		t.Errorf("the run is %v", run)
	}
	leader.Restart()
	f.checkSameLedger()
}
