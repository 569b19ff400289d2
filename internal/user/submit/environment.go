package submit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// These variables, and those that start so, tell only of the terminal or the shell in which a command was typed.
var (
	terminalNames = []string{
		"_", "BROWSER", "COLORTERM", "COLUMNS", "GPG_TTY", "LINES", "OLDPWD", "PWD", "SHLVL", "SSH_CLIENT",
		"SSH_CONNECTION", "SSH_TTY", "STY", "TERM", "TMUX", "TMUX_PANE", "WINDOW", "WINDOWID", "XDG_SESSION_ID",
	}
	terminalPrefixes = []string{"ALACRITTY_", "GNOME_TERMINAL_", "ITERM_", "KITTY_", "KONSOLE_", "TERM_", "WEZTERM_", "WT_"}
)

// environmentDigest stands for what a laptop's runner inherits. The environment holds secrets, so it is
// kept nowhere. With the run's id in it, no digest can be compared with another run's.
func environmentDigest(runID string, environment []string, sandbox heddlev1.SandboxMode) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%s %d\x00", runID, sandbox)
	for _, variable := range slices.Sorted(slices.Values(environment)) {
		name, _, _ := strings.Cut(variable, "=")
		starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if !slices.Contains(terminalNames, name) && !slices.ContainsFunc(terminalPrefixes, starts) {
			fmt.Fprintf(sum, "%s\x00", variable)
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// ChangesEnvironment reports whether a retry that this process submits might give tasks another
// environment than the run had. Those on this machine inherit the submitter's, and a fleet's never do.
func ChangesEnvironment(conn *caller.Conn, run *heddlev1.Run) bool {
	if !conn.Laptop() {
		return run.GetInPlace() == byProducer
	}
	sandbox, err := SandboxMode(heddlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED)
	return err != nil || run.GetEnvironmentDigest() != environmentDigest(run.GetId(), os.Environ(), sandbox)
}
