//go:build web

package web

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestAnOpenPageGainsTheFinalCheck(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	desk := site.Host("desk")
	controller := desk.StartController("127.0.0.1:0")
	controller.Join(site.Host("build"), controller.Token("runner"), "--slots", "2")
	desk.Write("heddle.yaml", `
tasks:
  - {id: test, gate: true, run: "if [ -e late.txt ]; then echo late.txt is in the way; exit 1; fi"}
  - {id: late, run: "until [ -e $SITE/go-on ]; do sleep 0.05; done; touch late.txt", writes: late.txt, `+site.Readable()+`}
`)
	p := open(t, site, desk, strings.TrimSpace(desk.Heddle("run", "--detach")))
	p.await(`$("[id='node:test'].succeeded") && $("[id='node:late'].running")`)

	rig.WriteFile(t, site.Path("go-on"), "")
	p.await(`$("[id='node:final.test'].failed")`)
	p.awaitText("#head", "the change of late")
	p.click(`[id='node:final.test']`)
	p.awaitText("#log", "late.txt is in the way")
	p.look("final-check")
}
