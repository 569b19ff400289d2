package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/text/plain"
)

const (
	// A page shows this many rows and quotes of a list, and folds the rest away.
	openRows   = 50
	openQuotes = 10
	// A cell past this width is folded too.
	openCellWidth = 160
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
)

// ContentSecurityPolicy allows the page's own style sheet and nothing else. The
// page carries it, and a server of the page may send it as a header too.
func ContentSecurityPolicy() string {
	sum := sha256.Sum256([]byte(style))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
		"'; base-uri 'none'; form-action 'none'"
}

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"policy": ContentSecurityPolicy,
		"text":   plain.Text,
		"line":   plain.Line,
		"some":   plain.Some,
		"teaser": func(text string) string {
			if line := plain.Line(text); ansi.StringWidth(line) > openCellWidth {
				return ansi.Truncate(line, openCellWidth, "…")
			}
			return ""
		},
		"foldRows": func(t table) [2]table {
			first, rest := t.split(openRows)
			return [2]table{first, rest}
		},
		"foldQuotes": func(quotes []quote) [2][]quote {
			n := min(len(quotes), openQuotes)
			return [2][]quote{quotes[:n], quotes[n:]}
		},
	}).Parse(pageSource))
})

// WriteHTML writes the report as one page, which has no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error { return page().Execute(w, r.outline()) }
