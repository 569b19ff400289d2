package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// This file has homes and projects as people have them.

func (l *laptop) link(path, target string) { rig.Check(l.t, os.Symlink(l.fill(target), l.fill(path))) }

func atEachLevel(t *testing.T, test func(*testing.T, *laptop)) {
	t.Run("full", func(t *testing.T) { asEachUser(t, test) })
	t.Run("files", func(t *testing.T) {
		asEachUser(t, func(t *testing.T, l *laptop) {
			l.Refuse(rig.Namespaces)
			test(t, l)
		})
	})
}

func TestDotFoldersAndHeddlesStateMayBeLinks(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		for _, path := range []string{"@home/dotfiles/config/none", "@home/dotfiles/tool/none", "@outside/local/none"} {
			l.put(path, "")
		}
		l.link("@home/.config", "dotfiles/config")
		l.link("@home/dotfiles/config/tool", "../tool")
		l.link("@home/.local", "@outside/local")
		l.Env = append(l.Env, l.fill("HEDDLE_HOME=@home/.local/state/heddle"), l.fill("CARGO_TARGET_DIR=@home/target"))
		l.run(0, `
tasks:
- id: a
  sandbox: {read: "@home"}
  run: |
    mkdir -p ~/.local/share ~/go/bin $CARGO_TARGET_DIR
    touch ~/.config/new ~/.config/tool/new ~/.local/share/new ~/go/bin/new $CARGO_TARGET_DIR/new
    ! ls $HEDDLE_HOME/controller
`)
		same(t, "the host", l.read("@home/.config/new")+l.read("@home/.config/tool/new")+l.read("@outside/local/share"), "(none)(none)(none)")
	})
}

func TestTheLineForDroppedWorkKeepsAllOfIt(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@home/old/file", "")
		l.put("@outside/site/file", "")
		run := l.run(1, `
tasks:
- {id: several, run: "mkdir -p ~/reports/a ~/go/src; touch ~/reports/a/x ~/reports/y ~/go/src/z"}
- {id: emptied, run: "rm -r ~/old; mkdir ~/old"}
- {id: replaced, writes: "@outside/site", run: "rm -r @outside/site"}
`)
		rig.Mentions(t, "several", l.failure(run, "several"), "`sandbox: {write: [~/go/src/z, ~/reports]}`")
		rig.Mentions(t, "emptied", l.failure(run, "emptied"), "`sandbox: {write: [~/old]}`")
		rig.Mentions(t, "replaced", l.failure(run, "replaced"), l.fill("`sandbox: {write: [@outside]}`"))
		l.run(0, `tasks: [{id: a, writes: "@outside/site", sandbox: {write: "@outside"}, run: "rm -r @outside/site"}]`)
	})
}

func TestAFolderOfAnotherGroupIsNamedAsTheCause(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder to another group")
	}
	t.Parallel()
	l := newLaptop(t, nobody)
	l.put("@home/.tool/none", "")
	l.Write("heddle.yaml", "tasks: [{id: a, run: touch ~/.tool/new}]")
	l.handOver()
	rig.Check(t, os.Chown(l.fill("@home/.tool"), nobody, 4243))
	run := l.Start("run", "--json", "heddle.yaml").Outcome(1)
	rig.Mentions(t, "the reason", l.failure(run, "a"), "another owner or group", "`sandbox: {write: [~/.tool]}`")
}

func TestAPlanMayOpenTheUsersOwnProject(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l *laptop) {
		l.run(0, `
tasks:
- {id: file, writes: "@project/file.txt", run: "cp a.txt @project/file.txt"}
- {id: all, needs: file, sandbox: {write: "@project"}, run: "cp a.txt @project/all; echo second > a.txt"}
`)
		same(t, "the project", l.read("@project/file.txt")+l.read("@project/all")+l.Read("a.txt"), "first\nfirst\nfirst\n")
	})
}

func TestWhatIsHiddenCannotBeMovedIntoSight(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@home/.config/gh/hosts.yml", "token-of-the-test\n")
		l.run(0, `tasks: [{id: a, writes: "@home", run: "! mv ~/.config ~/moved; touch ~/.config/new"}]`)
		same(t, "the host", l.read("@home/moved")+l.read("@home/.config/new"), "(none)")
	})
}

func TestSetupLeavesNoCredentialThatItCouldRead(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l *laptop) {
		l.put("@home/.netrc", "token-of-the-test\n")
		l.put("@home/.npmrc", "_authToken=token-of-the-test\n")
		run := l.run(0, `
workspace:
  setup: chmod 400 ~/.netrc; echo fund=false >> ~/.npmrc
  sandbox: {read: [~/.netrc, ~/.npmrc]}
tasks: [{id: a, run: "cat ~/.npmrc; ! cat ~/.netrc"}]
`)
		same(t, "what the task finds", l.stdout(run, "a"), "_authToken=\nfund=false\n")
	})
}

func TestAContainerEngineFindsTheCheckoutByTheTasksPath(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.furnish()
		run := l.run(0, `
tasks:
- {id: a, writes: a.txt, sandbox: {read: "@site/docker.sock"}, run: "echo second > a.txt; cat @project/a.txt; pwd"}
`)
		atProject, dir, _ := strings.Cut(strings.TrimSpace(l.stdout(run, "a")), "\n")
		same(t, "at the project's path", atProject, "second")
		same(t, "what the host has in its folder", l.read(dir+"/a.txt"), "second\n")
	})
}

func TestADirectWorkspaceMayBeASubmodule(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Git("-c", "protocol.file.allow=always", "submodule", "add", "-q", l.Project, "lib")
		l.run(0, `
workspace: {mode: direct, path: lib}
tasks:
- id: a
  writes: .
  run: |
    git -c user.name=A -c user.email=a@example.com commit -qm Second --allow-empty
    ! git config core.fsmonitor planted
`)
		same(t, "the commit", l.Git("-c", "safe.directory=*", "-C", "lib", "log", "--format=%s"), "Second\nFirst\n")
	})
}

func TestSetupUpgradesAnActiveEnvironmentBehindALink(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Write(".gitignore", ".venv\n")
		l.put("@project/.venv/lib/package/old", "")
		l.put("@project/.venv/lib/package-1.info", "")
		l.putProgram("@project/.venv/bin/upgrade", "cd @project/.venv/lib; rm -r package*; mkdir package; touch package/new package-2.info")
		l.link("@outside/link", "@project")
		l.Env = append(l.Env, l.fill("PATH=@outside/link/.venv/bin:@site/laptop/bin"))
		run := l.run(0, `{workspace: {setup: upgrade}, tasks: [{id: a, run: "cd .venv/lib; echo * */*"}]}`)
		same(t, "what the task has", l.stdout(run, "a"), "package package-2.info package/new\n")
		same(t, "the user's", l.read("@project/.venv/lib/package/old"), "")
	})
}
