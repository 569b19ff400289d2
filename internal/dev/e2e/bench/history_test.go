//go:build bench && linux

package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// deepen gives the user's project, which writeFiles has filled and which is committed,
// more commits that each change one file, and a tag on every hundredth.
func (f *fleet) deepen(b *testing.B, files, commits int) {
	branch := strings.TrimSpace(f.user.Git("symbolic-ref", "HEAD"))
	var script strings.Builder
	for i := range commits {
		signature := fmt.Sprintf("A <a@example.com> %d +0000", time.Now().Unix()+int64(i))
		fmt.Fprintf(&script, "commit %s\ncommitter %s\ndata 0\n", branch, signature)
		if i == 0 {
			fmt.Fprintf(&script, "from %s^0\n", branch)
		}
		folder, content := i%(files/20), strings.Repeat(fmt.Sprintln("changed line of file", i), 50)
		fmt.Fprintf(&script, "M 100644 inline pkg%d/sub%d/file%d.go\ndata %d\n%s\n", folder%40, folder, i, len(content), content)
		if i%100 == 0 {
			fmt.Fprintf(&script, "tag v%d\nfrom %s\ntagger %s\ndata 0\n", i, branch, signature)
		}
	}
	git := exec.Command("git", "-C", f.user.Project, "fast-import", "--quiet")
	git.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	git.Stdin = strings.NewReader(script.String())
	if out, err := git.CombinedOutput(); err != nil {
		b.Fatalf("git fast-import: %v: %s", err, out)
	}
	f.user.Git("reset", "-q", "--hard")
	f.Sleep(time.Second) // As in commit.
	f.user.Git("update-index", "--refresh")
}

func BenchmarkTenThousandCommits(b *testing.B) {
	const files, commits = 20_000, 10_000
	f := newFleet(b)
	f.writeFiles(files)
	f.user.Write("one.yaml", planOf("snapshot", 1, "true", wide))
	f.user.Write("count.yaml", planOf("snapshot", 1, fmt.Sprint("test $(git rev-list --count HEAD) -gt ", commits), wide))
	attempt := f.attempting(7)
	f.commit()
	f.deepen(b, files, commits)
	f.user.Heddle("run", "count.yaml") // The figures must be those of a whole history.

	status := func() time.Duration { return timed(func() { f.user.Git("status", "--porcelain") }) }
	b.Run("again", func(b *testing.B) {
		other, submit := f.submitting(b)
		defer other.Stop()
		submit()
		compare(b, "A second submission of 20,000 files and 10,000 commits, to git status", 4, submit, status)
	})
	b.Run("attempt", func(b *testing.B) {
		compare(b, "A warm attempt there that changes one file, to git status", 6, attempt, status)
	})
}
