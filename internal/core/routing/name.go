package routing

import (
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/roster"
)

var (
	// hosting is what Bedrock puts around a model's id, as in us.anthropic.ID-v1:0.
	hosting = lazy.Regexp(`^(?:[a-z-]+\.){1,2}([a-z].*?)(?:-v\d+(?::\d+)?|-\d+:\d+)?(\[\w+\])?$`)
	// decoration is what a tool or a provider adds to a name: a date, or a context size in brackets.
	decoration = lazy.Regexp(`([-@](\d{8}|\d{4}-\d\d-\d\d|latest))?(\[\w+\])?$`)
	date       = lazy.Regexp(`\d{8}|\d{4}-\d\d-\d\d`)
)

// toolAliases are Claude Code's names for a choice of models. None listed means any.
var toolAliases = map[string][]string{"opusplan": {"opus", "sonnet"}, "default": nil, "best": nil}

// ownName returns a model's name without that of whoever hosts it.
func ownName(model string) string {
	return hosting().ReplaceAllString(strings.ToLower(model[strings.LastIndex(model, "/")+1:]), "$1$2")
}

// Identity is the same for every name of one model, whoever serves it.
func Identity(model string) string {
	return strings.Join(roster.Words(decoration().ReplaceAllString(ownName(model), "")), "-")
}

// Answers reports whether the model that is reported to have answered fits the one that was
// delivered. A name without a number, such as "sonnet", stands for a family.
func Answers(delivered, reported string) bool {
	wanted := Identity(delivered)
	families, isAlias := toolAliases[wanted]
	switch {
	case strings.Contains(delivered, ":application-inference-profile/"): // Its name says nothing of its model.
		return true
	case isAlias:
		for _, family := range families {
			if roster.HasWords(reported, family) {
				return true
			}
		}
		return families == nil
	case !strings.ContainsAny(wanted, "0123456789"):
		return roster.HasWords(reported, wanted)
	}
	dateOf := func(model string) string { return strings.ReplaceAll(date().FindString(ownName(model)), "-", "") }
	return wanted == Identity(reported) && (dateOf(delivered) == "" || dateOf(delivered) == dateOf(reported))
}
