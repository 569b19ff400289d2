// Package frontmatter owns the Markdown files that open with a header between two
// "---" lines: skills, and the entries of an old roster. It does no I/O.
package frontmatter

import (
	"strings"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

// File is such a file, with every line ending in "\n".
type File struct {
	HasHeader bool
	Header    string
	// HeaderLine is the number of the header's first line.
	HeaderLine int
	Body       string
}

// Split decodes a file and finds its header. It reports false, and says why in
// report, if there is nothing to go on with.
func Split(data []byte, report *textfile.Report) (File, bool) {
	decoded, ok := textfile.Decode(data, report)
	if !ok {
		return File{}, false
	}
	text := string(decoded)
	start := strings.TrimLeft(text, " \t\n")
	opening := 1 + strings.Count(text[:len(text)-len(start)], "\n")
	first, rest, _ := strings.Cut(start, "\n")
	if !isFence(first) {
		return File{Body: text}, true
	}
	header, body, closed := cutAtFence(rest)
	if !closed {
		report.Addf(opening, `the header that starts here has no end: add a line "---" after it`)
		return File{}, false
	}
	body = fromFirstText(body)
	if opensWithHeader(body) {
		report.Addf(1+strings.Count(text[:len(text)-len(body)], "\n"),
			"a second header starts here: join the two, or put it in a file of its own")
		return File{}, false
	}
	return File{HasHeader: true, Header: header, HeaderLine: opening + 1, Body: withOneEnding(body)}, true
}

func cutAtFence(text string) (before, after string, found bool) {
	end := 0
	for line := range strings.Lines(text) {
		if isFence(line) {
			return text[:end], text[end+len(line):], true
		}
		end += len(line)
	}
	return text, "", false
}

// opensWithHeader tells a header, which is all keys, from text between two rules.
func opensWithHeader(body string) bool {
	first, rest, _ := strings.Cut(body, "\n")
	header, _, closed := cutAtFence(rest)
	if !isFence(first) || !closed || header == "" {
		return false
	}
	for line := range strings.Lines(header) {
		if !pattern().stray.MatchString(line) {
			return false
		}
	}
	return true
}

// withOneEnding leaves one "\n" after the last text, however the file ended.
func withOneEnding(text string) string {
	text = strings.TrimRight(text, " \t\n")
	if text == "" {
		return ""
	}
	return text + "\n"
}

// fromFirstText drops the blank lines at the start.
func fromFirstText(text string) string {
	blank := text[:len(text)-len(strings.TrimLeft(text, " \t\n"))]
	return text[strings.LastIndexByte(blank, '\n')+1:]
}

func isFence(line string) bool { return strings.TrimRight(line, " \t\n") == "---" }
