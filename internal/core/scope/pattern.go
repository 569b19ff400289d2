package scope

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds what the braces of one entry may expand to.
const maxAlternatives = 1024

// pattern is one alternative of an entry, with no braces left.
type pattern struct {
	absolute bool
	segments []segment
}

// segment matches one name of a path.
type segment struct {
	name string // the name that it spells, which it always matches
	glob string // what else it matches; empty for a plain name
}

func (s segment) anyDepth() bool { return s.glob == "**" }

func (s segment) matches(name string) bool {
	return name == s.name || s.glob != "" && doublestar.MatchUnvalidated(s.glob, name)
}

func parseSegment(text string) segment {
	if !strings.ContainsAny(text, patternChars) {
		return segment{name: text}
	}
	var s segment
	name := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
		case c == '*' || c == '?' || c == '[':
			s.glob = text
		}
		name = append(name, text[i])
	}
	s.name = string(name)
	if s.glob != "" && !doublestar.ValidatePattern(s.glob) {
		s.glob = ""
	}
	return s
}

// compile returns the alternatives of an entry. One that Resolve would refuse
// as a pattern stands for its own text.
func compile(entry string) []pattern {
	if entry == "" {
		return nil
	}
	absolute := path.IsAbs(entry)
	if absolute {
		entry = path.Clean(entry)
	}
	texts, err := alternatives(entry)
	if err != nil {
		texts = []string{Escape(entry)}
	}
	patterns := make([]pattern, len(texts))
	for i, text := range texts {
		names := split(text)
		patterns[i] = pattern{absolute, make([]segment, len(names))}
		for j, name := range names {
			patterns[i].segments[j] = parseSegment(name)
		}
	}
	return patterns
}

// alternatives checks an entry's syntax and expands its braces. A group also
// stands for its own text, as in the template folder {{name}}.
func alternatives(entry string) ([]string, error) {
	if !doublestar.ValidatePattern(entry) {
		return nil, errors.New(`is not a valid pattern: close each [ and {, or put \ before it`)
	}
	var done []string
	for todo := []string{entry}; len(todo) > 0; {
		text := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		marks := firstGroup(text)
		if marks == nil {
			done = append(done, text)
			continue
		}
		open, end := marks[0], marks[len(marks)-1]+1
		if len(done)+len(todo)+len(marks) > maxAlternatives {
			return nil, fmt.Errorf("has more than %d alternatives in braces: name their folder instead", maxAlternatives)
		}
		todo = append(todo, text[:open]+Escape(text[open:end])+text[end:])
		for i := range len(marks) - 1 {
			todo = append(todo, text[:open]+text[marks[i]+1:marks[i+1]]+text[end:])
		}
	}
	return done, nil
}

// firstGroup returns the positions of the first brace group's "{", its own
// commas and its "}", or nil.
func firstGroup(text string) (marks []int) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '[':
			i = classEnd(text, i) - 1
		case '{':
			depth++
			if depth == 1 {
				marks = append(marks, i)
			}
		case ',':
			if depth == 1 {
				marks = append(marks, i)
			}
		case '}':
			depth--
			if depth == 0 {
				return append(marks, i)
			}
		}
	}
	return nil
}

// classEnd returns the position after the character class that opens at start.
func classEnd(text string, start int) int {
	i := start + 1
	if i < len(text) && (text[i] == '!' || text[i] == '^') {
		i++
	}
	for first := i; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if text[i] == ']' && i > first {
			return i + 1
		}
	}
	return len(text)
}

// covers reports whether p matches the path of these names or a folder above
// it or, with orBelow, could match something under it.
func (p pattern) covers(names []string, orBelow bool) bool {
	// After a mismatch, the latest ** takes one more name.
	retrySegment, retryName := -1, 0
	for s, n := 0, 0; s < len(p.segments); {
		switch {
		case p.segments[s].anyDepth():
			s++
			retrySegment, retryName = s, n
		case n == len(names):
			return orBelow
		case p.segments[s].matches(names[n]):
			s, n = s+1, n+1
		case retrySegment >= 0:
			retryName++
			s, n = retrySegment, retryName
		default:
			return false
		}
	}
	return true
}

// head is the part of p that decides overlap. Whatever follows a ** could lie
// below anything that the other pattern matches.
func (p pattern) head() []segment {
	if i := slices.IndexFunc(p.segments, segment.anyDepth); i >= 0 {
		return p.segments[:i]
	}
	return p.segments
}

func (p pattern) overlaps(o pattern) bool {
	if p.absolute != o.absolute {
		return false
	}
	ours, theirs := p.head(), o.head()
	for i := range min(len(ours), len(theirs)) {
		if !ours[i].overlaps(theirs[i]) {
			return false
		}
	}
	return true
}
