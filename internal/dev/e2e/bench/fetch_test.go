//go:build bench && linux

package bench

import (
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/gittest"
)

func BenchmarkSecondFetch(b *testing.B) {
	server := gittest.NewServer(b)
	r := server.Add(b, "shop.git")
	f := newFleet(b, "--repo", server.URL)
	f.writeFiles(20_000)
	f.user.Write("one.yaml", planOf("snapshot", 1, "true", wide))
	f.commit()
	f.user.Git("push", "-qf", r.Bare, "HEAD:trunk")
	f.user.Git("remote", "add", "origin", r.URL)
	f.user.Git("fetch", "-q")
	fetch := func() time.Duration {
		run := f.user.Start("run", "one.yaml", "--repo", r.URL, "--json").Outcome(0)
		return rig.OnlyAttempt(b, run, "repo.fetch").GetDuration().AsDuration()
	}
	baseline := func() time.Duration {
		return timed(func() {
			f.user.Git("fetch", "-q")
			f.user.Git("status", "--porcelain")
		})
	}
	b.Run("unchanged", func(b *testing.B) {
		compare(b, "A second fetch and snapshot of 20,000 files, to git fetch and git status", 3, fetch, baseline)
	})
	b.Run("changed", func(b *testing.B) {
		r.Git("fetch", "-q")
		r.Git("reset", "-q", "--hard", "origin/trunk")
		note(b, "The same after a commit that changes one of them", func() time.Duration {
			r.Push("changed", time.Now().String())
			return fetch()
		})
	})
}
