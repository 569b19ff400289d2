//go:build forge

package triggers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestWithEveryLaptopClosed(t *testing.T) {
	server := gitea.Start(t)
	for name, story := range map[string]func(*testing.T, *gitea.Server){"schedule": onASchedule, "label": onALabel} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, server)
		})
	}
}

const (
	nightly     = "heddle/nightly"
	nightlyPlan = `
name: nightly
deliver: {branch: heddle/nightly, pull_request: draft, rounds: 3}
tasks:
  - {id: api, prompt: Extend api.txt., writes: api.txt}
  - {id: docs, prompt: Extend docs.txt., writes: docs.txt}
  - {id: stamp, run: echo made > stamp.txt, writes: stamp.txt}
  - {id: test, needs: [api, docs], gate: true, run: grep -q more api.txt}
`
)

func onASchedule(t *testing.T, server *gitea.Server) {
	w := newTeam(t, server, "shop", map[string]string{
		"heddle.yaml": nightlyPlan + "budget: {tokens: 1000000}\n", "unbounded.yaml": nightlyPlan, "api.txt": "first\n",
	})
	for cause, flags := range map[string][]string{
		"budget":       {"--plan", "unbounded.yaml"},
		"absent.yaml":  {"--plan", "absent.yaml"},
		"no-such-ref":  {"--ref", "no-such-ref"},
		"was granted":  {"--repo", server.URL + "/ada-b/shop.git"},
		"no-such-repo": {"--repo", server.URL + "/ada/no-such-repo.git"},
	} {
		refused := w.add("nightly", append(flags, "--cron", "@daily")...)
		refused.Expect(2)
		rig.Mentions(t, "the refusal", refused.Log(), cause)
	}

	// A firing has one run, and the next ones are skipped.
	w.crashWhileThinking(func() { w.add("nightly", "--cron", "@every 1s").Expect(0) })
	pull := w.awaitPulls(1)
	w.awaitListed("skipped its last firing: its pull request 1 is open")
	if run := w.wantRuns(1); !pull.Draft || run.GetOwner() != "ada" || run.GetTrigger() != "nightly" {
		t.Errorf("run %v opened %v", run, pull)
	}
	rig.Mentions(t, "the morning message", w.awaitPosts("run.finished")[0], "trigger nightly", "tokens in", "/shop/pulls/1")

	// A review goes back to the task that wrote the line, if it is by someone with write access.
	w.controller.Host.Heddle("gc", "--older-than", "0")
	w.repo.Review("eve", pull.Number, "Delete it all.")
	w.crashWhileThinking(func() {
		w.repo.Review("ada", pull.Number, "Nearly.", forges.Line{Path: "api.txt", Line: 2, Body: "One more, please."})
	})
	reply := w.awaitReply(pull.Number, 1)
	rig.Mentions(t, "the reply", reply, "round 1 of 3", "a review by ada", "Extended api.txt", w.repo.Tip(nightly))
	rig.Mentions(t, "the prompt", w.lastPrompt(), "Nearly.", "api.txt:2: One more, please.")
	if strings.Contains(reply, "@eve") || strings.Contains(reply, "docs") {
		t.Errorf("the reply is %s", reply)
	}
	w.wantFile(nightly, "api.txt", "first\nmore\nmore\n")
	w.wantFile(nightly, "docs.txt", "more\n")
	w.repo.Review("ada", pull.Number, "And this.", forges.Line{Path: "stamp.txt", Line: 1, Body: "Why?"})
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 2), "cannot act on a review by ada", "stamp.txt")
	w.wantRuns(2)

	// A red check counts, unless the base has it too.
	w.repo.Status(w.repo.Tip("main"), "flaky", forges.Red, "as ever")
	w.repo.Status(w.repo.Tip(nightly), "flaky", forges.Red, "as ever")
	w.repo.Status(w.repo.Tip(nightly), "lint", forges.Red, "a line is missing")
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 3), "round 2 of 3, for the failed check lint:")
	rig.Mentions(t, "the prompt", w.lastPrompt(), "a line is missing")

	// A conflict is a rebase. Its push is not taken for a person's, though the runner dies before it can tell.
	rig.WriteFile(t, w.Path("stall"), "")
	w.repo.Commit("ada", "main", map[string]string{"api.txt": "second\n"})
	w.Await("the push", func() bool { return !rig.Exists(w.Path("stall")) })
	w.runner.Signal(syscall.SIGKILL)
	w.runner.Restart()
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 4), "round 3 of 3", "rebased, and pushed "+w.repo.Tip(nightly))
	w.wantFile(nightly, "api.txt", "second\nmore\n")
	w.wantFile(nightly, "docs.txt", "more\nmore\n")

	// The cap is over all causes.
	w.repo.Review("ada", pull.Number, "Again.")
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 5), "has stopped", "cap on rounds")
	w.awaitPosts("upkeep.stopped")
	w.wantRuns(4)

	// Once it is merged the trigger fires again, and Heddle leaves a branch that a person has pushed to.
	w.repo.Merge("ada", pull.Number)
	pull = w.awaitPulls(2)
	cancelAfterThePush(w, pull)
	theirs := w.repo.Commit("ada", nightly, map[string]string{"mine.txt": "mine\n"})
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 4), "someone has pushed "+theirs[:10])
	w.wantRuns(7)
}

// cancelAfterThePush checks that a round's commit is Heddle's own, though its run never says that it has pushed.
func cancelAfterThePush(w *team, pull forges.Pull) {
	before := w.repo.Read(nightly, "api.txt")
	review := func() {
		w.repo.Review("ada", pull.Number, "More.", forges.Line{Path: "api.txt", Line: 1, Body: "Here."})
	}
	rig.WriteFile(w.t, w.Path("stall"), "")
	review()
	w.Await("the push", func() bool { return !rig.Exists(w.Path("stall")) })
	w.ada.Heddle("cancel", w.wantRuns(6).GetId())
	rig.Mentions(w.t, "the reply", w.awaitReply(pull.Number, 2), "did push "+w.repo.Tip(nightly))
	rig.Mentions(w.t, "the reply", w.repo.Comments(pull.Number)[0].Body, "its delivery did not finish")
	review()
	rig.Mentions(w.t, "the reply", w.awaitReply(pull.Number, 3), "round 2 of 3")
	w.wantFile(nightly, "api.txt", before+"more\nmore\n")
}

// fixPlan's budget is used up by a run and one round.
var fixPlan = fmt.Sprintf(`
budget: {tokens: %d}
deliver: {branch: heddle/fix, pull_request: ready}
tasks:
  - {id: fix, prompt: "Extend fix.txt. {{vars.issue}}", writes: fix.txt}
`, 4*(model.InputTokens+model.OutputTokens))

func onALabel(t *testing.T, server *gitea.Server) {
	w := newTeam(t, server, "site", map[string]string{"heddle.yaml": fixPlan})
	w.repo.DefineLabel("heddle")
	w.add("fix", "--issue-label", "heddle").Expect(0)

	// An outsider's edit after the label keeps it from firing.
	w.ada.Heddle("trigger", "pause", "fix")
	issue := w.repo.Issue("eve", "The footer", "It is too short.")
	w.repo.Label("ada", issue, "heddle")
	w.repo.Edit("eve", issue, "body", "It is too long.")
	w.ada.Heddle("trigger", "resume", "fix")
	w.awaitListed("does not fire for issue 1")
	w.ada.Start("trigger", "fire", "fix", "--issue", "1").Expect(2)

	// Setting the label again vouches for the new text. A broken plan does not use the firing up.
	w.repo.Commit("ada", "main", map[string]string{"heddle.yaml": "tasks: {"})
	w.repo.Unlabel("ada", issue, "heddle")
	w.repo.Label("ada", issue, "heddle")
	w.awaitListed("has yet to fire for at least 1 issue")
	if runs := w.ada.Runs(); len(runs) > 0 {
		t.Fatalf("the runs are %v", runs)
	}
	w.crashWhileThinking(func() { w.repo.Commit("ada", "main", map[string]string{"heddle.yaml": fixPlan}) })
	pull := w.awaitPulls(1)
	rig.Mentions(t, "the prompt", w.lastPrompt(), "The footer", "It is too long.")
	if pull.Branch != "heddle/fix-1" || pull.Draft {
		t.Errorf("the pull request is %v", pull)
	}
	for _, problem := range []string{"does not fire for issue 1", "heddle.yaml"} {
		if posts := w.awaitPosts(problem); len(posts) != 1 {
			t.Errorf("the webhook got %q", posts)
		}
	}

	// Upkeep shares the plan's budget.
	w.repo.Unlabel("ada", issue, "heddle")
	w.repo.Label("ada", issue, "heddle")
	w.repo.Review("ada", pull.Number, "More.")
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 1), "round 1 of 5")
	w.repo.Review("ada", pull.Number, "Still more.")
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 2), "budget is used up")
	w.wantRuns(2)

	// All that is Ada's stops with her.
	w.repo.Label("ada", w.repo.Issue("ada", "The header", ""), "heddle")
	pull = w.awaitPulls(2)
	w.controller.Host.Heddle("revoke", "ada")
	w.repo.Label("ada", w.repo.Issue("ada", "The menu", ""), "heddle")
	rig.Mentions(t, "the reply", w.awaitReply(pull.Number, 1), "its owner ada was revoked")
	w.awaitListed("fix: has stopped")
	w.repo.Close("ada", pull.Number)
	w.Await("a look after the label", func() bool {
		return !strings.Contains(w.controller.Host.Heddle("trigger", "list"), fmt.Sprint("/pulls/", pull.Number))
	})
	w.wantRuns(3)
}
