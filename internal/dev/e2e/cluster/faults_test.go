//go:build cluster && linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// perPhase is how many tasks each fault falls among.
const perPhase = 16

// fault strikes the leader, and returns what undoes it. The cluster must work in between.
type fault struct {
	name   string
	strike func(leader *rig.Controller) (heal func())
}

// phasedPlan has one task that outlasts every fault, and for each fault some that take turns.
func phasedPlan(site *rig.Site, phases int) string {
	const (
		note  = `echo "%s $HEDDLE_TASK" >> "$SITE/history"`
		await = `until [ -e "$SITE/%s" ]; do sleep 0.1; done`
	)
	var plan strings.Builder
	fmt.Fprintf(&plan, "name: main\ndefaults: {max_retries: 0, %s}\ntasks:\n", site.Writable())
	fmt.Fprintf(&plan, "  - {id: long, run: %q}\n", "echo before; "+fmt.Sprintf(await, "calm")+"; echo after")
	for phase := range phases {
		needs := ""
		if phase > 0 {
			needs = fmt.Sprint("open", phase-1)
		}
		fmt.Fprintf(&plan, "  - {id: open%d, needs: [%s], run: %q}\n", phase, needs, fmt.Sprintf(await, fmt.Sprint("phase", phase)))
		for i := range perPhase {
			script := fmt.Sprintf(note+"; echo $HEDDLE_TASK | tee -a lane%d || exit; sleep 0.3; "+note, "start", i%lanes, "end")
			if i%2 == 1 {
				script = rig.PrintTooMuchToEnclose + "; " + script
			}
			fmt.Fprintf(&plan, "  - {id: t%d-%d, needs: open%[1]d, run: %[3]q, writes: [lane%[4]d, %[5]s/real%[4]d]}\n", phase, i, script, i%lanes, site.Dir)
		}
	}
	return plan.String()
}

func (f *fleet) faults(observe func(*rig.Controller)) []fault {
	return []fault{
		{"killed", func(leader *rig.Controller) func() {
			leader.Signal(syscall.SIGKILL)
			return leader.Restart
		}},
		{"cut-off", func(leader *rig.Controller) func() {
			f.net.Cut(leader.Host, network.Inbound, network.Outbound)
			refused := leader.Host.Start("token", "create", "--kind", "user")
			refused.Expect(3)
			rig.Mentions(f.t, "the refusal", refused.Log(), "no quorum")
			return func() { f.net.Heal(leader.Host, network.Inbound, network.Outbound) }
		}},
		{"frozen", func(leader *rig.Controller) func() {
			leader.Signal(syscall.SIGSTOP)
			return func() { leader.Signal(syscall.SIGCONT) }
		}},
		{"all-killed", func(*rig.Controller) func() {
			for _, node := range f.nodes {
				node.Signal(syscall.SIGKILL)
			}
			for _, node := range f.nodes {
				node.Restart()
			}
			return func() {}
		}},
		{"replaced", func(leader *rig.Controller) func() {
			leader.Signal(syscall.SIGKILL)
			delete(f.nodes, leader.Host.Name)
			before := newestSnapshot(f.t, leader.Host)
			f.leader()
			f.user.Heddle("cluster", "remove", leader.Host.Name)
			f.join("four")
			observe(f.nodes["four"])
			if got := newestSnapshot(f.t, f.nodes["four"].Host); got <= before {
				f.t.Errorf("the new node has the snapshot of entry %d, and the run began after %d", got, before)
			}
			return func() {}
		}},
		{"stopped", func(leader *rig.Controller) func() {
			leader.Signal(syscall.SIGTERM)
			leader.Expect(0)
			return leader.Restart
		}},
	}
}

func newestSnapshot(t testing.TB, node *rig.Host) (index uint64) {
	files, _ := filepath.Glob(filepath.Join(node.State, "controller", "cluster", "snapshots", "*", "meta.json"))
	for _, file := range files {
		var meta struct{ Index uint64 }
		rig.Check(t, json.Unmarshal([]byte(rig.ReadFile(t, file)), &meta))
		index = max(index, meta.Index)
	}
	return index
}

func TestARunOutlivesEveryLeader(t *testing.T) {
	f := newFleet(t, network.New(t))
	f.form(3)
	watching, stop := context.WithCancel(t.Context())
	var observers sync.WaitGroup
	defer observers.Wait()
	defer stop()
	watch := func(node *rig.Controller) { observe(watching, t, &observers, node.Host, f.Path("history")) }
	for _, node := range f.nodes {
		watch(node)
	}
	history := func() string { return rig.ReadFile(t, f.Path("history")) }
	faults := f.faults(watch)
	f.user.Write("heddle.yaml", phasedPlan(f.Site, len(faults)))
	id := strings.TrimSpace(f.user.Heddle("run", "--detach"))
	follower, events, logs := f.user.Start("attach", id, "--json"), f.user.Start("events", id, "-f", "--json"), f.user.Start("logs", id, "long", "-f", "--raw")
	f.Await("the long task's first line", func() bool { return logs.Output() != "" })

	acknowledged := map[string]bool{}
	for phase, fault := range faults {
		leader := f.leader()
		f.user.Write(fault.name+".yaml", "{name: "+fault.name+", workspace: {mode: none}, tasks: [{id: only, run: 'true'}]}")
		rig.WriteFile(t, f.Path(fmt.Sprint("phase", phase)), "")
		f.Await("the phase to begin", func() bool { return strings.Contains(history(), fmt.Sprintf("end t%d-", phase)) })
		submission := f.user.Start("run", fault.name+".yaml", "--detach")
		t.Log(leader.Host.Name, fault.name)
		heal := fault.strike(leader)
		f.Await("the phase to end", func() bool { return strings.Count(history(), fmt.Sprintf("end t%d-", phase)) >= perPhase })
		acknowledged[fault.name] = submission.Wait() == 0
		heal()
		f.awaitWhole()
	}
	rig.WriteFile(t, f.Path("calm"), "")
	run := follower.Outcome(0)
	stop()
	observers.Wait()

	checkClaims(t, history(), f.user.Events(id))
	f.checkWork(run, history())
	if got, want := events.Expect(0), f.user.Heddle("events", id, "--json"); got != want {
		t.Errorf("the watcher saw\n%s\nof the journal\n%s", got, want)
	}
	if got := logs.Expect(0); got != "before\nafter\n" {
		t.Errorf("the long task's log was followed as %q", got)
	}
	t.Log("submissions acknowledged:", acknowledged)
	f.checkSubmissions(acknowledged)
	if !f.net.DroppedBothWays() {
		t.Error("the cut dropped no frames")
	}
	f.checkSameLedger()
}

// checkWork compares the record, the landed files and the tasks' own account.
func (f *fleet) checkWork(run *heddlev1.Run, history string) {
	var want [lanes]string
	for line := range strings.Lines(history) {
		if task, ok := strings.CutPrefix(line, "start "); ok {
			want[laneOf(task)] += task
		}
	}
	for _, task := range run.GetTasks() {
		rig.OnlyAttempt(f.t, run, task.GetId())
		if starts := strings.Count(history, "start "+task.GetId()+"\n"); laneOf(task.GetId()) >= 0 && starts != 1 {
			f.t.Errorf("%s started %d times", task.GetId(), starts)
		}
	}
	f.user.Heddle("audit", run.GetId())
	f.user.Heddle("apply", run.GetId())
	for lane, lines := range want {
		if got := f.user.Read(fmt.Sprint("lane", lane)); got != lines {
			f.t.Errorf("lane %d has\n%swant\n%s", lane, got, lines)
		}
	}
}

func (f *fleet) checkSubmissions(acknowledged map[string]bool) {
	stored := map[string]int{}
	for _, run := range f.user.Runs() {
		stored[run.GetName()]++
		f.user.Heddle("wait", run.GetId())
	}
	for name, certain := range acknowledged {
		if stored[name] > 1 || certain && stored[name] == 0 {
			f.t.Errorf("the submission %s made %d runs", name, stored[name])
		}
	}
}
