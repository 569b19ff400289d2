package frontmatter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// Both kinds of header are read as YAML, once the values that their authors meant
// as plain text are in quotes. Every key stays on its line.

// YAML reads a header that is meant as YAML. It forgives the usual slips in plain
// text, with a warning, since other programs will not.
func (f File) YAML(faults, warnings *textfile.Report) Fields {
	lines := strings.Split(f.Header, "\n")
	for i := 0; i < len(lines); i++ {
		if !startsEntry(lines[i]) {
			continue
		}
		e := entryAt(lines, i)
		if hazard := e.hazard(); hazard != "" {
			warnings.Addf(f.HeaderLine+i,
				"`%s` has %s, and is read as plain text; put it in quotes, for other programs' sake", e.key, hazard)
			lines[i] = e.indent + e.key + ": " + strconv.Quote(e.text())
			clear(lines[i+1 : i+len(e.value)])
		}
		i += len(e.value) - 1
	}
	return f.read(lines, faults)
}

// Loose reads a header in which each line splits at its first colon. A value is
// plain text, unless it is unmistakably YAML.
func (f File) Loose(faults, warnings *textfile.Report) Fields {
	lines := strings.Split(f.Header, "\n")
	for i := 0; i < len(lines); i++ {
		if !startsEntry(lines[i]) {
			if !isBlank(lines[i]) {
				faults.Addf(f.HeaderLine+i, `%.60q is not a "key: value" line: add the colon, or remove the line`,
					strings.TrimSpace(lines[i]))
			}
			lines[i] = ""
			continue
		}
		e := entryAt(lines, i)
		key := e.key
		if key != mergeKey {
			key = strconv.Quote(unquote(key))
		}
		lines[i] = key + ": " + strings.TrimSpace(e.value[0])
		if !e.isYAML() {
			e = e.withoutStrays()
			if strings.Contains(e.text(), " # ") {
				warnings.Addf(f.HeaderLine+i,
					"`%s` has a \" # \", which is read as text; give a comment a line of its own", e.key)
			}
			lines[i] = key + ": " + strconv.Quote(unquote(e.text()))
			clear(lines[i+1 : i+len(e.value)])
		}
		i += len(e.value) - 1
	}
	return f.read(lines, faults)
}

const mergeKey = "<<"

type patterns struct{ comment, proseComment, syntax, alias, stray *regexp.Regexp }

var pattern = sync.OnceValue(func() patterns {
	return patterns{
		comment: regexp.MustCompile(`(^|\s)#`),
		// In prose a "#" is text, as in "issue #12", unless it is set apart.
		proseComment: regexp.MustCompile(`^#|(^|[.!?]\s|\s\s)\s*#(\s|$)`),
		// A block of text, an alias, or an anchor.
		syntax: regexp.MustCompile(`^([|>][-+0-9]*|\*[\w-]+)(\s+#.*)?$|^&[\w-]+(\s|$)`),
		alias:  regexp.MustCompile(`([\[\s,])\*([\w-]+\s*[,\]}])`),
		stray:  regexp.MustCompile(`^\s*(- |[\w-]+\s*:(\s|$))`),
	}
})

// entry is a key at the top of a header, as it was typed.
type entry struct {
	indent, key string
	// value is the rest of the key's line, and the lines below that belong to it.
	value []string
}

func isBlank(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

func isItem(line string) bool { return strings.HasPrefix(strings.TrimSpace(line)+" ", "- ") }

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

func startsEntry(line string) bool {
	return !isBlank(line) && !isItem(line) && strings.IndexByte(strings.TrimSpace(line), ':') > 0
}

func entryAt(lines []string, i int) entry {
	key, first, _ := strings.Cut(lines[i], ":")
	e := entry{indent: indentOf(key), key: strings.TrimSpace(key), value: []string{first}}
	for _, line := range lines[i+1:] {
		if !isBlank(line) && !isItem(line) && len(indentOf(line)) <= len(e.indent) {
			break
		}
		e.value = append(e.value, line)
	}
	return e
}

func (e entry) isProse() bool { return strings.EqualFold(e.key, "description") }

// text returns the value on one line, without its comments.
func (e entry) text() string {
	comment := pattern().comment
	if e.isProse() {
		comment = pattern().proseComment
	}
	var words []string
	for _, line := range e.value {
		if at := comment.FindStringIndex(line); at != nil {
			line = line[:at[0]+strings.IndexByte(line[at[0]:], '#')]
		}
		words = append(words, strings.Fields(line)...)
	}
	return strings.Join(words, " ")
}

// firstLine is the entry without the lines below its key.
func (e entry) firstLine() entry { return entry{key: e.key, value: e.value[:1]} }

// hazard names what keeps YAML from reading an unquoted value as it was typed.
func (e entry) hazard() string {
	text, prose := e.text(), e.isProse()
	switch {
	case text == "" || strings.EqualFold(e.key, "name") || strings.ContainsAny(e.key, ` "'{[<`):
	case !prose && text != e.firstLine().text(): // A list or a map.
	case text[0] == '[' && strings.HasSuffix(text, "]") && strings.Contains(text, "] "):
		return "several brackets"
	case strings.ContainsAny(text[:1], `"'|>[{&!`) || pattern().syntax.MatchString(text):
	case prose && strings.Contains(" "+text, " #"):
		return `a " #", where YAML would start a comment`
	case strings.Contains(text+" ", ": "):
		return "a colon"
	case prose && strings.ContainsAny(text[:1], "`@*%"):
		return "a first character that YAML reserves"
	}
	return ""
}

// isYAML reports whether a loose header's value is more than plain text.
func (e entry) isYAML() bool {
	first := strings.TrimSpace(e.value[0])
	switch {
	case e.key == mergeKey || first == "null" || first == "~" || pattern().syntax.MatchString(first):
		return true
	case e.firstLine().text() == "":
		return !e.isProse() || e.hazard() == ""
	case first[0] != '"' && first[0] != '\'' && (e.isProse() || first[0] != '[' && first[0] != '{'):
		return false
	}
	// Read alone, it lacks the anchors of its aliases.
	alone := pattern().alias.ReplaceAllString(strings.Join(e.value, "\n"), "$1$2")
	var faults textfile.Report
	yamlfile.Read([]byte("key: "+alone), &faults)
	return faults.Err() == nil
}

// withoutStrays ends plain text before a key or an item that is only indented.
func (e entry) withoutStrays() entry {
	if i := slices.IndexFunc(e.value[1:], pattern().stray.MatchString); i >= 0 && !e.isProse() {
		e.value = e.value[:1+i]
	}
	return e
}
