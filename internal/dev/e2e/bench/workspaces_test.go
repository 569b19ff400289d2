//go:build bench && linux

package bench

import (
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// eightEdits is a plan whose tasks each change a file of writeFiles.
func eightEdits(before string) string {
	return planOf("snapshot", 8, before+`n=${HEDDLE_TASK#t}; echo $HEDDLE_RUN >> pkg$n/sub$n/file$n.go`,
		func(i, _ int) string { return fmt.Sprint("writes: pkg", i) })
}

// eightWorktrees times the same edits without Heddle, in folders of a site.
func (f *fleet) eightWorktrees(site *rig.Site) time.Duration {
	const script = `git worktree add -q --detach "$1"; cd "$1"; echo "$1" >> "$2"; git -c gc.auto=0 commit -qam Edit`
	syscall.Sync()
	return timed(func() {
		var all []*rig.Process
		for i := range 8 {
			file := fmt.Sprintf("pkg%d/sub%[1]d/file%[1]d.go", i)
			all = append(all, f.user.StartProgram("sh", "-ec", script, "sh", site.Path(rand.Text()), file))
		}
		for _, p := range all {
			p.Expect(0)
		}
	})
}

func BenchmarkEightTasks(b *testing.B) {
	f := &fleet{Site: rig.New(b)}
	f.user = f.Host("user")
	f.writeFiles(20_000)
	f.user.Write("heddle.yaml", eightEdits(""))
	f.commit()
	f.user.Git("repack", "-adq") // As in any clone of this size.
	f.user.Git("config", "user.name", "A")
	f.user.Git("config", "user.email", "a@example.com")
	for _, c := range []struct {
		name, row string
		most      float64
		flags     []string
	}{
		{"cold", "Eight tasks on 20,000 files from a cold laptop, to eight git worktrees", 1, nil},
		// Each checkout has to put one of the oldest files back, which is the worst case for file times.
		{"warm", "The same on a warm one", 0.5, nil},
		{"applied", "The same when each run's change is applied", 0.5, []string{"--apply"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			// A round takes up to 1.4 GB. None is removed before the last, since ext4 steps around
			// inodes that were just freed.
			site := rig.New(b)
			var laptop *rig.Host
			compare(b, c.row, c.most, func() time.Duration {
				if laptop == nil || c.name == "cold" {
					laptop = site.Host(rand.Text()[:6])
					laptop.Project = f.user.Project
				}
				syscall.Sync()
				return timed(func() { laptop.Heddle(append([]string{"run", "--slots", "8"}, c.flags...)...) })
			}, func() time.Duration { return f.eightWorktrees(site) })
		})
	}
}

// Each task waits for all the others, so that eight checkouts are in use at once.
func (f *fleet) meeting() string {
	f.runner.Host.Install("wc")
	return fmt.Sprintf(`touch %s-$HEDDLE_RUN-$HEDDLE_TASK; until test $(ls %[1]s-$HEDDLE_RUN-* | wc -l) = 8; do sleep 0.2; done; `,
		f.Path("met"))
}

func BenchmarkEightSlotsOnALargeTree(b *testing.B) {
	f := newFleet(b)
	f.writeFiles(100_000)
	run := f.running(strings.ReplaceAll(eightEdits(f.meeting()), "writes:", f.Writable()+", writes:"))
	f.commit()
	run()
	for b.Loop() {
		run()
	}
	atMost("The runner, with eight slots on 100,000 files", megabytes(b, f.runner.Process, "VmHWM"), 350, "MB")
}

func BenchmarkEightSetups(b *testing.B) {
	f := newFleet(b)
	f.writeFiles(160)
	f.commit()
	_, tasks, _ := strings.Cut(strings.ReplaceAll(eightEdits(f.meeting()), "writes:", f.Writable()+", writes:"), "\n")
	most := 0
	for b.Loop() {
		count := f.Path(rand.Text())
		setup := fmt.Sprintf(`echo >> %s; mkdir modules; n=0; while test $((n+=1)) -le 2000; do echo $n > modules/$n; done`, count)
		f.running(fmt.Sprintf("workspace: {setup: '%s', cache: modules, %s}\n%s", setup, f.Writable(), tasks))()
		most = max(most, len(rig.ReadFile(b, count)))
	}
	atMost("Eight slots that need the same setup", float64(most), 1, "runs")
}

func BenchmarkAGateAfterAGigabyte(b *testing.B) {
	f := newFleet(b)
	f.runner.Host.Install("yes")
	run := f.running(`
tasks:
  - {id: write, writes: big.txt, run: 'yes a line of a file that has a lot to say | head -c 1000000000 > big.txt'}
  - {id: judge, needs: write, gate: true, run: 'grep -q big.txt "$HEDDLE_DIFF"'}`)
	f.commit()
	for b.Loop() {
		run()
	}
	f.runner.Signal(syscall.SIGTERM)
	atMost("The runner or its git, for a gate after a text file of 1 GB", f.runner.PeakMegabytes(), 200, "MB")
}
