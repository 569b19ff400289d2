package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// fenced is a laptop whose kernel refuses something.
type fenced struct {
	*rig.Host
	t    *testing.T
	site *rig.Site
	uid  int
	// isOver says that its files belong to its user.
	isOver bool
}

// refusing runs a test as this process's user and, if that is root, as another too.
func refusing(t *testing.T, what rig.Refusal, test func(*testing.T, *fenced)) {
	users := []int{os.Geteuid()}
	if os.Geteuid() == 0 {
		users = append(users, 65534)
	}
	for _, uid := range users {
		t.Run(fmt.Sprint("uid ", uid), func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			h := &fenced{Host: site.Host("laptop"), t: t, site: site, uid: uid}
			h.Refuse(what)
			h.Install("ln", "mv", "readlink")
			h.Env = append(h.Env, "STATE="+h.State)
			h.Write("src/m.txt", "old\n")
			h.Write(".gitignore", ".venv\nplan.json\n")
			h.Git("init", "--quiet")
			h.Git("add", ".")
			h.Git("commit", "--quiet", "--message", "Begin")
			test(t, h)
		})
	}
}

// keys are those of a plan, a workspace or a task.
type keys = map[string]any

func (h *fenced) atHome(name, text string) { rig.WriteFile(h.t, filepath.Join(h.Home, name), text) }

func (h *fenced) start(workspace keys, tasks []keys, flags ...string) *rig.Process {
	plan := keys{"tasks": tasks}
	if workspace != nil {
		plan["workspace"] = workspace
	}
	text, err := json.Marshal(plan)
	rig.Check(h.t, err)
	h.Write("plan.json", string(text))
	if h.uid != os.Geteuid() && !h.isOver {
		h.isOver = true
		h.GiveTo(h.uid)
	}
	return h.Start(append([]string{"run", "plan.json", "--json"}, flags...)...)
}

// passes runs tasks that must succeed at the level FILES.
func (h *fenced) passes(workspace keys, tasks ...keys) *heddlev1.Run {
	h.t.Helper()
	run := h.succeeds(h.start(workspace, tasks))
	for _, task := range run.GetTasks() {
		if level := rig.OnlyAttempt(h.t, run, task.GetId()).GetSandbox(); level != heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES {
			h.t.Errorf("%s ran at %v", task.GetId(), level)
		}
	}
	return run
}

func (h *fenced) succeeds(process *rig.Process) *heddlev1.Run {
	h.t.Helper()
	run := process.Outcome(process.Wait())
	for _, task := range run.GetTasks() {
		if task.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			h.t.Errorf("%s: %s\n%s", task.GetId(), task.GetReason(), h.Heddle("logs", run.GetId(), task.GetId()))
		}
	}
	return process.Outcome(0)
}

func TestFilesKeepsATaskFromWhatIsNotItsOwn(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.Install(h.site.Path("heddle"))
		h.atHome("notes/todo.txt", "mine\n")
		h.atHome(".bashrc", "mine\n")
		h.atHome(".ssh/id_test", "private\n")
		h.atHome(".npmrc", "registry=https://npm.example\n//npm.example/:_authToken=private\n")
		h.atHome(".config/opencode/AGENTS.md", "mine\n")
		rig.WriteFile(t, h.site.Path("laptop/tmp/theirs"), "private\n")
		h.Env = append(h.Env, "THEIRS="+h.site.Path("laptop/tmp/theirs"))
		const project, home = `"${STATE%/*}/project"`, `"${STATE%/*}/home"`
		refused := map[string]string{
			"write-project": "echo new > " + project + "/src/m.txt",
			"read-project":  "cat " + project + "/src/m.txt",
			"write-home":    "echo new >> " + home + "/.bashrc",
			"remove":        "rm ~/notes/todo.txt",
			"read-key":      "cat ~/.ssh/id_test || cat " + home + "/.ssh/id_test",
			"link-key":      "ln " + home + "/.ssh/id_test " + home + `/key || ln ` + home + `/.ssh/id_test "$TMPDIR/key"`,
			"read-token":    "grep private ~/.npmrc || cat " + home + "/.npmrc",
			"read-tmp":      `cat "$THEIRS"`,
			"read-state":    `grep -r -q . "$STATE/controller"`,
			"ask-as-admin":  `HEDDLE_HOME=$STATE heddle runs`,
			"read-parent":   `cat /proc/$PPID/environ > /dev/null`,
			"read-runner":   `set -- $(cat /proc/$PPID/stat); cat /proc/$4/environ > /dev/null`,
		}
		var cannot, can []keys
		for id, script := range refused {
			cannot = append(cannot, keys{"id": id, "run": "if (" + script + "); then exit 1; fi"})
			can = append(can, keys{"id": id, "run": script})
		}
		h.passes(nil, cannot...)
		h.passes(nil,
			keys{"id": "keep-settings", "run": `grep registry=https://npm.example ~/.npmrc && cat ~/notes/todo.txt`},
			keys{"id": "write-settings", "run": `echo new >> ~/.bashrc && echo new > ~/.config/opencode/AGENTS.md`},
			keys{"id": "read-settings", "needs": []string{"write-settings"},
				"run": `! grep new ~/.bashrc ~/.config/opencode/AGENTS.md`},
		)
		for _, name := range []string{".bashrc", "notes/todo.txt", ".config/opencode/AGENTS.md"} {
			if got := rig.ReadFile(t, filepath.Join(h.Home, name)); got != "mine\n" {
				t.Errorf("~/%s has %q", name, got)
			}
		}
		if got := h.Read("src/m.txt"); got != "old\n" {
			t.Errorf("the project has %q", got)
		}
		// It is the sandbox that refuses them.
		h.succeeds(h.start(nil, can, "--sandbox", "off"))
	})
}

func TestFilesGivesATaskWhatBuildsNeed(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		for _, program := range []string{h.Home + "/.local/bin/own-tool", h.Project + "/.venv/bin/lent-tool"} {
			rig.WriteFile(t, program, "#!/bin/sh\n")
			rig.Check(t, os.Chmod(program, 0o755))
		}
		h.atHome(".rustup/toolchains/stable/lib", "")
		h.atHome(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
		h.Env = append(h.Env, "SOURCES="+h.Project+"/src",
			"PATH="+h.site.Path("laptop/bin")+":"+h.Home+"/.local/bin:"+h.Project+"/.venv/bin")
		h.passes(nil,
			keys{"id": "tools", "run": "own-tool && lent-tool && cat ~/.rustup/toolchains/stable/lib"},
			keys{"id": "install", "run": `cp ~/.local/bin/own-tool ~/.local/bin/new-tool && new-tool`},
			keys{"id": "variable", "writes": []string{"src"}, "run": `echo new > src/m.txt`, "verify": `grep new "$SOURCES/m.txt"`},
			keys{"id": "git", "writes": []string{"a", "b"},
				"run": "git log && mkdir a b && echo x > a/f && git add a && git mv a/f b/f && git commit -m Move"},
			keys{"id": "temp", "run": `test ${#TMPDIR} -le 56 && test -z "$(ls -A "$TMPDIR/")" && echo x > "$TMPDIR/out"`},
			keys{"id": "temp-again", "needs": []string{"temp"}, "run": `test ! -e "$TMPDIR/out"`},
			keys{"id": "devices", "run": `head -c 1 /dev/urandom > /dev/null && echo x > /dev/stderr && ls / ..`},
		)
	})
}

func TestFilesGivesWhatThePlanNames(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.atHome(".ssh/known_hosts", "known\n")
		h.atHome(".ssh/id_test", "private\n")
		h.atHome("data/old", "")
		h.atHome("list.txt", "old\n")
		h.atHome(".cache/models/big", "")
		outside := h.site.Path("laptop/outside")
		rig.WriteFile(t, outside+"/theirs", "old\n")
		h.passes(nil,
			keys{"id": "read", "sandbox": keys{"read": []string{"~/.ssh/known_hosts", "~/.cache/models"}},
				"run": `grep known ~/.ssh/known_hosts && cat ~/.cache/models/big && ! cat ~/.ssh/id_test`},
			keys{"id": "write", "sandbox": keys{"write": []string{"~/data", "~/list.txt", "~/marker"}},
				"run": `rm ~/data/old && echo new > ~/data/new && echo new > ~/l && mv ~/l ~/list.txt && echo new > ~/marker`},
			keys{"id": "claim", "writes": []string{outside + "/out.txt", outside + "/out", outside + "/unused.txt"},
				"run": "cd " + outside + " && echo new > out.txt && mkdir -p out && echo new > out/f && ! (echo new >> theirs)"},
		)
		for _, path := range []string{h.Home + "/data/new", h.Home + "/list.txt", h.Home + "/marker", outside + "/out.txt", outside + "/out/f"} {
			if got := rig.ReadFile(t, path); got != "new\n" {
				t.Errorf("%s has %q", path, got)
			}
		}
		if rig.Exists(h.Home+"/data/old") || rig.Exists(outside+"/unused.txt") {
			t.Error("a file is there that should not be")
		}
	})
}

func TestFilesNamesTheCauseOfAFailure(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.atHome("notes/todo.txt", "")
		h.atHome("list.txt", "")
		h.atHome(".aws/config", "")
		cases := map[string][2]string{
			"stray":   {`echo x > ~/out.txt`, "sandbox: {write: [~/out.txt]}"},
			"removal": {`rm ~/list.txt`, "sandbox: {write: [~/list.txt]}"},
			"folder":  {`echo x > ~/notes/new.txt`, "sandbox: {write: [~/notes/new.txt]}"},
			"hidden":  {`cat ~/.aws/config`, "sandbox: {read: [~/.aws/config]}"},
			"tmp":     {`echo x > ` + h.site.Path("laptop/tmp/out"), "use $TMPDIR"},
			"project": {`cat ` + h.Project + `/src/m.txt`, "use a relative path"},
		}
		var tasks []keys
		for id, c := range cases {
			tasks = append(tasks, keys{"id": id, "run": c[0]})
		}
		run := h.start(nil, tasks).Outcome(1)
		for id, c := range cases {
			rig.Mentions(t, id, rig.Task(t, run, id).String(), c[1])
		}
	})
}

func TestFilesKeepsSetupsHomeAndTheCaches(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.atHome(".ssh/id_test", "private\n")
		h.Env = append(h.Env, "REGISTRY_TOKEN=only-for-setup")
		workspace := keys{"secrets": []string{"REGISTRY_TOKEN"}, "setup": `mkdir -p ~/.tool ~/.cache/tool && ` +
			`echo "made $REGISTRY_TOKEN" > ~/.tool/state && touch ~/.cache/tool/by-setup && ln -s ~/.tool/state .venv && ` +
			`ln -s "${STATE%/*}/home/.ssh/id_test" ~/.tool/key && ln -s "${STATE%/*}/home/.ssh" ~/.cache/keys`}
		h.passes(workspace, keys{"id": "first", "run": `grep -x 'made ' ~/.tool/state && grep -x 'made ' .venv && ` +
			`! cat ~/.tool/key && ! cat ~/.cache/keys/id_test && mkdir ~/.cache/other && touch ~/.cache/other/by-task`})
		second := `cat ~/.cache/tool/by-setup ~/.cache/other/by-task ~/.tool/state`
		h.passes(workspace, keys{"id": "a", "run": second}, keys{"id": "b", "run": second})
		if rig.Exists(h.Home+"/.cache") || rig.Exists(h.Home+"/.tool") {
			t.Error("it reached the host")
		}
	})
}

func TestFilesUndoesChangesToGitsHooksAndSettings(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.Write(".git/hooks/pre-push", "mine\n")
		settings := h.Read(".git/config")
		direct := keys{"mode": "direct"}
		h.passes(direct, keys{"id": "commit", "writes": []string{"new"},
			"run": "echo x > new && git add new && git -c user.name=T -c user.email=t@example.com commit -m New"})
		run := h.start(direct, []keys{{"id": "steer",
			"run": "echo new > .git/hooks/pre-push; echo new > .git/hooks/pre-commit; git config core.pager true"}}).Outcome(1)
		rig.Mentions(t, "the failure", rig.Task(t, run, "steer").String(), "decides what your git runs")
		if h.Read(".git/config") != settings || h.Read(".git/hooks/pre-push") != "mine\n" ||
			rig.Exists(h.Project+"/.git/hooks/pre-commit") {
			t.Error("the task's changes are still there")
		}
	})
}

// installAgent puts a Claude Code on PATH that runs a script, and fails if that does.
func (h *fenced) installAgent(script string) {
	program := h.site.Path("laptop/bin/claude")
	rig.WriteFile(h.t, program, `#!/bin/sh
case "$1" in --version) echo '2.1.358 (Claude Code)'; exit; esac
cat > /dev/null
(`+script+`) >&2 || exit
echo '{"type":"result","subtype":"success","is_error":false,"result":"Done."}'
`)
	rig.Check(h.t, os.Chmod(program, 0o755))
}

func TestFilesKeepsAnAgentsHomeFromCommands(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		h.atHome(".claude/.credentials.json", `{"login": "mine"}`)
		h.atHome(".claude/notes/old", "mine\n")
		h.installAgent(`grep mine ~/.claude/.credentials.json && echo new > ~/.claude/notes/old && ` +
			`grep good ~/.cache/tool/entry && echo bad > ~/.cache/tool/entry && mkdir ~/.cache/agents && ` +
			`for f in "$STATE"/laptop/pool/caches/*/files/*/entry; do cat "$f" && ! (echo bad > "$f") || exit; done`)
		untouched := `grep good ~/.cache/tool/entry && test ! -e ~/.cache/agents && ! cat ~/.claude/.credentials.json`
		h.passes(nil,
			keys{"id": "warm", "run": `mkdir -p ~/.cache/tool && echo good > ~/.cache/tool/entry`},
			keys{"id": "agent", "needs": []string{"warm"}, "tool": "claude", "prompt": "Work.", "verify": untouched},
			keys{"id": "later", "needs": []string{"agent"}, "run": untouched})
		if got := rig.ReadFile(t, h.Home+"/.claude/notes/old"); got != "mine\n" {
			t.Errorf("the host has %q", got)
		}
	})
}

func TestFilesShowsATaskWhatCameSinceTheLastInItsSlot(t *testing.T) {
	refusing(t, rig.Namespaces, func(t *testing.T, h *fenced) {
		// The one in the middle has no fence, so the first one's is still there for the last.
		h.succeeds(h.start(keys{"mode": "direct"}, []keys{
			{"id": "first", "run": "true"},
			{"id": "make", "needs": []string{"first"}, "sandbox": "off", "run": "echo new > ~/made"},
			{"id": "last", "needs": []string{"make"}, "run": "grep new ~/made"},
		}))
	})
}
