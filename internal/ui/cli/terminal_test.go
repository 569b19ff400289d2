package cli

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/user/home"
)

func TestHelpChoicesAndJSONBeforeTheCommand(t *testing.T) {
	sandbox(t)
	for _, tc := range []struct {
		line   string
		status exit
		want   string
	}{
		{"help", exitOK, "Run a plan:"},
		{"help skill add", exitOK, "Examples:\n  heddle skill add"},
		{"help --help", exitOK, "heddle help run"},
		{"help foo", exitUsage, `unknown command "foo"`},
		{"help skill foo", exitUsage, `unknown command "foo"`},
		{"completion bash", exitOK, "__start_heddle"},
		{"completion csh", exitUsage, "bash, zsh, fish"},
		{"schema plan", exitOK, `"Heddle plan"`},
		{"schema profile", exitOK, `"Heddle profile"`},
		{"schema run", exitUsage, "plan, profile"},
		{"--json version", exitOK, `"version":`},
		{"--json token create --kind user", exitUnreachable, "no controller runs"},
		{"--json init", exitUsage, "prints no JSON"},
		{"check --graph svg", exitUsage, "mermaid or dot"},
		{"check --graph dot --json", exitUsage, "graph json"},
	} {
		if status, stdout, stderr := heddle(t, strings.Fields(tc.line)...); status != tc.status ||
			!strings.Contains(stdout+stderr, tc.want) {
			t.Errorf("%s: %v, stdout %.200q, stderr %q", tc.line, status, stdout, stderr)
		}
	}
}

func TestAGraphHasEveryKindOfEdgeAndKeepsTextAsText(t *testing.T) {
	sandbox(t)
	write(t, "heddle.yaml", `tasks:
- {id: end, run: ls, writes: 'a "<b>" & c|d'}
- {id: "fa:fa-_x_", run: ls, writes: 'a "<b>" & c|d'}
- {id: 検査, run: ls, gate: true, needs: end, after: "fa:fa-_x_"}
- {id: ok, approval: Ship?, needs: 検査}`)
	for language, want := range map[string]string{
		"mermaid": `flowchart LR
  t0["end"]
  t1["fa#58;fa-#95;x#95;"]
  t2{{"検査<br>gate"}}
  t3(["ok<br>approval"])
  t0 --> t2
  t1 -.->|after| t2
  t2 --> t3
  t0 -.-o|"turn: a#32;#34;#60;b#62;#34;#32;#38;#32;c#124;d"| t1
`,
		"dot": `digraph plan {
  rankdir=LR
  node [shape=box]
  t0 [label="end"]
  t1 [label="fa:fa-_x_"]
  t2 [label="検査\ngate", shape=hexagon]
  t3 [label="ok\napproval", shape=ellipse]
  t0 -> t2
  t1 -> t2 [label="after", style=dashed]
  t2 -> t3
  t0 -> t1 [label="turn: a \"<b>\" &amp; c|d", style=dotted, arrowhead=odot]
}
`,
	} {
		status, got, stderr := heddle(t, "check", "--graph", language)
		if status != exitOK || got != want {
			t.Errorf("%v, %s\n%s", status, stderr, got)
		}
	}
}

func TestCompletionInANewHome(t *testing.T) {
	sandbox(t)
	for line, want := range map[string]string{
		"status ":                   ":36\n",
		"logs last ":                ":36\n",
		"logs last a ":              ":4\n",
		"producer remove ":          ":36\n",
		"run ":                      "yaml\nyml\njson\n:8\n",
		"retry last --plan ":        "yaml\nyml\njson\n:8\n",
		"checkout last a ":          ":16\n",
		"run --workspace ":          ":16\n",
		"skill add a ":              ":0\n",
		"schema pl":                 "plan\n:36\n",
		"runs --state f":            "failed\n:36\n",
		"check --graph ":            "mermaid\ndot\n:36\n",
		"producer add a --cost f":   "free-local\n:36\n",
		"producer add --provider o": "ollama\n",
		"run --tool k":              "kilo\n:36\n",
		"help skill rem":            "remove\tTake a skill out of the library\n:36\n",
	} {
		_, got, _ := heddle(t, append([]string{cobra.ShellCompRequestCmd}, strings.Split(line, " ")...)...)
		if got != want && (strings.Contains(want, ":") || !strings.Contains(got, want)) {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestCompletionLeavesAControllerThatNeverAnswers(t *testing.T) {
	homeDir := home.Dir(t.TempDir())
	t.Setenv("HEDDLE_HOME", string(homeDir))
	unsetToken(t)
	socket, err := homeDir.Socket()
	if err = errors.Join(err, homeDir.Make(homeDir.ControllerDir())); err != nil {
		t.Fatal(err)
	}
	frozen, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close()
	status, stdout, stderr := heddle(t, cobra.ShellCompRequestCmd, "status", "")
	if status != exitOK || stdout != ":36\n" || strings.Contains(stderr, "heddle:") {
		t.Errorf("%v, %q, %q", status, stdout, stderr)
	}
}

func TestDoctorExitsOneOnlyForAProblem(t *testing.T) {
	sandbox(t)
	t.Setenv("FAIGATE_BASE_URL", "")
	if status, stdout, _ := heddle(t, "doctor"); status != exitFailed || !strings.Contains(stdout, "PROBLEM  git") ||
		!strings.Contains(stdout, "-> install git") {
		t.Errorf("without git: %v: %s", status, stdout)
	}
	if err := os.WriteFile(filepath.Join(os.Getenv("PATH"), "git"), []byte("#!/bin/sh\necho git version 2.40.1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	var report struct{ OK bool }
	status, stdout, _ := heddle(t, "--json", "doctor")
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || status != exitOK || !report.OK ||
		!strings.Contains(stdout, `"level": "note"`) {
		t.Errorf("%v, %v: %s", status, err, stdout)
	}
}

func TestPeekingIsBounded(t *testing.T) {
	var tail string
	w := &cappedWriter{&tailWriter{to: func(text string) { tail = text }}, maxFollowedBytes}
	for _, text := range []string{strings.Repeat("x", maxFollowedBytes-5), "\nla", "st"} {
		if _, err := io.WriteString(w, text); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := io.WriteString(w, "!"); !errors.Is(err, errCapped) || len(tail) != peekTail ||
		!strings.HasSuffix(tail, "x\nlast") {
		t.Errorf("%v, and %d bytes are kept", err, len(tail))
	}
}
