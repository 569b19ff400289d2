package web

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/web/markup"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// pageRows is how many rows of a table are shown at once.
const pageRows = 200

// The templates escape markup. Anybody's text also goes through text, line or
// cut, which take out terminal escapes and changes of direction.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"part":      func() template.HTML { return partMark },
		"text":      plain.Text,
		"line":      plain.Line,
		"cut":       cut,
		"shortID":   shortID,
		"markdown":  markup.Markdown,
		"some":      func(names []string) string { return plain.Line(plain.Some(names)) },
		"sample":    report.DescribeSample,
		"prose":     prose,
		"fate":      report.Fate,
		"continues": report.Continues,
		"continued": continued,
		"runPath":   runPath,
		"runLook":   runLook,
		"shares":    shares,
		"count":     func(n int, noun string) string { return words.Count(n, noun) },
		"comma":     humanize.Comma,
		"cost":      cost,
		"contest":   report.DescribeContest,
		"usage":     usage.Text,
		"period":    periodOf,
		"skill":     report.SkillName,
		"level":     report.Level,
		"network":   report.DescribeNetwork,
		"sandbox":   report.DescribeSandbox,
		"record":    recordOf,
		"verdict":   words.Of[heddlev1.Verdict],
		"claim":     words.Of[heddlev1.ClaimState],
		"tier":      words.Dashed[heddlev1.ModelTier],
		"whole":     usage.OfRun,
		"price":     roster.DescribeCost,
	}).ParseFS(files, "templates/*.html"))
})

func render[T any](name string, data T) (string, error) {
	var html strings.Builder
	err := templates().ExecuteTemplate(&html, name, data)
	return html.String(), err
}

func runPath(id string) string { return "/runs/" + id }

// continued is what a run has done to the one that it goes on from.
func continued(run *heddlev1.Run) string { return strings.TrimSuffix(report.Continues(run), "s") + "d" }

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

func cut(width int, text string) string { return ansi.Truncate(plain.Line(text), width, "…") }

// shortID cuts a task's id where its siblings are alike. The item of a for_each follows the first dot.
func shortID(width int, id string) string {
	if ansi.StringWidth(id) <= width {
		return id
	}
	group, item, isItem := strings.Cut(id, ".")
	if room := width - ansi.StringWidth(item) - 1; isItem && room > 0 {
		return cut(room, group) + "." + item
	}
	if isItem {
		id = "…" + item
	}
	if surplus := ansi.StringWidth(id) - width; surplus > 0 {
		start := width / 3
		return ansi.Truncate(id, start, "") + ansi.TruncateLeft(id, start+surplus+1, "…")
	}
	return id
}

// prose sets the commands that a message quotes as code.
func prose(text string) template.HTML {
	pieces := strings.Split(template.HTMLEscapeString(plain.Text(text)), "`")
	if len(pieces)%2 == 0 {
		return template.HTML(strings.Join(pieces, "`"))
	}
	for i := 1; i < len(pieces); i += 2 {
		pieces[i] = "<code>" + pieces[i] + "</code>"
	}
	return template.HTML(strings.Join(pieces, ""))
}

func cost(u *heddlev1.Usage) string {
	if u.GetEstimated() {
		return dollars(u) + " (estimated)"
	}
	return dollars(u)
}

func dollars(u *heddlev1.Usage) string {
	switch usd := u.GetCostUsd(); {
	case usage.Unpriced(u):
		return "unpriced"
	case usage.Tokens(u) == 0 && usd == 0:
		return ""
	case usd > 0 && usd < 0.001:
		return "<$0.001"
	case usd > 0 && usd < 1:
		return fmt.Sprintf("$%.3f", usd)
	default:
		return fmt.Sprintf("$%.2f", usd)
	}
}

// query is the part of an address that narrows a view.
type query url.Values

func (q query) Get(key string) string { return url.Values(q).Get(key) }

// With is a link to the same view with one value changed, from its first page.
func (q query) With(key, value string) string {
	values := maps.Clone(url.Values(q))
	values.Del("page")
	values.Del(key)
	if value != "" {
		values.Set(key, value)
	}
	return "?" + values.Encode()
}

// matches reports whether each word of the filter is in one of the texts.
func (q query) matches(texts ...string) bool {
	if q.Get("q") == "" {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	for word := range strings.FieldsSeq(strings.ToLower(q.Get("q"))) {
		if !strings.Contains(all, word) {
			return false
		}
	}
	return true
}

// paged is one page of a list.
type paged[T any] struct {
	Rows            []T
	From, To, Total int
	// Previous and Next are links, where there are such pages.
	Previous, Next string
}

func pageOf[T any](all []T, q query, size int) paged[T] {
	number, _ := strconv.Atoi(cmp.Or(q.Get("page"), "1")) // What is no number is the first page.
	number = max(1, min(number, (len(all)+size-1)/size))
	page := paged[T]{From: (number-1)*size + 1, To: min(len(all), number*size), Total: len(all)}
	page.Rows = all[page.From-1 : page.To]
	if number > 1 {
		page.Previous = q.With("page", strconv.Itoa(number-1))
	}
	if page.To < len(all) {
		page.Next = q.With("page", strconv.Itoa(number+1))
	}
	return page
}
