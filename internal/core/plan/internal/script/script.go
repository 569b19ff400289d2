// Package script owns how a value takes a placeholder's place in a shell command:
// as data and within one word, or not at all. It does no I/O.
package script

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Script is a shell command with holes where its placeholders stood.
type Script struct {
	// head is its #! line, if it has one.
	head  string
	texts []string // one more than holes
	holes []hole
	// isCode marks the holes whose word is run as a command.
	isCode map[int]bool
	// prefix starts the names of variables that the command does not use.
	prefix   string
	maxBytes int
	err      error
}

// hole is a placeholder, and what the shell would make of text in its place.
type hole struct {
	name    string
	quoting quoting
	// indirect passes the value in a variable. Inside a here-document no
	// quoting holds, since the shell first looks for the line that ends it.
	indirect bool
	// only, if set, limits the values that may stand here.
	only *restriction
	// delimiters end the here-documents around it.
	delimiters []string
}

type quoting uint8

const (
	inComment quoting = iota // the placeholder stays as it is
	unquoted
	inDoubleQuotes
	inSingleQuotes
	verbatim // no quoting is possible
)

// restriction names a place where only some values are sure to stay data.
type restriction struct {
	allowed       func(value string) bool // nil allows none
	where, advice string
}

func (h hole) refuse(where, advice string) error {
	return fmt.Errorf("has {{%s}} %s, where its value cannot be passed safely: %s", h.name, where, advice)
}

func (h hole) check(value Value, isCode bool) error {
	const outside = "has {{%s}}, which is text from outside, %s: %s"
	switch {
	case value.Outside && isCode:
		return fmt.Errorf(outside, h.name, "where it would be run as a command", "make it an argument, or "+viaEnv)
	case value.Outside && h.only != nil:
		return fmt.Errorf(outside, h.name, h.only.where, h.only.advice)
	case h.only != nil && (h.only.allowed == nil || !h.only.allowed(value.Text)):
		return h.refuse(h.only.where, h.only.advice)
	}
	return nil
}

func quote(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" }

// Render fills the holes, so that each value reaches the shell as data and
// within one word.
func (s *Script) Render(lookup func(name string) (Value, error)) (string, error) {
	if s.err != nil {
		return "", s.err
	}
	var prelude, body strings.Builder
	spans := make([][2]int, len(s.holes))
	for i, h := range s.holes {
		found, err := lookup(h.name)
		if err != nil && h.quoting != inComment {
			return "", err
		}
		if err := h.check(found, s.isCode[i]); err != nil {
			return "", err
		}
		value := found.Text
		if found.Later {
			body.WriteString(s.texts[i] + value)
			spans[i] = [2]int{body.Len(), body.Len()}
			continue
		}
		variable := s.prefix + strconv.Itoa(i)
		if h.indirect {
			// On the first line, so that the shell's line numbers stay right.
			prelude.WriteString(variable + "=" + quote(value) + "; ")
		}
		body.WriteString(s.texts[i])
		spans[i][0] = body.Len()
		body.WriteString(h.fill(value, "${"+variable+"}"))
		spans[i][1] = body.Len()
		if prelude.Len()+body.Len() > s.maxBytes {
			return "", fmt.Errorf("is longer than the limit of %d bytes once its placeholders are replaced", s.maxBytes)
		}
	}
	body.WriteString(s.texts[len(s.holes)])
	if err := s.checkDocuments(body.String(), spans); err != nil {
		return "", err
	}
	return s.head + prelude.String() + body.String(), nil
}

func (h hole) fill(value, reference string) string {
	word := quote(value)
	if h.indirect {
		word = `"` + reference + `"`
	}
	switch h.quoting {
	case inComment:
		return "{{" + h.name + "}}"
	case unquoted:
		return word
	case inSingleQuotes:
		return "'" + word + "'"
	case inDoubleQuotes:
		if h.indirect {
			return reference
		}
		return `"` + word + `"`
	default:
		return value
	}
}

// checkDocuments refuses a verbatim value that would end its here-document.
func (s *Script) checkDocuments(body string, spans [][2]int) error {
	checked := 0
	for i, h := range s.holes {
		if h.quoting != verbatim || len(h.delimiters) == 0 || spans[i][1] < checked {
			continue
		}
		start := strings.LastIndexByte(body[:spans[i][0]], '\n') + 1
		tail, _, _ := strings.Cut(body[spans[i][1]:], "\n")
		checked = spans[i][1] + len(tail)
		for line := range strings.SplitSeq(body[start:checked], "\n") {
			if slices.Contains(h.delimiters, strings.TrimLeft(line, "\t")) {
				return h.refuse("in a here-document that it would end", "choose another delimiter, or leave it unquoted")
			}
		}
	}
	return nil
}
