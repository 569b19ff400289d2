//go:build bench && linux

package bench

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func BenchmarkAGigabyteOfOutput(b *testing.B) {
	f := newFleet(b)
	f.runner.Host.Install("yes")
	run := f.running(planOf("none", 1, "yes a line of a build that has a lot to say | head -c 1000000000", wide))
	for b.Loop() {
		run()
	}
	atMost("The runner, with a task that prints 1 GB", megabytes(b, f.runner.Process, "VmHWM"), 150, "MB")
	atMost("The controller then", megabytes(b, f.controller.Process, "VmHWM"), 150, "MB")
}

// processorTime sums what each thread of the process has used.
func processorTime(b *testing.B, p *rig.Process) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.ID()))
	for _, thread := range threads {
		var used time.Duration
		_, err := fmt.Sscan(rig.ReadFile(b, thread), &used)
		rig.Check(b, err)
		sum += used
	}
	return sum
}

func BenchmarkIdle(b *testing.B) {
	f := newFleet(b)
	runner, controller := processorTime(b, f.runner.Process), processorTime(b, f.controller.Process)
	for b.Loop() {
		f.Sleep(5 * time.Second)
	}
	report := func(name string, p *rig.Process, before time.Duration) {
		atMost(name, megabytes(b, p, "VmRSS"), 60, "MB")
		atMost("Its share of a core", 1000*float64(processorTime(b, p)-before)/float64(b.Elapsed()), 1, "‰")
	}
	report("An idle runner", f.runner.Process, runner)
	report("An idle controller", f.controller.Process, controller)
}

func BenchmarkRestart(b *testing.B) {
	f := newFleet(b)
	// Only what the process has allocated: pages of the database that it has read are the kernel's to drop.
	restart := func() (time.Duration, float64) {
		f.controller.Signal(syscall.SIGKILL)
		return timed(func() {
			f.controller.Restart()
			f.controller.Host.Heddle("runs", "--limit", "1")
		}), megabytes(b, f.controller.Process, "RssAnon")
	}
	_, empty := restart()
	f.user.Write("heddle.yaml", planOf("none", 1, "echo hello", wide))
	c := f.client(b)
	var runs errgroup.Group
	runs.SetLimit(16)
	for range 10_000 {
		runs.Go(func() error {
			submitted, err := c.Submit(b.Context(), client.Submission{File: filepath.Join(f.user.Project, "heddle.yaml")})
			if err == nil {
				_, err = c.Wait(b.Context(), submitted.Run.GetId())
			}
			return err
		})
	}
	rig.Check(b, runs.Wait())
	var times []time.Duration
	var memory []float64
	for b.Loop() {
		took, used := restart()
		times, memory = append(times, took), append(memory, used)
	}
	atMost("Restart to first answer, with 10,000 runs stored", median(times).Seconds()*1000, 1000, "ms")
	atMost("Its memory beyond that with none", median(memory)-empty, 5, "MB")
}
