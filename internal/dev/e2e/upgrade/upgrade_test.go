package upgrade

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var plans = map[string]string{
	"finished": `
workspace: {setup: mkdir -p deps && echo installed > deps/lib, cache: deps}
tasks:
  - {id: write, tool: agent, prompt: Write a note., writes: note.txt, verify: grep installed deps/lib}
  - {id: pack, needs: write, run: "cp note.txt packed.txt; echo packed", artifacts: packed.txt}
  - {id: judge, needs: pack, gate: true, run: grep written note.txt}`,
	// Once the signal mended is there, kept would fail if it ran again.
	"failed": `
tasks:
  - {id: kept, run: "test ! -e $SITE/signals/mended && echo kept > kept.txt", writes: kept.txt}
  - {id: broken, needs: kept, run: "test -e $SITE/signals/mended && cp kept.txt mended.txt", writes: mended.txt}`,
	"asking": `
tasks:
  - {id: draft, run: echo draft > draft.txt, writes: draft.txt}
  - {id: ok, needs: draft, approval: "Ship it?"}
  - {id: ship, needs: ok, run: cp draft.txt shipped.txt, writes: shipped.txt}`,
	// held stays at work on the runner in the var, until the signal go-RUNNER is there.
	"held": `
vars: {runner: ""}
tasks:
  - id: held
    runs_on: {name: "{{vars.runner}}"}
    writes: "{{vars.runner}}.txt"
    run: |
      echo started $$
      test -e $SITE/signals/go-$HEDDLE_RUNNER || echo started $$ >> $SITE/started-$HEDDLE_RUNNER
      until test -e $SITE/signals/go-$HEDDLE_RUNNER; do sleep 0.05; done
      echo held > $HEDDLE_RUNNER.txt
  - {id: next, needs: held, run: "cat {{vars.runner}}.txt"}`,
	"queued": `
tasks: [{id: queued, runs_on: {name: newcomer}, run: cp README queued.txt, writes: queued.txt}]`,
	"in-place": `
profile: {name: team, roles: {worker: {}}}
tasks:
  - {id: mine, role: worker, prompt: Write mine.txt., writes: mine.txt, verify: grep mine mine.txt}
  - {id: next, needs: mine, run: cat mine.txt}`,
}

func writeProject(host *rig.Host) {
	for name, text := range plans {
		host.Write(name+".yaml", text)
	}
	host.Write("README", "A project.\n")
	host.Git("init", "--quiet")
	host.Git("add", ".")
	host.Git("commit", "--quiet", "--message", "Start")
}

func installAgent(t *testing.T, site *rig.Site, hosts ...*rig.Host) {
	rig.WriteFile(t, site.Path("agent"), "#!/bin/sh\ncat > /dev/null\necho written > note.txt\necho I wrote it.\n")
	rig.Check(t, os.Chmod(site.Path("agent"), 0o755))
	for _, host := range hosts {
		host.Install(site.Path("agent"))
	}
}

func submit(host *rig.Host, plan string, flags ...string) string {
	return strings.TrimSpace(host.Heddle(append([]string{"run", plan + ".yaml", "--detach"}, flags...)...))
}

// leftRuns are runs as the released binary leaves them, on a laptop or in a fleet.
type leftRuns struct {
	finished, failed, asking string
	printed                  record
}

func leaveRuns(t *testing.T, site *rig.Site, user *rig.Host) leftRuns {
	left := leftRuns{finished: submit(user, "finished"), failed: submit(user, "failed"), asking: submit(user, "asking")}
	user.Heddle("wait", left.finished)
	user.Start("wait", left.failed).Expect(1)
	site.Await("the approval", func() bool {
		return rig.Task(t, user.Status(left.asking), "ok").GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL
	})
	user.Heddle("skill", "add", "--starters")
	user.Heddle("producer", "add", "local", "--model", "small", "--base-url", "http://127.0.0.1:1/v1")

	left.printed = record{}
	left.printed.note(user, "skill list --json",
		"answer "+left.finished+" write", "logs "+left.finished+" pack", "artifacts "+left.finished+" --json")
	for _, run := range []string{left.finished, left.failed} {
		left.printed.note(user, "status "+run+" --json", "events "+run+" --json")
	}
	left.printed.note(user, "diff "+left.finished, "diff "+left.failed+" kept")
	return left
}

func (left leftRuns) goOn(t *testing.T, site *rig.Site, user *rig.Host) {
	left.printed.check(t, user)
	rig.Mentions(t, "the roster", user.Heddle("producer", "list", "--json"), `"local"`, `"small"`, "127.0.0.1:1")
	user.Heddle("audit", left.finished)
	user.Heddle("report", left.finished)
	user.Heddle("apply", left.finished, "--branch", "old")
	rig.Mentions(t, "the note on the branch", user.Git("show", "old:note.txt"), "written")

	user.Heddle("approve", left.asking, "ok")
	user.Heddle("wait", left.asking)
	user.Heddle("apply", left.asking)
	rig.Mentions(t, "what was shipped", user.Read("shipped.txt"), "draft")

	rig.WriteFile(t, site.Path("signals/mended"), "")
	user.Heddle("retry", left.failed, "--apply")
	rig.Mentions(t, "the retried task's file", user.Read("mended.txt"), "kept")
	if kept := rig.Task(t, user.Status("last"), "kept"); kept.GetKeptFrom() != left.failed {
		t.Errorf("the retry repeated a task that had succeeded: %v", kept)
	}

	// This one finds the checkouts and caches that the released runner kept.
	user.Heddle("run", "finished.yaml", "--apply")
	rig.Mentions(t, "the note", user.Read("note.txt"), "written")
}

func TestAFleetIsUpgradedWhileItWorks(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	admin, user := releasedHost(t, site, "controller"), releasedHost(t, site, "user")
	early, late := releasedHost(t, site, "early"), releasedHost(t, site, "late")
	installAgent(t, site, early, late)
	controller := admin.StartController("127.0.0.1:0")
	token := controller.Token("runner", "--uses", "3")
	earlyRunner := controller.Join(early, token, "--tool", "agent")
	lateRunner := controller.Join(late, token, "--tool", "agent")
	user.Heddle("login", controller.Token("user"))
	writeProject(user)

	left := leaveRuns(t, site, user)
	queued := submit(user, "queued")
	onEarly, onLate := submit(user, "held", "--var", "runner=early"), submit(user, "held", "--var", "runner=late")
	site.AwaitFile("started-early")
	site.AwaitFile("started-late")

	// A new client submits nothing to the released controller.
	eager := site.Host("eager")
	eager.Heddle("login", controller.Token("user"))
	writeProject(eager)
	refused := eager.Start("run", "queued.yaml")
	refused.Expect(3)
	rig.Mentions(t, "the refusal", refused.Log(), "upgrade the controller")
	acts := record{}
	acts.note(admin, "history --json", "token list --json")
	controller.Signal(syscall.SIGTERM)
	controller.Expect(0)

	// One runner finishes while the controller is away, and is upgraded with the result in its outbox.
	rig.WriteFile(t, site.Path("signals/go-early"), "")
	site.Await("a result in the outbox", func() bool { return lastAttemptHasEnded(t, early) })
	earlyRunner.Signal(syscall.SIGKILL)
	admin.Upgrade()
	controller.Restart()
	acts.check(t, admin)
	early.Upgrade()
	earlyRunner.Restart()

	// The other, and the user's client, are still the released ones.
	rig.WriteFile(t, site.Path("signals/go-late"), "")
	for runner, run := range map[string]string{"early": onEarly, "late": onLate} {
		user.Heddle("wait", run)
		rig.OnlyAttempt(t, user.Status(run), "held")
		starts, log := rig.ReadFile(t, site.Path("started-"+runner)), user.Heddle("logs", "--raw", run, "held")
		if starts != log || strings.Count(starts, "\n") != 1 {
			t.Errorf("the task on %s was started more than once: %q, and its log is %q", runner, starts, log)
		}
	}
	left.printed.check(t, user)

	// The released runner has delivered what it held, and takes nothing new.
	again := submit(user, "held", "--var", "runner=late")
	rig.Mentions(t, "why the task waits", rig.Task(t, user.Status(again), "held").GetReason(),
		"late: it lacks the features checked-results and sandbox; upgrade Heddle there")

	user.Upgrade()
	lateRunner.Signal(syscall.SIGTERM)
	lateRunner.Expect(0)
	late.Upgrade()
	lateRunner.Restart()
	user.Heddle("wait", again)
	left.goOn(t, site, user)

	// The token that the released controller made has one use left.
	controller.Join(site.Host("newcomer"), token)
	user.Heddle("wait", queued)
	rig.Mentions(t, "the queued run's change", user.Heddle("diff", queued), "+A project.")
}

// lastAttemptHasEnded reads the journal of a released runner.
func lastAttemptHasEnded(t *testing.T, runner *rig.Host) bool {
	journal := rig.ReadFile(t, filepath.Join(runner.State, "runner", "journal"))
	return strings.LastIndex(journal, `{"result":`) > strings.LastIndex(journal, `{"start":`)
}

func TestALaptopIsUpgradedAfterARestart(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := releasedHost(t, site, "laptop")
	laptop.Env = append(laptop.Env, "SITE="+site.Dir)
	installAgent(t, site, laptop)
	writeProject(laptop)

	left := leaveRuns(t, site, laptop)
	inPlace := submit(laptop, "in-place")
	var taken struct{ Lease, Dir string }
	rig.Check(t, json.Unmarshal([]byte(laptop.Heddle("task", "take", inPlace, "--wait", "--json")), &taken))
	rig.WriteFile(t, filepath.Join(taken.Dir, "mine.txt"), "mine\n")

	site.Await("the released processes to be gone", func() bool {
		processes := site.Processes()
		for pid := range processes {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended by itself.
		}
		return len(processes) == 0
	})
	laptop.Upgrade()

	laptop.Heddle("task", "finish", taken.Lease, "--answer", "Done.")
	laptop.Heddle("wait", inPlace)
	rig.Mentions(t, "the in-place task's change", laptop.Heddle("diff", inPlace), "+mine")
	left.goOn(t, site, laptop)
}
