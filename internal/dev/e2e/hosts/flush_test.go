//go:build hosts

package hosts

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

var flushCall = regexp.MustCompile(`(?m)^\d+ +\w*sync\w*\(`)

// On a real disk each flush takes milliseconds, so their number sets a chain's pace.
func TestAStepOfAChainIsThreeDurableWrites(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	traced := func(name string) *rig.Host {
		h := site.Host(name)
		h.Wrapper = []string{rig.Program(t, "strace"), "-D", "-f", "-qq", "--seccomp-bpf", "-e", "signal=none", "-e", "trace=/sync", "-o", site.Path(name + ".trace")}
		return h
	}
	h := traced("controller")
	controller := h.StartController("127.0.0.1:0")
	h.Wrapper = nil
	controller.Join(traced("runner"), controller.Token("runner"))
	flushes := func(name string) int {
		return len(flushCall.FindAllString(rig.ReadFile(t, site.Path(name+".trace")), -1))
	}

	const steps, perRun = 100, 20
	var plan strings.Builder
	plan.WriteString("workspace: {mode: none}\ntasks:\n  - {id: t1, run: echo hello}\n")
	for i := 1; i < steps; i++ {
		fmt.Fprintf(&plan, "  - {id: t%d, run: echo hello, needs: t%d}\n", i+1, i)
	}
	h.Write("heddle.yaml", plan.String())
	before := map[string]int{"runner": flushes("runner"), "controller": flushes("controller")}
	h.Heddle("run")

	// The runner flushes a start and a result. The controller's one commit is two flushes in bbolt.
	for name, earlier := range before {
		if got := flushes(name) - earlier; got < 2*steps || got > 2*steps+perRun {
			t.Errorf("the %s flushed %d times for %d steps", name, got, steps)
		}
	}
}
