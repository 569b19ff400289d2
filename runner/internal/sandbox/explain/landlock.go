package explain

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// Landlock is what differs for a launch at the level FILES.
type Landlock struct {
	// StandIn is the folder in which it had its own versions of the host's paths.
	StandIn string
	// Project is the user's, if that was hidden.
	Project string
}

// hostPaths writes the paths in a text as the host has them.
func (l *Landlock) hostPaths(text string) string {
	if l == nil {
		return text
	}
	return strings.ReplaceAll(text, l.StandIn+"/", "/")
}

var (
	denied        = lazy.Regexp(`(?i)permission denied|EACCES|access denied`)
	wrongKind     = lazy.Regexp(`(?i)is a directory|not a directory|file exists|EISDIR|ENOTDIR|EEXIST`)
	needsOwnSpace = lazy.Regexp(`No usable sandbox|Failed to move to new namespace|bwrap: `)
	needsRoot     = lazy.Regexp(`(?i)(chown|ownership|setuid|setgid|setgroups|set groups).*not permitted`)
)

const fullLevel = "the full sandbox, to which `heddle doctor` gives the step"

// landlockCauses are those that the full level does not have.
func (l Launch) landlockCauses(output string) (causes []string) {
	if l.Landlock == nil {
		return nil
	}
	for line := range strings.Lines(output) {
		for _, path := range l.paths(line) {
			if cause := l.landlockCause(line, path); cause != "" {
				causes = append(causes, "at the sandbox level files, "+cause)
			}
		}
	}
	if needsOwnSpace().MatchString(output) {
		causes = append(causes, "at the sandbox level files, a program cannot start a sandbox of its own; "+
			"turn that off, as with Chromium's --no-sandbox, or get "+fullLevel)
	}
	if needsRoot().MatchString(output) {
		causes = append(causes, "at the sandbox level files, root can neither give a file away nor become another user; "+
			"that takes "+fullLevel)
	}
	return causes
}

func (l Launch) landlockCause(line, path string) string {
	name := l.Policy.Abbreviate(path)
	isFile := func(file string) bool { return policy.Within(path, file) || filepath.Dir(path) == filepath.Dir(file) }
	if i := slices.IndexFunc(l.Policy.Files, isFile); i >= 0 && (denied().MatchString(line) || wrongKind().MatchString(line)) {
		return fmt.Sprintf("%s can only be written in place, and is taken for a folder if it is missing and has no "+
			"extension; to do more, add %s", l.Policy.Abbreviate(l.Policy.Files[i]), l.Line("write", filepath.Dir(l.Policy.Files[i])))
	}
	if !denied().MatchString(line) {
		return ""
	}
	switch rule := l.Policy.Rules.At(path); {
	case rule.Access == policy.Hide && rule.Path == l.Landlock.Project:
		return fmt.Sprintf("the task has its checkout at another path than your project's, and %s is hidden; "+
			"use a relative path, or install the project in `setup`, or get %s", name, fullLevel)
	case rule.Access == policy.Hide && strings.HasSuffix(rule.Path, "/tmp") && policy.IsShared(rule.Path):
		return fmt.Sprintf("%s is the host's and closed; use $TMPDIR in its place, or add %s",
			rule.Path, l.Line("write", rule.Path))
	case rule.Access == policy.Replace:
		return fmt.Sprintf("the task has %s without its credentials only below $HOME; to read the real one, add %s",
			name, l.Line("read", path))
	case rule.Access == policy.Own && isWritable(path):
		return fmt.Sprintf("the folders of your home are read-only; to write %s, add %s", name, l.Line("write", path))
	case rule.Access == policy.Write:
		for _, hidden := range l.Policy.Rules {
			if hidden.Access == policy.Hide && policy.Within(hidden.Path, filepath.Dir(path)) && exists(hidden.Path) {
				return fmt.Sprintf("nothing can be added to %s or removed from it, since it holds %s, which is hidden; "+
					"work in a folder below it", l.Policy.Abbreviate(filepath.Dir(path)), l.Policy.Abbreviate(hidden.Path))
			}
		}
	}
	return ""
}
