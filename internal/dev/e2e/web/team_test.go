//go:build web

package web

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/certtest"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestAReviewerSignsInApprovesAndIsShutOut(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	pair := certtest.Write(t, t.TempDir())
	controller := site.Host("controller").StartController("127.0.0.1:0",
		"--ui", "127.0.0.1:0", "--ui-cert", pair.CertFile, "--ui-key", pair.KeyFile)
	admin := controller.Host
	link := func(name, kind, run string) string {
		return strings.TrimSpace(admin.Heddle("ui", run, "--link", "--member", name, "--kind", kind))
	}
	admin.Write("heddle.yaml", "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Publish it?', approvers: ada}]}")
	run := strings.TrimSpace(admin.Heddle("run", "--detach"))
	forAda := link("ada", "user", run)
	page, _, _ := strings.Cut(forAda, "#")

	p := browse(t, page)
	p.awaitText("#banner", "heddle ui --link")
	for _, other := range []struct{ name, kind, barred string }{
		{"cy", "viewer", "[data-do]"}, {"bob", "admin", "[data-do=approve], [data-do=reject]"},
	} {
		p.MustNavigate(link(other.name, other.kind, run))
		p.awaitText("#sign-in-as", "Sign in as "+other.name)
		p.click("#sign-in-as")
		p.awaitText("#view", "Publish it?")
		buttons := `$$("` + other.barred + `")`
		p.await(buttons + ".length > 0 && " + buttons + ".every(button => !button.checkVisibility())")
		p.click("#sign-out")
		p.awaitText("#banner", "not signed in")
	}

	// Opening a link, as a preview does, leaves it unspent.
	p.MustNavigate(forAda)
	p.awaitText("#sign-in-as", "Sign in as ada")
	p.await(`!location.hash`)
	p.look("sign-in")
	p.click("#sign-in-later")
	p.MustNavigate(forAda)
	p.await(`$("#sign-in").open`)
	p.click("#sign-in-as")
	p.awaitText("#person", "ada")
	p.click("[data-do=approve]")
	p.click("#yes")
	p.awaitText("#view", "succeeded")
	if by := rig.OnlyAttempt(t, admin.Status(run), "ship").GetDecidedBy(); by != "ada" {
		t.Errorf("it was decided by %q", by)
	}

	p.MustNavigate(p.origin + "/fleet")
	p.await(`$("#view").textContent && $("#banner").hidden`)
	admin.Heddle("revoke", "ada")
	p.awaitText("#banner", "has ended")
	p.await(`!$("#view").textContent`)
	p.MustNavigate(forAda)
	p.awaitText("#sign-in-refused", "has been used")
}
