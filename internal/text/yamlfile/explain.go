package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const quoteBraces = `YAML reads text that starts with "{{" as a map: put it in quotes`

// explain adds the likely cause to the parser's complaint.
func explain(text []byte, err error) (line int, message string) {
	var problem *yaml.LoadError
	if !errors.As(err, &problem) {
		return 0, "not valid YAML: " + err.Error()
	}
	lines := bytes.Split(bytes.TrimRight(text, "\n"), []byte{'\n'})
	line = min(max(problem.Mark.Line, 1), len(lines))
	source := string(lines[line-1])
	nearby := string(lines[max(line-2, 0)]) + source
	indent := source[:len(source)-len(strings.TrimLeft(source, " \t"))]
	message = "not valid YAML: " + problem.Message
	conflict := slices.IndexFunc(lines, func(line []byte) bool { return bytes.HasPrefix(line, []byte("<<<<<<< ")) })
	switch start := problem.ContextMark.Line; {
	case strings.Contains(problem.Message, "max depth"):
		return line, message
	case conflict >= 0:
		return conflict + 1, "a merge left its conflict markers here: resolve the conflict"
	case strings.Contains(indent, "\t"):
		return line, "this line is indented with a tab, which YAML does not allow: use spaces"
	case strings.Contains(problem.Message, "<document start>") && strings.ContainsAny(source[:min(len(source), 1)], "{["):
		return line, "a second document starts here: put it in a file of its own"
	case strings.HasPrefix(source, "```"):
		return line, "this line is a Markdown code fence: remove it, and the one that closes it"
	case strings.Contains(nearby, "\u00a0"):
		return line, message + "; this line or the one above holds a no-break space: use an ordinary one"
	case slices.ContainsFunc(lines[max(line-3, 0):line], isSlashComment):
		return line, message + `; a comment starts with "#", not "//"`
	case unquotedBraces(source):
		return line, quoteBraces
	case strings.Contains(problem.Message, "mapping values are not allowed"):
		return line, message + `; check the indentation, and put text that holds ": " in quotes`
	case strings.Contains(problem.Message, "unknown anchor"), strings.Contains(problem.ContextMsg, "alias"):
		return line, message + `; put text that starts with "*" in quotes`
	case strings.Contains(problem.Message, "escape"), strings.Contains(problem.Message, "hexadecimal"),
		strings.Contains(problem.Message, "hexdecimal"):
		return line, message + "; put text that holds a backslash in single quotes"
	case strings.Contains(problem.Message, "could not find expected ':'"):
		return cmp.Or(start, line), message +
			`; put a space after a key's ":" and after a list's "-", and indent the lines of a long text`
	case start > 0 && start < line && !strings.Contains(problem.ContextMsg, "block"):
		// An unclosed quote or bracket is noticed far below its cause.
		return start, message + " " + problem.ContextMsg + " that starts here"
	case startsWithSyntax(source) && problem.Mark.Column > len(indent)+1:
		return line, message + "; put the whole value in quotes, or below a |"
	case strings.Contains(problem.ContextMsg, "block"):
		return line, message + "; indent this line as far as the others of its list or map"
	}
	return line, message
}

func isSlashComment(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("//")) }

// unquotedBraces reports whether "{{" stands where YAML gives it a meaning: at
// the start of a value, or between brackets.
func unquotedBraces(line string) bool {
	before, _, found := strings.Cut(line, "{{")
	if !found || strings.Count(before, `"`)%2 == 1 || strings.Count(before, "'")%2 == 1 {
		return false
	}
	return strings.HasSuffix(before, ": ") || strings.HasSuffix(before, "- ") || strings.ContainsAny(before, "[{")
}

// startsWithSyntax reports whether a line's value opens with a character that
// YAML gives a meaning.
func startsWithSyntax(line string) bool {
	_, value, _ := strings.Cut(line, ": ")
	value = strings.TrimSpace(value)
	return value != "" && strings.ContainsAny(value[:1], "\"'[{@`%>|&")
}
