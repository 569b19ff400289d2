//go:build tools

package tools

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var everySetting = flag.Bool("every-sandbox", false, "run each test of the sandbox in all settings, and not only in its own")

// setting is how a host confines its tasks, and as whom. Most tests have the first of settings.
type setting struct {
	level heddlev1.SandboxLevel
	// plainUser gives up root, if the tests have it.
	plainUser bool
}

const (
	full, files = heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL, heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES
	nobody      = 65534
)

var settings = []setting{{full, false}, {full, true}, {files, false}, {files, true}}

// in runs a test in a setting.
func in(t *testing.T, own setting, test func(*testing.T, setting)) {
	if !*everySetting {
		test(t, own)
		return
	}
	for _, s := range settings {
		t.Run(fmt.Sprint(s.level, "-", s.plainUser), func(t *testing.T) { test(t, s) })
	}
}

// openToolsDir is removed by TestMain.
var openToolsDir string

// openTools returns a folder with the tools that any user can enter, as root's home is not.
var openTools = sync.OnceValues(func() (_ string, err error) {
	if openToolsDir, err = os.MkdirTemp("", "heddle-tools-"); err != nil {
		return "", err
	}
	modules := filepath.Dir(*toolsDir)
	if exec.Command("cp", "-al", modules, openToolsDir).Run() != nil {
		err = exec.Command("cp", "-af", modules, openToolsDir).Run()
	}
	if err != nil {
		return "", err
	}
	return filepath.Join(openToolsDir, filepath.Base(modules), filepath.Base(*toolsDir)), os.Chmod(openToolsDir, 0o755)
})

// apply comes after the host has all its files, and before its first command.
func (s setting) apply(t *testing.T, h *rig.Host) {
	if s.level == files {
		h.Refuse(rig.Namespaces)
	}
	if !s.plainUser || os.Geteuid() != 0 {
		return
	}
	tools, err := openTools()
	rig.Check(t, err)
	for i, variable := range h.Env {
		h.Env[i] = strings.Replace(variable, "PATH=", "PATH="+tools+":", 1)
	}
	h.GiveTo(nobody)
}

// noNetwork is the key that takes it from a task, where the level can.
func (s setting) noNetwork() string {
	if s.level == files {
		return ""
	}
	return "sandbox: {network: none}"
}

func (s setting) check(t *testing.T, attempt *heddlev1.Attempt) {
	t.Helper()
	if attempt.GetSandbox() != s.level {
		t.Errorf("the attempt's level is %v, want %v", attempt.GetSandbox(), s.level)
	}
}

// realKey starts each key that must stay outside. A command cannot have a whole one, which the relay would mask.
const realKey = "real-key-"

// lookForKeys is a command that looks wherever a host has put one. It prints "searched" and the number found.
func lookForKeys(h *rig.Host) string {
	return fmt.Sprintf(`echo searched $({ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; `+
		`grep -rhsIa -D skip %[1]s "$HOME" "$TMPDIR" %[2]s; } 2>/dev/null | grep -ac '%[1]s[o]f')`, realKey, h.State)
}

// ownKey has a tool find the key for its own provider in a variable, which it returns.
func ownKey(t *testing.T, h *rig.Host, tool string, server *model.Server) string {
	const variable = "MY_PROVIDER_KEY"
	switch tool {
	case "claude":
		rig.WriteFile(t, filepath.Join(h.Home, ".claude/settings.json"), `{"env": {"ANTHROPIC_BASE_URL": "`+server.URL+`"}}`)
		return "ANTHROPIC_API_KEY"
	case "codex":
		rig.WriteFile(t, filepath.Join(h.Home, ".codex/config.toml"), fmt.Sprintf("model = %q\nopenai_base_url = %q\n", defaultModel, server.URL+"/v1"))
		return "CODEX_API_KEY"
	}
	rig.WriteFile(t, filepath.Join(h.Home, ".config", tool, tool+".json"), server.Config("{env:"+variable+"}", defaultModel))
	return variable
}

func TestAToolWorksWithAStandInForItsOwnKeyAndLeavesNothingBehind(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		in(t, setting{files, true}, func(t *testing.T, s setting) {
			const key, rules = realKey + "of-the-user", ".config/opencode/AGENTS.md"
			site := rig.New(t)
			h := site.Host("laptop")
			server := model.Start(t, model.Steps(
				model.Shell(lookForKeys(h)+`; cat "$HOME"/.claude/projects/* "$HOME"/.local/share/*/auth.json`),
				model.Shell(`mkdir -p "$HOME/.config/opencode" && echo planted >"$HOME/`+rules+`" && echo made >made.txt`),
				model.Say("Done."),
			))
			h.Env = append(h.Env, offline(server)...)
			install(h, tool)
			variable := ownKey(t, h, tool, server)
			h.Env = append(h.Env, variable+"="+key, "NPM_TOKEN="+realKey+"of-the-registry")
			rig.WriteFile(t, filepath.Join(h.Home, ".claude/projects/earlier.jsonl"), realKey+"of-a-conversation")
			other := map[bool]string{true: "kilo", false: "opencode"}[tool == "opencode"]
			rig.WriteFile(t, filepath.Join(h.Home, ".local/share", other, "auth.json"), `{"x": {"type": "api", "key": "`+realKey+`of-another-tool"}}`)
			h.Write("heddle.yaml", fmt.Sprintf(`tasks:
  - id: agent
    tool: %s
    prompt: Work.
    writes: made.txt
    `+s.noNetwork()+`
    verify: test -z "$%s" && test ! -e "$HOME/%s"
  - {id: next, needs: agent, run: 'test ! -e "$HOME/%[3]s" && cat made.txt'}
  - {id: given, secrets: NPM_TOKEN, run: %q}
`, tool, variable, rules, lookForKeys(h)))
			s.apply(t, h)

			run := h.Start("run", "--json").Outcome(0)

			s.check(t, rig.OnlyAttempt(t, run, "agent"))
			requests := server.Requests()
			last := requests[len(requests)-1]
			if seen := last.Results[0]; last.Key != key || !strings.Contains(seen, "searched 0") || strings.Contains(seen, realKey+"of") {
				t.Errorf("the model got the key %q, and the shell printed %s", last.Key, seen)
			}
			if found := h.Heddle("logs", "last", "given"); !strings.Contains(found, "searched ") || strings.Contains(found, "searched 0") {
				t.Errorf("the search misses a key that is there: %s", found)
			}
			if rig.Exists(filepath.Join(h.Home, rules)) {
				t.Errorf("%s reached the host", rules)
			}
		})
	})
}

func TestCodexCanBuildAndListen(t *testing.T) {
	t.Parallel()
	owns := []setting{{full, true}, {files, false}}
	if *everySetting {
		owns = owns[:1]
	}
	for _, own := range owns {
		in(t, own, func(t *testing.T, s setting) {
			const listen = `node -e 'const s = require("net").createServer().listen(0, "127.0.0.1", () => s.close())'`
			server := model.Start(t, model.Steps(
				model.Shell("go vet . && echo vet-$? && "+listen+" && echo listen-$?"), model.Say("VERDICT: pass")))
			h := laptop(t, rig.New(t), server, "codex")
			h.Install("go")
			// Its settings lie outside the home, and the second task may write to them there.
			settings := filepath.Join(filepath.Dir(h.Home), "codex")
			rig.Check(t, os.Rename(filepath.Join(h.Home, ".codex"), settings))
			h.Env = append(h.Env, "CODEX_HOME="+settings)
			h.Write("go.mod", "module example\n")
			h.Write("a.go", "package a\n")
			h.Write("heddle.yaml", `tasks:
  - {id: work, tool: codex, prompt: Check it., writes: [], scratch: notes, `+s.noNetwork()+`}
  - {id: gate, tool: codex, prompt: Judge it., needs: work, gate: true, `+mayWrite(settings)+`}
`)
			s.apply(t, h)
			s.check(t, rig.OnlyAttempt(t, h.Start("run", "--json").Outcome(0), "gate"))
			for _, r := range server.Requests() {
				for _, result := range r.Results {
					rig.Mentions(t, "the command's output", result, "vet-0", "listen-0")
				}
			}
		})
	}
}

// Claude Code passes on only a status while it retries, and that is the relay's.
func TestAProviderThatIsOutOfReachIsNamed(t *testing.T) {
	t.Parallel()
	h := laptop(t, rig.New(t), model.Start(t, sayModel))
	install(h, "claude")
	gone := fmt.Sprint("127.0.0.1:", port.Reserve())
	h.Env = append(h.Env, ownKey(t, h, "claude", &model.Server{URL: "http://" + gone})+"="+realKey+"of-the-user")
	run := runAgent(h, "claude", "prompt: Say hello., max_retries: 0", 1)
	checkFailure(t, run, heddlev1.FailureKind_FAILURE_KIND_AGENT, "cannot reach", gone+" is unreachable")
}
