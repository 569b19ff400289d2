package adapter

import (
	"cmp"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The modes of Codex's own sandbox.
const (
	codexReadOnly  = "read-only"
	codexWorkspace = "workspace-write"
	codexOpen      = "danger-full-access"
)

// codexSandbox chooses the mode of Codex's own sandbox. Inside Heddle's that is off, since it would
// refuse a build its cache and a test its port. frozen says that Heddle's must then keep it from writing.
func (r Request) codexSandbox(args *commandLine) (frozen bool, moved []*heddlev1.Adjustment) {
	confined := r.Level > heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
	asked := r.codexAskedMode(*args)
	switch {
	case r.Level == heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES && (asked == codexReadOnly || asked == codexWorkspace):
		// It cannot start under Landlock. Each command would fail, and the tool would still succeed.
		args.remove("-s", "--sandbox")
		*args = slices.DeleteFunc(*args, func(word string) bool { return word == "--full-auto" })
		args.add("--sandbox", codexOpen)
		moved = []*heddlev1.Adjustment{{Kind: "launch_command", From: "--sandbox " + asked, To: "--sandbox " + codexOpen}}
	case asked != "":
	case confined:
		args.add("--sandbox", codexOpen)
	case r.ReadOnly:
		args.add("--sandbox", codexReadOnly)
	default:
		args.add("--sandbox", codexWorkspace)
	}
	return confined && (r.ReadOnly || asked == codexReadOnly), moved
}

// codexAskedMode returns the mode that a launch command chooses, or "".
func (r Request) codexAskedMode(args commandLine) string {
	if mode, given := args.value("-s", "--sandbox"); given {
		return mode
	}
	switch mode, given := codexSetting(args, "sandbox_mode"); {
	case args.has("--full-auto"):
		return codexWorkspace
	case args.has(codexPowers...):
		return codexOpen
	case given && !r.ReadOnly:
		return cmp.Or(strings.Trim(mode, `"' `), codexOpen)
	}
	return ""
}

// codexSetting returns the last value that a command line gives a key of the config.
func codexSetting(args commandLine, key string) (value string, given bool) {
	for _, setting := range slices.Backward(args.values("-c", "--config")) {
		if own, value, _ := strings.Cut(setting, "="); strings.TrimSpace(own) == key {
			return value, true
		}
	}
	return "", false
}
