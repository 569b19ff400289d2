//go:build forge

package mirrors

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// cloneOf returns a person's host, whose project is a clone of the repository, with *.bin in LFS.
func cloneOf(site *rig.Site, name string, r *gitea.Repo) *rig.Host {
	person := site.Host(name)
	person.Install("git-lfs", "basename", "sed")
	person.Git("lfs", "install", "--skip-repo")
	person.Git("clone", "-q", r.URLFor(r.Owner), ".")
	person.Git("lfs", "track", "*.bin")
	return person
}

func push(person *rig.Host) {
	person.Git("add", "-A")
	person.Git("commit", "-qm", "More")
	person.Git("push", "-q")
}

func TestLargeFilesAndSubmodulesWithGitea(t *testing.T) {
	t.Parallel()
	site, server := rig.New(t), gitea.Start(t)
	shop, lib := server.Repo(t, "team", "shop"), server.Repo(t, "team", "lib")
	author, ada := cloneOf(site, "author", lib), cloneOf(site, "ada", shop)
	author.Write("inner.bin", "inner\n")
	push(author)
	ada.Write("model.bin", "large\n")
	ada.Write("other.bin", "other\n")
	ada.Write(".lfsconfig", "[lfs]\nfetchexclude = *\n")
	ada.Git("submodule", "-q", "add", "../lib.git", "lib")
	push(ada)

	host := site.Host("host")
	host.Install("git-lfs")
	host.Env = append(host.Env, "GITEA_TOKEN="+server.Token("team"))
	user, runner := deploy(site, host, "--repo", server.URL+"/team", "--forge", server.Flag())
	user.Write("heddle.yaml", "tasks:\n  - {id: edit, run: cat lib/inner.bin other.bin >>model.bin, writes: model.bin}\n")
	deliver := []string{"run", "--repo", shop.URL, "--push", "heddle/x", "--pull-request", "--json"}
	for range 2 { // The second finds the first's branch and pull request.
		run := user.Start(deliver...).Outcome(0)
		pulls := shop.Pulls()
		if len(pulls) != 1 || !pulls[0].Draft || pulls[0].Commit != run.GetDelivered().GetCommit() {
			t.Fatalf("the pull requests are %+v, after %v", pulls, run.GetDelivered())
		}
		rig.Mentions(t, "stdout", user.Heddle("logs", run.GetId(), "repo.deliver"), run.GetDelivered().GetUrl())
		ada.Git("fetch", "-q")
		rig.Mentions(t, "the commit", ada.Git("show", "origin/heddle/x:model.bin"), "version https://git-lfs")
		ada.Git("-c", "lfs.fetchexclude=", "checkout", "-q", "origin/heddle/x")
		rig.Mentions(t, "the large file", ada.Read("model.bin"), "large\ninner\n"+ada.Read("other.bin"))
		ada.Git("-c", "lfs.fetchexclude=", "checkout", "-q", "main")
		ada.Write("other.bin", run.GetId())
		push(ada)
	}

	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the repository led the runner to %s", r.URL)
	}))
	defer elsewhere.Close()
	shop.Commit("team", "main", map[string]string{".lfsconfig": "[lfs]\nurl = " + elsewhere.URL + "/lfs\n"})
	refused := rig.OnlyAttempt(t, user.Start(deliver...).Outcome(1), "repo.fetch").GetFailure().String()
	rig.Mentions(t, "the failure", refused, "REFUSED", ".lfsconfig", "was not granted")

	if strings.Contains(runner.Log(), server.Token("team")) {
		t.Error("the token is in the runner's log")
	}
}

func TestALaptopWithATokenThatMayOnlyRead(t *testing.T) {
	t.Parallel()
	site, server := rig.New(t), gitea.Start(t)
	shop, laptop := server.Repo(t, "team", "shop"), site.Host("laptop")
	laptop.Write("heddle.yaml", edits)
	laptop.Env = append(laptop.Env, "HEDDLE_FORGE="+server.Flag(), "GITEA_TOKEN="+server.NewToken("team", "read:repository"))
	run := laptop.Start("run", "--repo", shop.URL, "--push", "heddle/x", "--json").Outcome(1)
	rig.Mentions(t, "the failure", rig.OnlyAttempt(t, run, "repo.deliver").GetFailure().String(), "REFUSED", "may not push")

	laptop.Env = append(laptop.Env, "GITEA_TOKEN="+server.Token("team"))
	laptop.Heddle("retry", run.GetId())
	rig.Mentions(t, "the branch", shop.Read("heddle/x", "a.txt"), "two")
}
