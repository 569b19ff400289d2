// Package environ owns which variables a task's processes get, and which of
// their values are secret. It does no I/O.
package environ

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/base/mask"
)

const (
	tokenVariable = "HEDDLE_TOKEN"
	joinVariable  = "HEDDLE_JOIN"
)

var (
	// allowed is what a tool needs to find its own login, config and network.
	allowed = lazy.Regexp(
		`^(HOME|PATH|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_.*|XDG_.*|(?i:(https?|all|no)_proxy)` +
			`|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(CURL|REQUESTS)_CA_BUNDLE|GIT_SSL_CA(INFO|PATH))$`)
	// misleading variables describe where the runner was started: a git hook, for one.
	misleading = lazy.Regexp(`^(PWD|OLDPWD` +
		`|GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES` +
		`|NAMESPACE|PREFIX|GRAFT_FILE|SHALLOW_FILE|REPLACE_REF_BASE|QUARANTINE_PATH|CONFIG))$`)
)

// isOwn reports whether a variable is Heddle's own: it stands for a flag, or describes
// a task of another run. Only those that a task has a use for are not.
func isOwn(name string) bool {
	return strings.HasPrefix(name, "HEDDLE_") && name != "HEDDLE_HOME" && name != "HEDDLE_FETCH_PRIVATE"
}

// Policy says what passes from a runner's own environment to its tasks.
type Policy struct {
	// Inherit passes everything, as make does, and not only the allow-list.
	Inherit bool
	// Plain entries are NAME or NAME=VALUE, and Secret ones are names.
	Plain, Secret []string
	// JoinToken never passes.
	JoinToken string
	// Kept are the credentials with which the runner fetches and pushes. No variable that holds one passes.
	Kept []mask.Secret
	// SandboxOff says that the user has turned the sandbox off for all tasks.
	SandboxOff bool
}

// Environment is what every task of a runner starts from.
type Environment struct {
	// Variables are all that a task can be given. Select chooses among them.
	Variables []string
	Secrets   mask.Secrets
	// SandboxOff is the Policy's.
	SandboxOff bool
	// Warnings are for the runner's log.
	Warnings []string

	classified []variable
	// given names the variables that the operator chose, and declared those of them that were called secret.
	given, declared []string
	// kept names those that hold one of the Policy's Kept.
	kept      []string
	inherited bool
}

// Apply makes the tasks' environment from the runner's own.
func (p Policy) Apply(own []string) (Environment, error) {
	env := Environment{declared: p.Secret, inherited: p.Inherit, SandboxOff: p.SandboxOff}
	values := map[string]string{}
	token := strings.TrimSpace(p.JoinToken)
	forbidden := func(name, value string) bool {
		return name == tokenVariable || name == joinVariable || token != "" && strings.Contains(value, token)
	}
	for _, variable := range own {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
		if p.keeps(name, value) {
			env.kept = append(env.kept, name)
			// Git does not start if one of its counted settings is missing.
			if p.Inherit && (strings.HasPrefix(name, "GIT_CONFIG_KEY_") || strings.HasPrefix(name, "GIT_CONFIG_VALUE_")) {
				env.Variables = append(env.Variables, name+"=heddle.withheld")
			}
			continue
		}
		if (p.Inherit || allowed().MatchString(name)) && !misleading().MatchString(name) && !isOwn(name) &&
			!forbidden(name, value) {
			env.Variables = append(env.Variables, variable)
		}
	}
	secrets := append(mask.NamedSuspects(env.Variables), mask.Secret{Name: "the runner's join token", Value: token},
		mask.Secret{Name: tokenVariable, Value: values[tokenVariable]},
		mask.Secret{Name: joinVariable, Value: values[joinVariable]})
	secrets = append(secrets, p.Kept...)

	for i, entry := range slices.Concat(p.Plain, p.Secret) {
		flag, secret := "--env", i >= len(p.Plain)
		if secret {
			flag = "--pass-env"
		}
		name, value, given := strings.Cut(entry, "=")
		set := given
		if !given {
			value, set = values[name]
		}
		switch {
		case !syntax.ValidName(name):
			return env, fmt.Errorf("%s %q: a variable's name has only letters, digits and _", flag, name)
		case forbidden(name, value):
			return env, fmt.Errorf("%s %s: a task is never given Heddle's own token", flag, name)
		case p.keeps(name, value):
			return env, fmt.Errorf("%s %s: the runner fetches and pushes with that token, so no task is given it; "+
				"give tasks another token, in a variable of another name", flag, name)
		case secret && given:
			return env, fmt.Errorf("%s %s: give only the name, and set the variable in the runner's environment",
				flag, name)
		case secret && !set:
			return env, fmt.Errorf("%s %s: that variable is not set in the runner's environment", flag, name)
		case !set:
			env.Warnings = append(env.Warnings,
				fmt.Sprintf("%s %s: that variable is not set, so tasks do not get it", flag, name))
			continue
		case secret && len(value) < mask.MinLength:
			env.Warnings = append(env.Warnings,
				fmt.Sprintf("%s %s: a value of fewer than %d bytes is not masked", flag, name, mask.MinLength))
		case secret:
			secrets = append(secrets, mask.Secret{Name: name, Value: value})
		default:
			secrets = append(secrets, mask.NamedSuspects([]string{name + "=" + value})...)
		}
		env.given = append(env.given, name)
		env.Variables = append(env.Variables, name+"="+value)
	}
	env.Variables, env.Secrets = Merge(env.Variables), mask.Secrets{}.Named(secrets...)
	for _, entry := range env.Variables {
		env.classified = append(env.classified, classify(entry))
	}
	return env, nil
}

func (p Policy) keeps(name, value string) bool {
	return slices.ContainsFunc(p.Kept, func(kept mask.Secret) bool {
		return name == kept.Name || mask.Unmistakable(kept.Value) && strings.Contains(value, kept.Value)
	})
}

// Merge returns NAME=VALUE entries with each name once. The last value counts.
func Merge(lists ...[]string) []string {
	all := slices.Concat(lists...)
	merged, place := all[:0], make(map[string]int, len(all))
	for _, variable := range all {
		name, _, _ := strings.Cut(variable, "=")
		if i, seen := place[name]; seen {
			merged[i] = variable
		} else {
			place[name], merged = len(merged), append(merged, variable)
		}
	}
	return merged
}

// Lookup returns the last value that NAME=VALUE entries give a name, or "".
func Lookup(variables []string, name string) string {
	for _, variable := range slices.Backward(variables) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
