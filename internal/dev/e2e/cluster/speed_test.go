//go:build cluster && linux

package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// BenchmarkFailover is the time from killing the leader to the start of a task
// that only its successor can have leased.
func BenchmarkFailover(b *testing.B) {
	f := newFleet(b, nil)
	f.form(3)
	var total, worst time.Duration
	for round := 0; b.Loop(); round++ {
		f.user.Write("heddle.yaml", fmt.Sprintf(`
workspace: {mode: none}
tasks:
  - {id: hold, run: 'touch $SITE/held%d; until [ -e $SITE/killed%[1]d ]; do sleep 0.05; done'}
  - {id: next, needs: hold, run: 'touch $SITE/resumed%[1]d'}
defaults: {%s}`, round, f.Writable()))
		run := f.user.Start("run")
		f.AwaitFile(fmt.Sprint("held", round))
		leader := f.leader()
		began := time.Now()
		leader.Signal(syscall.SIGKILL)
		rig.WriteFile(b, f.Path(fmt.Sprint("killed", round)), "")
		f.AwaitFile(fmt.Sprint("resumed", round))
		total, worst = total+time.Since(began), max(worst, time.Since(began))
		run.Expect(0)
		leader.Restart()
		f.awaitWhole()
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(worst.Seconds(), "worst-s")
}

func BenchmarkThousandTasks(b *testing.B) {
	var plan strings.Builder
	plan.WriteString("workspace: {mode: none}\ntasks:\n")
	for i := range 1000 {
		fmt.Fprintf(&plan, "  - {id: t%d, run: 'echo hello'}\n", i)
	}
	for _, layout := range []struct {
		name  string
		start func(*fleet)
	}{
		{"one", func(f *fleet) { f.enrol(f.startNode("one"), 3) }},
		{"one-with-s3", func(f *fleet) { f.enrol(f.startNode("one", "--blobs", f.blobs), 3) }},
		{"three", func(f *fleet) { f.form(3) }},
	} {
		b.Run(layout.name, func(b *testing.B) {
			f := newFleet(b, nil)
			layout.start(f)
			f.user.Write("heddle.yaml", plan.String())
			for b.Loop() {
				f.user.Heddle("run")
			}
		})
	}
}
