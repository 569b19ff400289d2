//go:build tools

package tools

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/gateway"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const nightly = `name: nightly
tier: balanced          # intent, not a model name
roles:
  ops:
    model: sonnet
    tool: { name: opencode, launch_command: "opencode run" }
  reviewer:
    model: gpt-4o       # no tool: runs where you are
  observer:
    model: haiku
    tool: { name: kilo, launch_command: "kilo exec" }
limits:
  timeout: 600
  max_retries: 2
  min_models_required: 2
`

// sayModel answers with the name of the model that was asked.
func sayModel(_ context.Context, r model.Request) model.Reply { return model.Say("I am " + r.Model) }

func checkAnswer(t *testing.T, user *rig.Host, run *heddlev1.Run, task, want string) {
	t.Helper()
	if got := strings.TrimSpace(user.Heddle("answer", run.GetId(), task)); got != want {
		t.Errorf("%s answered %q, want %q", task, got, want)
	}
}

func adjusted(routing *heddlev1.Routing, kind, to string) bool {
	return slices.ContainsFunc(routing.GetAdjustments(), func(a *heddlev1.Adjustment) bool { return a.GetKind() == kind && a.GetTo() == to })
}

func TestAProfileSendsEachRoleToItsHostAndModel(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	server := model.Start(t, sayModel)
	user := fleet(t, site, server, map[string]*rig.Host{"opencode": site.Host("host1"), "kilo": site.Host("host2")},
		"claude-sonnet-4-5", "claude-sonnet-4-10", "claude-3-7-sonnet", "claude-haiku-4-5", "sonnetish-9")
	user.Write("nightly.yaml", nightly)
	user.Write("plan.yaml", `profile: nightly.yaml
tasks:
  - {id: build, role: ops, prompt: Build it., writes: [], scratch: src}
  - {id: watch, role: observer, prompt: Watch it.}
`)
	run := user.Start("run", "plan.yaml", "--json").Outcome(0)

	for _, want := range []struct {
		task, runner, requested, model string
		others                         int
	}{
		{"build", "host1", "sonnet", "claude-sonnet-4-10", 2},
		{"watch", "host2", "haiku", "claude-haiku-4-5", 0},
	} {
		checkAnswer(t, user, run, want.task, "I am "+want.model)
		attempt := rig.OnlyAttempt(t, run, want.task)
		routing, full := attempt.GetRouting(), model.Provider+"/"+want.model
		if attempt.GetRunner() != want.runner || routing.GetRequested().GetModel() != want.requested || routing.GetResolved().GetModel() != full ||
			len(routing.GetResolved().GetOtherMatches()) != want.others || routing.GetRan().GetModel() != full {
			t.Errorf("%s ran on %s with %v, want %+v", want.task, attempt.GetRunner(), routing, want)
		}
	}
	if routing := rig.OnlyAttempt(t, run, "watch").GetRouting(); !adjusted(routing, "launch_command", "kilo run") {
		t.Errorf("`kilo exec` is not on record as replaced: %v", routing)
	}
}

func TestTheGatewayChoosesTheModelOnAnEmptyConfig(t *testing.T) {
	forEachOf(t, family, func(t *testing.T, tool string) {
		server := model.Start(t, sayModel)
		faigate := gateway.Start(t, server.URL)
		user := laptop(t, rig.New(t), server)
		install(user, tool)
		user.Env = append(user.Env, "FAIGATE_BASE_URL="+faigate.URL)
		user.Write("team.yaml", fmt.Sprintf("name: team\ntier: balanced\nroles: {ops: {tool: %s}}\n", tool))
		user.Write("plan.yaml", "profile: team.yaml\ntasks: [{id: agent, role: ops, prompt: Who are you?}]\n")
		for _, provider := range []string{"first", "second"} {
			faigate.Answer("auto", provider)
			run := user.Start("run", "plan.yaml", "--json").Outcome(0)
			checkAnswer(t, user, run, "agent", "I am "+provider+"-model")
			if ran := rig.OnlyAttempt(t, run, "agent").GetRouting().GetRan(); ran.GetServedBy() != "faigate/"+provider || ran.GetEvidence() != heddlev1.Evidence_EVIDENCE_REPORTED {
				t.Errorf("%v ran, want the gateway's word for %s", ran, provider)
			}
		}
	})
}

func TestTheNightlyProfileRunsOnTheStockGateway(t *testing.T) {
	t.Parallel()
	server := model.Start(t, sayModel)
	checkNightly(t, server, gateway.StartStock(t, server.URL).URL)
}

func checkNightly(t *testing.T, server *model.Server, gatewayURL string) {
	user := laptop(t, rig.New(t), server)
	install(user, "opencode")
	install(user, "kilo")
	user.Env = append(user.Env, "FAIGATE_BASE_URL="+gatewayURL)
	user.Write("nightly.yaml", nightly)
	user.Write("plan.yaml", `profile: nightly.yaml
tasks:
  - {id: build, role: ops, prompt: Build it., writes: [], scratch: src}
  - {id: review, role: reviewer, prompt: Review it.}
  - {id: watch, role: observer, prompt: Watch it.}
`)
	run := user.Start("run", "plan.yaml", "--json", "--in-place", "producer").Outcome(0)
	for task, want := range map[string]string{"build": "claude-sonnet-4-6", "review": "gpt-4o", "watch": "claude-haiku-3-5"} {
		checkAnswer(t, user, run, task, "I am "+want)
		if ran := rig.OnlyAttempt(t, run, task).GetRouting().GetRan(); ran.GetModel() != want {
			t.Errorf("%s: %v ran, want %s", task, ran, want)
		}
	}
}

func TestASubstituteForAPinnedModelFails(t *testing.T) {
	t.Parallel()
	server := model.Start(t, sayModel)
	faigate := gateway.Start(t, server.URL)
	faigate.Load("first")
	faigate.Load("second")
	faigate.Substitute("second")
	user := laptop(t, rig.New(t), server)
	install(user, "opencode")
	user.Env = append(user.Env, "FAIGATE_BASE_URL="+faigate.URL)
	run := runAgent(user, "opencode", "prompt: Who are you?, model: faigate/first", 1)
	checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_MODEL, "second-model answered in place of the pinned model first-model")
}

func TestARateLimitMovesToTheFallback(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			if r.Model == defaultModel {
				return model.RateLimit(time.Hour)
			}
			return sayModel(ctx, r)
		})
		user := laptop(t, rig.New(t), server, tool)
		run := runAgent(user, tool, fmt.Sprintf("prompt: Who are you?, model: %s, fallback: [%s]", nameIn(tool, defaultModel), nameIn(tool, otherModel)), 0)
		checkAnswer(t, user, run, "agent", "I am "+otherModel)
		attempts := rig.Task(t, run, "agent").GetAttempts()
		if len(attempts) != 2 || attempts[0].GetFailure().GetKind() != heddlev1.FailureKind_FAILURE_KIND_QUOTA || !adjusted(attempts[1].GetRouting(), "fallback", nameIn(tool, otherModel)) {
			t.Errorf("the attempts are %v", attempts)
		}
	})
}

func TestAnUnknownModelFailsAsSuch(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, model.Steps(model.Refuse(http.StatusNotFound, "There is no such thing")))
		run := runAgent(laptop(t, rig.New(t), server, tool), tool, "prompt: Say hello., model: "+nameIn(tool, "absent"), 1)
		checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_MODEL, "model")
	})
}
