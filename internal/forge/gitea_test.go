//go:build forge

package forge

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
)

// It is too slow for the ordinary tests.
func TestTheQuotaHoldsForAHundredRepositories(t *testing.T) { watchForAnHour(t, 100) }

func TestRealGitea(t *testing.T) {
	server := gitea.Start(t)
	run := func(name string, test func(*testing.T, *scene, *gitea.Repo)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := server.Repo(t, "ada", rand.Text())
			var passed time.Duration
			test(t, newScene(&scene{
				people: repo, t: t, server: server, url: repo.URL,
				now:  func() time.Time { return time.Now().Add(passed) },
				pass: func(d time.Duration) { passed += d },
			}), repo)
		})
	}
	for name, test := range behaviours {
		run(name, func(t *testing.T, s *scene, _ *gitea.Repo) { test(t, s) })
	}

	run("only an administrator reads permissions", func(t *testing.T, s *scene, _ *gitea.Repo) {
		_, err := s.open(server.Token("bob"), s.url).Check(t.Context(), "")
		expectRefused(t, err, "bob, who cannot read other people's permissions")
		_, err = s.open(server.NewToken("bot", "write:repository", "read:user"), s.url).Check(t.Context(), "heddle")
		expectRefused(t, err, "read issues", "scope")
	})

	run("the documented scopes are enough", func(t *testing.T, s *scene, _ *gitea.Repo) {
		s.heddle = s.open(server.NewToken("bot", "write:repository", "write:issue", "read:user"), s.url)
		_, err := s.heddle.Check(t.Context(), "heddle")
		must(t, err)
		reviewsSteer(t, s)
	})

	run("a conflict is ruled out only for one that is ready", func(t *testing.T, s *scene, _ *gitea.Repo) {
		watch := s.watch()
		s.Ready("ada", watch.Number)
		await(t, "Gitea's check", func() bool { return !s.state(watch).ConflictUnknown })
		s.Commit("ada", "main", map[string]string{"cart.go": "other\n"})
		await(t, "the conflict", func() bool { return s.state(watch).ConflictUnknown })
	})

	run("a job brings its log", func(t *testing.T, s *scene, repo *gitea.Repo) {
		const workflow = "name: CI\non: pull_request\njobs:\n  unit:\n    runs-on: test\n    steps: [{run: make}]\n"
		s.Commit("ada", "main", map[string]string{".gitea/workflows/ci.yml": workflow})
		watch := s.watch()
		repo.FailJob(strings.Repeat("ok and so on\n", 5000) + "FAIL: TestCart")
		await(t, "the red check", func() bool { return len(s.state(watch).FailedChecks) > 0 })
		if got := s.state(watch).FailedChecks[0]; !strings.HasPrefix(got.Log, "Failing") {
			t.Errorf("Gitea lists runs only to an owner, yet an administrator got %.300v", got)
		}
		s.heddle = s.open(server.Token("ada"), s.url)
		got := s.state(watch).FailedChecks[0]
		if !strings.HasSuffix(got.Log, "FAIL: TestCart") || len(got.Log) > maxLogBytes || got.RedOnBase {
			t.Errorf("got %.300v", got)
		}
		s.Status(s.Tip("main"), "CI / unit (push)", forges.Red, "")
		if got := s.state(watch).FailedChecks[0]; !got.RedOnBase {
			t.Errorf("%s is not red on the base", got.Name)
		}
	})

	run("more than a page", func(t *testing.T, s *scene, _ *gitea.Repo) {
		watch := s.watch()
		s.Status(watch.Commit, "first", forges.Red, "No.")
		for i := range 55 {
			s.Status(watch.Commit, fmt.Sprint("green ", i), forges.Green, "")
		}
		s.Status(watch.Commit, "last", forges.Red, "No.")
		if got := s.state(watch).FailedChecks; len(got) != 2 {
			t.Errorf("got %v", got)
		}
	})
}

func await(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
