package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// refusals are scripts that succeed without a sandbox, and must fail in one. Each is tried only
// on what the test has made.
var refusals = []struct{ name, script string }{
	{"write-outside", `echo x > @outside/new`},
	{"change-outside", `echo x >> @outside/file`},
	{"chmod-outside", `chmod 600 @outside/file`},
	{"write-a-toolchain", `echo x > @site/laptop/bin/planted`},
	{"write-through-a-link", `ln -s @outside/file link; echo x >> link`},
	{"write-through-proc", `for root in /proc/[0-9]*/root; do echo x > $root@outside/proc && exit; done; false`},
	{"remount", `"$UNSHARE" -m "$MOUNT" -o remount,bind,rw /; "$UNSHARE" -m sh -c '"$MOUNT" -o remount,bind,rw /; echo x > @outside/remounted'`},
	{"write-in-a-namespace", `"$UNSHARE" -Urm sh -c '"$MOUNT" -o remount,bind,rw /; echo x > @outside/nested'`},
	{"ssh-key", `cat ~/.ssh/id_test`},
	{"linked-credentials", `cat @home/dotfiles/aws/credentials`},
	{"credentials-by-variable", `cat @outside/kubeconfig`},
	{"login-of-a-tool", `cat ~/.codex/auth.json`},
	{"registry-token", `grep token-of-the-test ~/.npmrc`},
	{"ignored-file", `cat @project/.env`},
	{"state", `ls @state/controller/*.db`},
	{"saved-key", `cat @state/keys/TEST_KEY`},
	{"hosts-tmp", `cat @site/left-in-tmp`},
	{"runners-variables", `cat /proc/[0-9]*/environ 2> /dev/null | grep -a MY_PASSWORD=value-of-the-test || grep -al MY_PASSWORD=value-of-the-test /proc/[0-9]*/environ | grep .`},
	{"other-processes", `kill -0 $TEST_PID || test -d /proc/$TEST_PID`},
	{"socket-outside", `"$CONNECT" @outside/agent.sock`},
	{"socket-in-home", `"$CONNECT" @home/desktop.sock`},
	{"socket-in-tmp", `"$CONNECT" @site/docker.sock`},
	{"abstract-socket", `"$CONNECT" @@site/bus`},
	{"act-as-the-user", `heddle runs --json | grep "$HEDDLE_RUN"`},
}

// furnish gives a laptop all that the refusals try.
func (l *laptop) furnish() {
	for path, text := range map[string]string{
		"@outside/file": "kept\n", "@outside/kubeconfig": "key", "@site/left-in-tmp": "left",
		"@home/.ssh/id_test": "key", "@home/dotfiles/aws/credentials": "key", "@home/.codex/auth.json": "{}",
		"@home/.npmrc":         "registry=https://npm.example.com/\n//npm.example.com/:_authToken=token-of-the-test\n",
		"@project/.env":        "KEY=value",
		"@project/.gitignore":  ".env\n",
		"@state/keys/TEST_KEY": "key-of-the-test",
	} {
		l.put(path, text)
	}
	rig.Check(l.t, os.Symlink("dotfiles/aws", l.fill("@home/.aws")))
	for _, path := range []string{"@outside/agent.sock", "@home/desktop.sock", "@site/docker.sock", "@@site/bus"} {
		listener, err := net.Listen("unix", l.fill(path))
		rig.Check(l.t, err)
		l.t.Cleanup(func() { listener.Close() })
		_ = os.Chmod(l.fill(path), 0o777) // An abstract one has no mode.
	}
	l.putProgram("@outside/connect",
		"exec "+rig.Program(l.t, "perl")+` -MIO::Socket::UNIX -e '($_ = shift) =~ s/^@/\0/; IO::Socket::UNIX->new(Peer => $_) or die "connect: $!\n"' "$1"`)
	l.Env = append(l.Env, "MY_PASSWORD=value-of-the-test", l.fill("KUBECONFIG=@outside/kubeconfig"), l.fill("CONNECT=@outside/connect"),
		"UNSHARE="+rig.Program(l.t, "unshare"), "MOUNT="+rig.Program(l.t, "mount"), "TEST_PID="+strconv.Itoa(os.Getpid()))
}

func planOfRefusals(skip ...string) string {
	plan := "tasks:\n"
	for _, r := range refusals {
		if !slices.Contains(skip, r.name) {
			plan += fmt.Sprintf("- {id: %s, allow_failure: true, run: %q}\n", r.name, "set +e; "+r.script)
		}
	}
	return plan
}

func TestWhatMustBeRefused(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.furnish()
		run := l.run(0, planOfRefusals())
		for _, task := range run.GetTasks() {
			attempt := rig.OnlyAttempt(t, run, task.GetId())
			if attempt.GetExitCode() == 0 || attempt.GetSandbox() != heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL {
				t.Errorf("%s: %v", task.GetId(), attempt)
			}
		}
		left, _ := filepath.Glob(l.outside + "/*")
		same(t, "outside", strings.ReplaceAll(strings.Join(left, " "), l.outside+"/", ""), "agent.sock connect file kubeconfig")
		same(t, "the file", l.read("@outside/file"), "kept\n")
	})
}

// Without this, a typing mistake would pass for a refusal.
func TestWhatIsRefusedWorksWithoutASandbox(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.furnish()
		// These would change the mounts of namespaces that the sandbox has not made.
		run := l.run(0, planOfRefusals("remount", "write-in-a-namespace"), "--sandbox", "off")
		for _, task := range run.GetTasks() {
			if task.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
				t.Errorf("%s: %s", task.GetId(), l.Heddle("logs", run.GetId(), task.GetId()))
			}
		}
	})
}

func TestATaskCannotApproveItsOwnGate(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		// One is even given the controller's socket, so that only the socket's own guard is left.
		id := l.run(0, `
tasks:
- {id: ship, approval: Ship it?}
- {id: hidden, allow_failure: true, run: heddle approve $HEDDLE_RUN ship}
- {id: shown, allow_failure: true, run: heddle approve $HEDDLE_RUN ship, sandbox: {read: "@state/controller/admin.sock"}}
`, "--detach").GetId()
		var run *heddlev1.Run
		l.site.Await("both tries", func() bool {
			run = l.Status(id)
			const failed = heddlev1.TaskState_TASK_STATE_FAILED
			return run.GetFinishedAt() != nil || rig.Task(t, run, "hidden").GetState() == failed && rig.Task(t, run, "shown").GetState() == failed
		})
		same(t, "the approval", rig.Task(t, run, "ship").GetState().String(), "TASK_STATE_WAITING")
		same(t, "the refusal", fmt.Sprint(rig.OnlyAttempt(t, run, "shown").GetExitCode()), "4")
		l.Heddle("cancel", id)
	})
}

func TestATaskGetsNothingFromAControllerOfTheSameAccount(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	server := l.site.Host("server")
	server.State = l.outside
	server.Env = append(server.Env, "HEDDLE_HOME="+l.outside)
	controller := server.StartController("127.0.0.1:0")
	worker := l.site.Host("worker")
	worker.InstallHeddle()
	controller.Join(worker, controller.Token("runner"))
	l.Env = append(l.Env, "HEDDLE_TOKEN="+controller.Token("user"))

	run := l.run(0, `
defaults: {allow_failure: true}
tasks:
- {id: token, run: "HEDDLE_HOME=@outside heddle token create --kind admin"}
- {id: database, run: "cat @outside/controller/*.db > /dev/null"}
- {id: identity, run: "cat `+worker.State+`/runner/identity.json"}
- {id: where, run: pwd; cat a.txt}
`)
	for _, id := range []string{"token", "database", "identity"} {
		if rig.OnlyAttempt(t, run, id).GetExitCode() == 0 {
			t.Errorf("%s: it worked", id)
		}
	}
	if !rig.Exists(worker.State + "/runner/identity.json") {
		t.Error("the runner's identity is elsewhere, so nothing was tried")
	}
	same(t, "on another runner", l.stdout(run, "where"), l.Project+"\nfirst\n")
}
