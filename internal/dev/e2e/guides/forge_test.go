//go:build forge

package guides

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// withForge puts the sample on a Gitea, and makes each machine's copy a clone. Heddle has the token of account.
func withForge(r *reader, account string) *gitea.Repo {
	server := gitea.Start(r.t)
	repo := server.Repo(r.t, "team", r.sample)
	repo.Grant("ada", forges.Admin)
	repo.Grant("bot", forges.Admin)
	r.standIns["https://git.example.com"] = server.URL
	r.env = append(r.env, "GITEA_TOKEN="+server.Token(account))
	r.equip = func(h *rig.Host) {
		h.Git("remote", "add", "origin", repo.URL)
		h.Git("config", "--global", "credential.helper", "store")
		rig.WriteFile(r.t, h.Home+"/.git-credentials", repo.URLFor("ada")+"\n")
		if len(r.hosts) == 1 {
			h.Git("push", "--quiet", "--force", "origin", "main")
		}
		h.Git("fetch", "--quiet")
		h.Git("checkout", "--quiet", "-B", "main", "origin/main")
	}
	return repo
}

func TestTheGuideToAFeature(t *testing.T) {
	r := newReader(t, "feature", "shop")
	repo := withForge(r, "ada")
	r.env = append(r.env, "HEDDLE_FORGE=gitea="+r.standIns["https://git.example.com"])
	r.events = map[string]func(){
		"a colleague pushes to main": func() { repo.Commit("ada", "main", map[string]string{"NOTES.md": "Open on Sundays.\n"}) },
	}
	r.follow()
	if pulls := repo.Pulls(); len(pulls) != 1 || !pulls[0].Draft {
		t.Errorf("the pull requests are %v", pulls)
	}
	rig.Mentions(t, "the branch", repo.Read("heddle/coupons", "cart/coupon.go"), "ToUpper")
	rig.Mentions(t, "the branch", repo.Read("heddle/coupons", "NOTES.md"), "Sundays")
}

func TestTheGuideToANightlyJob(t *testing.T) {
	r := newReader(t, "nightly", "shop")
	repo := withForge(r, "bot")
	r.env = append(r.env, "HEDDLE_POLL=300ms")
	listed := func(text string) func() bool {
		return func() bool { return strings.Contains(r.host("ada").Heddle("trigger", "list"), text) }
	}
	r.events = map[string]func(){
		"Ada's team is set up": func() {
			controller := r.host("ctl").StartController("127.0.0.1:0")
			r.host("ada").Heddle("login", controller.Token("user", "--name", "ada"))
			r.enter(step{host: "ctl", command: "heddle producer add sonnet --provider anthropic --model claude-sonnet-4-6"})
			r.token = controller.Token("runner")
		},
		"the pull request is watched": func() { r.Await("the pull request", listed("/pulls/1")) },
		"Ada asks for changes": func() {
			repo.Review("ada", 1, "Nearly.", forges.Line{Path: "price/price_test.go", Line: 5, Body: "Try 150 percent too."})
			r.Await("a reply", func() bool { return len(repo.Comments(1)) > 0 })
			rig.Mentions(t, "the reply", repo.Comments(1)[0].Body, "round 1 of 5", "Added a discount of 150 percent")
		},
	}
	r.follow()
}
