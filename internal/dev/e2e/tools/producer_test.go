//go:build tools

package tools

import (
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The tool's own config leads to another server, with another key.
func TestAProducerDrivesATool(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		const key = "key-of-the-producer"
		own, served := model.Start(t, sayModel), model.Start(t, sayModel)
		h := laptop(t, rig.New(t), own, tool)
		rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), key)
		h.Heddle("producer", "add", "small", "--model", "gemma", "--base-url", own.URL+"/v1")
		h.Heddle("producer", "add", "strong", "--model", "org/qwen3.5:8b", "--base-url", served.URL+"/v1", "--key-env", "MY_MODEL", "--price", "3,15")
		h.Write("heddle.yaml", "tasks: [{id: a, tool: "+tool+", prompt: Say who you are., strengths: code-production, writes: [], scratch: notes}]")
		run := h.Start("run", "--json").Outcome(0)

		checkAnswer(t, h, run, "a", "I am org/qwen3.5:8b")
		if attempt := rig.OnlyAttempt(t, run, "a"); attempt.GetProducer() != "strong" || attempt.GetRouting().GetResolved().GetSource() != "roster" || run.GetReservations() != nil {
			t.Errorf("the attempt is %v, with the reservations %v", attempt, run.GetReservations())
		}
		if got := served.Requests(); len(got) == 0 || got[0].Key != key || len(own.Requests()) > 0 {
			t.Errorf("the producer got %d requests, and the tool's own server %d", len(got), len(own.Requests()))
		}
	})
}
