//go:build web

package web

import (
	"context"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestSpendingIsShownWithItsLimits(t *testing.T) {
	t.Parallel()
	server := model.Start(t, func(context.Context, model.Request) model.Reply {
		return model.Say("Done.").Using(model.Usage{Input: 400_000, Output: 20_000})
	})
	site := rig.New(t)
	host := site.Host("laptop")
	p := open(t, site, host)
	p.click(`#top a[href="/spending"]`)
	p.awaitText("#spent", "No agent has used a model")

	host.Write("heddle.yaml", "name: night\ntasks: [{id: a, prompt: Work., writes: []}]")
	for name, price := range map[string]string{"large": "--price=10,50", "<b>small": "--price=2,10", "odd": "--cost=paid-cloud"} {
		host.Heddle("producer", "add", "a", "--model", name, "--base-url", server.URL+"/v1", price)
		host.Heddle("run")
	}
	host.Heddle("limit", "set", "--usd", "5", "--per", "day")
	host.Heddle("limit", "set", "--usd", "100", "--tokens", "50000000", "--per", "month")
	p.awaitText("#limits", "$5.00 a day")
	p.click(`#tools a[href*="by=model"]`)
	p.awaitText("#spent", "<b>small")
	p.awaitText("#spent", "420,000 tokens were used at an unknown price")
	p.awaitText(".sums", "$6.00+")
	p.await(`$$(".chart g").length === 30 && $(".chart rect.colour0") && $(".chart rect.colour1") && !$(".chart rect.colour2") && $(".chart line")`)
	p.look("spending")
	p.click(`#tools a[href*="in=tokens"]`)
	p.await(`$(".chart rect.colour2") && !$(".chart line")`)
}
