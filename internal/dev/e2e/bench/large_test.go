//go:build bench && linux

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has plans that are large, and runs that are many.

// scopedPlan has one task for each number, with a scope in which that is the item.
func scopedPlan(tasks int, scope string) string {
	items := make([]string, tasks)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	return fmt.Sprintf("tasks: [{id: t, for_each: [%s], run: 'true', writes: %q}]", strings.Join(items, ","), scope)
}

func BenchmarkCheck(b *testing.B) {
	laptop := rig.New(b).Host("laptop")
	checking := func(tasks int, scope string) func() time.Duration {
		name := fmt.Sprint(tasks, ".yaml")
		laptop.Write(name, scopedPlan(tasks, scope))
		return func() time.Duration { return timed(func() { laptop.Heddle("check", name) }) }
	}
	for name, scope := range map[string]string{"start": "src/f{{item}}.*", "end": "src/*_f{{item}}.go"} {
		b.Run(name, func(b *testing.B) {
			compare(b, "Checking 4,000 tasks on "+scope+", to 400", 15, checking(4000, scope), checking(400, scope))
		})
	}
}

func BenchmarkTooManyValues(b *testing.B) {
	laptop := rig.New(b).Host("laptop")
	laptop.Write("heddle.yaml", "x-values: ["+strings.Repeat("a,", 15_000_000)+"]")
	var times []time.Duration
	var peak int64
	for b.Loop() {
		check := laptop.Command("check")
		var said []byte
		times = append(times, timed(func() { said, _ = check.CombinedOutput() }))
		rig.Mentions(b, "the refusal", string(said), "limit")
		peak = max(peak, check.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	atMost("Refusing a plan of 15 million values", median(times).Seconds(), 3, "s")
	atMost("Its memory", float64(peak)*1024/1e6, 500, "MB")
}

// client is the user's.
func (f *fleet) client(b *testing.B) *client.Client {
	c, err := client.Open(b.Context(), client.Options{Home: f.user.State})
	rig.Check(b, err)
	b.Cleanup(func() { c.Close() })
	return c
}

// submitMany starts runs of the user's plan, and returns once all have been accepted.
func (f *fleet) submitMany(b *testing.B, c *client.Client, count int) []string {
	ids := make([]string, count)
	var submissions errgroup.Group
	submissions.SetLimit(2)
	for i := range ids {
		submissions.Go(func() error {
			submitted, err := c.Submit(b.Context(), client.Submission{File: filepath.Join(f.user.Project, "heddle.yaml")})
			ids[i] = submitted.Run.GetId()
			return err
		})
	}
	rig.Check(b, submissions.Wait())
	return ids
}

// All the runs are queued before a runner comes, and the time is that until the last has ended.
// A spending limit is set, since each commit must then see whether it holds a run up.
func BenchmarkQueuedRuns(b *testing.B) {
	queueing := func(count int) func() time.Duration {
		return func() time.Duration {
			f := withoutRunner(b)
			defer f.Stop()
			f.user.Heddle("login", f.controller.Token("user"))
			f.controller.Host.Heddle("limit", "set", "--usd", "100", "--per", "day")
			f.user.Write("heddle.yaml", planOf("none", 3, "true", chain))
			before := processorTime(b, f.controller.Process)
			c := f.client(b)
			ids := f.submitMany(b, c, count)
			f.controller.Join(f.Host("runner"), f.controller.Token("runner"), "--slots", "8")
			for _, id := range ids {
				_, err := c.Wait(b.Context(), id)
				rig.Check(b, err)
			}
			return processorTime(b, f.controller.Process) - before
		}
	}
	compare(b, "The controller's processor time for 1,000 queued runs, to 100", 12, queueing(1000), queueing(100))
}

// Each run lands a change, which has the controller look at its tree, and then waits for a person.
// The change is a new file, since putting an old one back has the runner give all others a new time.
func BenchmarkWaitingRuns(b *testing.B) {
	const runs, atOnce = 200, 10
	f := withoutRunner(b)
	f.user.Heddle("login", f.controller.Token("user"))
	f.controller.Join(f.Host("runner"), f.controller.Token("runner"), "--slots", "2")
	f.writeFiles(100_000)
	f.user.Write("heddle.yaml", `tasks:
  - {id: edit, run: "echo $HEDDLE_RUN > pkg0/new.go", writes: pkg0}
  - {id: ship, needs: edit, approval: "Ship it?"}`)
	f.commit()
	c := f.client(b)
	for range runs / atOnce {
		for _, id := range f.submitMany(b, c, atOnce) {
			f.Await("the approval of run "+id, func() bool {
				run, err := c.Status(b.Context(), id)
				rig.Check(b, err)
				return rig.Task(b, run, "ship").GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL
			})
		}
	}
	for b.Loop() {
		f.user.Heddle("runs")
	}
	atMost("The controller, with 200 runs that wait on 100,000 files", megabytes(b, f.controller.Process, "VmRSS"), 300, "MB")
	atMost("Its peak on the way there", megabytes(b, f.controller.Process, "VmHWM"), 300, "MB")
}
