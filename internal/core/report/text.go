package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/text/plain"
)

const (
	// maxRows and maxQuotes keep the text and the Markdown of a large run readable.
	maxRows   = 100
	maxQuotes = 20
	// The widths at which a cell is cut.
	textCellWidth     = 60
	markdownCellWidth = 200
)

// WriteJSON writes the whole report as one document.
func (r *Report) WriteJSON(w io.Writer) error { return plain.JSON(w, r, "  ") }

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error { return write(w, r.outline(), terminal{}) }

// WriteMarkdown writes the report for a pull request or a wiki.
func (r *Report) WriteMarkdown(w io.Writer) error { return write(w, r.outline(), markdown{}) }

// layout makes each kind of paragraph. Its arguments may be anybody's text.
type layout interface {
	heading(level int, text string) string
	facts([][2]string) string
	note(text string) string
	concern(Concern) string
	table(table) string
	quote(quote) string
}

func write(w io.Writer, o outline, l layout) error {
	paragraphs := []string{l.heading(1, o.Title), l.facts(append([][2]string{{"State", o.State.Text}}, o.Facts...))}
	more := func(left int) {
		if left > 0 {
			paragraphs = append(paragraphs, l.note(fmt.Sprintf("And %d more, which the HTML and the JSON have.", left)))
		}
	}
	for _, s := range o.Sections {
		paragraphs = slices.Concat(paragraphs, []string{l.heading(2, s.Title)}, each(s.Notes, l.note),
			each(s.Lead, l.quote), each(s.Concerns, l.concern))
		for _, t := range s.Tables {
			first, rest := t.split(maxRows)
			paragraphs = append(paragraphs, l.table(first))
			more(len(rest.Rows))
		}
		paragraphs = append(paragraphs, each(s.Quotes[:min(len(s.Quotes), maxQuotes)], l.quote)...)
		more(len(s.Quotes) - maxQuotes)
	}
	_, err := io.WriteString(w, strings.Join(paragraphs, "\n\n")+"\n")
	return err
}

// split cuts a table after n rows. One that is longer has its bad news first.
func (t table) split(n int) (first, rest table) {
	if len(t.Rows) <= n {
		return t, table{}
	}
	rank := func(row []cell) int {
		return slices.IndexFunc([]tone{bad, open, ""}, func(tone tone) bool {
			return slices.ContainsFunc(row, func(c cell) bool { return c.Tone == tone })
		})
	}
	rows := slices.SortedStableFunc(slices.Values(t.Rows), func(a, b []cell) int { return rank(a) - rank(b) })
	return table{t.Head, rows[:n]}, table{t.Head, rows[n:]}
}

// lines returns the rows as text. The first column, which names a row, is never cut.
func (t table) lines(width int) [][]string {
	return each(t.Rows, func(row []cell) []string {
		texts := each(row, func(c cell) string { return plain.Line(c.Text) })
		for i := 1; i < len(texts); i++ {
			texts[i] = ansi.Truncate(texts[i], width, "…")
		}
		return texts
	})
}

type terminal struct{}

func (terminal) heading(level int, text string) string {
	text = plain.Line(text)
	return text + "\n" + strings.Repeat("=-"[level-1:level], ansi.StringWidth(text))
}

func (terminal) facts(facts [][2]string) string {
	return strings.TrimSuffix(plain.Table(each(facts, func(fact [2]string) []string { return fact[:] })), "\n")
}

func (terminal) note(text string) string { return plain.Line(text) }

func (terminal) concern(c Concern) string {
	text := plain.Line(plain.Some(c.Of)) + ": " + plain.Line(c.Text)
	if c.Suggestion != "" {
		text += "\n  Suggestion: " + plain.Line(c.Suggestion)
	}
	return text
}

func (terminal) table(t table) string {
	return strings.TrimSuffix(plain.Table(append([][]string{each(t.Head, strings.ToUpper)}, t.lines(textCellWidth)...)),
		"\n")
}

// The bar keeps a model's lines from passing for the report's own.
func (terminal) quote(q quote) string {
	return plain.Line(q.Title) + strings.ReplaceAll("\n"+strings.TrimSpace(plain.Text(q.Text)), "\n", "\n  | ")
}

type markdown struct{}

// Escape keeps text that does not start a line from being markup or a link.
func Escape(text string) string {
	var escaped strings.Builder
	text = plain.Line(text)
	for i, r := range text {
		startsLink := strings.HasPrefix(text[i:], "://") || r == '.' && strings.EqualFold(text[max(0, i-3):i], "www")
		if startsLink || strings.ContainsRune("\\`*_[]<>|&~#$@", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

func (markdown) heading(level int, text string) string {
	return strings.Repeat("#", level) + " " + Escape(text)
}

func (markdown) facts(facts [][2]string) string {
	return strings.Join(each(facts, func(fact [2]string) string {
		return "- **" + fact[0] + ":** " + Escape(fact[1])
	}), "\n")
}

func (markdown) note(text string) string { return Escape(text) }

func (markdown) concern(c Concern) string {
	text := "- **" + Escape(plain.Some(c.Of)) + ":** " + Escape(c.Text)
	if c.Suggestion != "" {
		text += "\n  - Suggestion: " + Escape(c.Suggestion)
	}
	return text
}

func (markdown) table(t table) string {
	row := func(cells []string) string { return "| " + strings.Join(each(cells, Escape), " | ") + " |" }
	head := []string{row(t.Head), strings.Repeat("|---", len(t.Head)) + "|"}
	return strings.Join(append(head, each(t.lines(markdownCellWidth), row)...), "\n")
}

// The fence is longer than any that the text could close it with.
func (markdown) quote(q quote) string {
	text := strings.TrimSpace(plain.Text(q.Text))
	longest := 2
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	fence := strings.Repeat("`", longest+1)
	return "### " + Escape(q.Title) + "\n\n" + fence + "text\n" + text + "\n" + fence
}
