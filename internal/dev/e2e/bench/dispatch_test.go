//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func BenchmarkWide(b *testing.B) {
	for _, c := range []struct {
		mode string
		most float64
	}{{"on", 6}, {"off", 3}} {
		b.Run(c.mode, func(b *testing.B) {
			f := newFleet(b, "--sandbox", c.mode)
			compare(b, "1,000 independent tasks, sandbox "+c.mode+", to make -j8", c.most,
				f.running(planOf("none", 1000, "true", wide)), f.making(1000, false))
		})
	}
}

func BenchmarkChain(b *testing.B) {
	f := newFleet(b, "--sandbox", "off")
	compare(b, "A chain of 200, sandbox off, to make", 4, f.running(planOf("none", 200, "true", chain)), f.making(200, true))
}

func BenchmarkTenfold(b *testing.B) {
	fanIn := func(i, of int) string {
		if i < of-1 {
			return ""
		}
		var needs strings.Builder
		for need := range i {
			fmt.Fprintf(&needs, "t%d,", need)
		}
		return "needs: [" + needs.String() + "]"
	}
	for _, c := range []struct {
		name, row string
		tasks     int
		shape     func(*fleet) shape
	}{
		{"wide", "10,000 tasks, to 1,000", 1000, func(*fleet) shape { return wide }},
		{"chain", "A chain of 2,000, to 200", 200, func(*fleet) shape { return chain }},
		{"fan-in", "A task that needs 10,000, to 1,000", 1000, func(*fleet) shape { return fanIn }},
		{"one-path", "10,000 tasks on one path, to 1,000", 1000, func(f *fleet) shape {
			return func(int, int) string { return "writes: " + f.Path("one") }
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newFleet(b)
			compare(b, c.row, 12, f.running(planOf("none", 10*c.tasks, "true", c.shape(f))), f.running(planOf("none", c.tasks, "true", c.shape(f))))
		})
	}
}

// No task of the 10,000 runs, since what they need has failed. That leaves the time to add them.
func BenchmarkAdding(b *testing.B) {
	f := newFleet(b)
	items := make([]string, 10_000)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	adding := func(name, forEach string) func() time.Duration {
		f.user.Write(name, fmt.Sprintf(`workspace: {mode: none}
tasks:
- {id: list, run: "printf '%%s\\n' %s"}
- {id: stop, after: list, run: "false"}
- {id: each, for_each: %s, needs: stop, run: "echo {{item}}", writes: "{{item}}"}`, strings.Join(items, " "), forEach))
		return func() time.Duration { return timed(func() { f.user.Start("run", name).Expect(1) }) }
	}
	compare(b, "Adding 10,000 tasks at run time, to submitting them", 2,
		adding("found.yaml", "{from: list}"), adding("listed.yaml", "["+strings.Join(items, ",")+"]"))
}

func BenchmarkColdLaptop(b *testing.B) {
	run := func(flags ...string) time.Duration {
		site := rig.New(b)
		defer site.Stop()
		laptop := site.Host("laptop")
		laptop.Write("heddle.yaml", "tasks: [{id: one, run: 'true'}]")
		syscall.Sync() // As in compare.
		return timed(func() { laptop.Heddle(append([]string{"run"}, flags...)...) })
	}
	run() // It reads the program from disk.
	var on, off []time.Duration
	for b.Loop() {
		on = append(on, run())
		off = append(off, run("--sandbox", "off"))
	}
	atMost("One task on a cold laptop", median(on).Seconds()*1000, 150, "ms")
	atMost("The same, with the sandbox off", median(off).Seconds()*1000, 150, "ms")
}
