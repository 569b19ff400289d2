package markup

import (
	"errors"
	"html/template"
	"io"
	"net/url"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer"
	"github.com/yuin/goldmark/v2/renderer/html"
	"github.com/yuin/goldmark/v2/util"

	"github.com/heddle-run/heddle/internal/text/plain"
)

// Text past one of these limits is shown as it was written.
const (
	maxSource = 128 << 10
	maxHTML   = 1 << 20
	// maxDepth is how deep quotes, lists and emphasis may nest.
	maxDepth = 32
	// maxMarks is how many characters that open something a paragraph may have, since
	// matching them can take quadratic time.
	maxMarks = 4000
	// maxCells bounds the tables, whose short rows are filled up to the length of the first.
	maxCells = 100_000
	maxLink  = 2000
)

var errTooLarge = errors.New("the HTML is too large")

// Markdown renders GitHub's flavour. HTML in it stays text, an image becomes a
// link, and only links to the web or to mail are kept.
func Markdown(text string) template.HTML {
	text = plain.Text(text)
	if affordable(text) {
		source := []byte(text)
		document := newParser().Parse(source)
		var out boundedBuilder
		if shallow(document) && newRenderer().Render(&out, source, document) == nil {
			// An entity may have spelled a control character.
			return template.HTML(plain.Text(out.html.String()))
		}
	}
	return template.HTML(`<pre class="unrendered">` + template.HTMLEscapeString(text) + "</pre>")
}

// affordable looks for what would make the parser slow.
func affordable(text string) bool {
	if len(text) > maxSource {
		return false
	}
	var marks, columns, cells int
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "" {
			marks, columns = 0, 0
		}
		opening := line[:len(line)-len(strings.TrimLeft(line, " \t>-+*0123456789.)"))]
		nesting := strings.Count(opening, ">") + len(strings.Fields(opening))
		for _, mark := range "*_~[]<`" {
			marks += strings.Count(line, string(mark))
		}
		columns = max(columns, strings.Count(line, "|"))
		cells += columns
		if nesting > 4*maxDepth || marks > maxMarks || cells > maxCells {
			return false
		}
	}
	return true
}

func shallow(document ast.Node) bool {
	var depth, deepest int
	_ = ast.Walk(document, func(_ ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			depth++
			deepest = max(deepest, depth)
		} else {
			depth--
		}
		return ast.WalkContinue, nil
	})
	return deepest <= maxDepth
}

// newParser has CommonMark's parsers, apart from the two for HTML.
func newParser() parser.Parser {
	return parser.New(
		parser.WithDefaultParsers(false),
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100),
			util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300),
			util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500),
			util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
			util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized(parser.NewEmphasisParser(), 500),
		),
		parser.WithParagraphTransformers(util.Prioritized(parser.LinkReferenceParagraphTransformer, 100)),
		parser.WithExtensions(extension.NewGFMParser()),
	)
}

func newRenderer() html.Renderer {
	return html.New(
		html.WithHardWraps(),
		html.WithExtensions(
			// The page's policy allows no style attribute.
			extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
			extension.NewStrikethroughHTMLRenderer(),
			extension.NewTaskListItemHTMLRenderer(),
		),
		html.WithNodeRenderers(map[ast.NodeKind]html.NodeRenderer{
			ast.KindLink:      html.NodeRendererFunc(renderLink),
			ast.KindAutoLink:  html.NodeRendererFunc(renderLink),
			ast.KindImage:     html.NodeRendererFunc(renderLink),
			ast.KindCodeBlock: html.NodeRendererFunc(NewPainter().renderCode),
		}),
	)
}

// renderLink leaves only the text of a link that does not lead to the web or to mail.
func renderLink(w io.Writer, source []byte, node ast.Node, entering bool, _ renderer.Context) (ast.WalkStatus, error) {
	var address, label string
	switch link := node.(type) {
	case *ast.Link:
		address = link.Destination.Value(source)
	case *ast.Image:
		address = link.Destination.Value(source)
		label = "Image: "
	case *ast.AutoLink:
		address = link.Destination.Value(source)
		label = link.Label.Value(source)
	}
	opening, closing := "", ""
	if leadsOut(address) {
		address = template.HTMLEscapeString(address)
		opening = `<a href="` + address + `" title="` + address + `" target="_blank" rel="noopener noreferrer nofollow">`
		closing = "</a>"
	}
	written := closing
	if entering {
		written = opening + template.HTMLEscapeString(label)
	}
	_, err := io.WriteString(w, written)
	return ast.WalkContinue, err
}

func leadsOut(address string) bool {
	if len(address) > maxLink {
		return false
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	return (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "" || parsed.Scheme == "mailto"
}

func (p Painter) renderCode(
	w io.Writer, source []byte, node ast.Node, entering bool, _ renderer.Context,
) (ast.WalkStatus, error) {
	block, isCode := node.(*ast.CodeBlock)
	if !entering || !isCode {
		return ast.WalkContinue, nil
	}
	var code, out strings.Builder
	if _, err := block.Value.WriteTo(&code, source); err != nil {
		return ast.WalkStop, err
	}
	word, _ := block.Language(source)
	out.WriteString(`<pre tabindex="0"><code>`)
	for _, line := range p.forFence(word).Lines(strings.Split(strings.TrimSuffix(code.String(), "\n"), "\n")) {
		out.WriteString(string(line) + "\n")
	}
	_, err := io.WriteString(w, out.String()+"</code></pre>\n")
	return ast.WalkContinue, err
}

// boundedBuilder stops a text in which each use of a short reference repeats a long address.
type boundedBuilder struct{ html strings.Builder }

func (b *boundedBuilder) Write(data []byte) (int, error) {
	if b.html.Len()+len(data) > maxHTML {
		return 0, errTooLarge
	}
	return b.html.Write(data)
}
