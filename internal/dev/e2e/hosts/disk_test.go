//go:build hosts

package hosts

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// pause is a command that tells the test that it runs, and waits for proceed.
const pause = `touch "$SITE/paused"; until [ -e "$SITE/proceed" ]; do sleep 0.05; done`

// smallDisk is a tmpfs that holds a host's HEDDLE_HOME.
type smallDisk struct {
	t     *testing.T
	mount string
}

func mountSmallDisk(t *testing.T, site *rig.Site, h *rig.Host) smallDisk {
	rig.System(t, "mount", "-t", "tmpfs", "-o", "size=48m", "heddle-test", h.State)
	t.Cleanup(func() {
		defer rig.System(t, "umount", "--lazy", h.State)
		site.Stop()
	})
	return smallDisk{t, h.State}
}

func (d smallDisk) ballast() string { return filepath.Join(d.mount, "ballast") }

// fill takes all the free space but spare bytes.
func (d smallDisk) fill(spare int64) {
	file, err := os.Create(d.ballast())
	rig.Check(d.t, err)
	defer file.Close()
	for block := make([]byte, 4096); err == nil; {
		_, err = file.Write(block)
	}
	if !disk.IsFull(err) {
		d.t.Fatal(err)
	}
	info, err := file.Stat()
	rig.Check(d.t, err)
	rig.Check(d.t, file.Truncate(info.Size()-spare))
}

func (d smallDisk) free() { rig.Check(d.t, os.Remove(d.ballast())) }

// complaint is how a message names this disk.
func (d smallDisk) complaint() string { return "(mounted at " + d.mount + ") is full" }

// noise returns text that does not shrink much if it is compressed.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestAFullRunnerTakesNoWorkUntilThereIsSpace(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c := newCluster(site, site.Host("controller"))
	full := site.Host("full")
	small := mountSmallDisk(t, site, full)
	c.join(full, 4)
	c.join(site.Host("roomy"), 1)

	small.fill(0)
	// The run does not wait for the runner to notice.
	run := c.run(`tasks: [{id: t, for_each: [a, b, c, d, e, f], writes: "{{item}}", run: "echo done > {{item}}"}]`).Outcome(0)
	for _, task := range run.GetTasks() {
		if runner := rig.OnlyAttempt(t, run, task.GetId()).GetRunner(); runner != "roomy" {
			t.Errorf("%s ran on %s", task.GetId(), runner)
		}
	}
	rig.Mentions(t, "the runner's problem", c.user.Runner("full").GetProblem(), small.complaint())
	rig.Mentions(t, "the list of runners", c.user.Heddle("runners"), small.complaint())

	follower := c.run(`tasks: [{id: t, runs_on: {name: full}, writes: g, run: echo done > g}]`)
	follower.AwaitLog(regexp.MustCompile(regexp.QuoteMeta(small.complaint())))
	small.free()
	rig.OnlyAttempt(t, follower.Outcome(0), "t")
	if problem := c.user.Runner("full").GetProblem(); problem != "" {
		t.Errorf("the runner still says: %s", problem)
	}
}

func TestARunnersDiskFillsInMidAttempt(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"the task's own write": pause + "; cp big copy",
		"its log":              "cp big copy; " + pause + "; cat big",
		"its change":           "cp big copy; echo >> copy; " + pause,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			c := newCluster(site, site.Host("controller"))
			full := site.Host("full")
			small := mountSmallDisk(t, site, full)
			c.join(full, 1)
			big := noise(2 << 20)
			c.user.Write("big", big)
			follower := c.run(fmt.Sprintf("tasks: [{id: t, writes: copy, max_retries: 1, run: %q, %s}]", script, site.Writable()))
			site.AwaitFile("paused")
			c.join(site.Host("roomy"), 1)

			small.fill(0)
			rig.WriteFile(t, site.Path("proceed"), "")
			run := follower.Outcome(0)

			attempts := rig.Task(t, run, "t").GetAttempts()
			if len(attempts) != 2 || attempts[0].GetFailure().GetKind() != heddlev1.FailureKind_FAILURE_KIND_HOST || attempts[1].GetRunner() != "roomy" {
				t.Fatalf("want a fault of the host, and then a success on the other: %v", attempts)
			}
			rig.Mentions(t, "the failure", attempts[0].GetFailure().GetMessage(), small.complaint())
			if strings.TrimSpace(c.user.Read("copy")) != big {
				t.Error("the change arrived damaged")
			}
			c.user.Heddle("audit", run.GetId())

			small.free()
			c.run(`tasks: [{id: t, runs_on: {name: full}, run: cmp -n 2000000 big copy}]`).Outcome(0)
		})
	}
}

// crampedCluster has its controller on a small disk.
func crampedCluster(t *testing.T) (*cluster, smallDisk, *rig.Runner) {
	site := rig.New(t)
	h := site.Host("controller")
	small := mountSmallDisk(t, site, h)
	c := newCluster(site, h)
	return c, small, c.join(site.Host("runner"), 4)
}

func TestAFullControllerRefusesASubmission(t *testing.T) {
	t.Parallel()
	c, small, _ := crampedCluster(t)
	const plan = "tasks: [{id: t, writes: copy, run: cp big copy}]"
	big := noise(2 << 20)
	c.user.Write("big", big)

	small.fill(256 << 10)
	refused := c.run(plan)
	if refused.Wait() == 0 {
		t.Fatal("the submission was accepted")
	}
	rig.Mentions(t, "the refusal", refused.Log(), small.complaint())

	small.free()
	c.user.Heddle("audit", c.run(plan).Outcome(0).GetId())
	if c.user.Read("copy") != big {
		t.Error("the snapshot arrived damaged")
	}
}

func TestAResultWaitsForAFullController(t *testing.T) {
	t.Parallel()
	c, small, runner := crampedCluster(t)
	big := noise(2 << 20)
	rig.WriteFile(t, c.Path("big"), big)
	follower := c.run(fmt.Sprintf("tasks: [{id: t, writes: copy, run: %q, %s}]", pause+`; cp "$SITE/big" copy; cat copy`, c.Writable()))
	c.AwaitFile("paused")

	small.fill(256 << 10)
	rig.WriteFile(t, c.Path("proceed"), "")
	complaint := regexp.MustCompile(regexp.QuoteMeta(small.complaint()))
	runner.AwaitLog(complaint)
	c.controller.AwaitLog(complaint)
	small.free()

	run := follower.Outcome(0)
	rig.OnlyAttempt(t, run, "t")
	if c.user.Read("copy") != big || c.user.Heddle("logs", "--raw", run.GetId(), "t") != big {
		t.Error("the result arrived damaged")
	}
	c.user.Heddle("audit", run.GetId())
}

func TestAControllerThatCannotCommitStopsAndLosesNothing(t *testing.T) {
	t.Parallel()
	c, small, _ := crampedCluster(t)
	// Each output is small enough to be stored in the database, which so has to grow.
	output, items := noise(3000), make([]string, 100)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	c.user.Write("output", output)
	follower := c.run(fmt.Sprintf(`
defaults: {%s}
tasks:
  - {id: first, run: %q}
  - {id: t, needs: first, for_each: [%s], run: 'echo $HEDDLE_TASK >> "$SITE/starts"; cat output'}
`, c.Writable(), pause, strings.Join(items, ", ")))
	c.AwaitFile("paused")

	small.fill(0)
	rig.WriteFile(t, c.Path("proceed"), "")
	if c.controller.Wait() == 0 {
		t.Error("the controller reported no failure")
	}
	rig.Mentions(t, "the controller's last words", c.controller.Log(), "commit", small.complaint())
	small.free()
	c.controller.Restart()

	run := follower.Outcome(0)
	for _, task := range run.GetTasks() {
		rig.OnlyAttempt(t, run, task.GetId())
	}
	if starts := strings.Count(rig.ReadFile(t, c.Path("starts")), "\n"); starts != len(items) {
		t.Errorf("%d tasks started %d times", len(items), starts)
	}
	for i, event := range c.user.Events(run.GetId()) {
		if event.GetSeq() != uint64(i+1) {
			t.Fatalf("entry %d of the journal is %v", i+1, event)
		}
	}
	c.user.Heddle("audit", run.GetId())
}
