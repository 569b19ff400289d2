package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestALaptopsRunsShareItsSlots(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	h := site.Host("laptop")
	slots := host.DefaultSlots()
	var items []string
	for i := range slots + 1 {
		items = append(items, fmt.Sprint(i))
	}
	h.Write("heddle.yaml", "tasks: [{id: t, run: sleep 600, for_each: ["+strings.Join(items, ", ")+"]}]")
	start := func(flags ...string) string {
		return strings.TrimSpace(h.Heddle(append([]string{"run", "--detach"}, flags...)...))
	}
	running := func(run string) int { return int(h.Status(run).GetCounts().GetRunning()) }

	first := start()
	site.Await("the first run to fill the machine", func() bool { return running(first) == slots })
	second := start()
	site.Await("the second run to say why it waits", func() bool {
		return strings.Contains(h.Heddle("events", second), fmt.Sprintf("other runs have %[1]d of this machine's %[1]d", slots))
	})
	rig.Mentions(t, "the reason", rig.Task(t, h.Status(second), "t.0").GetReason(), "other runs have")
	if n := running(second); n > 0 {
		t.Fatalf("the second run has %d tasks beside the first one's %d", n, slots)
	}

	// The slot that comes free goes to the run that has none, although the first has a task left.
	h.Heddle("cancel", first, "t.0")
	site.Await("the second run to get a slot", func() bool { return running(second) == 1 })
	h.Heddle("cancel", second)
	h.Heddle("cancel", first)

	wide := start("--slots", fmt.Sprint(slots+1))
	site.Await("a run to get the slots that it names", func() bool { return running(wide) == slots+1 })
	h.Heddle("cancel", wide)
}
