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

// variable is one of an Environment, and what it seems to be. That takes too long to find out for each task.
type variable struct {
	entry, name, value string
	// harmless is the value without the passwords in its URLs.
	harmless string

	isPointer, isProxy, looksSecret bool
}

func classify(entry string) variable {
	name, value, _ := strings.Cut(entry, "=")
	return variable{
		entry:       entry,
		name:        name,
		value:       value,
		harmless:    mask.WithoutPasswords(value),
		isPointer:   hiddenPointer().MatchString(name),
		isProxy:     proxyName().MatchString(name),
		looksSecret: mask.LooksSecret(name, value),
	}
}

// Select decides which variables pass. It fails if the Wish names one that is not there.
func (e Environment) Select(w Wish) (Selection, error) {
	var s Selection
	for _, v := range e.classified {
		if slices.Contains(w.Secrets, v.name) {
			s.Variables = append(s.Variables, v.entry)
			s.Secrets = append(s.Secrets, mask.Secret{Name: v.name, Value: v.value, Suspected: v.isPointer})
			continue
		}
		given, passes := e.decide(w, v)
		if passes {
			s.Variables = append(s.Variables, v.name+"="+given)
		}
		if !passes || given != v.value {
			s.Withheld = append(s.Withheld, v.entry)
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
func (e Environment) decide(w Wish, v variable) (given string, passes bool) {
	byOperator := slices.Contains(e.given, v.name)
	switch {
	case w.Reserved != nil && w.Reserved(v.name, v.value):
		return "", false
	case w.Confined && !byOperator && v.isPointer:
		return v.value, slices.ContainsFunc(w.Opened, func(path string) bool { return isWithin(v.value, path) })
	case !w.HasSecrets && (byOperator || w.SandboxOff), v.isProxy:
		return v.value, true
	case slices.Contains(e.declared, v.name):
		return "", false
	case v.looksSecret:
		// Git does not start if one of its counted settings is missing.
		return "", strings.HasPrefix(v.name, "GIT_CONFIG_VALUE_")
	}
	// Without its registry's address, a package manager would seek a private package in the public one.
	return v.harmless, true
}

func isWithin(path, folder string) bool {
	path = strings.TrimPrefix(path, "unix:path=")
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

func (e Environment) missing(name string) error {
	switch {
	case isOwn(name) || misleading().MatchString(name):
		return fmt.Errorf("names %s, which no task is given; remove it", name)
	case slices.Contains(e.kept, name):
		return fmt.Errorf("names %s, with which the runner fetches and pushes, and which no task is given; "+
			"give tasks another token, in a variable of another name", name)
	case e.inherited:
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
