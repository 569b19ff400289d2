package adapter

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/launch"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// withModel returns a copy of a launch command with the model filled in.
func withModel(command []string, model string) ([]string, error) {
	if strings.HasPrefix(model, "-") {
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"%q is not a model: a tool would take it for a flag", model))
	}
	filled := make([]string, len(command))
	for i, word := range command {
		if model == "" && strings.Contains(word, launch.ModelWord) {
			return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
				"launch_command has %s, but no model was chosen; give the role or the task a `model`", launch.ModelWord))
		}
		filled[i] = strings.ReplaceAll(word, launch.ModelWord, model)
	}
	return filled, nil
}

// commandLine is a tool's arguments. An adapter only ever adds to the user's.
type commandLine []string

// newCommandLine drops a last "-", which stands for stdin in a profile and would
// reach the model as part of the prompt.
func newCommandLine(words []string) commandLine {
	if len(words) > 0 && words[len(words)-1] == "-" {
		words = words[:len(words)-1]
	}
	return slices.Clone(words)
}

// flagsEnd is where the words begin that cannot be flags.
func (c commandLine) flagsEnd() int {
	if i := slices.Index(c, "--"); i >= 0 {
		return i
	}
	return len(c)
}

// values returns what follows each use of a flag that has these names.
func (c commandLine) values(names ...string) (values []string) {
	flags := c[:c.flagsEnd()]
	for i, word := range flags {
		for _, name := range names {
			rest, found := strings.CutPrefix(word, name)
			switch short := len(name) == 2; {
			case !found:
			case rest == "" && i+1 < len(flags):
				values = append(values, flags[i+1])
			case rest == "" || rest[0] == '=' || short:
				values = append(values, strings.TrimPrefix(rest, "="))
			}
		}
	}
	return values
}

// value returns the last of values.
func (c commandLine) value(names ...string) (string, bool) {
	if values := c.values(names...); len(values) > 0 {
		return values[len(values)-1], true
	}
	return "", false
}

func (c commandLine) has(names ...string) bool { return len(c.values(names...)) > 0 }

func (c *commandLine) add(words ...string) { *c = slices.Insert(*c, c.flagsEnd(), words...) }

// remove drops each use of a flag that takes a value.
func (c *commandLine) remove(names ...string) {
	for i := 0; i < c.flagsEnd(); {
		switch word := (*c)[i]; {
		case slices.Contains(names, word):
			*c = slices.Delete(*c, i, min(i+2, len(*c)))
		case commandLine{word}.has(names...):
			*c = slices.Delete(*c, i, i+1)
		default:
			i++
		}
	}
}

// supply adds a flag and its value, unless the flag is there.
func (c *commandLine) supply(flag string, value ...string) {
	if !c.has(flag) {
		c.add(append([]string{flag}, value...)...)
	}
}

func (c *commandLine) supplyModel(model string, flags []string) {
	if model != "" && !c.has(flags...) {
		c.add(flags[0], model)
	}
}

// supplySubcommand puts the first name in front, unless one of them is there.
func (c *commandLine) supplySubcommand(names ...string) {
	if !slices.ContainsFunc((*c)[:c.flagsEnd()], func(word string) bool { return slices.Contains(names, word) }) {
		*c = slices.Insert(*c, 0, names[0])
	}
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // Every string has a JSON form.
	return string(encoded)
}
