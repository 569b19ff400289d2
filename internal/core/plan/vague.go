package plan

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// An agent sees its own prompt, and not the plan around it.

type leanings struct{ backward, counted, spelledOut *regexp.Regexp }

var leaning = sync.OnceValue(func() leanings {
	const (
		number = `(?:two|three|four|five|six|seven|eight|nine|ten|\d+)`
		noun   = `(?:topic|item|point|subject|thing|area|theme|question|option|idea|feature|issue|problem|change|section|task` +
			`|requirement|deliverable|objective|goal|criteri(?:on|a)|aspect|bug|finding)`
		// given says that somebody else has named them.
		given = `(?:requested|specified|assigned|agreed|given|stated|identified|listed|mentioned|chosen|selected|planned|said)`
		// A few words may describe them, but none that begins another phrase.
		described = `(?:(?:` + given + `|main|key|core|major|minor|remaining|other|open|required|original|different|separate` +
			`|distinct|important|research|user's|following|same|previous|above),? ){0,3}`
	)
	return leanings{
		backward: regexp.MustCompile(`(?i)\b(?:(?:the|as|see) above|aforementioned|same as before|as (?:we )?(?:discussed|agreed)|` + noun + `s above|` +
			`(?:mentioned|described|listed|discussed|noted|named|outlined|shown) (?:above|earlier|previously))\b`),
		counted: regexp.MustCompile(`(?i)\b(?:(?:(?:the|these|those|all) ` + described + number + `|both|these|those) (?:of the )?` +
			described + noun + `s|(?:the|all|each|every) ` + given + ` ` + described + noun + `s?|` +
			`the (?:first|second|third|fourth|fifth|remaining|other) (?:topic|subject|theme|item)s?)\b`),
		// A list, a quotation or a file's name, in the same sentence.
		spelledOut: regexp.MustCompile("^(?:, (?:namely|which are)|[^.?!\n]*(?:[:(`\"/_—]|\\.\\w|\\bbelow\\b)|\\.?\\s*\n\\s*(?:[-*]|\\d+[.)]) )"),
	}
})

// leansOn returns the words by which a prompt points to something that it does
// not hold, or "".
func leansOn(prompt string) string {
	patterns := leaning()
	const most = 20
	for _, at := range append(patterns.backward.FindAllStringIndex(prompt, 1), patterns.counted.FindAllStringIndex(prompt, most)...) {
		// What comes before it in the prompt may be the very thing.
		before := strings.TrimSpace(prompt[:strings.LastIndexAny(prompt[:at[0]], ".\n")+1])
		if strings.ContainsAny(before, ":\n") {
			continue
		}
		if phrase := prompt[at[0]:at[1]]; patterns.backward.MatchString(phrase) || !patterns.spelledOut.MatchString(prompt[at[1]:]) {
			return phrase
		}
	}
	return ""
}

// Vague says which agents' prompts do not name their subject.
func Vague(p *heddlev1.Plan) (warnings []string) {
	for _, task := range p.GetTasks() {
		if phrase := leansOn(task.GetPrompt()); phrase != "" && len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("task %s leans on %q, but its agent "+
				"does not see the rest of the plan: name the subject in its prompt", task.GetId(), phrase))
		}
	}
	return warnings
}
