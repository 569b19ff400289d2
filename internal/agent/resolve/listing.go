package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
)

// maxCandidates bounds the models that a record lists.
const maxCandidates = 12

// match returns the listed models that hold name as whole words, best first.
// Choosing between providers would choose whose bill it is, so that is an error.
func match(name string, listing []string) ([]string, error) {
	var known []string
	var found []candidate
	providers := map[string]bool{}
	for _, line := range listing {
		line = strings.TrimSpace(line)
		provider, id, ok := strings.Cut(line, "/")
		if !ok || !plainName().MatchString(line) {
			continue
		}
		known = append(known, line)
		if roster.HasWords(id, name) {
			found, providers[provider] = append(found, rank(line, name)), true
		}
	}
	slices.SortFunc(found, compareCandidates)
	var models []string
	for _, c := range found {
		models = append(models, c.model)
	}
	models = slices.Compact(models)
	switch {
	case len(known) == 0:
		return nil, fmt.Errorf("model %q is unknown: the tool lists no models on this runner; "+
			"log the tool in to a provider, or %s", name, aliasAdvice(name, "PROVIDER/MODEL"))
	case len(models) == 0:
		return nil, fmt.Errorf("model %q is unknown: the tool lists %s; %s",
			name, plain.Some(known), aliasAdvice(name, "PROVIDER/MODEL"))
	case len(providers) > 1:
		return nil, fmt.Errorf("model %q matches under %d providers: %s; %s",
			name, len(providers), plain.Some(models), aliasAdvice(name, models[0]))
	}
	return models, nil
}

func aliasAdvice(name, model string) string {
	return fmt.Sprintf("add `aliases: {%s: %s}` to the profile", name, model)
}

func lastSegment(model string) string { return model[strings.LastIndex(model, "/")+1:] }

type candidate struct {
	model string
	// inexact is 0 for the model that has just the name asked for.
	inexact int
	// version is 3, 5 and date is 20241022 in "claude-3-5-sonnet-20241022".
	version, date []int
	// variants counts the other words, such as "mini" or "thinking".
	variants int
}

func rank(model, name string) candidate {
	c := candidate{model: model}
	if !strings.EqualFold(lastSegment(model), name) {
		c.inexact = 1
	}
	for _, word := range roster.Words(lastSegment(model)) {
		switch number, err := strconv.Atoi(strings.TrimPrefix(word, "v")); {
		case word == "latest":
		case err != nil:
			c.variants++
		case len(word) >= len("2024") || c.date != nil:
			c.date = append(c.date, number)
		default:
			c.version = append(c.version, number)
		}
	}
	return c
}

func compareCandidates(a, b candidate) int {
	return cmp.Or(
		a.inexact-b.inexact,
		slices.Compare(b.version, a.version),
		a.variants-b.variants,
		min(len(a.date), 1)-min(len(b.date), 1), // A name without a date follows the latest one.
		slices.Compare(b.date, a.date),
		strings.Compare(a.model, b.model),
	)
}
