package environ

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/base/mask"
)

var (
	// hiddenPointer names the variables that lead to the user's desktop, agents and terminal. A
	// program that finds one set fails or waits, where it would have done without.
	hiddenPointer = lazy.Regexp(`^(SSH_(AUTH_SOCK|AGENT_PID|ASKPASS)|GPG_(AGENT_INFO|TTY)|GNOME_KEYRING_.*` +
		`|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_.*_ADDRESS|SESSION_MANAGER|XDG_RUNTIME_DIR|PULSE_SERVER|(SWAY|I3)SOCK` +
		`|TMUX(_PANE)?|STY|NVIM(_LISTEN_ADDRESS)?|GIT_ASKPASS|VSCODE_(GIT|IPC)_.*|CLAUDE_CODE_SSE_PORT)$`)
	// Nothing could be fetched without a proxy's password.
	proxyName = lazy.Regexp(`(?i)(^|_)(https?|all|ftp|config|pip|yarn)_proxy$`)
)

// Wish is what a plan says about the variables of a task, or of the workspace's setup.
type Wish struct {
	// Secrets are the names in its `secrets`. HasSecrets says that it has that key, even with none.
	Secrets    []string
	HasSecrets bool
	// SandboxOff says that the user or the plan has turned the sandbox off.
	SandboxOff bool
	// Confined says that the host's sockets are hidden from it, except in the absolute paths of Opened.
	Confined bool
	Opened   []string
	// Reserved reports whether a variable is meant for something else, such as a model's key.
	// It then passes only if Secrets names it.
	Reserved func(name, value string) bool
}

// Selection is what comes of a Wish.
type Selection struct {
	// Variables are those that the processes get, as NAME=VALUE.
	Variables []string
	// Withheld are those that they do not get, or not whole.
	Withheld []string
	// Secrets are the values that the Wish has named.
	Secrets []mask.Secret
}

// Select decides which variables pass. It fails if the Wish names one that is not there.
func (e Environment) Select(w Wish) (Selection, error) {
	var s Selection
	for _, variable := range e.Variables {
		name, value, _ := strings.Cut(variable, "=")
		if slices.Contains(w.Secrets, name) {
			s.Variables = append(s.Variables, variable)
			s.Secrets = append(s.Secrets, mask.Secret{Name: name, Value: value, Suspected: hiddenPointer().MatchString(name)})
			continue
		}
		given, passes := e.decide(w, name, value)
		if passes {
			s.Variables = append(s.Variables, name+"="+given)
		}
		if !passes || given != value {
			s.Withheld = append(s.Withheld, variable)
		}
	}
	for _, name := range w.Secrets {
		if !slices.ContainsFunc(s.Secrets, func(secret mask.Secret) bool { return secret.Name == name }) {
			return s, e.missing(name)
		}
	}
	return s, nil
}

// decide returns the value that a process gets for a variable that its plan does not name.
func (e Environment) decide(w Wish, name, value string) (given string, passes bool) {
	byOperator := slices.Contains(e.Given, name)
	switch {
	case w.Reserved != nil && w.Reserved(name, value):
		return "", false
	case w.Confined && !byOperator && hiddenPointer().MatchString(name):
		return value, slices.ContainsFunc(w.Opened, func(path string) bool { return isWithin(value, path) })
	case !w.HasSecrets && (byOperator || w.SandboxOff):
		return value, true
	case proxyName().MatchString(name):
		return value, true
	case slices.Contains(e.Declared, name):
		return "", false
	case mask.LooksSecret(name, value):
		// Git does not start if one of its counted settings is missing.
		return "", strings.HasPrefix(name, "GIT_CONFIG_VALUE_")
	}
	// Without its registry's address, a package manager would seek a private package in the public one.
	return mask.WithoutPasswords(value), true
}

func isWithin(path, folder string) bool {
	path = strings.TrimPrefix(path, "unix:path=")
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

func (e Environment) missing(name string) error {
	switch {
	case isOwn(name) || misleading().MatchString(name):
		return fmt.Errorf("names %s, which no task is given; remove it", name)
	case e.Inherited:
		return fmt.Errorf("names %s, which is not set; export it, and run the plan again", name)
	}
	return fmt.Errorf("names %[1]s, which this runner does not pass on; "+
		"set it there and start the runner with `--pass-env %[1]s`, or choose another with `runs_on`", name)
}

// Names returns the names of NAME=VALUE entries.
func Names(variables []string) []string {
	names := make([]string, len(variables))
	for i, variable := range variables {
		names[i], _, _ = strings.Cut(variable, "=")
	}
	return names
}
