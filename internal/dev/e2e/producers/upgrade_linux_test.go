package producers

import (
	"context"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestTheBuiltInProducerStartsAfterHeddlesFileWasReplaced(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	asked, replaced := site.Path("asked"), make(chan struct{})
	server := model.Start(t, func(ctx context.Context, _ model.Request) model.Reply {
		rig.WriteFile(t, asked, "")
		select {
		case <-replaced:
		case <-ctx.Done():
		}
		return model.Say("Done.")
	})
	h := site.Host("laptop")
	h.Upgrade()
	add(h, server, "local", "qwen3")
	h.Write("heddle.yaml", "workspace: {mode: none}\ntasks: [{id: a, prompt: Work.}, {id: b, needs: a, prompt: Go on.}]")
	running := h.Start("run", "--json")
	site.Await("the first task", func() bool { return rig.Exists(asked) })
	rig.WriteFile(t, site.Path("newer"), "")
	h.UseBinary(site.Path("newer"))
	close(replaced)
	rig.OnlyAttempt(t, running.Outcome(0), "b")
	h.Upgrade()
}
