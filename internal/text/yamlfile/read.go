// Package yamlfile is the one reader of YAML and JSON that people write. It
// turns a file into a tree in which every value knows its line and keeps the
// text that was typed. It does no I/O.
package yamlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"unicode"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

const (
	// maxDepth is how deeply lists and maps may nest.
	maxDepth = 32
	// MaxValues is how many values a file may hold once its aliases are
	// written out.
	MaxValues = 10_000_000
)

// Read returns the file's only document, which is Null for an empty file, and
// adds its faults to report. It returns nil if there is nothing to go on with.
func Read(data []byte, report *textfile.Report) *Node {
	text, ok := textfile.Decode(data, report)
	if !ok {
		return nil
	}
	// The parser would have taken gigabytes before anything could count its values.
	if countMarks(text) > MaxValues {
		report.Addf(1, "this has more than the limit of %d values, going by its commas, brackets and dashes", MaxValues)
		return nil
	}
	// YAML parsers refuse some JSON, such as an emoji written as two \u escapes.
	if json.Valid(text) {
		return readJSON(text, report)
	}
	if !checkControls(text, report) {
		return nil
	}
	return readYAML(text, report)
}

// countMarks counts the characters that can each bring a value. Those in text count too.
func countMarks(text []byte) (marks int) {
	for _, mark := range []string{",", "[", "{", "- ", "-\n", ": ", ":\n", "? ", "?\n"} {
		marks += bytes.Count(text, []byte(mark))
	}
	return marks
}

// checkControls finds what the YAML parser would refuse without a line, or take
// for a line ending that no editor shows.
func checkControls(text []byte, report *textfile.Report) bool {
	i := bytes.IndexFunc(text, func(r rune) bool {
		return unicode.IsControl(r) && r != '\t' && r != '\n' || r == '\ufffe' || r == '\uffff'
	})
	if i >= 0 {
		r, _ := utf8.DecodeRune(text[i:])
		report.Addf(1+bytes.Count(text[:i], []byte("\n")), "this line holds the control character %q: remove it", r)
	}
	return i < 0
}

// builder holds the rules that YAML and JSON share.
type builder struct {
	report *textfile.Report
	failed bool
}

func (b *builder) fail(line int, format string, args ...any) {
	if !b.failed {
		b.failed = true
		b.report.Addf(line, format, args...)
	}
}

// enter reports whether a value at this depth may be read.
func (b *builder) enter(line, depth int) bool {
	if depth > maxDepth {
		b.fail(line, "lists and maps are nested deeper than the limit of %d", maxDepth)
	}
	return !b.failed
}

func (b *builder) weigh(parent, child *Node) {
	parent.weight += child.weight + 1
	if parent.weight > MaxValues {
		b.fail(parent.Line, "this holds more than the limit of %d values once aliases are written out", MaxValues)
	}
}

// addField adds f to n. lines holds where each of n's keys stands.
func (b *builder) addField(n *Node, lines map[string]int, f Field) {
	if first, taken := lines[f.Key]; taken {
		reportDuplicate(b.report, f, first)
		return
	}
	lines[f.Key] = f.Line
	f.origin = cmp.Or(f.origin, n)
	n.Fields = append(n.Fields, f)
}

func reportDuplicate(report *textfile.Report, f Field, firstLine int) {
	report.Addf(f.Line, "duplicate key %.80q, first on line %d: keep one of them", f.Typed(), firstLine)
}

func (b *builder) result(root *Node) *Node {
	if b.failed {
		return nil
	}
	return root
}
