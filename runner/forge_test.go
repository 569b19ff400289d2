//go:build forge

package runner_test

import (
	"os"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// userCache is where Gitea is installed. It is read before TestMain clears the environment.
var userCache, _ = os.UserCacheDir()

func TestAPullRequestWithGitea(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", userCache)
	server := gitea.Start(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	shop := server.Repo(t, "team", "shop")
	t.Setenv("GITEA_TOKEN", server.Token("team"))
	c := newController(t)
	c.config.Forges = []string{server.Flag()}
	s := c.serve()
	workspace := s.fetch(&heddlev1.Fetch{Repo: shop.URL})
	deliver := func() *heddlev1.AttemptResult {
		l := delivering(workspace, shop.URL, "x")
		l.Task.GetDeliver().PullRequest = heddlev1.PullRequestMode_PULL_REQUEST_MODE_READY
		return s.run(l)
	}
	s.change(workspace, "echo ours >README.md")
	result := deliver()
	expect(t, result, "EXITED 0")
	number, tip := result.GetDelivered().GetPullRequest(), result.GetDelivered().GetCommit()

	conflicts := func() bool {
		look := &heddlev1.Look{Pulls: []*heddlev1.PullWatch{{Number: number, Commit: tip}}}
		done := s.errand(&heddlev1.Errand{Repo: shop.URL, Kind: &heddlev1.Errand_Look{Look: look}})
		if pulls := done.GetSighting().GetPulls(); len(pulls) != 1 || pulls[0].GetConflictUnknown() {
			t.Fatal(done)
		}
		return done.GetSighting().GetPulls()[0].GetConflict()
	}
	shop.Commit("team", "main", map[string]string{"other": "theirs\n"})
	same(t, "a conflict with another file", conflicts(), false)
	shop.Commit("team", "main", map[string]string{"README.md": "theirs\n"})
	// Gitea goes on saying that it can be merged, until its own check has run.
	for began := time.Now(); !conflicts(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatal("a conflict with the same line was not noticed")
		}
	}

	remark := &heddlev1.Remark{Number: number, PullRequest: true, Key: "one", Text: "Done."}
	same(t, "a remark", s.errand(&heddlev1.Errand{Repo: shop.URL, Kind: &heddlev1.Errand_Remark{Remark: remark}}).GetProblem(), "")
	same(t, "the comments", len(shop.Comments(number)), 1)

	shop.Close("team", number)
	for _, script := range []string{"echo ours >README.md", "echo later >README.md"} {
		s.change(workspace, script)
		s.parcel.Load().UpkeepOf = number
		expect(t, deliver(), "EXITED 1 REFUSED: *has been closed")
	}
	same(t, "the branch", shop.Tip("x"), tip)
	same(t, "the pull requests", len(shop.Pulls()), 1)
}
