package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheLiveViewOnATerminal(t *testing.T) {
	t.Parallel()
	heddle, plan := laptop(t), filepath.Join(t.TempDir(), "plan.yaml")
	must(t, os.WriteFile(plan, []byte(`
workspace: {mode: none}
tasks:
  - {id: busy, run: 'printf "\033]0;title\007\033[31mhalf way"; sleep 600'}
  - {id: ship, approval: "Ship it?"}
`), 0o600))
	colour := regexp.MustCompile(`\x1b\[[0-9;]+m`)
	for _, tc := range []struct {
		env             string
		script          []string
		colour, escapes bool
	}{
		{"NO_COLOR=", []string{"NEEDS YOU", "", "| half way", "\x03"}, true, true},
		{"NO_COLOR=1", []string{"NEEDS YOU", "", "running    busy", "\x03"}, false, true},
		{"TERM=dumb", []string{"running    busy", "\x03"}, false, false},
	} {
		cmd := heddle("run", plan)
		s := sit(t, cmd, "PATH="+filepath.Dir(cmd.Path)+":/usr/bin:/bin", "TERM=xterm", tc.env)
		s.answer(slices.Concat(tc.script, []string{"2 cancelled", ""})...)
		s.ends(130)
		s.mu.Lock()
		raw := string(s.screen)
		s.mu.Unlock()
		if colour.MatchString(raw) != tc.colour || strings.Contains(raw, "\x1b") != tc.escapes || strings.Contains(raw, "title") {
			t.Errorf("with %s: %q", tc.env, raw)
		}
	}
}
