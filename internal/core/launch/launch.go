// Package launch reads the options in a role's launch command, and says which
// of them Heddle cannot work with. It knows no tool: each adapter describes its
// own options as a Dialect.
package launch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// ModelWord stands for the resolved model in a launch command.
const ModelWord = "{{model}}"

// Dialect describes one tool's options. Adapters never override an option that
// a launch command has, so a harmful one has to be refused.
type Dialect struct {
	// Settings are the options that take KEY=VALUE, which is read as the option KEY.
	Settings []string
	// Formats choose the event stream. Each has the one value that Heddle can read.
	Formats Options
	// Overrides choose the tool's powers, so that no read-only launch could hold.
	Overrides Options
	// Grants ask for more than reading. A read-only launch outranks them, but a
	// gate or a role that may not write should not ask.
	Grants Options
}

// Options maps each option to the one value with which it is harmless, or to "".
type Options map[string]string

func (o Options) forbid(used option) bool {
	harmless, listed := o[used.name]
	return listed && (harmless == "" || used.value != harmless)
}

// Dialects has the tools with an adapter of their own, by name.
type Dialects map[string]Dialect

// ToolName spells a known tool's name as runners do, and any other as it is.
func (d Dialects) ToolName(typed string) string {
	if _, known := d[strings.ToLower(typed)]; known {
		return strings.ToLower(typed)
	}
	return typed
}

// Power is how much a launch may do.
type Power int

const (
	// MayWrite is an ordinary launch.
	MayWrite Power = iota
	// NeedNotWrite is for a task that declares nothing to write. Its role, and so
	// its launch command, may also serve tasks that do.
	NeedNotWrite
	// MustNotWrite is for a gate, and for a role that may not write.
	MustNotWrite
)

// Check refuses a command, program first, that contradicts the event format or its power.
func (d Dialects) Check(tool string, command []string, power Power) error {
	dialect := d[tool]
	for _, used := range d.options(tool, command) {
		if dialect.Formats.forbid(used) {
			return fmt.Errorf("has %s %.40q, but Heddle needs the event format %s: remove the option",
				used.name, used.value, dialect.Formats[used.name])
		}
		// Tools agree on these words, so they count for one without an adapter too.
		grants := dialect.Grants.forbid(used) || used.name == "--yolo" || strings.Contains(used.name, "dangerously")
		if power >= NeedNotWrite && dialect.Overrides.forbid(used) || power == MustNotWrite && grants {
			return fmt.Errorf("has %.80s, which contradicts a read-only launch: remove the option",
				strings.Join(strings.Fields(used.name), " "))
		}
	}
	return nil
}

// Model returns the model that a command names itself, or "".
func (d Dialects) Model(tool string, command []string) (model string, _ error) {
	for _, used := range d.options(tool, command) {
		switch {
		case used.name != "--model" && used.name != "-m" && used.name != "model":
		case strings.Contains(used.value, ModelWord):
		case used.value == "" || strings.HasPrefix(used.value, "-"):
			return "", fmt.Errorf("has %s with no model after it", used.name)
		case model != "" && model != used.value:
			return "", fmt.Errorf("names two models, %.80q and %.80q: keep one", model, used.value)
		default:
			model = used.value
		}
	}
	return model, nil
}

// option is a flag, with the word that would be its value.
type option struct{ name, value string }

// options reads "--name value", "--name=value" and "-nvalue".
func (d Dialects) options(tool string, command []string) (found []option) {
	dialect, known := d[tool]
	// In "npx -y -- tool" or "python3 -m tool", what comes first is not the tool's.
	start := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == tool })
	for i := max(start, 0) + 1; i < len(command) && (command[i] != "--" || start < 0); i++ {
		word := command[i]
		name, value, joined := strings.Cut(word, "=")
		short := !strings.HasPrefix(word, "--")
		switch {
		case len(word) < 2 || word[0] != '-':
			continue
		case short && !known && (start < 0 || len(name) > 2 || strings.HasPrefix(tool, "python")):
			continue
		case short && len(word) > 2:
			name, value = word[:2], strings.TrimPrefix(word[2:], "=")
		case !joined && i+1 < len(command):
			value = command[i+1]
		}
		if slices.Contains(dialect.Settings, name) {
			name, value, _ = strings.Cut(value, "=")
			name, value = strings.TrimSpace(name), strings.Trim(value, `"' `)
		}
		found = append(found, option{name, value})
	}
	return found
}
