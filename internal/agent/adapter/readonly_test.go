package adapter

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// project returns the top of a repository that has the files.
func project(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{".git/HEAD": ""})
	writeFiles(t, dir, files)
	return dir
}

func TestTheDenialsSpareExactlyTheReadingTools(t *testing.T) {
	patterns := allBut(readingTools, "")
	for _, tool := range strings.Fields("read glob grep r rea reads re_d grab glow bash edit Read 1password_get g-x") {
		denied := slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, tool)
			return matched
		})
		if denied == slices.Contains(readingTools, tool) {
			t.Errorf("%s is denied: %v", tool, denied)
		}
	}
}

func TestAReadOnlyLaunchGetsOnlyTheHarmlessConfig(t *testing.T) {
	dir := project(t, map[string]string{
		"opencode.json": `{"permission": {"read": {"z/*": "deny", "a/*": "allow"}}, "mcp": {"own": {}},
			"agent": {"build": {"permission": {"b*": "allow", "bash": "allow"}}},
			"provider": {"usual": {"npm": "@ai-sdk/openai", "options": {"apiKey": "{env:KEY}"}},
				"code": {"npm": "file:///p.js"}, "deep": {"models": {"m": {"provider": {"npm": "other"}}}}}}`,
		".opencode/opencode.json": `{"permission": {"read": {"m/*": "deny"}}, "model": "{file:model.txt}"}`,
	})
	config := func(tool string) object {
		_, text, _ := strings.Cut(start(t, tool, Request{Dir: dir, ReadOnly: true}).Env[0], "=")
		config, err := parseObject([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return config
	}

	got := config("opencode")
	for key, want := range map[string]string{
		"permission": `{"read":{"z/*":"deny","a/*":"allow","m/*":"deny"}}`,
		"provider":   `{"usual":{"npm":"@ai-sdk/openai","options":{"apiKey":"{env:KEY}"}}}`,
		"model":      `"{file:` + dir + `/.opencode/model.txt}"`,
		"mcp":        "",
	} {
		if string(got.get(key)) != want {
			t.Errorf("%s is %s, want %s", key, got.get(key), want)
		}
	}
	rules := got.child("agent", got.child("agent")[0].name, "permission")
	if rules.index("b*") < rules.index("bash") || valueAt[string](rules, "b*") != "deny" {
		t.Error("a rule of the project's outranks the denials")
	}
	if text := string(config("kilo").encode()); strings.Contains(text, "{env:") || strings.Contains(text, "{file:") {
		t.Error("kilo got a reference that it would refuse from a project")
	}
}

func TestInstructionsDoNotLeadOutOfTheProject(t *testing.T) {
	outside := project(t, map[string]string{"key": "not for the model"})
	dir := project(t, map[string]string{
		"opencode.json": `{"instructions": ["ours.md", "../*/key"]}`, "ours.md": "for the model",
	})
	if err := os.Symlink(filepath.Join(outside, "key"), filepath.Join(dir, "AGENTS.md")); err != nil {
		t.Fatal(err)
	}
	temp := t.TempDir()
	start(t, "opencode", Request{Dir: dir, TempDir: temp, ReadOnly: true})
	text := string(readAnywhere(filepath.Join(temp, "project-instructions.md")))
	if !strings.Contains(text, "\nfor the model") || strings.Contains(text, "not for") {
		t.Errorf("the instructions are %q", text)
	}
}

func TestOpencodesPluginsAreHiddenOnlyInACheckout(t *testing.T) {
	dir := project(t, map[string]string{".opencode/plugin/p.js": "code"})
	plugin := filepath.Join(dir, ".opencode/plugin/p.js")
	if _, err := Start("opencode", Request{Dir: dir, TempDir: t.TempDir(), ReadOnly: true}); err == nil || !exists(plugin) {
		t.Errorf("in the user's own folder: %v", err)
	}
	session := start(t, "opencode", Request{Dir: dir, ReadOnly: true, Disposable: true})
	hidden := !exists(plugin)
	session.Conclude(Exit{})
	if !hidden || !exists(plugin) {
		t.Errorf("hidden during the launch: %v; back after it: %v", hidden, exists(plugin))
	}
}
