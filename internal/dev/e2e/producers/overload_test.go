package producers

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func addAs(h *rig.Host, server *model.Server, service model.Service) {
	h.Env = append(h.Env, "STRICT_KEY="+model.Key)
	h.Heddle("producer", "add", "p", "--model", service.Model, "--base-url", server.URL+service.Base,
		"--api", service.API, "--key-env", "STRICT_KEY")
}

func TestAWaitForTheProviderIsNotIdleness(t *testing.T) {
	t.Parallel()
	replies := []model.Reply{model.Call("list", "{}"), model.RateLimit(4 * time.Second), model.Say("Done.").Dropped(), model.Say("Done.")}
	var asked atomic.Int32
	server := model.StartAs(t, model.Anthropic, func(context.Context, model.Request) model.Reply {
		return replies[min(int(asked.Add(1)), len(replies))-1]
	})
	h := rig.New(t).Host("laptop")
	addAs(h, server, model.Anthropic)
	rig.OnlyAttempt(t, run(h, 0, "tasks: [{id: t, prompt: Work., idle_timeout: 3s}]"), "t")
}

func TestAnUnpaidAccountFailsTheRun(t *testing.T) {
	t.Parallel()
	server := model.StartAs(t, model.OpenAI, model.Steps(model.OpenAI.Unpaid()))
	h := rig.New(t).Host("laptop")
	addAs(h, server, model.OpenAI)
	failure := rig.OnlyAttempt(t, run(h, 1, "tasks: [{id: t, prompt: Work.}]"), "t").GetFailure()
	rig.Mentions(t, "the failure", failure.GetMessage(), "unpaid", "billing details")
}
