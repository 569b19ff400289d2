//go:build tools

package tools

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The tool's own config leads to another server, with another key.
func TestAProducerDrivesATool(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		in(t, setting{full, true}, func(t *testing.T, s setting) { driveWithAProducer(t, tool, s) })
	})
}

func driveWithAProducer(t *testing.T, tool string, s setting) {
	const key = realKey + "of-the-producer"
	own := model.Start(t, sayModel)
	h := laptop(t, rig.New(t), own, tool)
	served := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		return model.Steps(model.Shell(lookForKeys(h)), sayModel(ctx, r))(ctx, r)
	})
	rig.WriteFile(t, filepath.Join(h.State, "keys", "MY_MODEL"), key)
	h.Write("heddle.yaml", "tasks: [{id: a, tool: "+tool+", prompt: Say who you are., strengths: code-production, writes: [], "+
		"scratch: notes, "+s.noNetwork()+"}]")
	s.apply(t, h)
	h.Heddle("producer", "add", "small", "--model", "gemma", "--base-url", own.URL+"/v1")
	h.Heddle("producer", "add", "strong", "--model", "org/qwen3.5:8b", "--base-url", served.URL+"/v1", "--key-env", "MY_MODEL", "--price", "3,15")
	run := h.Start("run", "--json").Outcome(0)

	checkAnswer(t, h, run, "a", "I am org/qwen3.5:8b")
	attempt := rig.OnlyAttempt(t, run, "a")
	s.check(t, attempt)
	if attempt.GetProducer() != "strong" || attempt.GetRouting().GetResolved().GetSource() != "roster" || s.level == full && run.GetReservations() != nil {
		t.Errorf("the attempt is %v, with the reservations %v", attempt, run.GetReservations())
	}
	got := served.Requests()
	if got[0].Key != key || len(own.Requests()) > 0 {
		t.Errorf("the producer got the key %q, and the tool's own server %d requests", got[0].Key, len(own.Requests()))
	}
	rig.Mentions(t, "what the shell found", got[len(got)-1].Results[0], "searched 0")
}
