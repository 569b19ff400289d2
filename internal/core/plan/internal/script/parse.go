package script

import (
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/shell"
)

const viaEnv = "pass it through env"

var (
	plainWord = matching(`^[A-Za-z0-9_./:@,-]+$`)

	inBackquotes = &restriction{plainWord, "between backquotes", "write $(...) instead"}
	inExpansion  = &restriction{plainWord, "in this part of ${...}", viaEnv}
	inPattern    = &restriction{plainWord, "in an extended pattern", viaEnv}
	inDollarText = &restriction{plainWord, "inside $'...'", "use ordinary quotes"}
	inNestedDoc  = &restriction{plainWord, "in a here-document within another", viaEnv}
	inArithmetic = &restriction{matching(`^-?[0-9]+$`), "in arithmetic", "only a whole number may stand there"}
	inName       = &restriction{matching(`^[A-Za-z0-9_]+$`), "in the name of a variable or function",
		"only letters, digits and _ may stand there"}
	// Shells disagree on these characters in a here-document within $(...).
	inCapturedDoc = &restriction{matching("^[^()'\"`\\\\]*$"), "in a quoted here-document inside $(...)",
		"leave the delimiter unquoted"}
	inCapturedTabbedDoc = &restriction{matching("^[^()'\"`\\\\\t\n]*$"), inCapturedDoc.where, inCapturedDoc.advice}
	// <<- drops the tabs that start a line.
	inTabbedDoc = &restriction{matching(`^[^\t\n]*$`), "in a quoted here-document with <<-", "leave the delimiter unquoted"}

	afterDollar    = &restriction{nil, "right after a $", `remove the $, or write \$ for a dollar sign`}
	afterBackslash = &restriction{nil, "right after a backslash", "remove the backslash, or double it"}
	afterVariable  = &restriction{nil, "right after a variable's name", "write ${NAME}"}
)

func matching(pattern string) func(string) bool {
	compiled := lazy.Regexp(pattern)
	return func(value string) bool { return compiled().MatchString(value) }
}

// Parse learns where each placeholder of a command stands, by parsing the command
// with a plain word in each one's place. The first group of placeholder is the
// name, and maxBytes bounds the rendered command. Render reports any fault.
func Parse(text string, placeholder *regexp.Regexp, maxBytes int) *Script {
	source := shell.Split(text)
	text = source.Body
	s := &Script{head: source.Head, prefix: "heddle_", maxBytes: maxBytes, isCode: map[int]bool{}}
	if placeholder.MatchString(source.Head) {
		s.err = errors.New("has a placeholder in its #! line: name the interpreter itself")
	}
	for strings.Contains(text, s.prefix) {
		s.prefix = fmt.Sprintf("heddle%x_", crc32.ChecksumIEEE([]byte(s.prefix+text)))
	}
	var marked strings.Builder
	from := 0
	for i, match := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		s.texts = append(s.texts, text[from:match[0]])
		s.holes = append(s.holes, hole{name: text[match[2]:match[3]]})
		fmt.Fprintf(&marked, "%s%s%d_", s.texts[i], s.prefix, i)
		from = match[1]
	}
	s.texts = append(s.texts, text[from:])
	if len(s.holes) == 0 {
		return s
	}
	if !source.IsShell() {
		s.err = fmt.Errorf("is a script for %.40s, into which {{%s}} cannot be put safely: %s", source.Language(), s.holes[0].name, viaEnv)
		return s
	}
	marked.WriteString(text[from:])
	dialect, name := syntax.LangPOSIX, "a POSIX shell command"
	if source.Language() == "bash" {
		dialect, name = syntax.LangBash, "a bash script"
	}
	file, err := parseShell(marked.String(), dialect)
	if err != nil {
		s.err = fmt.Errorf("cannot be read as %s, so {{%s}} cannot be passed safely (%q): correct it, or %s",
			name, s.holes[0].name, strings.ReplaceAll(err.Error(), s.prefix, "placeholder_"), viaEnv)
		return s
	}
	s.locate(file)
	return s
}

func parseShell(text string, dialect syntax.LangVariant) (*syntax.File, error) {
	// The parser takes it for a space, and sh for part of a word.
	if strings.Contains(text, "\r") {
		return nil, errors.New("it holds a carriage return")
	}
	return shell.Parse(text, dialect)
}

// context is what surrounds a node of the command.
type context struct {
	hole
	node     syntax.Node
	captured bool // inside $(...)
}

func (s *Script) locate(file *syntax.File) {
	stack := []context{{hole: hole{quoting: unquoted}}}
	var dollarEnd syntax.Pos
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			stack = stack[:len(stack)-1]
			return true
		}
		outer := stack[len(stack)-1]
		here := outer.enter(node)
		switch node := node.(type) {
		case *syntax.Stmt:
			s.findCode(node)
		case *syntax.Lit:
			param, _ := outer.node.(*syntax.ParamExp)
			s.place(node.Value, here.hole, param != nil && param.Short)
			if strings.HasSuffix(node.Value, "$") {
				dollarEnd = node.End()
			}
		case *syntax.SglQuoted:
			// In $'...' some shells read backslashes as escapes, and others do not.
			if node.Dollar || node.Pos() == dollarEnd {
				here.restrict(inDollarText)
				if endsInEscape(node.Value) {
					s.err = errors.New(`has \' inside $'...', which shells read differently, ` +
						`so its placeholders cannot be passed safely: use ordinary quotes`)
				}
			}
			s.place(node.Value, here.hole, false)
		}
		stack = append(stack, here)
		return true
	})
}

// place gives its context to each hole that is marked in text. With shortName,
// text is what the parser took for the name in $NAME.
func (s *Script) place(text string, at hole, shortName bool) {
	for _, i := range s.holesIn(text) {
		h := at
		h.name = s.holes[i].name
		literal := h.quoting == inSingleQuotes || h.quoting == verbatim
		switch {
		case shortName && strings.HasPrefix(text, s.prefix):
			h.only = afterDollar
		case shortName && h.quoting == verbatim:
			h.only = afterVariable
		case endsInEscape(s.texts[i]) && !literal:
			h.only = afterBackslash
		}
		s.holes[i] = h
	}
}

func (s *Script) holesIn(text string) (indexes []int) {
	for _, marker := range strings.Split(text, s.prefix)[1:] {
		digits, _, _ := strings.Cut(marker, "_")
		if i, err := strconv.Atoi(digits); err == nil && i < len(s.holes) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func endsInEscape(text string) bool { return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 }

// enter returns the context of a child of c.node.
func (c context) enter(child syntax.Node) context {
	switch parent := c.node.(type) {
	case *syntax.Redirect:
		c.enterRedirect(parent, child)
	case *syntax.ParamExp:
		c.enterExpansion(parent, child)
	case *syntax.Assign:
		if child == parent.Name || child == parent.Index {
			c.restrict(inName)
		}
	case *syntax.ArrayElem:
		if child == parent.Index {
			c.restrict(inName)
		}
	case *syntax.FuncDecl:
		if child == parent.Name {
			c.restrict(inName)
		}
	case *syntax.WordIter:
		if child == parent.Name {
			c.restrict(inName)
		}
	}
	switch child := child.(type) {
	case *syntax.DblQuoted:
		c.requote(inDoubleQuotes)
	case *syntax.SglQuoted:
		c.requote(inSingleQuotes)
	case *syntax.CmdSubst:
		if child.Backquotes {
			c.restrict(inBackquotes)
		}
		c.requote(unquoted)
		c.captured = true
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		c.restrict(inArithmetic)
	case *syntax.BinaryTest: // Bash evaluates the operands of -eq and its like.
		if child.Op >= syntax.TsEql && child.Op <= syntax.TsGtr {
			c.restrict(inArithmetic)
		}
	case *syntax.UnaryTest:
		if child.Op == syntax.TsVarSet {
			c.restrict(inName)
		}
	case *syntax.ExtGlob:
		c.restrict(inPattern)
	}
	c.node = child
	return c
}

func (c *context) enterRedirect(r *syntax.Redirect, child syntax.Node) {
	if child != r.Hdoc {
		return
	}
	delimiter, quoted := delimiterOf(r.Word)
	switch {
	case !quoted:
		c.requote(inDoubleQuotes)
		c.indirect = c.only == nil
	case len(c.delimiters) > 0:
		c.restrict(inNestedDoc)
	case c.captured && r.Op == syntax.DashHdoc:
		c.restrict(inCapturedTabbedDoc)
	case r.Op == syntax.DashHdoc:
		c.restrict(inTabbedDoc)
	case c.captured:
		c.restrict(inCapturedDoc)
	default:
		c.quoting = verbatim
		c.indirect = false
	}
	c.delimiters = append([]string{delimiter}, c.delimiters...)
}

func (c *context) enterExpansion(p *syntax.ParamExp, child syntax.Node) {
	word, _ := child.(*syntax.Word)
	switch {
	case p.Short: // The name in $NAME{{item}} ends where the placeholder starts.
	case child == p.Param || child == p.Index:
		c.restrict(inName)
	case p.Slice != nil:
		c.restrict(inArithmetic)
	case word != nil && word.Lit() != "" && len(c.delimiters) == 0 && c.only == nil:
		// In ${NAME:-word}, "$value" means the same with or without quotes around.
		c.quoting = unquoted
		c.indirect = true
	default:
		c.restrict(inExpansion)
	}
}

// restrict lets only harmless values through, and those as they are. A
// restriction lasts for everything inside, unless a narrower one follows.
func (c *context) restrict(r *restriction) {
	if c.only == nil || r == inArithmetic || r == inName && c.only != inArithmetic {
		c.only = r
	}
	c.quoting = verbatim
	c.indirect = false
}

func (c *context) requote(q quoting) {
	if c.only == nil {
		c.quoting = q
	}
}

func delimiterOf(word *syntax.Word) (delimiter string, quoted bool) {
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Lit:
			delimiter += strings.ReplaceAll(node.Value, `\`, "")
		case *syntax.SglQuoted:
			delimiter += node.Value
		}
		return true
	})
	return delimiter, delimiter != word.Lit()
}
