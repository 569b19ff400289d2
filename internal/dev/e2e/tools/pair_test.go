//go:build tools

package tools

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// pairPlan takes the agents' model.
const pairPlan = `
objective: Spread the notes over two folders.
defaults: {%s}
tasks:
  - {id: opencode, tool: opencode, prompt: Fill the folder of opencode., writes: by-opencode}
  - {id: kilo, tool: kilo, prompt: Fill the folder of kilo., writes: by-kilo}
  - id: test
    needs: [opencode, kilo]
    gate: true
    run: cmp by-opencode/copy.txt by-kilo/copy.txt && cat by-opencode/own.txt by-kilo/own.txt
`

const (
	// projectConfig lacks "$schema", which the tools add to the files that they load.
	projectConfig = `{"instructions": []}` + "\n"
	editedNotes   = "edited, not committed\n"
	newNotes      = "new, not tracked\n"
	// pairReplies is how many replies each agent gets.
	pairReplies = 4
)

func TestTwoToolsOnTwoHosts(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	server := model.Start(t, pairScript())
	hosts := map[string]*rig.Host{"opencode": site.Host("host1"), "kilo": site.Host("host2")}
	user := fleet(t, site, server, hosts, defaultModel, otherModel)

	run := runPair(t, site, user, "model: "+model.Provider+"/"+otherModel)
	for tool, h := range hosts {
		checkAgent(t, user, run, tool)
		checkRequests(t, server, tool, h, otherModel)
		if got := rig.OnlyAttempt(t, run, tool).GetRunner(); got != h.Name {
			t.Errorf("%s ran on %s, want %s", tool, got, h.Name)
		}
	}
}

func TestTwoToolsOnALaptopWithTheirOwnModel(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	server := model.Start(t, pairScript())
	user := laptop(t, site, server, family...)

	run := runPair(t, site, user, "")
	for _, tool := range family {
		checkAgent(t, user, run, tool)
		checkRequests(t, server, tool, user, defaultModel)
	}
}

func asks(r model.Request, tool string) bool {
	return strings.Contains(r.Prompt, "Fill the folder of "+tool+".")
}

// pairScript answers neither agent until both have called, so a run in which
// they took turns would never end.
func pairScript() model.Script {
	called, announce := map[string]<-chan struct{}{}, map[string]func(){}
	for _, tool := range family {
		done := make(chan struct{})
		called[tool], announce[tool] = done, sync.OnceFunc(func() { close(done) })
	}
	return func(ctx context.Context, r model.Request) model.Reply {
		i := slices.IndexFunc(family, func(tool string) bool { return asks(r, tool) })
		if i < 0 {
			return model.Refuse(http.StatusBadRequest, "the prompt names no task")
		}
		tool := family[i]
		announce[tool]()
		for _, other := range called {
			select {
			case <-other:
			case <-ctx.Done():
				return model.Refuse(http.StatusBadRequest, "the other agent never called")
			}
		}
		return model.Steps(
			model.Write("by-"+tool+"/own.txt", "written by "+tool+"\n"),
			model.Shell(`setsid sh -c 'echo $$ > "$TMPDIR/sleeper"; exec sleep 600' > /dev/null 2>&1 &
cat notes.txt new.txt > by-`+tool+`/copy.txt`),
			model.Shell(`until [ -s "$TMPDIR/sleeper" ]; do sleep 0.05; done
kill -0 "$(cat "$TMPDIR/sleeper")" && echo "a sleeper lives in $HOME"`),
			model.Say("The folder of "+tool+" is filled."),
		)(ctx, r)
	}
}

// runPair runs pairPlan on an uncommitted tree, and checks the run as a whole.
func runPair(t *testing.T, site *rig.Site, user *rig.Host, defaults string) *heddlev1.Run {
	t.Helper()
	user.Write("plan.yaml", fmt.Sprintf(pairPlan, defaults))
	user.Write("notes.txt", "committed\n")
	for _, tool := range family {
		user.Write(tool+".json", projectConfig)
	}
	user.Git("init", "-q")
	user.Git("add", ".")
	user.Git("commit", "-qm", "First")
	user.Write("notes.txt", editedNotes)
	user.Write("new.txt", newNotes)

	run := user.Start("run", "plan.yaml", "--apply", "--json").Outcome(0)

	for pid, line := range site.Processes() {
		if strings.Contains(line, "sleep 600") {
			t.Errorf("process %d outlived its task: %s", pid, line)
		}
	}
	if gate := rig.Task(t, run, "test"); gate.GetVerdict() != heddlev1.Verdict_VERDICT_PASS {
		t.Errorf("the gate did not pass: %v", gate)
	}
	if got, want := user.Heddle("logs", "--raw", run.GetId(), "test"), "written by opencode\nwritten by kilo\n"; got != want {
		t.Errorf("the gate saw %q, want %q", got, want)
	}
	const want = " M notes.txt\n?? by-kilo/copy.txt\n?? by-kilo/own.txt\n?? by-opencode/copy.txt\n?? by-opencode/own.txt\n?? new.txt\n"
	if got := user.Git("status", "--porcelain", "--untracked-files=all"); got != want {
		t.Errorf("the user's tree has\n%swant\n%s", got, want)
	}
	user.Heddle("audit", run.GetId())
	return run
}

// checkAgent checks what one agent left in the record and in the user's tree.
func checkAgent(t *testing.T, user *rig.Host, run *heddlev1.Run, tool string) {
	t.Helper()
	if got := user.Read("by-" + tool + "/copy.txt"); got != editedNotes+newNotes {
		t.Errorf("%s copied %q, want the uncommitted notes", tool, got)
	}
	attempt := rig.OnlyAttempt(t, run, tool)
	if attempt.GetCleanup() != heddlev1.Cleanup_CLEANUP_CONFIRMED {
		t.Errorf("%s: the cleanup is %v", tool, attempt.GetCleanup())
	}
	if got, want := attempt.GetChanged().GetPaths(), []string{"by-" + tool + "/copy.txt", "by-" + tool + "/own.txt"}; !slices.Equal(got, want) {
		t.Errorf("%s changed %q, want %q", tool, got, want)
	}
	usage := attempt.GetUsage()
	if usage.GetInputTokens() != pairReplies*model.InputTokens || usage.GetOutputTokens() != pairReplies*model.OutputTokens ||
		math.Abs(usage.GetCostUsd()-pairReplies*model.CostUSD) > 1e-9 {
		t.Errorf("%s used %v, want the sum of %d replies", tool, usage, pairReplies)
	}
	answer := "The folder of " + tool + " is filled."
	if got := user.Heddle("answer", run.GetId(), tool); strings.TrimSpace(got) != answer {
		t.Errorf("%s answered %q, want %q", tool, got, answer)
	}
	log := user.Heddle("logs", run.GetId(), tool)
	rig.Mentions(t, "the log of "+tool, log, "own.txt", "cat notes.txt new.txt", "a sleeper lives in /", answer)
	if strings.Contains(log, "step_finish") {
		t.Errorf("the log of %s shows raw events:\n%s", tool, log)
	}
	rig.Mentions(t, "the raw log of "+tool, user.Heddle("logs", "--raw", run.GetId(), tool), `"type":"step_finish"`)
}

// checkRequests checks what the model heard from one agent, which ran on h.
func checkRequests(t *testing.T, server *model.Server, tool string, h *rig.Host, wantModel string) {
	t.Helper()
	requests := slices.DeleteFunc(server.Requests(), func(r model.Request) bool { return !asks(r, tool) })
	if len(requests) != pairReplies {
		t.Fatalf("%s called the model %d times, and its usage counts %d", tool, len(requests), pairReplies)
	}
	for _, r := range requests {
		if r.Model != wantModel || r.Key != keyOf(h) {
			t.Errorf("%s asked for %s with %s, want %s with %s", tool, r.Model, r.Key, wantModel, keyOf(h))
		}
	}
	last := requests[len(requests)-1]
	rig.Mentions(t, "the prompt of "+tool, last.Prompt, "Spread the notes over two folders.", "- by-"+tool+"\n")
	rig.Mentions(t, "the shell output of "+tool, strings.Join(last.Results, "\n"), "a sleeper lives in "+h.Home)
}
