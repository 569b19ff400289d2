package profile

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxLaunchWords = 256
	maxLaunchBytes = 64 << 10
	// modelWord stands for the resolved model in a launch command.
	modelWord = "{{model}}"
)

// splitWords splits a command as a POSIX shell would, but expands nothing and
// knows no operators: $, *, | and ; are plain characters.
func splitWords(command string) (words []string, _ error) {
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(command) {
				return nil, errors.New("ends in a backslash that escapes nothing: remove or double it")
			}
			if command[i] == '\n' {
				continue
			}
			if quote == '"' && !strings.Contains("\"\\$`", command[i:i+1]) {
				word.WriteByte(c)
			}
			word.WriteByte(command[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && strings.Contains(" \t\r\n", command[i:i+1]):
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
			continue
		default:
			word.WriteByte(c)
		}
		inWord = true
	}
	if quote != 0 {
		return nil, fmt.Errorf("has an unbalanced quote (%c): close it, or put a backslash before it", quote)
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}

// CheckWords accepts a launch command that can be executed and shown.
func CheckWords(launch []string) error {
	all := strings.Join(launch, " ")
	switch {
	case len(launch) == 0:
		return nil
	case len(launch) > maxLaunchWords || len(all) > maxLaunchBytes:
		return fmt.Errorf("is longer than the limit of %d words and %d KiB", maxLaunchWords, maxLaunchBytes>>10)
	case !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return errors.New("must be UTF-8, with no control characters")
	case launch[0] == "" || strings.HasPrefix(launch[0], "-"):
		return errors.New("must start with the program")
	}
	return nil
}

// dialect is what preflight knows of a tool's options. Adapters never override
// an option that a launch command has, so a harmful one is refused here.
type dialect struct {
	// formats holds the one value of each option that Heddle can read.
	formats map[string]string
	// loosening options undo a read-only launch, unless they have the value given.
	loosening map[string]string
}

var (
	opencodeDialect = dialect{
		formats:   map[string]string{"--format": "json"},
		loosening: map[string]string{"--agent": "", "--attach": "", "--command": ""},
	}
	dialects = map[string]dialect{
		"opencode": opencodeDialect,
		"kilo":     opencodeDialect,
		"claude": {
			formats: map[string]string{"--output-format": "stream-json", "--input-format": "text"},
			loosening: map[string]string{
				"--permission-mode": "plan", "--agent": "", "--tools": "", "--allowedTools": "", "--allowed-tools": "",
				"--settings": "", "--setting-sources": "", "--mcp-config": "",
			},
		},
		"codex": {loosening: map[string]string{
			"-s": "read-only", "--sandbox": "read-only", "sandbox_mode": "read-only", "--full-auto": "", "--approve-for-me": "", "--add-dir": "",
		}},
	}
)

// ToolName spells a known tool's name as runners do, and any other as it is.
func ToolName(typed string) string {
	if _, known := dialects[strings.ToLower(typed)]; known {
		return strings.ToLower(typed)
	}
	return typed
}

// option is a flag, with the word that would be its value.
type option struct{ name, value string }

// options reads "--name value", "--name=value" and "-nvalue". codex's
// "-c key=value" is the option "key".
func options(tool string, launch []string) (found []option) {
	_, known := dialects[tool]
	// In "npx -y -- tool" or "python3 -m tool", what comes first is not the tool's.
	start := slices.IndexFunc(launch, func(word string) bool { return path.Base(word) == tool })
	for i := max(start, 0) + 1; i < len(launch) && (launch[i] != "--" || start < 0); i++ {
		word := launch[i]
		name, value, joined := strings.Cut(word, "=")
		short := !strings.HasPrefix(word, "--")
		switch {
		case len(word) < 2 || word[0] != '-':
			continue
		case short && !known && (start < 0 || len(name) > 2 || strings.HasPrefix(tool, "python")):
			continue
		case short && len(word) > 2:
			name, value = word[:2], strings.TrimPrefix(word[2:], "=")
		case !joined && i+1 < len(launch):
			value = launch[i+1]
		}
		if tool == "codex" && (name == "-c" || name == "--config") {
			name, value, _ = strings.Cut(value, "=")
			name, value = strings.TrimSpace(name), strings.Trim(value, `"' `)
		}
		found = append(found, option{name, value})
	}
	return found
}

// LaunchModel returns the model that a launch command names itself, or "".
func LaunchModel(tool string, launch []string) (model string, _ error) {
	for _, o := range options(tool, launch) {
		switch {
		case o.name != "--model" && o.name != "-m" && o.name != "model", strings.Contains(o.value, modelWord):
		case o.value == "" || strings.HasPrefix(o.value, "-"):
			return "", fmt.Errorf("has %s with no model after it", o.name)
		case model != "" && model != o.value:
			return "", fmt.Errorf("names two models, %.80q and %.80q: keep one", model, o.value)
		default:
			model = o.value
		}
	}
	if err := CheckModel(model); err != nil {
		return "", fmt.Errorf("names a model that %w", err)
	}
	return model, nil
}

// CheckLaunch refuses a launch command that contradicts the event format or,
// with readOnly, a launch without the means to write.
func CheckLaunch(tool string, launch []string, readOnly bool) error {
	d := dialects[tool]
	for _, o := range options(tool, launch) {
		if format, ok := d.formats[o.name]; ok && o.value != format {
			return fmt.Errorf("has %s %.40q, but Heddle needs the event format %s: remove the option", o.name, o.value, format)
		}
		harmless, loosens := d.loosening[o.name]
		loosens = loosens && (harmless == "" || o.value != harmless)
		if readOnly && (loosens || o.name == "--yolo" || strings.Contains(o.name, "dangerously")) {
			return fmt.Errorf("has %s, which contradicts a read-only launch: remove the option", label(o.name))
		}
	}
	return nil
}
