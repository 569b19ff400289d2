package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
)

func TestAnAgentIsAnsweredRevisedAndRebased(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	f.write(".agent/run.sh", `case "$(cat)" in
*"Make it green."*) echo green > colour; echo Done. ;;
*"Take blue."*) echo blue > colour; echo Done. ;;
*) echo "QUESTION: Which colour?" ;;
esac`)
	id := must(f.Submit(ctx, f.submission(`profile: {name: own, roles: {worker: {tool: {name: sh, launch_command: sh .agent/run.sh}}}}
tasks:
- {id: paint, role: worker, prompt: Paint., writes: colour}
- {id: look, needs: paint, gate: true, run: cat colour}`))).Run.GetId()
	if run, err := f.Wait(ctx, id); !errors.Is(err, client.ErrNeedsYou) || run.GetTasks()[0].GetQuestion() != "Which colour?" {
		t.Fatalf("got %v, %v", run, err)
	}
	must(f.Tell(ctx, id, "paint", "Take blue."))
	must(f.Wait(ctx, id))
	revised := f.finish(f.Revise(ctx, id, "Make it green."))

	f.write("later", "mine")
	rebased := f.finish(f.Rebase(ctx, revised.GetId(), client.Submission{}))
	if paint, look := rebased.GetTasks()[0], rebased.GetTasks()[1]; paint.GetKeptFrom() == "" || look.GetKeptFrom() != "" {
		t.Errorf("the rebase went %v", rebased)
	}
	must(f.Apply(ctx, rebased.GetId(), client.ApplyOptions{}))
	embedded.Check(os.RemoveAll(filepath.Join(f.project, ".agent")))
	if f.files() != "colour=green later=mine" {
		t.Errorf("got %s", f.files())
	}
}
