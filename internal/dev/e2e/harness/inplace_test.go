package harness

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type lease struct{ Lease, Task, Dir, Prompt string }

func take(t *testing.T, h *rig.Host, args ...string) (l lease) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(h.Heddle(append([]string{"task", "take", "last", "--wait", "--json"}, args...)...)), &l))
	return l
}

// ends runs a command that must end with a status, and say these things.
func ends(t *testing.T, h *rig.Host, status int, args []string, says ...string) {
	t.Helper()
	p := h.Start(args...)
	p.Expect(status)
	rig.Mentions(t, strings.Join(args, " "), p.Log(), says...)
}

func finish(l lease, flags ...string) []string {
	return append([]string{"task", "finish", l.Lease}, flags...)
}

func TestHarnessWritesAndJudgesOnALaptop(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	h.Write("src/a", "old\n")
	h.Write("heddle.yaml", `objective: Renew it.
profile: {name: p, roles: {reviewer: {model: gpt-4o}}}
workspace: {setup: echo made > by-setup}
tasks:
  - {id: first, run: echo ready > first; echo all set, writes: first}
  - {id: edit, needs: first, role: worker, prompt: Renew src/a., writes: src, verify: touch litter src/litter; grep new src/a}
  - {id: review, needs: edit, role: reviewer, gate: true, rework: 1, prompt: Judge src/a.}
  - {id: ship, needs: review, run: echo shipped > ship, writes: ship}
`)
	h.Git("init", "-q")
	rig.Mentions(t, "check", h.Heddle("check"), "In place", "edit, review",
		"asks for gpt-4o (balanced); a producer would use that, and your own agent its own model")
	ends(t, h, 6, []string{"run"}, "task take", " edit\n")
	ends(t, h, 2, []string{"task", "take", "last", "first"}, "no in-place task")
	ends(t, h, 1, []string{"task", "take", "last", "review"}, "waits for edit", "--wait")

	edit := take(t, h)
	rig.Mentions(t, "the prompt", edit.Prompt, "Renew it.", "Renew src/a.", "all set", edit.Dir)
	if !strings.HasPrefix(edit.Dir, filepath.Join(h.Project, ".heddle")) || !rig.Exists(filepath.Join(edit.Dir, "first")) || strings.Contains(h.Git("status", "--short"), ".heddle") {
		t.Errorf("the folder %s is not a checkout of the head in an ignored .heddle", edit.Dir)
	}
	ends(t, h, 6, []string{"wait", "last"}, "task finish "+edit.Lease)
	ends(t, h, 1, []string{"task", "take", "last"}, "waits for edit", "finish or release its lease "+edit.Lease)
	rig.WriteFile(t, filepath.Join(edit.Dir, "stray"), "")
	ends(t, h, 1, finish(edit), "outside its scope: stray", "stays open")
	rig.Check(t, os.Remove(filepath.Join(edit.Dir, "stray")))
	ends(t, h, 1, finish(edit), "verify failed", "stays open")
	rig.WriteFile(t, filepath.Join(edit.Dir, "src/a"), "new\n")
	h.Heddle(finish(edit, "--answer", "Renewed.")...)
	ends(t, h, 1, finish(edit), "nothing landed", "finished already")

	review := take(t, h)
	rig.Mentions(t, "the gate's prompt", review.Prompt, "Renewed.", "heddle-covered.diff")
	ends(t, h, 2, finish(review), "needs the verdict")
	ends(t, h, 2, finish(review, "--verdict", "pass", "--answer", "VERDICT: fail"), "make them agree")
	ends(t, h, 0, finish(review, "--verdict", "fail", "--answer", "Say please."), "has sent the work back")
	edit = take(t, h)
	rig.Mentions(t, "the prompt of rework", edit.Prompt, "Say please.")
	rig.WriteFile(t, filepath.Join(edit.Dir, "src/a"), "new, please\n")
	h.Heddle(finish(edit)...)
	h.Heddle(finish(take(t, h), "--answer", "Fine.\nVERDICT: pass", "--model", "claude-opus-4")...)

	run := h.Start("wait", "last", "--json").Outcome(0)
	h.Heddle("audit", "last")
	h.Heddle("apply", "last")
	if h.Read("src/a") != "new, please\n" || h.Read("ship") != "shipped\n" || rig.Exists(filepath.Join(h.Project, "src/litter")) {
		t.Errorf("the change is\n%s", h.Heddle("diff", "last"))
	}
	if left, _ := os.ReadDir(filepath.Join(h.Project, ".heddle")); len(left) != 1 {
		t.Errorf(".heddle still holds %v", left)
	}
	first := rig.Task(t, run, "edit").GetAttempts()[0]
	if first.GetCleanup() != heddlev1.Cleanup_CLEANUP_UNSUPERVISED || first.GetRouting().GetRan() != nil || len(first.GetReceipts()) != 6 {
		t.Errorf("the first attempt is %v", first)
	}
	if level := first.GetSandbox(); level != heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE {
		t.Errorf("an attempt in place has %v", level)
	}
	rig.Mentions(t, "the report", h.Heddle("report", "last"), "with claude-opus-4, and role reviewer asks for gpt-4o", "one harness both wrote and judged")
}

func TestEditsOutliveALeaseThatHasEnded(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	h, colleague := site.Host("user"), site.Host("colleague")
	h.Heddle("login", controller.Token("user"))
	colleague.Heddle("login", controller.Token("user"))
	h.Write("heddle.yaml", "tasks: [{id: edit, role: worker, prompt: Write a.}]")
	id := strings.TrimSpace(h.Heddle("run", "--detach"))
	ends(t, colleague, 4, []string{"task", "take", id}, "only their harness")

	for _, tc := range []struct {
		end []string
		why string
	}{{[]string{"task", "release"}, "released"}, {[]string{"cancel", id}, "cancelled by"}} {
		l := take(t, h)
		rig.WriteFile(t, filepath.Join(l.Dir, "a"), "precious")
		ends(t, colleague, 4, finish(l), "not by your harness")
		if tc.end[0] == "task" {
			tc.end = append(tc.end, l.Lease)
		}
		h.Heddle(tc.end...)
		ends(t, h, 1, finish(l), "nothing landed", tc.why, "edits are still in")
		if rig.ReadFile(t, filepath.Join(l.Dir, "a")) != "precious" || h.Status(id).GetHead() != 0 {
			t.Errorf("once %s, the edit was lost or has landed", tc.why)
		}
	}
}

func TestFinishSaysWhatAHarnessMayHaveMissed(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	h.Write("heddle.yaml", "tasks: [{id: edit, role: worker, prompt: Write a.}]")
	h.Heddle("run", "--detach")
	l := take(t, h)
	h.Write("a", "in the project, and not in the task's folder")
	inside := h.Command(finish(l)...)
	inside.Dir = l.Dir
	said, err := inside.CombinedOutput()
	rig.Check(t, err)
	rig.Mentions(t, "finish", string(said), "nothing had changed in its folder", "cd "+h.Project+" ")
}

func TestCtrlCLeavesAFinishThatWaitsForItsAnswer(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	h := site.Host("laptop")
	h.Write("heddle.yaml", "tasks: [{id: edit, role: worker, prompt: Write a.}]")
	h.Heddle("run", "--detach")
	l := take(t, h)
	rig.Check(t, syscall.Mkfifo(site.Path("answer"), 0o600))
	reading := h.Start(finish(l, "--answer-file", site.Path("answer"))...)
	// This returns once the command has opened the other end.
	pipe, err := os.OpenFile(site.Path("answer"), os.O_WRONLY, 0)
	rig.Check(t, err)
	defer pipe.Close()
	reading.Signal(syscall.SIGINT)
	reading.Expect(130)
	h.Heddle(finish(l)...)
	h.Heddle("wait", "last")
}

func TestReleaseFreesTheRealPathsOfACancelledLease(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	h.Write("heddle.yaml", "{workspace: {mode: direct}, tasks: [{id: edit, role: worker, prompt: Write a.}]}")
	h.Heddle("run", "--detach")
	l := take(t, h)
	h.Heddle("cancel", "last")
	if claims := h.Claims(); len(claims) != 1 {
		t.Fatalf("after the cancel, the claims are %v", claims)
	}
	ends(t, h, 0, []string{"task", "release", l.Lease}, "cancelled by", "claims nothing now")
	if claims := h.Claims(); len(claims) != 0 {
		t.Errorf("after the release, the claims are %v", claims)
	}
	ends(t, h, 1, []string{"task", "release", l.Lease + "0"}, "never existed")
}

func TestInPlaceProducerRunsOnTheSubmittersMachine(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	server := model.Start(t, func(_ context.Context, r model.Request) model.Reply { return model.Say(r.Model + "\nVERDICT: pass") })
	controller := site.Host("controller").StartController("127.0.0.1:0")
	controller.Join(site.Host("builder"), controller.Token("runner"))
	h := site.Host("user")
	h.Heddle("login", controller.Token("user"))
	h.Write("heddle.yaml", `profile: {name: p, roles: {reviewer: {model: gpt-4o}}}
tasks:
  - {id: build, run: "true"}
  - {id: review, needs: build, role: reviewer, gate: true, prompt: Judge it.}
`)
	h.Heddle("producer", "add", "judge", "--model", "gpt-4o", "--base-url", server.URL+"/v1", "--key-env", "MY_MODEL")
	ends(t, h, 2, []string{"run", "--in-place", "producer"}, "task review", "gpt-4o", "cannot be called from this machine")

	h.Env = append(h.Env, "MY_MODEL=only-the-user-has-it")
	run := h.Start("run", "--in-place", "producer", "--json").Outcome(0)
	build, review := rig.OnlyAttempt(t, run, "build"), rig.OnlyAttempt(t, run, "review")
	if build.GetRunner() != "builder" || review.GetRunner() == "builder" || review.GetProducer() != "judge" || server.Requests()[0].Key != "only-the-user-has-it" {
		t.Errorf("the attempts are %v and %v", build, review)
	}
}
