package adapter

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/launch"
)

func TestLaunchModel(t *testing.T) {
	for command, want := range map[string]string{
		"opencode: opencode run --model faigate/m -": "faigate/m",
		"opencode: npx -y -- opencode run -m=a/b":    "a/b",
		"opencode: wrapper run -m a/b":               "a/b",
		"opencode: opencode run -- --model a/b":      "",
		"kilo: kilo run --model={{model}}":           "",
		"codex: codex exec -mo3":                     "o3",
		`codex: codex exec -c model="o3"`:            "o3",
		"aider: aider -m a/b -maximum":               "a/b",
		"aider: python3 -m aider":                    "",
		"mine: python3 -m agent --model x":           "x",
		"claude: claude --model":                     "error",
		"claude: claude --model a --model b":         "error",
	} {
		tool, words, _ := strings.Cut(command, ": ")
		got, err := Dialects().Model(tool, strings.Fields(words))
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s: got %q, %v", command, got, err)
		}
	}
}

func TestCheckLaunch(t *testing.T) {
	const always, whenReadOnly, never = "true true", "false true", "false false"
	for command, want := range map[string]string{
		"opencode run --format default":          always,
		"opencode run --format=json -s id":       never,
		"kilo run --agent build":                 whenReadOnly,
		"claude -p --output-format json":         always,
		"claude --permission-mode acceptEdits":   whenReadOnly,
		"claude --permission-mode plan":          never,
		"claude --dangerously-skip-permissions":  whenReadOnly,
		"codex exec -s workspace-write":          whenReadOnly,
		"codex exec --sandbox=read-only":         never,
		"codex -c sandbox_mode=workspace-write":  whenReadOnly,
		"other --format text --agent a":          never,
		"other --dangerously-bypass-the-sandbox": whenReadOnly,
	} {
		words := strings.Fields(command)
		refused := func(power launch.Power) bool { return Dialects().Check(words[0], words, power) != nil }
		if got := fmt.Sprint(refused(launch.MayWrite), refused(launch.MustNotWrite)); got != want {
			t.Errorf("%s: refused %s, want %s", command, got, want)
		}
	}
}

// A role that writes may lend its command to a task that does not.
func TestAGrantIsRefusedOnlyWhereWritingIsForbidden(t *testing.T) {
	command := []string{"--allowedTools", "Bash"}
	if _, err := Start("claude", Request{Command: command, ReadOnly: true, TempDir: t.TempDir()}); err != nil {
		t.Errorf("a task with nothing to write: %v", err)
	}
	if _, err := Start("claude", Request{Command: command, ReadOnly: true, MustNotWrite: true}); err == nil {
		t.Error("a gate was launched with --allowedTools")
	}
}
