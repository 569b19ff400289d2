// Package markup turns anybody's code and Markdown into HTML that is safe on the page. Whatever
// would take long or grow large comes out as plain text.
package markup

import (
	"html/template"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/chroma/v3"
	"github.com/alecthomas/chroma/v3/lexers"
)

const (
	// colouringTime is what one Painter may spend. A lexer can overrun it by one step, which chroma bounds.
	colouringTime = 2 * time.Second
	// maxColouredLine is the length past which a line is data or minified, and slow to lex.
	maxColouredLine = 1000
)

// languages has only the lexers that give a token at a time. The others read all of
// their text first, so that no deadline could stop them.
var languages = sync.OnceValue(func() *chroma.LexerRegistry {
	registry := chroma.NewLexerRegistry()
	for _, lexer := range lexers.GlobalLexerRegistry.Lexers {
		if _, stepwise := lexer.(*chroma.RegexLexer); stepwise {
			registry.Register(lexer)
		}
	}
	return registry
})

// Painter colours the code of one view, until its time is spent.
type Painter struct{ deadline time.Time }

// NewPainter starts the clock.
func NewPainter() Painter { return Painter{time.Now().Add(colouringTime)} }

// Language colours the lines of one language, or of none.
type Language struct {
	Painter
	lexer chroma.Lexer
}

// ForFile goes by the name of a file.
func (p Painter) ForFile(path string) Language {
	if p.spent() {
		return Language{}
	}
	return Language{p, languages().Match(path)}
}

// forFence goes by the word after a fence.
func (p Painter) forFence(word string) Language {
	const longestName = 40
	if p.spent() || word == "" || len(word) > longestName {
		return Language{}
	}
	return Language{p, languages().Get(word)}
}

func (p Painter) spent() bool { return time.Now().After(p.deadline) }

// Lines returns the HTML of lines that follow each other. It always has exactly their text.
func (l Language) Lines(lines []string) []template.HTML {
	html := l.coloured(lines)
	for _, line := range lines[len(html):] {
		html = append(html, template.HTML(template.HTMLEscapeString(line)))
	}
	return html
}

// coloured returns as many of the first lines as the lexer gets through.
func (l Language) coloured(lines []string) (html []template.HTML) {
	for i, line := range lines {
		if len(line) > maxColouredLine {
			lines = lines[:i]
			break
		}
	}
	if l.lexer == nil || l.spent() {
		return nil
	}
	// chroma panics when a pattern runs out of time, and the lines so far are good.
	defer func() { _ = recover() }()
	rest := strings.Join(lines, "\n") + "\n"
	tokens, err := l.lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, rest)
	if err != nil {
		return nil
	}
	var line strings.Builder
	for token := range tokens {
		// A lexer that drops or changes text must not keep it from a reviewer.
		var faithful bool
		if rest, faithful = strings.CutPrefix(rest, token.Value); !faithful || l.spent() {
			break
		}
		for piece := range strings.Lines(token.Value) {
			text, ends := strings.CutSuffix(piece, "\n")
			writeToken(&line, classOf(token.Type), text)
			if ends && len(html) < len(lines) {
				html = append(html, template.HTML(line.String()))
				line.Reset()
			}
		}
	}
	return html
}

func writeToken(line *strings.Builder, class, text string) {
	text = template.HTMLEscapeString(text)
	if class == "" || text == "" {
		line.WriteString(text)
		return
	}
	line.WriteString(`<span class="` + class + `">` + text + "</span>")
}

// classOf names one of the few colours in the page's style sheet, or none.
func classOf(t chroma.TokenType) string {
	switch {
	case t == chroma.KeywordType, t == chroma.NameClass, t == chroma.NameAttribute, t.InSubCategory(chroma.NameBuiltin):
		return "c-type"
	case t.InCategory(chroma.Keyword), t.InSubCategory(chroma.CommentPreproc), t == chroma.OperatorWord:
		return "c-keyword"
	case t.InCategory(chroma.Comment):
		return "c-comment"
	case t.InSubCategory(chroma.LiteralString):
		return "c-string"
	case t.InSubCategory(chroma.LiteralNumber), t == chroma.NameConstant, t.InSubCategory(chroma.NameVariable):
		return "c-value"
	case t.InSubCategory(chroma.NameFunction), t == chroma.NameTag, t == chroma.NameDecorator,
		t == chroma.GenericHeading, t == chroma.GenericSubheading:
		return "c-name"
	case t == chroma.GenericInserted:
		return "c-added"
	case t == chroma.GenericDeleted:
		return "c-deleted"
	}
	return ""
}
