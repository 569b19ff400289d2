package producers

import (
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The run's own runner has had no reason to try the roster when it started.
func TestAProducerDoesATaskThatACommandHasAdded(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	add(h, model.Start(t, sayModel), "local", "qwen3")
	for id, tasks := range map[string]string{
		"ask.a":    `{id: list, run: echo a}, {id: ask, for_each: {from: list}, prompt: "Say {{item}}."}`,
		"list.ask": `{id: list, plans: true, run: 'echo "[{id: ask, prompt: Say it.}]" > $HEDDLE_PLAN'}`,
	} {
		done := run(h, 0, "workspace: {mode: none}\ntasks: ["+tasks+"]")
		if got := rig.OnlyAttempt(t, done, id).GetProducer(); got != "local" {
			t.Errorf("%s had the producer %q", id, got)
		}
	}
}
