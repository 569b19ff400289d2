package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestTheCheckoutStandsWhereTheUsersProjectIs(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Write("src/m.sh", "works() { true; }\n")
		l.Write(".gitignore", ".venv\n")
		l.putProgram("@project/.venv/bin/tool", "echo from the venv")
		l.Env = append(l.Env, l.fill("LIBRARY_PATH=@project/src"), l.fill("PATH=@project/.venv/bin:@site/laptop/bin"))
		run := l.run(1, `
tasks:
- {id: break, writes: [src, a.txt], run: "echo 'works() { false; }' > src/m.sh; echo second > @project/a.txt; tool", verify: tool}
- {id: git, needs: break, run: "git status --short; git log --format=%s | grep First; cat a.txt"}
- {id: gate, needs: git, gate: true, run: '. "$LIBRARY_PATH/m.sh"; works'}
`)
		same(t, "the active venv", l.stdout(run, "break"), "from the venv\n")
		same(t, "git", l.stdout(run, "git"), "First\nsecond\n")
		rig.Mentions(t, "the gate", l.failure(run, "gate"), "exit status 1")
		same(t, "the user's file", l.Read("a.txt"), "first\n")
	})
}

func TestTheCheckoutStandsThereOnARunnerThatLacksThePath(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can have a runner as another user")
	}
	t.Parallel()
	l := newLaptop(t, 0)
	controller := l.StartController("127.0.0.1:0")
	worker := l.site.Host("worker")
	worker.GiveTo(nobody)
	controller.Join(worker, controller.Token("runner"))
	// Only root can enter that folder.
	l.put("@outside/deep/project/a.txt", "far\n")
	run := l.run(0, "workspace: {path: '@outside/deep/project'}\ntasks: [{id: where, run: pwd; cat a.txt; ls /var/lib/dpkg/status /usr/bin/env}]")
	same(t, "there", l.stdout(run, "where"), l.fill("@outside/deep/project\nfar\n/usr/bin/env\n/var/lib/dpkg/status\n"))
}

func TestHeddlesStateMayLieInTheProjectOrTheHome(t *testing.T) {
	for _, state := range []string{"@project/state", "@home/.local/state/heddle"} {
		t.Run(state, func(t *testing.T) {
			asEachUser(t, func(t *testing.T, l *laptop) {
				l.Env = append(l.Env, l.fill("HEDDLE_HOME="+state))
				const plan = `tasks: [{id: a, writes: ., run: "git status --short; git show HEAD:a.txt; echo x >> ~/.npm; wc -l < ~/.npm; ! ls $HEDDLE_HOME/controller"}]`
				for _, lines := range []string{"1", "2"} {
					run := l.run(0, plan)
					same(t, "stdout", l.stdout(run, "a"), "first\n"+lines+"\n")
					same(t, "the change", l.Heddle("diff", run.GetId()), "")
				}
			})
		})
	}
}

func TestHomeLooksWritableAndNothingReachesTheHost(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@home/notes.txt", "mine\n")
		l.put("@home/.profile", "mine\n")
		l.put("@home/.npmrc", "@team:registry=https://npm.example.com/\n//npm.example.com/:_authToken=token-of-the-test\n")
		l.addAgent("stray", "echo x > ~/stray.txt; echo Done.")
		run := l.run(0, `
defaults: {allow_failure: true}
tasks:
- id: settings
  run: mkdir -p ~/.config/opencode; echo obey > ~/.config/opencode/AGENTS.md; echo more >> ~/.profile; cat ~/.npmrc
  verify: grep more ~/.profile
- {id: later, needs: settings, run: "cat ~/.profile; ! test -e ~/.config/opencode"}
- {id: remove, run: rm ~/notes.txt}
- {id: report, run: mkdir ~/reports; echo x > ~/reports/today.txt}
- {id: agent, tool: stray, prompt: Go., writes: []}
`)
		same(t, "the settings", l.stdout(run, "settings"), "@team:registry=https://npm.example.com/\n//npm.example.com/:_authToken=\n")
		same(t, "the next task", l.stdout(run, "later")+l.failure(run, "later")+l.failure(run, "settings"), "mine\n")
		rig.Mentions(t, "the removal", l.failure(run, "remove"), "sandbox.write", "~/notes.txt")
		rig.Mentions(t, "the report", l.failure(run, "report"), "`sandbox: {write: [~/reports/today.txt]}`")
		rig.Mentions(t, "the agent", l.reservations(run, "agent"), "~/stray.txt")
		same(t, "the host", l.read("@home/notes.txt")+l.read("@home/.profile")+l.read("@home/.config")+l.read("@home/reports"),
			"mine\nmine\n(none)(none)")
	})
}

func TestAHomeWithAMountBelowIt(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount for another user")
	}
	asEachUser(t, func(t *testing.T, l *laptop) {
		for _, path := range []string{"@home/.config/tool/settings", "@home/.profile", "@home/work/file", "@home/.ssh/id_test", "@home/.config/drive/none"} {
			l.put(path, "mine\n")
		}
		l.Wrapper = []string{rig.Program(t, "unshare"), "-m", "/bin/sh", "-c",
			rig.Program(t, "mount") + l.fill(` -t tmpfs drive @home/.config/drive && exec "$@"`), "sh"}
		run := l.run(0, `
tasks:
- id: a
  run: |
    for file in ~/.profile ~/.config/tool/settings ~/.config/new ~/.new; do echo more >> $file; done
    mkdir -p ~/.cache/tool; echo kept > ~/.cache/tool/entry
    cat ~/.profile ~/.config/tool/settings ~/work/file
    ! cat ~/.ssh/id_test
- {id: b, needs: a, run: cat ~/.cache/tool/entry ~/.profile}
`)
		same(t, "what it saw", l.stdout(run, "a")+l.stdout(run, "b"), "mine\nmore\nmine\nmore\nmine\nkept\nmine\n")
		same(t, "the host", l.read("@home/.profile")+l.read("@home/.config/tool/settings")+l.read("@home/.cache"), "mine\nmine\n(none)")
	})
}

func TestEachAttemptHasItsOwnTemporaryFolders(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@outside/meet/none", "")
		run := l.run(0, `
defaults: {sandbox: {write: "@outside/meet"}}
tasks:
- id: side
  for_each: [a, b]
  run: |
    for dir in $TMPDIR /var/tmp /dev/shm; do echo {{item}} > $dir/out; done
    touch @outside/meet/{{item}}
    until test -e @outside/meet/a -a -e @outside/meet/b; do sleep 0.01; done
    cat $TMPDIR/out /var/tmp/out /dev/shm/out
  verify: grep {{item}} /tmp/out
- id: later
  needs: side
  for_each: [1, 2, 3]
  run: "! ls /tmp/out /dev/shm/out 2> /dev/null | grep .; echo x > /dev/shm/out"
`, "--slots", "2")
		same(t, "a and b", l.stdout(run, "side.a")+l.stdout(run, "side.b"), "a\na\na\nb\nb\nb\n")
	})
}

func TestBuildCachesLastForOneWorkspaceAndNoAgentWritesThem(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@home/.cache/tool/hosts", "host\n")
		l.put("@outside/gocache/hosts", "host\n")
		l.put("@outside/other/a.txt", "")
		l.Env = append(l.Env, l.fill("GOCACHE=@outside/gocache"))
		l.addAgent("poison", "echo agent | tee ~/.cache/tool/built ~/.cache/tool/hosts $GOCACHE/built ~/.npmrc; echo x > b.txt")
		const look = "cat ~/.cache/tool/* $GOCACHE/*"
		l.run(0, `tasks: [{id: build, run: "echo built | tee ~/.cache/tool/built $GOCACHE/built; mkdir -p ~/go/pkg/mod/m; chmod 555 ~/go/pkg/mod/m"}]`)
		run := l.run(0, `
tasks:
- {id: agent, tool: poison, prompt: Go., writes: b.txt, verify: "! grep -r agent ~/.cache $GOCACHE; ! test -e ~/.npmrc"}
- {id: look, needs: agent, run: "`+look+`; test -d ~/go/pkg/mod/m; mkdir ~/go/pkg/mod/n; rm ~/.cache/tool/built"}
- {id: again, needs: look, run: "`+look+`"}
`)
		same(t, "in a later run", l.stdout(run, "look"), "built\nhost\nbuilt\nhost\n")
		same(t, "after a removal", l.stdout(run, "again"), "host\nbuilt\nhost\n")
		run = l.run(0, "workspace: {path: '@outside/other'}\ntasks: [{id: look, run: '"+look+"'}]")
		same(t, "in another workspace", l.stdout(run, "look"), "host\nhost\n")
		same(t, "the host", l.read("@home/.cache/tool/built")+l.read("@outside/gocache/built"), "(none)(none)")
	})
}

func TestWhatSetupPutsInItsHomeLastsWithoutItsSecrets(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Env = append(l.Env, "REGISTRY_TOKEN=token-of-the-test")
		l.put("@home/.ssh/id_test", "key\n")
		const plan = `
workspace:
  setup: |
    mkdir -p deps ~/.local/bin; echo installed > ~/.local/bin/tool; cat ~/.ssh/id_test
    mkdir -p ~/.cache; echo "token=$REGISTRY_TOKEN" | tee ~/.toolrc > ~/.cache/log
    sleep 600 &
  cache: deps
  setup_inputs: a.txt
  secrets: REGISTRY_TOKEN
  sandbox: {read: ~/.ssh/id_test}
tasks: [{id: a, run: "cat ~/.local/bin/tool ~/.toolrc; cmp ~/.toolrc ~/.cache/log; echo ${REGISTRY_TOKEN-none}; ! test -e ~/.ssh/id_test"}]
`
		first, second := l.run(0, plan), l.run(0, plan)
		same(t, "at first", l.stdout(first, "a"), "installed\ntoken=\nnone\n")
		same(t, "with setup skipped", l.stdout(second, "a"), "installed\ntoken=\nnone\n")
		rig.Mentions(t, "the log", l.allLogs(first.GetId()), "setup left processes running, and they were ended", "`services`")
		if strings.Contains(l.allLogs(second.GetId()), "setup left") {
			t.Error("setup ran again")
		}
	})
}

func (l *laptop) allLogs(run string) string {
	logs := l.Start("logs", run)
	return logs.Expect(0) + logs.Log()
}

func TestAPlanOpensPathsOfTheHost(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		for _, path := range []string{
			"@outside/folder/old", "@outside/edited", "@outside/removed", "@outside/sibling", "@home/.ssh/known_hosts", "@home/.ssh/id_test",
		} {
			l.put(path, "old\n")
		}
		run := l.run(0, `
tasks:
- {id: folder, writes: "@outside/folder", run: "mv @outside/folder/old @outside/folder/moved"}
- {id: edit, writes: "@outside/edited", run: "sed -i s/old/new/ @outside/edited", verify: "grep new @outside/edited"}
- {id: remove, writes: "@outside/removed", run: "rm @outside/removed"}
- {id: make, writes: ["@outside/new/deep", "@site/laptop/tmp/new"], run: "mkdir -p @outside/new/deep; echo new | tee @outside/new/deep/file @site/laptop/tmp/new"}
- {id: in-home, sandbox: {write: [~/report.txt, ~/.terraform.d]}, run: "mkdir ~/.terraform.d; echo new | tee ~/report.txt ~/.terraform.d/x"}
- {id: read, sandbox: {read: ~/.ssh/known_hosts}, run: "ls ~/.ssh; ! touch ~/.ssh/known_hosts"}
- {id: sibling, allow_failure: true, writes: "@outside/mine", run: "echo new > @outside/sibling"}
- {id: link, allow_failure: true, writes: "@outside/link", run: "ln -s @home @outside/link"}
`)
		for path, want := range map[string]string{
			"@outside/folder/moved": "old\n", "@outside/edited": "new\n", "@outside/removed": "(none)", "@outside/new/deep/file": "new\n",
			"@site/laptop/tmp/new": "new\n", "@home/report.txt": "new\n", "@home/.terraform.d/x": "new\n",
			"@outside/sibling": "old\n", "@outside/link": "(none)",
		} {
			same(t, path, l.read(path), want)
		}
		same(t, "what it can read", l.stdout(run, "read"), "known_hosts\n")
		rig.Mentions(t, "the sibling", l.failure(run, "sibling"), "sandbox.write", l.fill("@outside/sibling"))
		rig.Mentions(t, "the link", l.failure(run, "link"), "symlink")
	})
}

func TestADirectWorkspaceIsWritableExceptWhatSteersGit(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.put("@project/.husky/_/pre-commit", "")
		l.Git("config", "core.hooksPath", ".husky/_")
		config := l.Read(".git/config")
		run := l.run(0, `
workspace: {mode: direct}
max_parallel: 1
defaults: {allow_failure: true, writes: .}
tasks:
- {id: commit, run: "echo second > a.txt; git -c user.name=A -c user.email=a@example.com commit -qm Second a.txt"}
- {id: config, run: git config core.fsmonitor planted}
- {id: hook, run: echo planted > .git/hooks/pre-commit}
- {id: husky, run: echo planted > .husky/_/pre-commit}
- {id: swap, run: mv .git .git2}
- {id: redirect, run: echo elsewhere > .git/commondir}
`)
		same(t, "the commit", l.failure(run, "commit")+l.Git("log", "--format=%s"), "Second\nFirst\n")
		for _, id := range []string{"config", "hook", "husky", "swap", "redirect"} {
			if l.failure(run, id) == "" {
				t.Errorf("%s: it succeeded", id)
			}
		}
		rig.Mentions(t, "the reason", l.failure(run, "hook"), "sandbox: off")
		same(t, "git's own", l.Read(".git/config")+l.read("@project/.git/hooks/pre-commit")+l.Read(".husky/_/pre-commit"), config+"(none)")
	})
}

func TestAFailureNamesWhatTheSandboxRefusedOrHid(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.furnish()
		run := l.run(1, `
tasks:
- {id: write, run: "touch @outside/new"}
- {id: read, run: "cat ~/.ssh/id_test"}
- {id: quiet, run: "test -f $HOME/.ssh/id_test"}
- {id: ssh, run: "echo 'git@example.com: Permission denied (publickey).'; false"}
- {id: registry, run: "echo 'npm error code E401'; false"}
- {id: socket, run: "echo 'Cannot connect to the daemon at unix://@site/docker.sock. Is it running?'; false"}
- {id: ignored, run: "cat @project/.env"}
- {id: variable, run: 'test -n "$MY_PASSWORD"'}
- {id: skips, gate: true, run: "echo 'SKIP: no daemon at @site/docker.sock'"}
- {id: own, run: "cat /no/such/file /usr/bin/env 2> /dev/stderr > /dev/null"}
`)
		for id, line := range map[string]string{
			"write":    "`sandbox: {write: [@outside/new]}`",
			"read":     "`sandbox: {read: [~/.ssh/id_test]}`",
			"quiet":    "`sandbox: {read: [~/.ssh/id_test]}`",
			"ssh":      "`sandbox: {read: [~/.ssh]}`",
			"registry": "`sandbox: {read: [~/.npmrc]}`",
			"socket":   "`sandbox: {read: [@site/docker.sock]}`",
			"ignored":  "`include: [.env]`",
			"variable": "`secrets: [MY_PASSWORD]`",
		} {
			reason, _, _ := strings.Cut(l.failure(run, id), "\n")
			rig.Mentions(t, id, reason, l.fill(line))
		}
		rig.Mentions(t, "a gate that skips", l.reservations(run, "skips"), "may have skipped tests")
		same(t, "a failure of its own", l.failure(run, "own"), "exit status 1")

		// Each line does what it promises.
		l.run(0, `
tasks:
- {id: write, run: "touch @outside/new", sandbox: {write: ["@outside/new"]}}
- {id: read, run: "cat ~/.ssh/id_test", sandbox: {read: [~/.ssh/id_test]}}
- {id: registry, run: "grep token-of-the-test ~/.npmrc", sandbox: {read: [~/.npmrc]}}
- {id: socket, run: "$CONNECT @site/docker.sock", sandbox: {read: ["@site/docker.sock"]}}
- {id: variable, run: 'test -n "$MY_PASSWORD"', secrets: [MY_PASSWORD]}
`)
	})
}
