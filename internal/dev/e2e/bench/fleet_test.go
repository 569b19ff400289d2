//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// fleet is a controller, a runner with eight slots and a user, on mutual TLS over loopback.
type fleet struct {
	*rig.Site
	controller *rig.Controller
	runner     *rig.Runner
	user       *rig.Host
	plans      int
}

func withoutRunner(b *testing.B, flags ...string) *fleet {
	f := &fleet{Site: rig.New(b)}
	f.controller, f.user = f.Host("controller").StartController("127.0.0.1:0", flags...), f.Host("user")
	f.user.Install("make")
	return f
}

// newFleet gives its runner the flags.
func newFleet(b *testing.B, flags ...string) *fleet {
	f := withoutRunner(b)
	f.user.Heddle("login", f.controller.Token("user"))
	f.runner = f.controller.Join(f.Host("runner"), f.controller.Token("runner"), append(flags, "--slots", "8")...)
	return f
}

// shape gives a task's further keys.
type shape func(i, of int) string

func wide(int, int) string { return "" }

func chain(i, _ int) string {
	if i == 0 {
		return ""
	}
	return fmt.Sprint("needs: t", i-1)
}

func planOf(mode string, tasks int, script string, more shape) string {
	var plan strings.Builder
	fmt.Fprintf(&plan, "workspace: {mode: %s}\ntasks:\n", mode)
	for i := range tasks {
		fmt.Fprintf(&plan, "  - {id: t%d, run: '%s', %s}\n", i, script, more(i, tasks))
	}
	return plan.String()
}

// running returns what times a whole `heddle run` of the plan.
func (f *fleet) running(plan string) func() time.Duration {
	f.plans++
	name := fmt.Sprintf("plan%d.yaml", f.plans)
	f.user.Write(name, plan)
	return func() time.Duration { return timed(func() { f.user.Heddle("run", name) }) }
}

// making is the same for make. The semicolon has it start a shell, as Heddle does.
func (f *fleet) making(tasks int, chained bool) func() time.Duration {
	var rules strings.Builder
	for i := range tasks {
		fmt.Fprintf(&rules, "all: t%d\nt%[1]d: ; @true;\n", i)
		if chained && i > 0 {
			fmt.Fprintf(&rules, "t%d: t%d\n", i, i-1)
		}
	}
	f.user.Write("Makefile", rules.String())
	return func() time.Duration { return timed(func() { f.user.StartProgram("make", "-j8").Expect(0) }) }
}

// megabytes reads a line of the process's status, such as VmHWM for its peak memory.
func megabytes(b *testing.B, p *rig.Process, line string) float64 {
	_, rest, _ := strings.Cut(rig.ReadFile(b, fmt.Sprintf("/proc/%d/status", p.ID())), line+":")
	var kibibytes float64
	_, err := fmt.Sscan(rest, &kibibytes)
	rig.Check(b, err)
	return kibibytes * 1024 / 1e6
}
