//go:build hosts

package hosts

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const slots = 3

var seed = flag.Uint64("seed", 1, "the seed of the workload and of the schedule of faults")

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Logf("make test-hosts SEED=%d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	net := network.New(t)
	site := rig.New(t)
	controller, runners, lanes := startFleet(site, net)
	user := site.Host("user")
	net.PlugIn(user)
	user.Heddle("login", controller.Token("user"))

	prepareRealPaths(t, site)
	chores, rivals := snapshotChores(random, site), rivalChores(random, site)
	for i := range shelves {
		user.Write(shelf(i), "")
	}
	user.Write("plan.yaml", planOf(site, "snapshot", chores))
	user.Write("rival.yaml", planOf(site, "none", rivals))
	follower := user.Start("run", "plan.yaml", "--apply", "--json")
	site.AwaitFile("starts")
	rivalID := strings.TrimSpace(user.Heddle("run", "rival.yaml", "--detach"))

	// No schedule is sure to catch a runner at work and let it report that in time.
	site.Await("a busy runner", func() bool { return user.Runner(runners[0].Host.Name).GetBusy() == slots })
	runners[0].Signal(syscall.SIGKILL)
	runners[0].Restart()
	began := time.Now()
	for _, s := range schedule(random, lanes) {
		site.Sleep(s.at - time.Since(began))
		t.Logf("%s %s", time.Now().Format("15:04:05.000"), s.name)
		s.do()
	}
	if follower.Ended() {
		t.Error("the run, or the command that follows it, did not outlast the faults")
	}
	t.Logf("%d attempts started during the faults", strings.Count(rig.ReadFile(t, site.Path("starts")), "\n"))
	rig.WriteFile(t, site.Path("calm"), "")
	run := follower.Outcome(0)
	user.Heddle("wait", rivalID)
	rival := user.Status(rivalID)

	landed := checkJournal(t, user.Events(run.GetId()), run, chores)
	checkJournal(t, user.Events(rivalID), rival, rivals)
	checkShelves(t, user, chores, landed)
	checkAttempts(t, site, slices.Concat(run.GetTasks(), rival.GetTasks()))
	if overlaps := rig.ReadFile(t, site.Path("overlaps")); overlaps != "" {
		t.Errorf("these attempts found their real paths in use:\n%s", overlaps)
	}
	user.Heddle("audit", run.GetId())
	user.Heddle("audit", rivalID)
	checkAtRest(t, site, controller, runners)
	if !net.DroppedBothWays() {
		t.Error("the cuts dropped no frames")
	}
}

// startFleet returns a controller and three runners, with a lane of faults for each.
func startFleet(site *rig.Site, net *network.Network) (*rig.Controller, []*rig.Runner, [][]fault) {
	h := site.Host("controller")
	controller := h.StartController(net.PlugIn(h)+":7480", "--lost-after", lostAfter.String())
	v := victim{h, func() *rig.Process { return controller.Process }, controller.Restart}
	lanes := [][]fault{{v.kill(short), v.kill(short), v.kill(long), v.freeze(long), v.cut(net, short, network.Inbound, network.Outbound)}}

	token := controller.Token("runner", "--uses", "3")
	var runners []*rig.Runner
	for i, oneWay := range []network.Direction{network.Inbound, network.Outbound, network.Inbound} {
		h := site.Host(fmt.Sprint("runner", i+1))
		net.PlugIn(h)
		runner := controller.Join(h, token, "--slots", fmt.Sprint(slots))
		runners = append(runners, runner)
		v := victim{h, func() *rig.Process { return runner.Process }, runner.Restart}
		// The long faults are shared out, so that the fleet is left some time to work.
		longFault := []fault{v.cut(net, long, network.Inbound, network.Outbound), v.freeze(long), v.kill(long)}[i]
		lanes = append(lanes, []fault{
			longFault, v.cut(net, long, oneWay), v.cut(net, short, network.Inbound, network.Outbound), v.freeze(short), v.kill(short),
		})
	}
	return controller, runners, lanes
}

// checkJournal replays a run's journal, and returns its landings in order.
func checkJournal(t *testing.T, journal []*heddlev1.Event, run *heddlev1.Run, chores []chore) (landed []*heddlev1.Event) {
	t.Helper()
	byID, holding, succeeded := map[string]*chore{}, map[string]*chore{}, map[string]bool{}
	for i := range chores {
		byID[chores[i].id] = &chores[i]
	}
	for i, event := range journal {
		if event.GetSeq() != uint64(i+1) {
			t.Fatalf("entry %d of the journal is %v", i+1, event)
		}
		switch c := byID[event.GetTask()]; event.GetKind() {
		case heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED:
			for _, holder := range holding {
				if c.overlaps(holder) {
					t.Errorf("%s held %v at %v", holder.id, holder.writes, event)
				}
			}
			if succeeded[c.id] || c.needs != "" && !succeeded[c.needs] {
				t.Errorf("a lease out of turn: %v", event)
			}
			holding[c.id] = c
		case heddlev1.EventKind_EVENT_KIND_LEASE_RETURNED, heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED:
			if holding[c.id] == nil {
				t.Errorf("the end of a lease that was not held: %v", event)
			}
			delete(holding, c.id)
		case heddlev1.EventKind_EVENT_KIND_CHANGE_LANDED:
			if landed = append(landed, event); int(event.GetLanding()) != len(landed) {
				t.Errorf("landing %d is %v", len(landed), event)
			}
		case heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
			succeeded[c.id] = event.GetTaskState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED
		}
	}
	last := journal[len(journal)-1]
	if last.GetSeq() != run.GetLastSeq() || last.GetRunState() != heddlev1.RunState_RUN_STATE_SUCCEEDED || len(holding) > 0 || len(succeeded) != len(chores) {
		t.Errorf("the journal ends at %v, with %d leases held and %d of %d tasks finished", last, len(holding), len(succeeded), len(chores))
	}
	return landed
}

// checkShelves compares the applied tree with the journal: it holds one line for
// each task, from the attempt that landed, in the order of landing.
func checkShelves(t *testing.T, user *rig.Host, chores []chore, landed []*heddlev1.Event) {
	t.Helper()
	unlanded, want := map[string][]string{}, map[string]string{}
	for _, c := range chores {
		unlanded[c.id] = c.shelves
	}
	for _, event := range landed {
		if unlanded[event.GetTask()] == nil {
			t.Errorf("landed twice: %v", event)
		}
		for _, file := range unlanded[event.GetTask()] {
			want[file] += fmt.Sprintln(event.GetTask(), event.GetAttempt())
		}
		delete(unlanded, event.GetTask())
	}
	if len(unlanded) > 0 {
		t.Errorf("never landed: %v", unlanded)
	}
	for file, lines := range want {
		if got := user.Read(file); got != lines {
			t.Errorf("%s has\n%swant\n%s", file, got, lines)
		}
	}
}

// checkAttempts compares the record with the tasks' own account of their starts,
// and checks that the faults cost some attempts.
func checkAttempts(t *testing.T, site *rig.Site, tasks []*heddlev1.Task) {
	t.Helper()
	unstarted := map[string]bool{}
	lost := map[heddlev1.Cleanup]int{}
	for _, task := range tasks {
		for _, attempt := range task.GetAttempts() {
			unstarted[fmt.Sprintln(task.GetId(), attempt.GetNumber())] = true
			if attempt.GetTermination() == heddlev1.Termination_TERMINATION_LOST {
				lost[attempt.GetCleanup()]++
			} else if attempt.GetFailure() != nil {
				t.Errorf("a fault was put down to task %s: %v", task.GetId(), attempt)
			}
		}
	}
	for start := range strings.Lines(rig.ReadFile(t, site.Path("starts"))) {
		if !unstarted[start] {
			t.Errorf("started twice, or off the record: %s", start)
		}
		delete(unstarted, start)
	}
	t.Logf("lost attempts: %v", lost)
	// A runner confirms the losses that it reports. The rest are the controller's own finding.
	if lost[heddlev1.Cleanup_CLEANUP_CONFIRMED] == 0 || lost[heddlev1.Cleanup_CLEANUP_UNCONFIRMED] == 0 {
		t.Errorf("the faults should have lost attempts in both ways: %v", lost)
	}
}

// checkAtRest checks that the fleet has healed, and that nothing of the runs is left.
func checkAtRest(t *testing.T, site *rig.Site, controller *rig.Controller, runners []*rig.Runner) {
	t.Helper()
	for _, r := range runners {
		site.Await(r.Host.Name+" to be idle", func() bool {
			state := controller.Host.Runner(r.Host.Name)
			return state.GetOnline() && state.GetBusy() == 0
		})
		reconnects := 0
		for _, life := range r.Lives {
			reconnects += max(0, strings.Count(life.Log(), "connected to the controller")-1)
		}
		t.Logf("%s reconnected %d times", r.Host.Name, reconnects)
		if reconnects == 0 {
			t.Errorf("%s never had to reconnect", r.Host.Name)
		}
	}
	if claims := controller.Host.Claims(); len(claims) > 0 {
		t.Errorf("claims are left: %v", claims)
	}
	// Heddle's own processes are checked when the site stops.
	for pid, line := range site.Processes() {
		if strings.Contains(line, "sleep") {
			t.Errorf("process %d outlived its task: %s", pid, line)
		}
	}
}
