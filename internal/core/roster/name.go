package roster

import (
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Named returns the producers that a plan's name for a model stands for. The
// closest kind of match that finds any counts: the model's id, the producer's
// name, the id without a provider before it, and whole words of the id.
func Named(name string, producers []*heddlev1.Producer) []*heddlev1.Producer {
	if name == "" {
		return nil
	}
	for _, matches := range []func(*heddlev1.Producer) bool{
		func(p *heddlev1.Producer) bool { return strings.EqualFold(p.GetModel(), name) },
		func(p *heddlev1.Producer) bool { return strings.EqualFold(p.GetName(), name) },
		func(p *heddlev1.Producer) bool {
			return strings.EqualFold(lastSegment(p.GetModel()), lastSegment(name))
		},
		func(p *heddlev1.Producer) bool { return HasWords(p.GetModel(), name) },
	} {
		found := slices.DeleteFunc(slices.Clone(producers), func(p *heddlev1.Producer) bool { return !matches(p) })
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// Words splits a model's name at everything but letters and digits, in lower case.
func Words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !isWordPart(r) })
}

// HasWords reports whether name's words stand in id, whole and side by side.
func HasWords(id, name string) bool {
	spaced := func(text string) string { return " " + strings.Join(Words(text), " ") + " " }
	return strings.Contains(spaced(id), spaced(name))
}

func lastSegment(model string) string { return model[strings.LastIndex(model, "/")+1:] }
