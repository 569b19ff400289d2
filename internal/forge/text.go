package forge

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/plain"
)

// These are within the limits of all three forges.
const (
	maxTitleBytes = 200
	maxTextBytes  = 50000
)

// A page shows none of the marks.
const (
	markStart = "<!-- heddle:"
	beginMark = markStart + "begin "
	endMark   = markStart + "end -->"
)

var (
	commandLine = lazy.Regexp(`(?m)^(\r*)/`)
	draftPrefix = lazy.Regexp(`^(?i:(?:draft:|wip:|\[draft\]|\[wip\]|\(draft\))\s*)*`)
)

func fingerprint(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// cut returns at most limit bytes of valid text, and shows where it has cut.
func cut(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	const more = "…"
	return strings.ToValidUTF8(text[:limit-len(more)], "") + more
}

// inert indents each line that starts with a slash. GitLab, and many a bot, would obey it with the
// token's rights.
func inert(text string) string { return commandLine().ReplaceAllString(text, "$1 /") }

// material makes a model's text fit to stand between Heddle's marks.
func material(text string) string {
	text = strings.ReplaceAll(plain.Text(text), markStart, "<!-- heddle :")
	return inert(strings.TrimSpace(cut(text, maxTextBytes)))
}

// splitTitle parts what makes a pull request a draft from the rest of its title.
func splitTitle(title string) (prefix, rest string) {
	prefix = draftPrefix().FindString(title)
	return prefix, title[len(prefix):]
}

// marked is Heddle's part of a description. It notes the title, so that a person's can be told from it.
func marked(title, description string) string {
	return beginMark + fingerprint(title) + " -->\n\n" + material(description) + "\n\n" + endMark
}

// rewrite returns an open pull request's title and description with Heddle's own parts renewed.
func rewrite(old pull, title, description string) (newTitle, newBody string) {
	part := marked(title, description)
	before, rest, begins := strings.Cut(old.body, beginMark)
	inside, after, ends := strings.Cut(rest, endMark)
	if !begins || !ends {
		// Without both marks, any of it may be a person's.
		kept := strings.NewReplacer(beginMark, "<!-- ", endMark, "").Replace(old.body)
		return old.title, inert(strings.TrimLeft(kept+"\n\n", "\n")) + part
	}
	newTitle = old.title
	if prefix, name := splitTitle(old.title); strings.HasPrefix(inside, fingerprint(name)) {
		newTitle = prefix + title
	}
	return newTitle, inert(before) + part + inert(after)
}

func remarkMark(key string) string { return markStart + "remark " + fingerprint(key) + " -->" }
