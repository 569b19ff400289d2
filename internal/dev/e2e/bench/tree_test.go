//go:build bench && linux

package bench

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/files/project"
)

// writeFiles fills the user's project, twenty files to a folder.
func (f *fleet) writeFiles(count int) {
	for i := range count {
		folder := i % (count / 20)
		f.user.Write(fmt.Sprintf("pkg%d/sub%d/file%d.go", folder%40, folder, i), strings.Repeat(fmt.Sprintln("line of file", i), 50))
	}
}

// commit leaves git at its fastest: it reads a file again for as long as that
// is from the same second as the index.
func (f *fleet) commit() {
	f.Sleep(time.Second)
	f.user.Git("init", "-q")
	f.user.Git("add", "-A")
	f.user.Git("-c", "gc.auto=0", "commit", "-qm", "All")
}

// attempting returns what times a whole attempt in a warm checkout, at a head
// that the attempt before it has made.
func (f *fleet) attempting(steps int) func() time.Duration {
	f.user.Write("chain.yaml", planOf("snapshot", steps, "echo $HEDDLE_TASK >> pkg0/sub0/file0.go", func(i, of int) string { return "writes: pkg0, " + chain(i, of) }))
	return func() time.Duration {
		var attempts []time.Duration
		for _, task := range f.user.Start("run", "chain.yaml", "--json").Outcome(0).GetTasks() {
			attempts = append(attempts, task.GetAttempts()[0].GetDuration().AsDuration())
		}
		return median(attempts)
	}
}

// submitting returns a new controller without runners, and what times handing
// it the project.
func (f *fleet) submitting(b *testing.B) (*fleet, func() time.Duration) {
	other := withoutRunner(b)
	other.user.Project = f.user.Project
	other.user.Heddle("login", other.controller.Token("user"))
	return other, func() time.Duration { return timed(func() { other.user.Heddle("run", "one.yaml", "--detach") }) }
}

func BenchmarkTwentyThousandFiles(b *testing.B) {
	f := newFleet(b)
	f.writeFiles(20_000)
	f.user.Write("one.yaml", planOf("snapshot", 1, "true", wide))
	attempt := f.attempting(7)

	// git add stores what it reads, so this is a whole submission, until a new
	// controller has every blob on disk.
	b.Run("first", func(b *testing.B) {
		compare(b, "Submitting 20,000 new files, to git add", 1, func() time.Duration {
			empty, submit := f.submitting(b)
			defer empty.Stop()
			return submit()
		}, func() time.Duration {
			f.user.Git("init", "-q")
			// Removing it now would slow the next round: ext4 steps around inodes that were just freed.
			defer func() { rig.Check(b, os.Rename(filepath.Join(f.user.Project, ".git"), f.Path(rand.Text()))) }()
			return timed(func() { f.user.Git("add", "-A") })
		})
	})

	f.commit()
	status := func() time.Duration { return timed(func() { f.user.Git("status", "--porcelain") }) }
	// In this process, since no command takes a snapshot and nothing more.
	b.Run("unchanged", func(b *testing.B) {
		compare(b, "An unchanged snapshot of them, to git status", 3, func() time.Duration {
			return timed(func() {
				_, err := project.Pack(b.Context(), f.user.Project, project.PackOptions{CacheDir: f.Path("cache")})
				rig.Check(b, err)
			})
		}, status)
	})
	b.Run("again", func(b *testing.B) {
		_, submit := f.submitting(b)
		submit()
		note(b, "Submitting them again, the whole command", submit)
	})
	b.Run("attempt", func(b *testing.B) {
		compare(b, "A whole attempt there that changes one file, to git status", 5, attempt, status)
	})
}

// BenchmarkTwentyFiles has no target. It shows what a snapshot adds to a small task.
func BenchmarkTwentyFiles(b *testing.B) {
	f := newFleet(b)
	f.writeFiles(20)
	attempt := f.attempting(51)
	thousand := f.running(planOf("snapshot", 1000, "echo done > $HEDDLE_TASK", func(i, _ int) string { return fmt.Sprint("writes: t", i) }))
	f.commit()
	b.Run("attempt", func(b *testing.B) { note(b, "A whole attempt that changes one of 20 files", attempt) })
	b.Run("thousand", func(b *testing.B) { note(b, "1,000 tasks that each add a file to them", thousand) })
}

// note times work that has no baseline.
func note(b *testing.B, name string, work func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, work())
	}
	b.ReportMetric(float64(median(times)), "ns/op")
	table = append(table, []string{name, median(times).Round(100 * time.Microsecond).String(), "", "", "", ""})
}
