package commit

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/plain"
)

const (
	subjectWidth = 72
	maxBodyBytes = 4000
)

// Work is what is known of the attempt that made a change.
type Work struct {
	Task string
	// Own is the message of the commits that it made itself, if it made any.
	Own string
	// Answer is an agent's, and Script a command's.
	Answer, Script string
	// TakesBack says that the change only undoes the task's earlier one.
	TakesBack bool
}

// skipsCI matches the words by which a commit keeps a forge's checks from running.
var skipsCI = lazy.Regexp(`(?im)\[(skip[ -]ci|ci[ -]skip|no ci|skip actions|actions skip)\]|^skip-checks:.*$`)

// closesIssue matches the words by which a commit closes an issue once it is merged. That is for a person to decide.
var closesIssue = lazy.Regexp(`(?i)\b((?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|implement(?:s|ed|ing)?):?\s+` +
	`(?:issues?\s+)?([\w./-]*[#!]\d+|GH-\d+|https?://\S+/issues/\d+)`)

// harmless takes from a text the words that a forge would act on.
func harmless(text string) string {
	text = skipsCI().ReplaceAllString(plain.Text(text), "")
	return strings.TrimSpace(closesIssue().ReplaceAllString(text, "$1 (see $2)"))
}

// Message words a commit as a person would: a short subject, and then what its author said.
func Message(w Work) string {
	subject, body := "Apply the change of "+w.Task, ""
	said, script := harmless(cmp.Or(w.Own, w.Answer)), harmless(w.Script)
	switch {
	case w.TakesBack:
		subject = "Take back the change of " + w.Task
	case said != "":
		var first string
		first, body = split(said)
		subject = cmp.Or(first, subject)
	case script != "" && !strings.Contains(script, "\n") && ansi.StringWidth("Run "+script) <= subjectWidth:
		subject = "Run " + script
	case script != "":
		subject = "Run " + w.Task
	}
	if body == "" {
		return subject + "\n"
	}
	return subject + "\n\n" + plain.Shorten(body, maxBodyBytes) + "\n"
}

// split takes the subject from the start of a text. If that has to be cut, the body is the whole text.
func split(text string) (subject, body string) {
	line, rest, _ := strings.Cut(text, "\n")
	subject = strings.Trim(line, "#*_ \t")
	if strings.HasPrefix(subject, "```") {
		return "", text
	}
	if ansi.StringWidth(subject) <= subjectWidth {
		return strings.TrimRight(subject, ".:"), strings.TrimSpace(rest)
	}
	if sentence, more, found := strings.Cut(subject, ". "); found && ansi.StringWidth(sentence) <= subjectWidth {
		return sentence, strings.TrimSpace(more + "\n" + rest)
	}
	subject = ansi.Truncate(subject, subjectWidth-1, "")
	if space := strings.LastIndexByte(subject, ' '); space > 0 {
		subject = subject[:space]
	}
	return subject + "…", text
}

// Subject returns the first line of a message.
func Subject(message string) string {
	subject, _, _ := strings.Cut(message, "\n")
	return subject
}
