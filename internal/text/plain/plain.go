// Package plain owns how anybody's text becomes plain text, which a terminal
// shows and does not obey, and how such text is laid out.
package plain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Text makes anybody's text safe for a terminal. Escape sequences go, lines and
// tabs stay, and any other control character is replaced.
func Text(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == utf8.RuneError || unsafe(r) }) {
		return text
	}
	// Line by line, so that a sequence that never ends takes only its own.
	lines := strings.Split(strings.ToValidUTF8(text, "\uFFFD"), "\n")
	for i, line := range lines {
		lines[i] = strings.Map(func(r rune) rune {
			switch {
			case r == '\r':
				return '\n'
			case unsafe(r):
				return utf8.RuneError
			}
			return r
		}, strings.Trim(ansi.Strip(line), "\r"))
	}
	return strings.Join(lines, "\n")
}

func unsafe(r rune) bool {
	overridesDirection := r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
	return overridesDirection || unicode.IsControl(r) && r != '\n' && r != '\t'
}

// Line is Text on one line.
func Line(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.TrimSpace(Text(text)), "\n", " "), "\t", " ")
}

// Table lays rows out in columns, each cell made a Line.
func Table(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = Line(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line string
		for i, cell := range row[:len(row)-1] {
			line += Pad(cell, widths[i]+2)
		}
		table.WriteString(strings.TrimRight(line+row[len(row)-1], " ") + "\n")
	}
	return table.String()
}

// Pad fills text up to a width with spaces.
func Pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// Duration rounds to what a person cares about.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		d = max(d, 0).Round(time.Millisecond)
	case d < 10*time.Second:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(time.Second)
	}
	return d.String()
}

// Some names the first few of a list, and counts the rest.
func Some(names []string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Shorten keeps the start and the end of text, about limit bytes in all.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := limit/2, len(text)-limit/2
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:head], tail-head, text[tail:])
}

// maxFence keeps a text made of backticks from tripling its share.
const maxFence = 16

// Fenced quotes text in a block that the text cannot close.
func Fenced(text string) string {
	fence := "```"
	for len(fence) < maxFence && strings.Contains(text, fence) {
		fence += "`"
	}
	text = strings.ReplaceAll(text, fence, strings.Repeat("'", len(fence)))
	return fence + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence + "\n"
}

// JSON writes one document, on one line if indent is empty.
func JSON[T any](w io.Writer, value T, indent string) error {
	var raw, safe bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON lets some control characters stand as they are; a terminal obeys them.
	for _, r := range raw.String() {
		if unsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
