package scope

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// overlaps reports whether some name could match both segments.
func (s segment) overlaps(o segment) bool {
	switch {
	case fold(s.name) == fold(o.name):
		return true
	case s.glob == "" && o.glob == "", !s.ends().agree(o.ends()):
		return false
	case s.glob != "" && mayMatch(s.glob, o.name), o.glob != "" && mayMatch(o.glob, s.name):
		return true
	}
	return s.glob != "" && o.glob != "" && meet(globSteps(s.glob), globSteps(o.glob))
}

// mayMatch reports whether a glob matches some spelling of a name.
func mayMatch(glob, name string) bool {
	steps, composed := globSteps(glob), fold(name)
	if meet(steps, nameSteps(composed)) {
		return true
	}
	decomposed := norm.NFD.String(composed)
	if decomposed == composed {
		return false
	}
	// A name can mix the two forms, which is in doubt when the glob counts
	// characters or names some outside ASCII.
	return meet(steps, nameSteps(decomposed)) || !isASCII(glob) || strings.ContainsAny(glob, "?[")
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// fold maps names that some file system takes for the same to the same text.
func fold(name string) string { return strings.Map(foldRune, norm.NFC.String(name)) }

func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// step is one element of a glob.
type step struct {
	kind  stepKind
	char  rune   // folded, for oneChar
	class string // with its brackets, for oneOfClass
}

type stepKind uint8

const (
	oneChar stepKind = iota
	oneOfClass
	anyChar
	anyRun
)

func nameSteps(name string) []step {
	steps := make([]step, 0, len(name))
	for _, r := range name {
		steps = append(steps, step{char: foldRune(r)})
	}
	return steps
}

func globSteps(glob string) []step {
	steps := make([]step, 0, len(glob))
	for i := 0; i < len(glob); {
		next, size := step{kind: anyChar}, 1
		switch glob[i] {
		case '?':
		case '*':
			next.kind = anyRun
		case '[':
			size = classEnd(glob, i) - i
			if class := glob[i : i+size]; listsASCII(class) {
				next = step{kind: oneOfClass, class: class}
			}
		case '\\':
			i++
			fallthrough
		default:
			next.kind = oneChar
			next.char, size = utf8.DecodeRuneInString(glob[i:])
			next.char = foldRune(next.char)
		}
		steps = append(steps, next)
		i += size
	}
	return steps
}

// listsASCII reports whether a class is small enough to try member by member.
// Any other is taken to match every character.
func listsASCII(class string) bool {
	return class[1] != '!' && class[1] != '^' && isASCII(class)
}

func (s step) accepts(folded rune) bool {
	switch s.kind {
	case oneChar:
		return s.char == folded
	case oneOfClass:
		return doublestar.MatchUnvalidated(s.class, string(folded)) ||
			doublestar.MatchUnvalidated(s.class, string(unicode.ToUpper(folded)))
	default:
		return true
	}
}

// shares reports whether some character suits both steps.
func (s step) shares(o step) bool {
	if s.kind == oneChar {
		return o.accepts(s.char)
	}
	if o.kind == oneChar {
		return s.accepts(o.char)
	}
	for r := range rune(unicode.MaxASCII + 1) {
		if s.accepts(r) && o.accepts(r) {
			return true
		}
	}
	return false
}

// meet reports whether some text matches both globs.
func meet(a, b []step) bool {
	// In round i, row[j] says that some text leads to both a[i] and b[j].
	row, next := make([]bool, len(b)+1), make([]bool, len(b)+1)
	row[0] = true
	for i := 0; ; i++ {
		for j := range row {
			if !row[j] {
				continue
			}
			moreA, moreB := i < len(a), j < len(b)
			if moreA && a[i].kind == anyRun || moreB && b[j].kind == anyRun {
				// The run ends here, or swallows the other side's step.
				next[j] = true
				if moreB {
					row[j+1] = true
				}
			} else if moreA && moreB && a[i].shares(b[j]) {
				next[j+1] = true
			}
		}
		if i == len(a) {
			return row[len(b)]
		}
		row, next = next, row
		clear(next)
	}
}
