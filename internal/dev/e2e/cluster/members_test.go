//go:build cluster && linux

package cluster

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const notePlan = "tasks: [{id: note, run: 'echo kept | tee -a note.txt', writes: note.txt}]"

func (f *fleet) runNote() string {
	f.user.Write("heddle.yaml", notePlan)
	return f.user.Start("run", "--json").Outcome(0).GetId()
}

func (f *fleet) checkNote(run string) {
	f.t.Helper()
	f.user.Heddle("audit", run)
	rig.Mentions(f.t, "the log", f.user.Heddle("logs", run), "kept")
	rig.Mentions(f.t, "the diff", f.user.Heddle("diff", run), "+kept")
}

func TestASingleControllerBecomesAClusterAndLeavesIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	first := f.startNode("one")
	f.enrol(first, 1)
	old := f.runNote()
	refused := f.user.Start("token", "create", "--kind", "controller")
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "--cluster")
	first.Signal(syscall.SIGTERM)
	first.Expect(0)
	refused = first.Host.Start("controller", "--listen", "127.0.0.1:0", "--cluster")
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "--blobs", "the next leader")

	first.Host.Env = append(first.Host.Env, "HEDDLE_CLUSTER=true", "HEDDLE_BLOBS="+f.blobs)
	first.Restart()
	f.join("two", "three")
	f.runNote()
	f.user.Heddle("cluster", "remove", "one")
	first.Signal(syscall.SIGKILL)
	delete(f.nodes, "one")
	// Both were given only the first node's address, and must have saved the others.
	f.runners[0].Signal(syscall.SIGKILL)
	f.runners[0].Restart()

	f.checkNote(old)
	f.checkNote(f.runNote())
	f.checkSameLedger()
}

func TestWithoutAMajorityNothingChangesUntilRecovery(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(1)
	old := f.runNote()
	f.awaitWhole()
	leader := f.leader()
	others := f.followers(leader)
	others[0].Signal(syscall.SIGKILL)
	refused := f.user.Start("cluster", "remove", others[1].Host.Name)
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "no majority")
	leader.Signal(syscall.SIGKILL)
	survivor := others[1]

	refused = f.user.Start("run")
	refused.Expect(3)
	rig.Mentions(t, "the refusal", refused.Log(), "no quorum", "cluster")
	if got := f.user.Heddle("cluster"); strings.Count(got, "unreachable") != 2 {
		t.Errorf("the survivor says\n%s", got)
	}
	refused = survivor.Host.Start("cluster", "recover", "--others-are-gone")
	if refused.Wait() == 0 {
		t.Error("a running node was recovered")
	}
	survivor.Signal(syscall.SIGTERM)
	survivor.Expect(0)
	survivor.Host.Heddle("cluster", "recover", "--others-are-gone")
	survivor.Restart()
	f.nodes = map[string]*rig.Controller{survivor.Host.Name: survivor}
	f.join("four", "five")

	f.checkNote(old)
	f.checkNote(f.runNote())
	if runs := f.user.Runs(); len(runs) != 2 {
		t.Errorf("the runs are %v", runs)
	}
	f.checkSameLedger()
}

func TestARemovedNodeStartsNoSecondCluster(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(0)
	f.awaitWhole()
	removed := f.followers(f.leader())[0]
	f.user.Heddle("cluster", "remove", removed.Host.Name)
	removed.AwaitLog(regexp.MustCompile(`leader=""`))
	rig.Mentions(t, "its view of the cluster", removed.Host.Heddle("cluster"), " leader ")

	removed.Signal(syscall.SIGTERM)
	removed.Expect(0)
	refused := removed.Host.Start("cluster", "recover", "--others-are-gone")
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "still runs")
}

func TestANodeThatWasRemovedWhileDownSaysSo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(0)
	f.awaitWhole()
	removed := f.followers(f.leader())[0]
	removed.Signal(syscall.SIGKILL)
	f.user.Heddle("cluster", "remove", removed.Host.Name)
	removed.Restart()
	removed.AwaitLog(regexp.MustCompile("was removed from its cluster"))

	refused := removed.Host.Start("runs")
	refused.Expect(3)
	rig.Mentions(t, "the refusal", refused.Log(), "was removed from its cluster", "join it again")
	if strings.Contains(refused.Log(), "no quorum") {
		t.Errorf("it blames the cluster: %s", refused.Log())
	}
}

func TestALeaderWithoutItsBlobsSaysSoAndHandsOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(0)
	f.user.Write("heddle.yaml", "tasks: [{id: ship, approval: Ship it}]")
	run := strings.TrimSpace(f.user.Heddle("run", "--detach"))
	f.awaitWhole()
	leader := f.leader()
	f.store.Kill()
	for _, node := range f.nodes {
		copies, _ := filepath.Glob(filepath.Join(node.Host.State, "controller", "cache", "packs", "*"))
		for _, file := range copies {
			rig.Check(t, os.Remove(file))
		}
	}
	leader.Signal(syscall.SIGTERM)
	leader.Expect(0)

	f.Await("a refusal that names the blob store", func() bool {
		refused := f.user.Start("runs")
		refused.Expect(3)
		return strings.Contains(refused.Log(), "blob store")
	})
	f.Await("a leader to give up", func() bool {
		return slices.ContainsFunc(f.followers(leader), func(node *rig.Controller) bool { return strings.Contains(node.Log(), "cannot lead:") })
	})
	f.store.Restart()
	f.Await("an approval", func() bool { return f.user.Start("approve", run, "ship").Wait() == 0 })
}

func TestWhoMayNotJoin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	f.form(0)
	leader := f.leader()
	refuse := func(h *rig.Host, status int, words string, flags ...string) {
		t.Helper()
		h.Env = append(h.Env, f.keys...)
		refused := h.Start(append([]string{"controller", "--listen", "127.0.0.1:0"}, flags...)...)
		refused.Expect(status)
		rig.Mentions(t, "the refusal", refused.Log(), words)
	}
	refuse(f.Host("worker"), 4, "--kind controller", "--join", leader.Token("runner"))
	refuse(f.Host("twin"), 2, "cluster remove two", "--join", leader.Token("controller"), "--name", "two")
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer mute.Close()
	refuse(f.Host("hidden"), 2, "cannot reach this node", "--join", leader.Token("controller"), "--advertise", mute.Addr().String())
	if rig.Exists(f.Path("hidden/state/controller/authority.pem")) {
		t.Error("a node that was not taken in has kept the cluster's key")
	}

	used := f.Host("used").StartController("127.0.0.1:0")
	used.Token("user")
	used.Signal(syscall.SIGTERM)
	used.Expect(0)
	refuse(used.Host, 2, "a history of its own", "--join", leader.Token("controller"))
	f.awaitWhole()
}
