package plan

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// A slip is valid as it stands, and unlikely to be what its author meant. Text is
// literal, so each is only a warning.

var (
	nearPlaceholder     = lazy.Regexp(`(?i)\{\{\s*(item|vars)(\.` + varName + `)?\s*\}\}`)
	spaceAfterBackslash = lazy.Regexp(`\s\\ +\n`)
	proseKeys           = []string{"objective", "prompt", "approval"}
)

// use is a value in a task with or without for_each. Defaults stand in both.
type use struct {
	value   *yamlfile.Node
	hasItem bool
}

func (r *reader) warnOfText(key string, n *yamlfile.Node) {
	seen := use{n, r.item != nil}
	if n.Cut == "" && !strings.Contains(n.Text, "{{") || r.examined[seen] {
		return
	}
	r.examined[seen] = true
	if n.Cut != "" && slices.Contains(proseKeys, key) {
		r.warnings.Addf(n.Line, "%s ends before %.40q, which YAML reads as a comment: put the text in quotes", key, n.Cut)
	}
	for _, match := range nearPlaceholder().FindAllStringSubmatch(n.Text, maxWarnings) {
		name := strings.ToLower(match[1]) + match[2]
		if _, declared := r.vars[strings.TrimPrefix(name, "vars.")]; match[0] != "{{"+name+"}}" &&
			(name == "item" && seen.hasItem || strings.HasPrefix(name, "vars.") && declared) {
			r.warnings.Addf(n.Line, "%s has %.80q, which stays as it is: the placeholder is {{%.80s}}", key, match[0], name)
		}
	}
}

func (r *reader) warnOfScript(key string, n *yamlfile.Node) {
	if strings.Contains(n.Text, "\\ ") && spaceAfterBackslash().MatchString(n.Text) {
		r.warnings.Addf(n.Line, "%s has a line that ends in a backslash and a space, and so does not go on: remove the space", key)
	}
	if n.Joined {
		r.warnings.Addf(n.Line, `%s has several lines, which YAML joins into one command: `+
			`start it with "|" to keep them apart, or with ">" if it is one`, key)
	}
}

func (r *reader) warnOfList(key string, n *yamlfile.Node) {
	if strings.Contains(n.Text, ", ") && !strings.ContainsAny(n.Text, "{[") {
		r.warnings.Addf(n.Line, "%s has the one entry %.80q: put a list in brackets, as in [a, b]", key, n.Text)
	}
	if strings.HasPrefix(n.Text, "-") {
		r.warnings.Addf(n.Line, `%s has the one entry %.80q: put a space after each "-" of a list`, key, n.Text)
	} else if n.Joined || strings.Contains(strings.TrimSpace(n.Text), "\n") {
		r.warnings.Addf(n.Line, `%s has the one entry %.80q: start each line of a list with "- "`, key, n.Text)
	}
}

func (r *reader) warnOfPath(key, entry string, line int) {
	_, escaped, _ := strings.Cut(entry, `\`)
	if escaped != "" && continuesID([]rune(escaped)[0]) {
		r.warnings.Addf(line, "%s has a backslash, which only escapes the next character: separate folders with /", key)
	}
	if strings.HasPrefix(entry, "“") || strings.HasPrefix(entry, "‘") {
		r.warnings.Addf(line, "%s has curly quotes, which are read as part of the path: use straight ones", key)
	}
	if strings.HasPrefix(entry, "!") {
		r.warnings.Addf(line, `%s has %.80q, which excludes nothing, `+
			`since "!" is read as part of the path: list only what is meant`, key, entry)
	}
}
