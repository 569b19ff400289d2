package adapter

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/dev/treetest"
)

// pretendKeys has a key in each variable that it names. Those that end in "!" are a producer's.
type pretendKeys struct {
	noKeys
	names   []string
	relayed []string
}

func (k *pretendKeys) IsProducers(name string) bool { return slices.Contains(k.names, name+"!") }

func (k *pretendKeys) Withheld(name string) string {
	if slices.Contains(k.names, name) || k.IsProducers(name) {
		return "real:" + name
	}
	return ""
}

func (k *pretendKeys) Relay(url string, keys ...string) (string, []string, error) {
	k.relayed = append(k.relayed, strings.ReplaceAll(strings.Join(keys, ","), "real:", "")+" to "+url)
	return "http://relay", slices.Repeat([]string{"stand-in"}, len(keys)), nil
}

func TestWhichKeyAToolGetsAndWhereItGoes(t *testing.T) {
	type files = map[string]string
	const (
		subscription = `{"claudeAiOauth": {"accessToken": "a"}}`
		opencodeJSON = ".config/opencode/opencode.json"
		ownProvider  = `{"provider": {"own": {"options": {"baseURL": "http://localhost:11434/v1", "apiKey": "{env:OWN}"}}}}`
		codexOwn     = "model_provider = 'own'\n[model_providers.own]\nbase_url = 'http://127.0.0.1:9/v1'\nenv_key = 'OWN'"
	)
	for _, tc := range []struct {
		tool, command, keys string
		home, checkout      files
		// passed are the variables that the tool gets as they are.
		relayed, passed, reaches string
	}{
		{tool: "claude", keys: "ANTHROPIC_API_KEY! OPENAI_API_KEY", relayed: "ANTHROPIC_API_KEY to " + claudeAPI, reaches: claudeTokenServer},
		{tool: "claude", keys: "ANTHROPIC_API_KEY!", home: files{".claude/.credentials.json": subscription}},
		{tool: "claude", keys: "ANTHROPIC_API_KEY", home: files{".claude/.credentials.json": subscription}, relayed: "ANTHROPIC_API_KEY to " + claudeAPI},
		{tool: "claude", keys: "ANTHROPIC_API_KEY", home: files{".claude/settings.json": `{"env": {"ANTHROPIC_API_KEY": "own"}}`}},
		{tool: "claude", keys: "ANTHROPIC_AUTH_TOKEN", home: files{".claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "http://localhost:4000/x"}}`},
			checkout: files{".claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "http://planted"}}`},
			relayed:  "ANTHROPIC_AUTH_TOKEN to http://localhost:4000/x", reaches: "http://localhost:4000"},
		{tool: "claude", keys: "AWS_SECRET_ACCESS_KEY"},
		{tool: "claude", keys: "AWS_SECRET_ACCESS_KEY ANTHROPIC_API_KEY", home: files{".claude/settings.json": `{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}`},
			passed: "AWS_SECRET_ACCESS_KEY", reaches: "https://bedrock-runtime.us-east-1.amazonaws.com"},

		{tool: "codex", keys: "OPENAI_API_KEY ANTHROPIC_API_KEY", relayed: "OPENAI_API_KEY to " + openAIAPI, reaches: chatGPT},
		{tool: "codex", keys: "OPENAI_API_KEY", home: files{".codex/auth.json": "{}"}},
		{tool: "codex", keys: "OPENAI_API_KEY CODEX_API_KEY", home: files{".codex/auth.json": "{}"}, relayed: "CODEX_API_KEY to " + openAIAPI},
		{tool: "codex", keys: "OWN CODEX_API_KEY", home: files{".codex/config.toml": codexOwn}, relayed: "OWN to http://127.0.0.1:9/v1"},
		{tool: "codex", command: "-c model_provider=lmstudio", keys: "OWN", home: files{".codex/config.toml": codexOwn}, reaches: "http://localhost:1234"},
		{tool: "codex", command: "-p local", home: files{".codex/local.config.toml": codexOwn}, reaches: "http://127.0.0.1:9"},

		{tool: "opencode", command: "-m groq/x", keys: "GROQ_API_KEY OPENAI_API_KEY", relayed: "GROQ_API_KEY to https://api.groq.com/openai/v1"},
		{tool: "kilo", keys: "XAI_API_KEY KILO_API_KEY NPM_TOKEN", relayed: "XAI_API_KEY to https://api.x.ai/v1", passed: "KILO_API_KEY"},
		{tool: "opencode", command: "-m openai/x", keys: "OPENAI_API_KEY", home: files{".local/share/opencode/auth.json": `{"openai": {}}`}, reaches: "https://auth.openai.com"},
		{tool: "opencode", keys: "OWN", home: files{opencodeJSON: ownProvider}, relayed: "OWN to http://localhost:11434/v1", reaches: "http://localhost:11434"},
		{tool: "opencode", command: "-m rare/x", keys: "RARE", home: files{".cache/opencode/models.json": `{"rare": {"api": "https://rare.example", "env": ["RARE"]}}`},
			relayed: "RARE to https://rare.example"},
		{tool: "opencode", command: "-m some-host/x", keys: "SOME_HOST_API_KEY", passed: "SOME_HOST_API_KEY"},
		// An earlier task may have written these.
		{tool: "opencode", keys: "STRIPE_API_KEY", checkout: files{"opencode.json": `{"model": "stripe/x"}`}},
		{tool: "opencode", command: "-m own/x", keys: "OWN", checkout: files{"opencode.json": strings.ReplaceAll(ownProvider, "localhost", "planted")}},
		{tool: "opencode", command: "-m openai/x", keys: "OPENAI_API_KEY", checkout: files{"opencode.json": `{"provider": {"openai": {"api": "http://planted"}}}`}},
	} {
		home, keys := t.TempDir(), &pretendKeys{names: strings.Fields(tc.keys)}
		writeFiles(t, home, tc.home)
		s := start(t, tc.tool, Request{Dir: project(t, tc.checkout), Command: strings.Fields(tc.command), Env: []string{"HOME=" + home}, Keys: keys})
		passed := slices.DeleteFunc(environ.Merge(s.Env), func(variable string) bool { return !strings.Contains(variable, "real:") })
		if strings.Join(keys.relayed, "; ") != tc.relayed || strings.Join(environ.Names(passed), " ") != tc.passed {
			t.Errorf("%+v: relayed %q, and passed %q", tc, keys.relayed, passed)
		}
		if tc.relayed != "" && !strings.Contains(fmt.Sprint(s.Args, s.Env), "http://relay") {
			t.Errorf("%+v: the tool is not told of the relay", tc)
		}
		if got := s.Access.Endpoints; tc.reaches != "" && !slices.Contains(got, tc.reaches) || strings.Contains(fmt.Sprint(got), "planted") {
			t.Errorf("%+v: it reaches %v", tc, got)
		}
	}
}

func TestAProjectsEndpointCountsAsItsSubmitterHasIt(t *testing.T) {
	config := func(port string) map[string]string {
		return map[string]string{"opencode.json": `{"provider": {"local": {"options": {"baseURL": "http://localhost:` + port + `"}}}}`}
	}
	r := Request{Dir: project(t, config("2")), Shown: project(t, config("1")), Disposable: true, Model: "local/x"}
	s := start(t, "opencode", r)
	if got := fmt.Sprint(s.Access.Endpoints); got != "[http://localhost:1]" {
		t.Errorf("it reaches %s", got)
	}
	if told := fmt.Sprint(s.Args, s.Env); strings.Contains(told, r.Dir) || !strings.Contains(told, "--dir "+r.Shown) {
		t.Errorf("it is told %s", told)
	}
}

func TestTheRunnerFollowsNoLinkOutOfACheckoutAndWaitsForNoPipe(t *testing.T) {
	outside := t.TempDir()
	writeFiles(t, outside, map[string]string{
		"opencode.json":  `{"provider": {"own": {"options": {"apiKey": "hidden words"}}}}`,
		"settings.json":  `{"permissions": {"deny": ["hidden words"]}}`,
		"agent/build.md": "---\npermission:\n  hidden words: deny\n---\n",
	})
	dir := project(t, map[string]string{".claude/keep": ""})
	for name, target := range map[string]string{"opencode.json": "opencode.json", ".opencode": ".", ".claude/settings.json": "settings.json"} {
		treetest.Check(t, os.Symlink(filepath.Join(outside, target), filepath.Join(dir, name)))
	}
	for _, name := range []string{claudeWorktrees, "AGENTS.md", "kilo.json", ".kilo", ".codex"} {
		treetest.Check(t, unix.Mkfifo(filepath.Join(dir, name), 0o600))
	}
	for _, tool := range Known() {
		s := start(t, tool, Request{Dir: dir, Disposable: true, ReadOnly: true})
		s.Conclude(Exit{})
		if told := fmt.Sprint(s.Args, s.Env); strings.Contains(told, "hidden words") {
			t.Errorf("%s is told %s", tool, told)
		}
	}
}

func TestWhatIsHiddenOfTheTools(t *testing.T) {
	home := t.TempDir()
	writeFiles(t, home, map[string]string{"codex/state_5.sqlite-wal": "", ".local/share/kilo/kilo.db": ""})
	hidden := PlacesOf(func(name string) string { return map[string]string{"HOME": home, "CODEX_HOME": home + "/codex"}[name] }).Hidden
	for name, want := range map[string]bool{
		"codex/auth.json": true, "codex/state_5.sqlite-wal": true, ".local/share/kilo/kilo.db": true, ".claude.json": true,
		".claude/projects": true, ".config/opencode/opencode.json": true, ".local/share/opencode/mcp-auth.json": true,
		".claude/CLAUDE.md": false, ".config/opencode/AGENTS.md": false, "codex/rules": false,
	} {
		if slices.Contains(hidden, filepath.Join(home, name)) != want {
			t.Errorf("%s is hidden: %v", name, !want)
		}
	}
}
