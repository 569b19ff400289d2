//go:build web

package web

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestAQuestionIsAnsweredAndItsAgentIsLookedAtAndTold(t *testing.T) {
	t.Parallel()
	const answer, message = "Use 8080.\n" + hostile, "Stop waiting."
	endpoint := model.Start(t, model.Turns(
		model.On(message, model.Say("The port is set.")),
		model.On(answer, model.Shell("echo eighty-eighty > port"), model.Shell("sleep 600")),
		model.On("Set the port.", model.Say("QUESTION: Which port?\n"+hostile)),
	))
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Heddle("producer", "add", "local", "--model", "any", "--base-url", endpoint.URL+"/v1")
	laptop.Write("heddle.yaml", "tasks: [{id: ask, prompt: Set the port., writes: port}]")
	run := strings.TrimSpace(laptop.Heddle("run", "--detach"))
	p := open(t, site, laptop, "last")

	p.awaitText("#notices", hostile)
	p.click("#head [data-do=tell]")
	p.awaitText("#confirm", hostile)
	p.click("#yes")
	p.awaitText("#refused", "empty")
	p.click("#confirm textarea")
	p.MustInsertText(answer)
	p.look("answer")
	p.click("#yes")

	p.await(`$("[id='node:ask'].running") && !$("#confirm").open`)
	p.click(`[id='node:ask']`)
	p.awaitText("#log", "sleep 600")
	p.click("#task-diff")
	p.awaitText(".diff-tab", "eighty-eighty")
	p.MustNavigateBack()
	p.click("#task-tell")
	p.MustInsertText(message)
	p.click("#yes")
	p.awaitText("#head .title", "succeeded")
	p.awaitText("#task-said", message)
	p.look("told")
	p.await(`!window.pwned`)
	if said := rig.Task(t, laptop.Status(run), "ask").GetMessages(); len(said) != 2 || said[0].GetText() != answer {
		t.Errorf("the record has %v", said)
	}
}
