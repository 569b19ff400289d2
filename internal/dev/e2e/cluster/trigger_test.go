//go:build cluster && linux

package cluster

import (
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestTheNextLeaderKeepsATriggersTime(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(0)
	host := f.Host("runner")
	host.Write("heddle.yaml", "tasks: [{id: ship, approval: 'Ship it?'}]\n")
	host.Git("init", "-q")
	host.Git("add", ".")
	host.Git("commit", "-qm", "Add a plan")
	leader := f.leader()
	f.runners = append(f.runners, leader.Join(host, leader.Token("runner"), "--repo", host.Project))
	f.awaitWhole()

	f.user.Heddle("trigger", "add", "often", "--repo", host.Project, "--plan", "heddle.yaml", "--cron", "@every 1s")
	f.Await("a run", func() bool { return len(f.user.Runs()) > 0 })
	first := f.user.Runs()[0].GetId()
	leader.Signal(syscall.SIGKILL)
	f.Await("another leader", func() bool { return f.leader() != leader })
	f.user.Heddle("cancel", first)
	f.Await("a firing that is skipped for the second run", func() bool {
		runs := f.user.Runs()
		return len(runs) > 1 && strings.Contains(f.user.Heddle("trigger", "list"), "its run "+runs[0].GetId()+" goes on")
	})
	if runs := f.user.Runs(); len(runs) != 2 {
		t.Errorf("the runs are %v", runs)
	}
	rig.Mentions(t, "the history", f.user.Heddle("history"), "trigger added")
	f.user.Heddle("trigger", "pause", "often")
	leader.Restart()
	f.checkSameLedger()
}
