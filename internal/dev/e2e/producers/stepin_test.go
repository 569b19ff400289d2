package producers

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/gittest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func committedProject(h *rig.Host, files map[string]string) {
	for name, text := range files {
		h.Write(name, text)
	}
	h.Git("init", "--quiet")
	h.Git("add", ".")
	h.Git("commit", "--quiet", "--message", "The first commit")
}

func TestDiffShowsTheEditsOfARunningTask(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t-value-of-the-runner"
	site := rig.New(t)
	h := site.Host("laptop")
	h.Install("mkfifo", "ln")
	h.Env = append(h.Env, "DEPLOY_TOKEN="+secret)
	committedProject(h, map[string]string{"src/a": "old\n", "src/gone": "gone\n", "src/same": "same\n", ".gitignore": "*.log\n"})
	rig.WriteFile(t, site.Path("private"), "the host's own\n")
	pause := func(name string) string {
		return fmt.Sprintf("touch %s; until [ -e %[1]s.seen ]; do sleep 0.05; done", site.Path(name))
	}
	h.Write("heddle.yaml", fmt.Sprintf(`workspace: {setup: echo made > made}
tasks:
  - id: t
    writes: src
    scratch: tmp
    secrets: DEPLOY_TOKEN
    %s
    run: |
      echo new > src/a; rm src/gone; touch src/same; echo noted > NOTES
      mkdir tmp; echo x > tmp/x; echo x > src/x.log; mkfifo src/pipe; ln -s %s src/link
      %s
      echo "$DEPLOY_TOKEN" > src/leak
      %s
      rm NOTES src/leak src/pipe src/link
    verify: echo checked > src/by-verify.log; %s
`, site.Writable(), site.Path("private"), pause("working"), pause("leaking"), pause("checking")))
	id := strings.TrimSpace(h.Heddle("run", "--detach"))
	look := func(name string, status int) *rig.Process {
		site.AwaitFile(name)
		diff := h.Start("diff", id, "t", "--json")
		diff.Expect(status)
		rig.WriteFile(t, site.Path(name+".seen"), "")
		return diff
	}
	paths := func(diff *rig.Process) string {
		var shown struct{ Paths []string }
		rig.Check(t, json.Unmarshal([]byte(diff.Output()), &shown))
		return strings.Join(shown.Paths, " ")
	}

	working := look("working", 0)
	if got := paths(working); got != "NOTES src/a src/gone src/link" {
		t.Errorf("while it works, the diff has %s", got)
	}
	rig.Mentions(t, "the diff", working.Output(), "-old", "+new", "+noted")
	if strings.Contains(working.Output(), "the host's own") {
		t.Error("the diff has followed a symlink")
	}
	leaking := look("leaking", 2)
	rig.Mentions(t, "the refusal", leaking.Log(), "src/leak", "DEPLOY_TOKEN")
	if strings.Contains(leaking.Log()+leaking.Output(), secret) {
		t.Error("the diff has shown a secret")
	}
	if got := paths(look("checking", 0)); got != "src/a src/gone" {
		t.Errorf("during verify, the diff has %s", got)
	}
	h.Heddle("wait", id)
}

func TestAPersonTakesOverAFailedTaskAndGivesItBack(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Steps(model.Write("src/half", "the agent's\n"), model.Say("Half done.")))
	h := rig.New(t).Host("laptop")
	add(h, server, "local", "any")
	committedProject(h, map[string]string{"src/a": "a\n", ".gitignore": "made\n"})
	failed := run(h, 1, `workspace: {setup: echo by setup > made}
tasks:
  - {id: list, run: echo src}
  - {id: fix, for_each: {from: list}, prompt: Work., writes: "{{item}}", max_retries: 0, verify: test -e src/rest}
  - {id: review, needs: fix, gate: true, run: test -e src/half}`).GetId()
	refused := h.Start("retry", failed, "review", "--by-hand")
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "it is a gate")
	calls := len(server.Requests())

	var taken struct{ Run, Lease, Dir, Prompt string }
	rig.Check(t, json.Unmarshal([]byte(h.Heddle("retry", failed, "fix.src", "--by-hand", "--json")), &taken))
	if got := rig.ReadFile(t, filepath.Join(taken.Dir, "src/half")) + rig.ReadFile(t, filepath.Join(taken.Dir, "made")); got != "the agent's\nby setup\n" {
		t.Errorf("the folder has %q", got)
	}
	rig.Mentions(t, "the history", h.Git("-C", taken.Dir, "log"), "The first commit")
	rig.Mentions(t, "the prompt", taken.Prompt, "verify failed")
	h.Start("task", "finish", taken.Lease, "--answer", "Not yet.").Expect(1)
	rig.WriteFile(t, filepath.Join(taken.Dir, "src/rest"), "mine\n")
	h.Heddle("task", "finish", taken.Lease, "--answer", "Added the rest.")
	done := h.Start("wait", "--json", taken.Run).Outcome(0)
	if kind := rig.Task(t, done, "fix.src").GetKind(); kind != heddlev1.TaskKind_TASK_KIND_IN_PLACE || len(server.Requests()) != calls {
		t.Errorf("the task was of the kind %v, and the model got %d more calls", kind, len(server.Requests())-calls)
	}
	rig.Mentions(t, "the change", h.Heddle("diff", taken.Run), "+the agent's", "+mine")

	// A later run would otherwise wait for a person who has long gone.
	again := h.Start("retry", taken.Run, "fix.src", "--json").Outcome(1)
	if kind := rig.Task(t, again, "fix.src").GetKind(); kind != heddlev1.TaskKind_TASK_KIND_PRODUCER {
		t.Errorf("in the next run the task was of the kind %v", kind)
	}
}

func TestATaskOfARunOnARepositoryIsTakenOverAndDelivered(t *testing.T) {
	t.Parallel()
	site, git := rig.New(t), gittest.NewServer(t)
	repository := git.Add(t, "team/shop.git")
	controller := site.Host("controller").StartController("127.0.0.1:0")
	runner, user := site.Host("runner"), site.Host("user")
	rig.WriteFile(t, filepath.Join(runner.Home, ".gitconfig"), "[user]\nname = Robot\nemail = robot@example.com\n")
	controller.Join(runner, controller.Token("runner"), "--repo", git.URL+"/team")
	user.Heddle("login", controller.Token("user"))
	add(user, model.Start(t, model.Steps(model.Write("src/half", "the agent's\n"), model.Say("Half done."))), "local", "any")
	failed := run(user, 1, "tasks: [{id: fix, prompt: Work., writes: src, max_retries: 0, verify: test -e src/rest}]",
		"--repo", repository.URL, "--push", "heddle/fix")

	var taken struct{ Run, Lease, Dir string }
	rig.Check(t, json.Unmarshal([]byte(user.Heddle("retry", failed.GetId(), "fix", "--by-hand", "--json")), &taken))
	rig.WriteFile(t, filepath.Join(taken.Dir, "src/rest"), "mine\n")
	user.Heddle("task", "finish", taken.Lease, "--answer", "Add the rest")
	user.Heddle("wait", taken.Run)
	if got := repository.OnServer("show", "heddle/fix:src/half", "heddle/fix:src/rest"); got != "the agent's\nmine" {
		t.Errorf("the branch has %q", got)
	}
}
